#include "server/web/exposition.h"

#include "protocol/json_write.h"

#define COUNTER_SUFFIX "_total"

static void write_name(buffer *out, const char *before, const char *name, const char *after) {
    buffer_append_text(out, before);
    buffer_append_text(out, "scened_");
    buffer_append_text(out, name);
    buffer_append_text(out, after);
}

static void write_heading(buffer *out, const char *name, const char *type, const char *help) {
    write_name(out, "# HELP ", name, " ");
    buffer_append_text(out, help);
    write_name(out, "\n# TYPE ", name, " ");
    buffer_append_text(out, type);
    buffer_append_char(out, '\n');
}

static void end_sample(buffer *out, double value) {
    buffer_append_char(out, ' ');
    json_write_double(out, value);
    buffer_append_char(out, '\n');
}

/// The format has just these three escapes, and refuses JSON's others.
static void write_label_value(buffer *out, const char *text) {
    while (*text) {
        size_t plain = strcspn(text, "\\\"\n");
        buffer_append(out, text, plain);
        text += plain;
        if (!*text)
            break;
        buffer_append_char(out, '\\');
        buffer_append(out, *text == '\n' ? "n" : text, 1);
        text++;
    }
}

void expose_family(buffer *out, const char *name, const char *help) {
    const char *suffix = strrchr(name, '_');
    write_heading(out, name, suffix && strcmp(suffix, COUNTER_SUFFIX) == 0 ? "counter" : "gauge",
                  help);
}

void expose_sample(buffer *out, const char *name, const char *label, const char *text,
                   double value) {
    write_name(out, "", name, label ? "{" : "");
    if (label) {
        buffer_append_text(out, label);
        buffer_append_text(out, "=\"");
        write_label_value(out, text);
        buffer_append_text(out, "\"}");
    }
    end_sample(out, value);
}

void expose_value(buffer *out, const char *name, const char *help, double value) {
    expose_family(out, name, help);
    expose_sample(out, name, NULL, NULL, value);
}

void expose_histogram(buffer *out, const char *name, const char *help, const histogram *durations) {
    write_heading(out, name, "histogram", help);
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        write_name(out, "", name, "_bucket{le=\"");
        if (i < HISTOGRAM_BOUNDS)
            json_write_double(out, histogram_bounds[i]);
        else
            buffer_append_text(out, "+Inf");
        buffer_append_text(out, "\"}");
        count += durations->counts[i];
        end_sample(out, (double)count);
    }
    write_name(out, "", name, "_sum");
    end_sample(out, durations->sum);
    write_name(out, "", name, "_count");
    end_sample(out, (double)count);
}
