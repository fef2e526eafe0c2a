// `top`: how well a scene keeps time, where its time goes, and what each subscriber costs.
//
// The server gives only sums of seconds, so a share of a core comes from comparing two reports.
#include "client/scenectl/tool.h"

#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    SUMMARY_ROWS = 11, ///< All but the times and the subscribers, with a row for the cursor.
    MOST_PARTS = 8,
    MOST_SCENES = 5,
};

/// The replies that one report is made of. Both are NULL before the first.
typedef struct report {
    cJSON *status, *scenes;
    double time;
} report;

// ---- Where the time goes -----------------------------------------------------------------------

typedef struct time_row {
    const char *kind, *name;
    double seconds;
    double recent; ///< Of those, since the report before.
} time_row;

typedef ARRAY(time_row) time_rows;

static void add_row(time_rows *rows, const char *kind, const char *name, double seconds) {
    must(ARRAY_PUSH(*rows, ((time_row){kind, name, seconds, seconds})) ? rows : NULL);
}

static time_rows list_parts(const report *from) {
    time_rows rows = {0};
    const cJSON *busy = json_get(from->status, "busy"), *each;
    cJSON_ArrayForEach (each, busy)
        if (cJSON_IsNumber(each))
            add_row(&rows, "", each->string, each->valuedouble);
    cJSON_ArrayForEach (each, json_get(busy, "scripts"))
        add_row(&rows, "script ", text_at(each, "name"), number_at(each, "seconds"));
    return rows;
}

static time_rows list_scenes(const report *from) {
    time_rows rows = {0};
    const cJSON *each;
    cJSON_ArrayForEach (each, json_get(from->scenes, "details"))
        add_row(&rows, "", text_at(each, "scene"), number_at(each, "busy"));
    return rows;
}

