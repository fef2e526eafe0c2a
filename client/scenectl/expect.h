// Compares a reply with the part of it that a script expects.
#ifndef CLIENT_SCENECTL_EXPECT_H
#define CLIENT_SCENECTL_EXPECT_H

#include "protocol/support/buffer.h"

#include <cjson/cJSON.h>

/// Starts as {0}. Free `path` when done.
typedef struct mismatch {
    buffer path;           ///< Such as "nodes[2].name".
    const cJSON *expected; ///< The innermost value that differs.
    const cJSON *came;     ///< NULL if the reply has nothing there.
} mismatch;

/// An object may have more keys than expected, a list has the same length, and a number may be
/// `tolerance` away. Fills in `found` and gives false at the first difference.
bool expect_matches(const cJSON *expected, const cJSON *came, double tolerance, mismatch *found);

#endif
