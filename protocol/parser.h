// Parses requests and files, out of an arena where the program allows that.
//
// Otherwise a quarter of a small command's time goes to malloc() and free(), and the memory of a
// huge one never goes back to the system. cJSON's allocation hooks are process-wide, so these use
// the arena only on the thread that is in parser_read(), and only while it is.
#ifndef PROTOCOL_PARSER_H
#define PROTOCOL_PARSER_H

#include "protocol/json_read.h"

#include <stdalign.h>

enum {
    PARSER_FIRST_BLOCK = 8 << 10,
};

typedef struct parser_block parser_block;

/// Holds one value, from parser_read() to parser_release(). It needs no setting up, and must not be
/// moved. The value must not be edited.
typedef struct parser {
    cJSON *value;
    parser_block *newest;  ///< The blocks after the first, each at least twice the one before.
    char *next;            ///< The free part of the current block.
    size_t room, capacity; ///< The size of that part, and of that block.
    alignas(cJSON) char first_block[PARSER_FIRST_BLOCK];
} parser;

/// Until this is called, parsers work without their arenas.
void parser_install_hooks(void);

/// Like json_parse(), into `self->value`. Follow with parser_release() whatever the result.
scened_status parser_read(parser *self, const char *text, size_t size, scened_error *error);
void parser_release(parser *self);

#endif
