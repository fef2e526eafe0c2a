#include "server/scene/versions.h"

#include "server/base/blobs.h"

#include <assert.h>
#include <stdlib.h>

static size_t text_size(const char *text) {
    return text ? strlen(text) + 1 : 0;
}

scene_version *version_create(const version_facts *facts) {
    size_t name_size = text_size(facts->name), client_size = text_size(facts->client_name);
    scene_version *self = malloc(sizeof *self + name_size + client_size);
    if (!self)
        return NULL;
    *self = (scene_version){.holders = 1, .facts = *facts};
    if (facts->name)
        self->facts.name = memcpy(self->texts, facts->name, name_size);
    if (facts->client_name)
        self->facts.client_name = memcpy(self->texts + name_size, facts->client_name, client_size);
    return self;
}

void version_release(scene_version *self) {
    if (!self || --self->holders > 0)
        return;
    blob_release(self->image);
    free(self);
}

static int compare_numbers(const void *number, const void *item) {
    uint64_t a = *(const uint64_t *)number, b = (*(scene_version *const *)item)->facts.number;
    return (a > b) - (a < b);
}

static scene_version **find_place(const version_list *self, uint64_t number) {
    return self->all.count == 0 ? NULL
                                : bsearch(&number, self->all.items, self->all.count,
                                          sizeof(scene_version *), compare_numbers);
}

scene_version *version_list_find(const version_list *self, uint64_t number) {
    scene_version **place = find_place(self, number);
    return place ? *place : NULL;
}

bool version_list_add(version_list *self, scene_version *added) {
    assert(self->all.count == 0 ||
           self->all.items[self->all.count - 1]->facts.number < added->facts.number);
    if (!ARRAY_PUSH(self->all, added))
        return false;
    added->holders++;
    self->changes++;
    return true;
}

void version_list_remove(version_list *self, uint64_t number) {
    scene_version **place = find_place(self, number);
    if (!place)
        return;
    version_release(*place);
    size_t later = --self->all.count - (size_t)(place - self->all.items);
    memmove(place, place + 1, later * sizeof(scene_version *));
    self->changes++;
}

bool version_list_copy(version_list *self, const version_list *original) {
    assert(self->all.count == 0);
    if (!ARRAY_RESERVE(self->all, original->all.count))
        return false;
    for (size_t i = 0; i < original->all.count; i++)
        version_list_add(self, original->all.items[i]);
    self->last_number = original->last_number;
    self->changes = original->changes;
    return true;
}

void version_list_free(version_list *self) {
    for (size_t i = 0; i < self->all.count; i++)
        version_release(self->all.items[i]);
    free(self->all.items);
    *self = (version_list){0};
}
