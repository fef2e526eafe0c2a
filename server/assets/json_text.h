// The JSON text of a file: where its faults are, and how to mend those that browsers let pass.
#ifndef SERVER_ASSETS_JSON_TEXT_H
#define SERVER_ASSETS_JSON_TEXT_H

#include "protocol/json_read.h"
#include "server/assets/warnings.h"

/// Bytes that someone else owns.
typedef struct byte_span {
    const char *data;
    size_t size;
} byte_span;

/// Puts the line and the column before the message of a failure of json_parse().
void json_text_locate(byte_span text, scened_error *error);

/// Copies `text` with U+FFFD in place of bytes that are not UTF-8, of NULs that are escaped, and of
/// halves of surrogate pairs. False if there were none.
bool json_text_mend(byte_span text, buffer *mended, warning_list *warnings);

/// Leaves each object under `root` with only the last of its members that have the same key, as
/// JavaScript and Python do. cJSON would find the first. False if memory ran out.
bool json_text_drop_repeats(cJSON *root, warning_list *warnings);

#endif
