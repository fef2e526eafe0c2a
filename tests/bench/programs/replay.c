// Feeds a stream that was kept in FILE to a replica, and prints what a renderer would then see.
#include "protocol/lines.h"
#include "tests/bench/support/side.h"

#include <scened/replica.h>

#include <stdio.h>

/// Gives the number of frames among the waiting messages.
static size_t apply_messages(line_reader *stream, scened_replica *replica) {
    static const char refusal[] = "\"ok\":false";
    size_t frames = 0, size;
    const char *message;
    for (line_result kind; (kind = line_reader_next(stream, &message, &size));) {
        if (kind == LINE_TOO_LONG)
            die("a frame is too long");
        scened_status status = scened_replica_apply(replica, message, size);
        if (status == SCENED_OK)
            frames++;
        else if (status != SCENED_INVALID_ARGUMENT)
            die("%s", scened_replica_error(replica)->message);
        else if (memmem(message, size, refusal, sizeof refusal - 1))
            die("the server said %.*s", (int)size, message);
    }
    return frames;
}

/// A node's number is its place among those that were added after the root.
static void print_nodes(scened_replica *replica) {
    scened_id first = scened_replica_first_child(replica, SCENED_ROOT);
    for (scened_id node = first; node; node = scened_replica_next(replica, SCENED_ROOT, node)) {
        scened_mat4 world;
        if (scened_replica_get_world_matrix(replica, node, &world) != SCENED_OK)
            die("%s", scened_replica_error(replica)->message);
        print_row(node == first, node - SCENED_ROOT - 1, &world);
    }
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        die("give a FILE that can be read");
    scened_replica *replica;
    scened_error error;
    if (scened_replica_create(NULL, &replica, &error) != SCENED_OK)
        die("%s", error.message);

    line_reader stream = {.max_size = 1 << 30, .binary_frames = true};
    size_t frames = 0;
    char bytes[65536];
    for (size_t size; (size = fread(bytes, 1, sizeof bytes, file));) {
        buffer_append(&stream.bytes, bytes, size);
        frames += apply_messages(&stream, replica);
    }
    if (!scened_replica_get_state(replica)->is_whole || line_reader_waiting(&stream))
        die("the stream ends in the middle of a frame");

    printf("{\"frames\":%zu,\"rows\":[", frames);
    print_nodes(replica);
    answer("]}");
    line_reader_free(&stream);
    scened_replica_destroy(replica);
    fclose(file);
    return 0;
}
