#include "server/base/timing.h"

#include <stdlib.h>
#include <string.h>

static int compare_floats(const void *a, const void *b) {
    float first = *(const float *)a, second = *(const float *)b;
    return (first > second) - (first < second);
}

sample_summary samples_summarize(const samples *window) {
    size_t count = samples_held(window);
    if (count == 0)
        return (sample_summary){0};
    float sorted[SAMPLE_WINDOW];
    memcpy(sorted, window->values, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, compare_floats);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += sorted[i];
    return (sample_summary){.mean = (float)(sum / (double)count),
                            .p99 = sorted[(count * 99 + 99) / 100 - 1],
                            .max = sorted[count - 1]};
}

const double histogram_bounds[HISTOGRAM_BOUNDS] = {0.00001, 0.00005, 0.0001, 0.00025, 0.0005, 0.001,
                                                   0.002,   0.004,   0.008,  0.016,   0.033,  0.05,
                                                   0.1,     0.25,    1,      5};

void histogram_add(histogram *durations, double seconds) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > histogram_bounds[bucket])
        bucket++;
    durations->counts[bucket]++;
    durations->nanoseconds += (uint64_t)(seconds * 1e9);
}

const char *const time_use_names[TIME_USES] = {
    [TIME_PHYSICS] = "physics",
    [TIME_STREAMS] = "streams",
    [TIME_COMMANDS] = "commands",
    [TIME_OTHER] = "other",
};

void time_sheet_add_script(time_sheet *sheet, script_account *account, const char *name) {
    account->name = name;
    account->next = sheet->scripts;
    sheet->scripts = account;
}

double time_sheet_total(const time_sheet *sheet) {
    double total = 0;
    for (time_use use = 0; use < TIME_USES; use++)
        total += sheet->uses[use];
    for (const script_account *each = sheet->scripts; each; each = each->next)
        total += each->seconds;
    return total;
}

void meter_add(meter *bytes, size_t size, double now) {
    int64_t second = (int64_t)now;
    if (second > bytes->second) {
        bytes->in_second_before = second == bytes->second + 1 ? bytes->in_second : 0;
        bytes->in_second = 0;
        bytes->second = second;
    }
    bytes->in_second += size;
    bytes->total += size;
}

double meter_rate(meter *bytes, double now) {
    meter_add(bytes, 0, now);
    double overlap = 1 - (now - (double)bytes->second);
    return (double)bytes->in_second + (double)bytes->in_second_before * overlap;
}
