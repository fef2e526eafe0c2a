// Output that is safe for a terminal, whatever names and props other clients have chosen.
#ifndef CLIENT_SCENECTL_PRINT_H
#define CLIENT_SCENECTL_PRINT_H

#include <cjson/cJSON.h>
#include <stdio.h>

/// Writes characters that would steer a terminal as \uXXXX, so a line of JSON keeps its meaning.
void print_text(FILE *out, const char *text);
void print_line(FILE *out, const char *text);

/// Writes to standard output: a string without its quotes, and anything else as JSON.
void print_value(const cJSON *value);

/// Writes "  key=value" for a member of an object.
void print_field(const cJSON *member);

/// A value as one line of JSON, for the caller to free.
char *json_text(const cJSON *value);

/// The reverse, for text that is known to be JSON.
cJSON *must_parse(const char *text);

// A member of an object, or "" or 0 if it is missing or of another kind.
const char *text_at(const cJSON *object, const char *key);
double number_at(const cJSON *object, const char *key);

#endif
