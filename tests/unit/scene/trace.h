// The behavior "trace", which writes down each call as a sign and its node's name:
//   + enter   ! ready   - exit   t tick   p process   i input   w world changed
#ifndef TESTS_UNIT_SCENE_TRACE_H
#define TESTS_UNIT_SCENE_TRACE_H

#include "tests/unit/scene/fixture.h"

static struct {
    char text[4096];
    const char *trigger;
    void (*action)(void);
    bool in_callback;
} trace;

static inline void trace_call(const scened_context *self, char sign) {
    assert_false(trace.in_callback);
    char call[64];
    sprintf(call, "%c%s%s", sign, self->node == ROOT ? "/" : info_of(self->node).name,
            (const char *)self->user_data);
    size_t length = strlen(trace.text);
    snprintf(trace.text + length, sizeof trace.text - length, "%s%s", length ? " " : "", call);
    if (trace.trigger && strcmp(trace.trigger, call) == 0) {
        trace.trigger = NULL;
        trace.in_callback = true;
        trace.action();
        trace.in_callback = false;
    }
}

static inline void trace_enter(const scened_context *self) {
    trace_call(self, '+');
}

static inline void trace_ready(const scened_context *self) {
    trace_call(self, '!');
}

static inline void trace_exit(const scened_context *self) {
    trace_call(self, '-');
}

static inline void trace_tick(const scened_context *self, double delta) {
    trace_call(self, 't');
}

static inline void trace_process(const scened_context *self, double delta, double alpha) {
    trace_call(self, 'p');
}

/// Handles the events whose type is its node's name.
static inline bool trace_input(const scened_context *self, const scened_input *input) {
    bool handled = strcmp(input->type, info_of(self->node).name) == 0;
    trace_call(self, 'i');
    return handled;
}

static inline void trace_world(const scened_context *self) {
    trace_call(self, 'w');
}

/// `suffix` follows the node's name in this behavior's calls.
static inline void register_trace(const char *name, const char *suffix) {
    memset(&trace, 0, sizeof trace);
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = name,
                                                                 .user_data = (void *)suffix,
                                                                 .on_enter_scene = trace_enter,
                                                                 .on_ready = trace_ready,
                                                                 .on_exit_scene = trace_exit,
                                                                 .on_physics_process = trace_tick,
                                                                 .on_process = trace_process,
                                                                 .on_input = trace_input,
                                                                 .on_world_changed = trace_world}));
}

/// build(), with "trace" on each node, in one batch.
static inline void build_traced(scened_id parent, const char *outline) {
    assert_ok(scened_begin_batch(scene));
    build(parent, outline);
    for (const char *at = outline + strlen(outline); at-- > outline;)
        if (*at != '(' && *at != ')')
            assert_ok(scened_attach_behavior(scene, lettered[(int)*at], "trace", NULL));
    assert_ok(scened_commit_batch(scene));
}

/// Starts again with a traced tree whose first frame is over, and an empty trace.
static inline void start_trace(const char *outline) {
    open_scene(NULL);
    register_trace("trace", "");
    build_traced(ROOT, outline);
    end_frame();
    trace.text[0] = '\0';
}

/// Runs `action` inside the next call that reads as `trigger`.
static inline void when(const char *trigger, void (*action)(void)) {
    trace.trigger = trigger;
    trace.action = action;
}

/// Checks the calls since the last check.
#define assert_trace(expected)                                                                     \
    do {                                                                                           \
        assert_string_equal(trace.text, expected);                                                 \
        trace.text[0] = '\0';                                                                      \
    } while (0)

#endif
