// Writes Prometheus's text format. Every name gets the prefix "scened_".
#ifndef SERVER_WEB_EXPOSITION_H
#define SERVER_WEB_EXPOSITION_H

#include "protocol/support/buffer.h"
#include "server/base/timing.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/// Introduces the samples that follow: a counter if `name` ends in "_total", or else a gauge.
void expose_family(buffer *out, const char *name, const char *help);

/// `label` is NULL for none. `text`, its value, may be any UTF-8.
void expose_sample(buffer *out, const char *name, const char *label, const char *text,
                   double value);

/// A family with one sample.
void expose_value(buffer *out, const char *name, const char *help, double value);
void expose_histogram(buffer *out, const char *name, const char *help, const histogram *durations);

#endif
