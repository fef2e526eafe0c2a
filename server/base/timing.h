// Time as the server passes it around, and statistics over the recent past.
#ifndef SERVER_BASE_TIMING_H
#define SERVER_BASE_TIMING_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/// Gives seconds from some fixed moment. Below net/, this is the only way to learn the time.
typedef double time_source(void);

enum {
    SAMPLE_WINDOW = 1024,
};

/// The latest SAMPLE_WINDOW durations. Starts as {0}.
typedef struct samples {
    float values[SAMPLE_WINDOW];
    uint64_t count; ///< Of all that were ever added.
} samples;

typedef struct sample_summary {
    float mean, p99, max;
} sample_summary;

static inline void samples_add(samples *window, double seconds) {
    window->values[window->count++ % SAMPLE_WINDOW] = (float)seconds;
}

/// Makes the latest sample longer, if there is one.
static inline void samples_extend(samples *window, double seconds) {
    if (window->count)
        window->values[(window->count - 1) % SAMPLE_WINDOW] += (float)seconds;
}

static inline size_t samples_held(const samples *window) {
    return window->count < SAMPLE_WINDOW ? (size_t)window->count : SAMPLE_WINDOW;
}

sample_summary samples_summarize(const samples *window);

enum {
    HISTOGRAM_BOUNDS = 16,
};

/// In seconds, rising.
extern const double histogram_bounds[HISTOGRAM_BOUNDS];

/// All durations since the start, from any thread. Starts as {0}.
typedef struct histogram {
    /// Each duration is in the first bound that holds it.
    _Atomic uint64_t counts[HISTOGRAM_BOUNDS + 1];
    _Atomic uint64_t nanoseconds;
} histogram;

void histogram_add(histogram *durations, double seconds);

/// What the clocks of all scenes have done, those that were dropped included.
typedef struct clock_totals {
    histogram tick_time, frame_time, lateness;
    _Atomic uint64_t late_ticks, dropped_ticks;
} clock_totals;

/// Seconds since the start. One thread at a time adds to them, and any may read them.
typedef _Atomic double time_account;

typedef struct script_account {
    time_account seconds;
    const char *name; ///< NULL until it is on a sheet.
    const struct script_account *next;
} script_account;

typedef enum time_use {
    TIME_PHYSICS,
    TIME_STREAMS,
    TIME_COMMANDS,
    TIME_OTHER, ///< The rest of ticks and frames.
    TIME_USES,
} time_use;

extern const char *const time_use_names[TIME_USES];

/// Where the time of one scene has gone. One account runs at a time, so work inside other work,
/// such as a script that a contact sets off, counts once.
typedef struct time_sheet {
    time_source *now;
    time_account *running; ///< NULL while the scene is not at work.
    double since;          ///< The moment of the last switch.
    time_account uses[TIME_USES];
    const script_account *_Atomic scripts; ///< Those that have run. None ever leaves the list.
} time_sheet;

/// Has `next` run from `now` on. Gives the account that ran before, to switch back to.
static inline time_account *time_switch_at(time_sheet *sheet, time_account *next, double now) {
    time_account *ended = sheet->running;
    if (ended)
        atomic_store_explicit(ended, *ended + (now - sheet->since), memory_order_relaxed);
    sheet->running = next;
    sheet->since = now;
    return ended;
}

static inline time_account *time_switch(time_sheet *sheet, time_account *next) {
    return time_switch_at(sheet, next, sheet->now());
}

/// The same by use, and its end. `sheet` may be NULL.
static inline time_account *time_begin(time_sheet *sheet, time_use use) {
    return sheet ? time_switch(sheet, &sheet->uses[use]) : NULL;
}

static inline void time_end(time_sheet *sheet, time_account *outer) {
    if (sheet)
        time_switch(sheet, outer);
}

/// `account` and `name` must last for as long as anyone reads the sheet.
void time_sheet_add_script(time_sheet *sheet, script_account *account, const char *name);

double time_sheet_total(const time_sheet *sheet);

/// Counts bytes, in all and by the second. Starts as {0}.
typedef struct meter {
    uint64_t total;
    int64_t second;
    uint64_t in_second, in_second_before;
} meter;

void meter_add(meter *bytes, size_t size, double now);

/// The bytes of the last second, taking those of the second before this one as evenly spread.
double meter_rate(meter *bytes, double now);

#endif
