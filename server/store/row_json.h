// The two columns of a node that hold JSON of the store's own: `fields` and `behaviors`.
#ifndef SERVER_STORE_ROW_JSON_H
#define SERVER_STORE_ROW_JSON_H

#include "server/scene/restore.h"
#include "server/store/commit.h"

// Each takes an empty buffer, and leaves it so if there is nothing but defaults to tell.
void row_write_fields(buffer *out, const node_row *row);
void row_write_behaviors(buffer *out, const commit *changes, size_t first, size_t count);

// A failure leaves its cause in the scene's error.
scened_status row_read_fields(restoration *work, scened_id id, const char *text);
scened_status row_read_behaviors(restoration *work, scened_id id, const char *text);

#endif
