#include "server/access/grant.h"

#include "protocol/support/error.h"

#include <stdlib.h>
#include <string.h>

const char *const role_names[] = {"none", "viewer", "player", "editor", "admin", NULL};

scened_role role_from_name(const char *name) {
    scened_role role = SCENED_ROLE_ADMIN;
    while (role != SCENED_ROLE_NONE && strcmp(role_names[role], name) != 0)
        role--;
    return role;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

grant *grant_create(scened_role role, const char *const *scenes, size_t count) {
    size_t size = sizeof(grant);
    for (size_t i = 0; scenes && i < count; i++)
        size += sizeof(char *) + strlen(scenes[i]) + 1;
    grant *self = malloc(size);
    if (!self)
        return NULL;
    *self = (grant){.role = role};
    if (!scenes)
        return self;
    self->scenes = (const char **)(self + 1);
    char *room = (char *)(self->scenes + count);
    for (; self->scene_count < count; self->scene_count++) {
        self->scenes[self->scene_count] = room;
        room = stpcpy(room, scenes[self->scene_count]) + 1;
    }
    qsort(self->scenes, count, sizeof *self->scenes, compare_names);
    return self;
}

grant *grant_copy(const grant *original) {
    grant *copy = grant_create(original->role, original->scenes, original->scene_count);
    if (copy)
        copy->is_guest = original->is_guest;
    return copy;
}

const grant *grant_everywhere(scened_role role) {
    static const grant all[] = {{.role = SCENED_ROLE_NONE},
                                {.role = SCENED_ROLE_VIEWER},
                                {.role = SCENED_ROLE_PLAYER},
                                {.role = SCENED_ROLE_EDITOR},
                                {.role = SCENED_ROLE_ADMIN}};
    return &all[role];
}

const grant *grant_for_guests(scened_role role) {
    static const grant all[] = {{.role = SCENED_ROLE_NONE, .is_guest = true},
                                {.role = SCENED_ROLE_VIEWER, .is_guest = true},
                                {.role = SCENED_ROLE_PLAYER, .is_guest = true},
                                {.role = SCENED_ROLE_EDITOR, .is_guest = true},
                                {.role = SCENED_ROLE_ADMIN, .is_guest = true}};
    return &all[role];
}

bool grant_has_scene(const grant *self, const char *scene) {
    return !self->scenes ||
           bsearch(&scene, self->scenes, self->scene_count, sizeof *self->scenes, compare_names);
}

scened_status grant_check_scene(const grant *self, const char *scene, scened_error *error) {
    if (grant_has_scene(self, scene))
        return SCENED_OK;
    return FAIL(error, SCENED_FORBIDDEN, "this token is not for the scene \"%.100s\"", scene);
}

bool grant_covers(const grant *self, const grant *other) {
    for (size_t i = 0; i < other->scene_count; i++)
        if (!grant_has_scene(self, other->scenes[i]))
            return false;
    return !self->scenes || other->scenes;
}