static int compare_names(const void *first, const void *second) {
    const time_row *a = first, *b = second;
    int order = strcmp(a->kind, b->kind);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_times(const void *first, const void *second) {
    const time_row *a = first, *b = second;
    if (a->recent != b->recent)
        return a->recent > b->recent ? -1 : 1;
    if (a->seconds != b->seconds)
        return a->seconds > b->seconds ? -1 : 1;
    return compare_names(a, b);
}

static void subtract_earlier(time_rows *rows, time_rows earlier) {
    if (earlier.count > 0)
        qsort(earlier.items, earlier.count, sizeof(time_row), compare_names);
    for (size_t i = 0; i < rows->count && earlier.count > 0; i++) {
        time_row *own = &rows->items[i];
        const time_row *then =
            bsearch(own, earlier.items, earlier.count, sizeof(time_row), compare_names);
        // With fewer seconds than before, it is a new scene that has an old one's name.
        if (then && then->seconds <= own->seconds)
            own->recent -= then->seconds;
    }
    free(earlier.items);
}

/// Prints the busiest rows, unless there are fewer than two. Gives the number of lines.
static size_t print_times(const char *heading, time_rows (*list)(const report *), size_t most,
                          const report *now, const report *before) {
    time_rows rows = list(now);
    size_t count = rows.count < 2 ? 0 : rows.count < most ? rows.count : most;
    if (count > 0) {
        subtract_earlier(&rows, list(before));
        qsort(rows.items, rows.count, sizeof(time_row), compare_times);
        printf("%8s %11s  %s\n", "% CORE", "SECONDS", heading);
    }
    for (size_t i = 0; i < count; i++) {
        const time_row *row = &rows.items[i];
        if (before->status)
            printf("%8.1f", 100 * row->recent / (now->time - before->time));
        else
            printf("%8s", "-");
        printf(" %11.3f  %s", row->seconds, row->kind);
        print_line(stdout, row->name);
    }
    if (count > 0)
        putchar('\n');
    free(rows.items);
    return count > 0 ? count + 2 : 0;
}

// ---- Subscribers -------------------------------------------------------------------------------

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

// ---- Reports -----------------------------------------------------------------------------------

static void print_durations(const char *label, const cJSON *seconds) {
    printf("%-12s %9.3f %9.3f %9.3f\n", label, 1000 * number_at(seconds, "mean"),
           1000 * number_at(seconds, "p99"), 1000 * number_at(seconds, "max"));
}

/// The subscribers get what the rest leaves of `room`, which counts lines.
static void print_report(const report *now, const report *before, size_t room) {
    const cJSON *status = now->status;
    printf("tick %.0f  time %.1f s  %g Hz  ", number_at(status, "tick"), number_at(status, "time"),
           number_at(status, "tickRate"));
    print_text(stdout, text_at(status, "clock"));
    puts(cJSON_IsTrue(json_get(status, "paused")) ? " clock  paused" : " clock");
    printf("nodes %.0f  clients %.0f  threads %.0f\n", number_at(status, "nodes"),
           number_at(status, "clients"), number_at(status, "threads"));
    printf("late ticks %.0f  dropped ticks %.0f\n\n", number_at(status, "lateTicks"),
           number_at(status, "droppedTicks"));

    const cJSON *timing = json_get(status, "timing");
    printf("%-12s %9s %9s %9s   over %.0f ticks\n", "MILLISECONDS", "MEAN", "P99", "MAX",
           number_at(timing, "ticks"));
    print_durations("tick time", json_get(timing, "tickTime"));
    print_durations("lateness", json_get(timing, "lateness"));
    putchar('\n');
    size_t used = print_times("IN THIS SCENE", list_parts, MOST_PARTS, now, before);
    used += print_times("BUSIEST SCENES", list_scenes, MOST_SCENES, now, before);
    print_subscribers(json_get(status, "subscribers"), room > used ? room - used : 0);
}

static void show_report(const tool *self, const report *now, const report *before) {
    struct winsize window;
    if (self->count > 1 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 &&
        window.ws_row > SUMMARY_ROWS) {
        fputs("\033[H\033[2J", stdout);
        print_report(now, before, (size_t)window.ws_row - SUMMARY_ROWS);
    } else {
        fputs(before->status ? "\n" : "", stdout);
        print_report(now, before, SIZE_MAX);
    }
}

static void report_free(const report *self) {
    cJSON_Delete(self->status);
    cJSON_Delete(self->scenes);
}

/// Only a client that may see this scene's time may see that of the others.
static outcome ask_for_scenes(tool *self, report *into) {
    if (!json_get(into->status, "busy"))
        return DONE;
    cJSON *request = request_for("scenes");
    request_set(request, "detail", cJSON_CreateTrue());
    outcome result = tool_call(self, request);
    cJSON_Delete(request);
    if (result == DONE)
        into->scenes = must(cJSON_Duplicate(self->reply, true));
    return result;
}

/// Shows a new report, which then takes the place of `last`.
static outcome renew(tool *self, report *last) {
    PROCEED(tool_call(self, self->request));
    if (self->wants_json) {
        print_line(stdout, self->reply_text);
        return tool_flush();
    }
    struct timespec moment = {0};
    clock_gettime(CLOCK_MONOTONIC, &moment);
    report now = {.status = must(cJSON_Duplicate(self->reply, true)),
                  .time = (double)moment.tv_sec + (double)moment.tv_nsec * 1e-9};
    outcome result = ask_for_scenes(self, &now);
    if (result == DONE)
        show_report(self, &now, last);
    report_free(last);
    *last = now;
    return result == DONE ? tool_flush() : result;
}

outcome show_top(tool *self) {
    request_set(self->request, "detail", cJSON_CreateTrue());
    report last = {0};
    outcome result = DONE;
    for (uint64_t shown = 0; (double)shown < self->count && result == DONE; shown++) {
        // Waiting on the connection, and not asleep, notices at once if it is lost.
        if (shown > 0)
            result = tool_hold(self, self->interval);
        if (result == DONE)
            result = renew(self, &last);
    }
    report_free(&last);
    return result;
}
