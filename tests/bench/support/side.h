// What every benchmark program shares. The runner starts one and sends it requests, a line each.
// The program prints one JSON line when it is ready, and one in answer to each request.
#ifndef TESTS_BENCH_SUPPORT_SIDE_H
#define TESTS_BENCH_SUPPORT_SIDE_H

#include <scened/scene.h>

#include <uv.h>

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/// Zeroed memory, or death.
void *allocate(size_t count, size_t size);

/// Dies with the scene's own message if `call` fails.
#define MUST(scene, call)                                                                          \
    do {                                                                                           \
        if ((call) != SCENED_OK)                                                                   \
            die("%s: %s", #call, scened_scene_error(scene)->message);                              \
    } while (0)

/// User and system time of the whole process.
double cpu_seconds(void);

double resident_bytes(void);

#define RANDOM_SEED 2463534242U

/// The same sequence as scenes/random.mjs, from 0 up to but not including 1.
double next_random(uint32_t *state);

/// Prints one line and flushes it.
void answer(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct side {
    /// "run FIRST COUNT": does those ticks, and answers with what one of them cost.
    void (*run)(void *self, size_t first, size_t count);
    /// "result": answers with what the ticks computed. May be NULL.
    void (*result)(void *self);
} side;

/// Answers requests until standard input ends.
void serve(const side *handlers, void *self);

/// The same from a running loop, so `run` may answer later. Exits when standard input ends.
_Noreturn void serve_on_loop(uv_loop_t *loop, const side *handlers, void *self);

/// Prints a row of a result: a node's number, then the axes and origin of its world matrix.
void print_row(bool is_first, size_t number, const scened_mat4 *world);

#endif
