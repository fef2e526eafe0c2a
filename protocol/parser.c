#include "protocol/parser.h"

#include <stdlib.h>

struct parser_block {
    parser_block *older;
    alignas(cJSON) char bytes[];
};

/// The parser that this thread is reading with. The hooks take no argument that could carry it.
static _Thread_local parser *reading;

static bool add_block(parser *self, size_t needed) {
    size_t capacity = needed > self->capacity * 2 ? needed : self->capacity * 2;
    parser_block *block = malloc(sizeof *block + capacity);
    if (!block)
        return false;
    block->older = self->newest;
    self->newest = block;
    self->next = block->bytes;
    self->room = self->capacity = capacity;
    return true;
}

static void *allocate(size_t size) {
    parser *self = reading;
    if (!self)
        return malloc(size);
    size = (size + alignof(cJSON) - 1) / alignof(cJSON) * alignof(cJSON);
    if (size > self->room && !add_block(self, size))
        return NULL;
    void *memory = self->next;
    self->next += size;
    self->room -= size;
    return memory;
}

static void deallocate(void *memory) {
    if (!reading)
        free(memory);
}

void parser_install_hooks(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate, deallocate});
}

scened_status parser_read(parser *self, const char *text, size_t size, scened_error *error) {
    self->newest = NULL;
    self->next = self->first_block;
    self->room = self->capacity = sizeof self->first_block;
    reading = self;
    scened_status status = json_parse(text, size, &self->value, error);
    reading = NULL;
    return status;
}

void parser_release(parser *self) {
    bool was_hooked = self->next != self->first_block;
    if (!was_hooked)
        cJSON_Delete(self->value);
    for (parser_block *block; (block = self->newest); free(block))
        self->newest = block->older;
}
