// Sends a file in the parts that the `upload` command takes.
#include "client/connection/connection.h"

#include "protocol/base64.h"
#include "protocol/json_write.h"
#include "protocol/support/error.h"

enum {
    /// In base64, still a line that a server short of memory accepts.
    PART_SIZE = 128 << 10,
};

scened_status scened_client_upload(scened_client *client, const char *file, const void *bytes,
                                   size_t size) {
    if (!file || !bytes)
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the name or the bytes are NULL");
    buffer *out = &client->request;
    size_t offset = 0;
    do {
        size_t part = size - offset < PART_SIZE ? size - offset : PART_SIZE;
        buffer_reset(out);
        buffer_append_text(out, "{\"cmd\":\"upload\",\"file\":");
        json_write_string(out, file);
        json_write_key(out, "size");
        json_write_int(out, (int64_t)size);
        json_write_key(out, "offset");
        json_write_int(out, (int64_t)offset);
        buffer_append_text(out, ",\"data\":\"");
        base64_encode(out, (const char *)bytes + offset, part);
        buffer_append_text(out, "\"}");
        if (!buffer_text(out))
            return FAIL_MEMORY(&client->error);
        TRY(scened_client_call(client, out->data, NULL));
        offset += part;
    } while (offset < size);
    return SCENED_OK;
}
