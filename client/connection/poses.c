// Packs arrays of poses into a `setPoses` request.
#include "client/connection/connection.h"

#include "protocol/base64.h"
#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/support/error.h"

enum {
    MAX_POSES = 16000000,
    IDS_PER_RUN = 384, ///< A multiple of three, so that only the last run of base64 is padded.
};

static void write_packed(buffer *out, const char *key, const void *values, size_t size) {
    json_write_key(out, key);
    buffer_append_char(out, '"');
    base64_encode(out, values, size);
    buffer_append_char(out, '"');
}

static scened_status write_ids(buffer *out, const scened_poses *poses, scened_error *error) {
    json_write_key(out, "nodes");
    buffer_append_char(out, '"');
    for (size_t done = 0; done < poses->count;) {
        double run[IDS_PER_RUN];
        size_t count = 0;
        for (; count < IDS_PER_RUN && done < poses->count; count++, done++) {
            if (poses->nodes[done] >= JSON_ID_LIMIT)
                return FAIL(error, SCENED_INVALID_ARGUMENT, "nodes[%zu] is too large for an id",
                            done);
            run[count] = (double)poses->nodes[done];
        }
        base64_encode(out, run, count * sizeof *run);
    }
    buffer_append_char(out, '"');
    return SCENED_OK;
}

static scened_status write_request(scened_client *client, const scened_poses *poses,
                                   const char **request) {
    if (!poses || (poses->count && !poses->nodes))
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the poses have no nodes");
    if (poses->count > MAX_POSES)
        return FAIL(&client->error, SCENED_LIMIT, "one request holds at most %d poses", MAX_POSES);
    buffer *out = &client->request;
    buffer_reset(out);
    buffer_append_text(out, "{\"cmd\":\"setPoses\"");
    TRY(write_ids(out, poses, &client->error));
    if (poses->positions)
        write_packed(out, "positions", poses->positions, poses->count * 3 * sizeof(double));
    if (poses->rotations)
        write_packed(out, "rotations", poses->rotations, poses->count * 4 * sizeof(float));
    buffer_append_text(out, poses->teleport ? ",\"teleport\":true}" : "}");
    *request = buffer_text(out);
    return *request ? SCENED_OK : FAIL_MEMORY(&client->error);
}

scened_status scened_client_set_poses(scened_client *client, const scened_poses *poses) {
    const char *request;
    TRY(write_request(client, poses, &request));
    return scened_client_call(client, request, NULL);
}

scened_status scened_client_send_poses(scened_client *client, const scened_poses *poses) {
    const char *request;
    TRY(write_request(client, poses, &request));
    return scened_client_send(client, request);
}
