// A file is freed once it is neither listed nor held. The worker that reads it counts as a holder.
// Its blob is held only while it is, so that the cache keeps no content alive.
#include "server/assets/file_cache.h"

#include <stdlib.h>

void file_cache_init(file_cache *self, const asset_folder *folder, size_t max_file,
                     job_runner workers) {
    *self = (file_cache){.folder = folder,
                         .max_file = max_file,
                         .workers = workers,
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&self->files);
}

static void unlist(cached_file *file) {
    if (file->is_listed)
        TAILQ_REMOVE(&file->cache->files, file, link);
    file->is_listed = false;
    if (file->holders > 0)
        return;
    assert(!file->kept);
    file->reader->free(file->contents);
    free(file);
}

static void keep_idle(file_cache *self, size_t most_files) {
    size_t files = 0, bytes = 0;
    for (cached_file *each = TAILQ_FIRST(&self->files), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->holders > 0)
            continue;
        bytes += each->weight;
        // The newest stays whatever its size: it is about to be used.
        if (++files > most_files || (files > 1 && bytes > MAX_IDLE_FILE_BYTES))
            unlist(each);
    }
}

void file_cache_free(file_cache *self) {
    keep_idle(self, 0);
    assert(TAILQ_EMPTY(&self->files));
}

static cached_file *find(file_cache *self, const file_identity *identity, const char *asset,
                         const file_reader *reader) {
    cached_file *each = TAILQ_FIRST(&self->files);
    while (each && (each->reader != reader || strcmp(each->asset, asset) != 0 ||
                    memcmp(&each->identity, identity, sizeof *identity) != 0))
        each = TAILQ_NEXT(each, link);
    return each;
}

/// The caller holds it.
static cached_file *create(blob *kept, const char *asset, const file_reader *reader) {
    cached_file *file = calloc(1, sizeof *file + reader->size + strlen(asset) + 1);
    if (!file)
        return NULL;
    file->holders = 1;
    file->kept = blob_hold(kept);
    if (kept)
        file->identity.hash = kept->hash;
    file->reader = reader;
    file->asset = memcpy((char *)file->contents + reader->size, asset, strlen(asset) + 1);
    return file;
}

static void list_first(file_cache *self, cached_file *file) {
    if (file->is_listed)
        TAILQ_REMOVE(&self->files, file, link);
    else
        file->cache = self;
    file->is_listed = true;
    TAILQ_INSERT_HEAD(&self->files, file, link);
}

scened_status file_cache_prepare(gltf *opened, const file_reader *reader, cached_file **made) {
    if (!(*made = create(opened->from->kept, opened->from->name, reader)))
        return FAIL_MEMORY(opened->error);
    (*made)->is_ready = true;
    return reader->read((*made)->contents, opened, &(*made)->weight);
}

void file_cache_put(file_cache *self, cached_file *file) {
    pthread_mutex_lock(&self->lock);
    cached_file *same = find(self, &file->identity, file->asset, file->reader);
    if (same)
        unlist(same);
    list_first(self, file);
    pthread_mutex_unlock(&self->lock);
    file_cache_release(file);
}

static scened_status read_file(job *reading, scened_error *error) {
    cached_file *file = (cached_file *)reading;
    source from = {.folder = file->cache->folder, .max_file = file->cache->max_file};
    gltf opened = {0};
    scened_status status = file->kept ? source_read_kept(&from, file->kept, error)
                                      : source_read(&from, file->asset, error);
    if (status == SCENED_OK &&
        (gltf_open(&opened, &from, error) != SCENED_OK ||
         file->reader->read(file->contents, &opened, &file->weight) != SCENED_OK))
        status = source_blame(&from, error);
    if (status != SCENED_OK)
        file->failure = *error;
    gltf_close(&opened);
    source_free(&from);
    return status;
}

static void on_file_read(job *reading) {
    cached_file *file = (cached_file *)reading;
    file->is_ready = true;
    file_cache_release(file);
}

cached_file *file_cache_hold(file_cache *self, blob *kept, const char *asset,
                             const file_reader *reader, bool should_wait) {
    should_wait |= self->never_offloads;
    file_identity identity =
        kept ? (file_identity){.hash = kept->hash}
             : (file_identity){.stamp = asset_folder_stamp(self->folder, asset)};
    pthread_mutex_lock(&self->lock);
    cached_file *file = find(self, &identity, asset, reader);
    // Reading it again is simpler than waiting for the other thread, and seldom needed.
    if (file && !file->is_ready && should_wait) {
        unlist(file);
        file = NULL;
    }
    bool is_new = !file;
    if (is_new && (file = create(kept, asset, reader)))
        file->identity = identity;
    if (file) {
        if (file->holders == 0)
            file->kept = blob_hold(kept);
        file->holders += !is_new || !should_wait;
        list_first(self, file);
    }
    pthread_mutex_unlock(&self->lock);
    if (file && is_new && should_wait) {
        read_file(&file->reading, &file->reading.error);
        file->is_ready = true;
    } else if (file && is_new) {
        file->reading.on_ready = on_file_read;
        job_offload(&file->reading, &self->workers, read_file);
    }
    return file;
}

static void let_go(cached_file *file) {
    assert(file->holders > 0);
    if (--file->holders > 0)
        return;
    // A failure is forgotten, so that the next holder has another try.
    bool should_stay = file->is_listed && file->failure.code == SCENED_OK;
    blob_release(file->kept);
    file->kept = NULL;
    if (!should_stay)
        unlist(file);
    else
        keep_idle(file->cache, MAX_IDLE_FILES);
}

void file_cache_release(cached_file *file) {
    file_cache *self = file ? file->cache : NULL;
    if (self) {
        pthread_mutex_lock(&self->lock);
        let_go(file);
        pthread_mutex_unlock(&self->lock);
    } else if (file) {
        let_go(file); // A load has read it, and nobody else knows of it.
    }
}
