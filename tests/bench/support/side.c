#include "tests/bench/support/side.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double resident_bytes(void) {
    size_t bytes;
    if (uv_resident_set_memory(&bytes) != 0)
        die("cannot read the resident set size");
    return (double)bytes;
}

double next_random(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return *state * 0x1p-32;
}

void answer(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

static bool serve_one(const side *handlers, void *self) {
    char line[128];
    if (!fgets(line, sizeof line, stdin))
        return false;
    if (strncmp(line, "run ", 4) == 0) {
        char *rest;
        size_t first = strtoul(line + 4, &rest, 10);
        handlers->run(self, first, strtoul(rest, NULL, 10));
    } else if (strcmp(line, "result\n") == 0 && handlers->result) {
        handlers->result(self);
    } else {
        die("unknown request: %s", line);
    }
    return true;
}

void serve(const side *handlers, void *self) {
    while (serve_one(handlers, self))
        continue;
}

typedef struct request_watch {
    uv_poll_t poll;
    const side *handlers;
    void *self;
} request_watch;

// The runner waits for each answer, so no second request can hide in stdio's buffer.
static void on_request(uv_poll_t *poll, int status, int events) {
    (void)events;
    const request_watch *watch = (request_watch *)poll;
    if (status != 0 || !serve_one(watch->handlers, watch->self))
        uv_stop(poll->loop);
}

void serve_on_loop(uv_loop_t *loop, const side *handlers, void *self) {
    request_watch watch = {.handlers = handlers, .self = self};
    if (uv_poll_init(loop, &watch.poll, fileno(stdin)) != 0)
        die("standard input must be a pipe or a terminal");
    uv_poll_start(&watch.poll, UV_READABLE, on_request);
    uv_run(loop, UV_RUN_DEFAULT);
    exit(EXIT_SUCCESS);
}

void print_row(bool is_first, size_t number, const scened_mat4 *world) {
    printf("%s[%zu", is_first ? "" : ",", number);
    for (int i = 0; i < 16; i++) {
        if (i % 4 != 3)
            printf(",%.9g", world->m[i]);
    }
    putchar(']');
}
