// Parses requests with cJSON, out of an arena where the program allows that.
//
// A quarter of a small command's time otherwise goes to malloc() and free(). cJSON's allocation
// hooks are process-wide, so these ones use the arena only on the thread that is parsing a request,
// and only while it is. Every other use of cJSON gets malloc() and free(), as before.
#ifndef SERVER_COMMANDS_PARSER_H
#define SERVER_COMMANDS_PARSER_H

#include "protocol/json_read.h"

#include <stdalign.h>

enum {
    PARSER_ARENA_SIZE = 8 << 10,
};

/// Holds one request, from parser_read() to parser_release(). It needs no setting up.
typedef struct parser {
    cJSON *request;
    struct parser *outer; ///< One that this thread was already using, for another server.
    bool is_reading;
    bool has_overflowed; ///< Part of the request came from malloc().
    size_t used;
    alignas(cJSON) char arena[PARSER_ARENA_SIZE];
} parser;

/// Until this is called, parsers work without their arenas.
void parser_install_hooks(void);

/// Like json_parse(), into `self->request`. Follow with parser_release() whatever the result.
scened_status parser_read(parser *self, const char *text, size_t size, scened_error *error);
void parser_release(parser *self);

#endif
