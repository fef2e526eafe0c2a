// `top`: how well the server keeps time, and what each subscriber costs.
#include "client/scenectl/print.h"
#include "client/scenectl/tool.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    SUMMARY_ROWS = 11, ///< All but the subscribers, with a row for the cursor.
};

typedef struct subscriber_row {
    double client, bytes_per_second, bytes_sent, queued_bytes, lag;
    const char *name;
} subscriber_row;

/// Those in trouble come first, and then the costliest.
static int compare_rows(const void *first, const void *second) {
    const subscriber_row *a = first, *b = second;
    if (a->lag != b->lag)
        return a->lag > b->lag ? -1 : 1;
    if (a->bytes_per_second != b->bytes_per_second)
        return a->bytes_per_second > b->bytes_per_second ? -1 : 1;
    return (a->client > b->client) - (a->client < b->client);
}

static void print_size(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 4; unit++)
        bytes /= 1024;
    printf(" %7.*f %-3s", unit > 0, bytes, units[unit]);
}

static void print_subscribers(const cJSON *list, size_t most) {
    subscriber_row *rows = must(calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *rows));
    size_t count = 0;
    const cJSON *each;
    cJSON_ArrayForEach (each, list)
        rows[count++] = (subscriber_row){.client = number_at(each, "client"),
                                         .bytes_per_second = number_at(each, "bytesPerSecond"),
                                         .bytes_sent = number_at(each, "bytesSent"),
                                         .queued_bytes = number_at(each, "queuedBytes"),
                                         .lag = number_at(each, "lag"),
                                         .name = text_at(each, "name")};
    qsort(rows, count, sizeof *rows, compare_rows);
    if (count > 0)
        printf("%8s %11s %11s %11s %10s  %s\n", "CLIENT", "PER SECOND", "SENT", "QUEUED",
               "LAG TICKS", "NAME");
    else
        puts("no subscribers");
    for (size_t i = 0; i < count && i < most; i++) {
        printf("%8.0f", rows[i].client);
        print_size(rows[i].bytes_per_second);
        print_size(rows[i].bytes_sent);
        print_size(rows[i].queued_bytes);
        printf(" %10.0f  ", rows[i].lag);
        print_line(stdout, rows[i].name);
    }
    if (count > most)
        printf("… and %zu more\n", count - most);
    free(rows);
}

static void print_durations(const char *label, const cJSON *seconds) {
    printf("%-12s %9.3f %9.3f %9.3f\n", label, 1000 * number_at(seconds, "mean"),
           1000 * number_at(seconds, "p99"), 1000 * number_at(seconds, "max"));
}

static void print_report(const cJSON *status, size_t most_subscribers) {
    printf("tick %.0f  time %.1f s  %g Hz  ", number_at(status, "tick"), number_at(status, "time"),
           number_at(status, "tickRate"));
    print_text(stdout, text_at(status, "clock"));
    puts(cJSON_IsTrue(json_get(status, "paused")) ? " clock  paused" : " clock");
    printf("nodes %.0f  clients %.0f\n", number_at(status, "nodes"), number_at(status, "clients"));
    printf("late ticks %.0f  dropped ticks %.0f\n\n", number_at(status, "lateTicks"),
           number_at(status, "droppedTicks"));

    const cJSON *timing = json_get(status, "timing");
    printf("%-12s %9s %9s %9s   over %.0f ticks\n", "MILLISECONDS", "MEAN", "P99", "MAX",
           number_at(timing, "ticks"));
    print_durations("tick time", json_get(timing, "tickTime"));
    print_durations("lateness", json_get(timing, "lateness"));
    putchar('\n');
    print_subscribers(json_get(status, "subscribers"), most_subscribers);
}

static void show_report(const tool *self, bool is_first) {
    struct winsize window;
    if (self->wants_json) {
        print_line(stdout, self->reply_text);
    } else if (self->count > 1 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 &&
               window.ws_row > SUMMARY_ROWS) {
        fputs("\033[H\033[2J", stdout);
        print_report(self->reply, (size_t)window.ws_row - SUMMARY_ROWS);
    } else {
        fputs(is_first ? "" : "\n", stdout);
        print_report(self->reply, SIZE_MAX);
    }
}

outcome show_top(tool *self) {
    request_set(self->request, "detail", cJSON_CreateTrue());
    for (uint64_t shown = 0; (double)shown < self->count; shown++) {
        // Waiting on the connection, and not asleep, notices at once if it is lost.
        if (shown > 0)
            PROCEED(tool_hold(self, self->interval));
        PROCEED(tool_call(self, self->request));
        show_report(self, shown == 0);
        PROCEED(tool_flush());
    }
    return DONE;
}
