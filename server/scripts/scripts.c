#include "server/scripts/scripts.h"

#include "server/scene/scene.h"
#include "server/scripts/api/api.h"
#include "server/scripts/behavior.h"
#include "server/scripts/heap.h"
#include "server/scripts/loading.h"

/// False if memory ran out.
static bool register_new_files(script_runtime *self) {
    const script_folder *folder = self->folder;
    for (size_t i = 0; i < folder->files.count; i++) {
        const script_file *file = folder->files.items[i];
        if (!file->is_behavior || !file->version)
            continue;
        script *each = script_obtain(self, file);
        if (!each)
            return false;
        if (each->was_offered)
            continue;
        scened_status status = behavior_register(each);
        if (status == SCENED_LIMIT)
            return false;
        each->was_offered = true;
        if (status != SCENED_OK)
            logger_write(&self->shared->log, SCENED_LOG_WARN, "%s cannot be a behavior: %s",
                         file->path, self->scene->error.message);
    }
    return true;
}

script_runtime *scripts_create(script_folder *folder, stage *host) {
    script_runtime *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->scene = host->scene;
    self->folder = folder;
    self->shared = host->service;
    self->host = host;
    self->limits.max_time = host->options->max_script_time;
    self->limits.max_memory = host->options->max_script_memory;
    if (!register_new_files(self)) {
        scripts_destroy(self);
        return NULL;
    }
    heap_attach(self);
    return self;
}

void scripts_destroy(script_runtime *self) {
    if (!self)
        return;
    self->limits.lua = NULL;
    if (self->lua)
        lua_close(self->lua);
    for (size_t i = 0; i < self->scripts.count; i++) {
        if (self->scripts.items[i])
            free(self->scripts.items[i]->needs.items);
        free(self->scripts.items[i]);
    }
    free(self->scripts.items);
    free(self->limits.accounts.items);
    free(self->heap.collected.items);
    id_set_free(&self->revisits);
    buffer_free(&self->text);
    json_free_blocks(self);
    free(self);
}

static void announce(script *self) {
    self->is_new = false;
    if (self->type) {
        behavior_restart(self);
        dormant_wake(self->runtime->scene, self->type->name);
    }
    logger_write(&self->runtime->shared->log, SCENED_LOG_INFO, "reloaded %s", self->file->path);
}

void scripts_refresh(script_runtime *self) {
    self->scene->lifecycle.runs++;
    for (size_t i = 0; i < self->scripts.count; i++)
        if (self->scripts.items[i] && self->scripts.items[i]->tried_version)
            script_update(self->scripts.items[i]);
    for (size_t i = 0; i < self->scripts.count; i++) {
        script *each = self->scripts.items[i];
        if (each && each->is_new)
            announce(each);
    }
    if (!register_new_files(self))
        logger_write(&self->shared->log, SCENED_LOG_ERROR, "out of memory for a new script");
}
