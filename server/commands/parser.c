#include "server/commands/parser.h"

#include <stdlib.h>

/// The hooks take no argument that could carry it.
static _Thread_local parser *current;

static void *allocate(size_t size) {
    parser *self = current;
    if (!self || !self->is_reading)
        return malloc(size);
    if (size >= PARSER_ARENA_SIZE - self->used) {
        self->has_overflowed = true;
        return malloc(size);
    }
    void *memory = self->arena + self->used;
    self->used += (size + alignof(cJSON) - 1) / alignof(cJSON) * alignof(cJSON);
    return memory;
}

static void deallocate(void *memory) {
    if (!current || (uintptr_t)memory - (uintptr_t)current->arena >= PARSER_ARENA_SIZE)
        free(memory);
}

void parser_install_hooks(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate, deallocate});
}

scened_status parser_read(parser *self, const char *text, size_t size, scened_error *error) {
    self->outer = current;
    self->has_overflowed = false;
    self->used = 0;
    current = self;
    self->is_reading = true;
    scened_status status = json_parse(text, size, &self->request, error);
    self->is_reading = false;
    return status;
}

void parser_release(parser *self) {
    if (self->used == 0 || self->has_overflowed)
        cJSON_Delete(self->request);
    current = self->outer;
}
