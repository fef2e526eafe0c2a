// Time as the server passes it around, and statistics over the recent past.
#ifndef SERVER_BASE_TIMING_H
#define SERVER_BASE_TIMING_H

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
