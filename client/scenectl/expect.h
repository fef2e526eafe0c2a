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
    bool is_exact;         ///< They are numbers that had to be equal.
} mismatch;

/// An object may have more keys than expected, unless it is a member and is expected to have none.
/// A list has the same length. A number may be `tolerance` away, but two whole ones must be equal
/// unless they are one of the server's measures. Fills in `found` and gives false at the first
/// difference.
bool expect_matches(const cJSON *expected, const cJSON *came, double tolerance, mismatch *found);

#endif
