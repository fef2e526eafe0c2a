#include "server/stage/clip_cache.h"

#include <stdlib.h>

void clip_cache_init(clip_cache *self, const asset_folder *folder, size_t max_file,
                     errand_runner errands) {
    *self = (clip_cache){.folder = folder, .max_file = max_file, .errands = errands};
    TAILQ_INIT(&self->files);
}

static void free_if_unused(clip_file *file) {
    if (file->is_listed || file->holders > 0)
        return;
    clip_set_free(&file->set);
    free(file);
}

static void unlist(clip_file *file) {
    if (file->is_listed)
        TAILQ_REMOVE(&file->cache->files, file, link);
    file->is_listed = false;
    free_if_unused(file);
}

static void keep_idle(clip_cache *self, size_t most_files) {
    size_t files = 0, bytes = 0;
    for (clip_file *each = TAILQ_FIRST(&self->files), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->holders > 0)
            continue;
        bytes += each->set.size;
        // The newest stays whatever its size: it is about to be played.
        if (++files > most_files || (files > 1 && bytes > MAX_IDLE_CLIP_BYTES))
            unlist(each);
    }
}

void clip_cache_free(clip_cache *self) {
    keep_idle(self, 0);
}

static clip_file *find(clip_cache *self, const char *asset) {
    clip_file *each = TAILQ_FIRST(&self->files);
    while (each && strcmp(each->asset, asset) != 0)
        each = TAILQ_NEXT(each, link);
    return each;
}

static clip_file *add(clip_cache *self, const char *asset) {
    clip_file *file = calloc(1, sizeof *file + strlen(asset) + 1);
    if (!file)
        return NULL;
    file->cache = self;
    file->is_listed = true;
    memcpy(file->asset, asset, strlen(asset) + 1);
    TAILQ_INSERT_HEAD(&self->files, file, link);
    return file;
}

bool clip_cache_put(clip_cache *self, const char *asset, clip_set *set) {
    clip_file *old = find(self, asset), *file = add(self, asset);
    if (!file)
        return false;
    file->is_ready = true;
    file->set = *set;
    *set = (clip_set){0};
    if (old)
        unlist(old);
    keep_idle(self, MAX_IDLE_CLIP_FILES);
    return true;
}

static void read_clips(errand *reading) {
    clip_file *file = (clip_file *)reading;
    source from = {.folder = file->cache->folder, .max_file = file->cache->max_file};
    gltf opened = {0};
    if (source_read(&from, file->asset, &file->failure) == SCENED_OK &&
        (gltf_open(&opened, &from, &file->failure) != SCENED_OK ||
         clip_set_read(&file->set, &opened, &file->failure) != SCENED_OK))
        source_blame(&from, &file->failure);
    gltf_close(&opened);
    source_free(&from);
}

static void on_clips_read(errand *reading) {
    clip_file *file = (clip_file *)reading;
    file->is_ready = true;
    clip_cache_release(file);
}

clip_file *clip_cache_hold(clip_cache *self, const char *asset, bool should_wait) {
    clip_file *file = find(self, asset);
    if (file) {
        TAILQ_REMOVE(&self->files, file, link);
        TAILQ_INSERT_HEAD(&self->files, file, link);
    } else if (!(file = add(self, asset))) {
        return NULL;
    } else if (should_wait) {
        read_clips(&file->reading);
        file->is_ready = true;
    } else {
        file->holders++;
        file->reading = (errand){.work = read_clips, .done = on_clips_read};
        self->errands.start(self->errands.owner, &file->reading);
    }
    file->holders++;
    return file;
}

void clip_cache_release(clip_file *file) {
    if (!file || --file->holders > 0)
        return;
    // A failure is forgotten, so that a mended file gets another try.
    if (!file->is_listed || file->failure.code != SCENED_OK)
        unlist(file);
    else
        keep_idle(file->cache, MAX_IDLE_CLIP_FILES);
}
