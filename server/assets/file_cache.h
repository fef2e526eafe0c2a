// What behaviors need from glTF files, such as clips, shared by all the nodes that need it.
//
// All scenes share it, from any thread. What nothing holds is kept up to a limit, and after that is
// read again when it is needed.
#ifndef SERVER_ASSETS_FILE_CACHE_H
#define SERVER_ASSETS_FILE_CACHE_H

#include "server/assets/gltf.h"
#include "server/base/job.h"

enum {
    MAX_IDLE_FILES = 1024,
    MAX_IDLE_FILE_BYTES = 256 << 20,
};

/// Makes one kind of contents out of a file.
typedef struct file_reader {
    size_t size; ///< Of the contents, which start as zeros.
    /// Runs on any thread, and adds about the bytes that the contents hold to `*weight`.
    scened_status (*read)(void *contents, gltf *file, size_t *weight);
    void (*free)(void *contents); ///< Whatever the result of `read`.
} file_reader;

typedef struct file_cache file_cache;

/// The hash of a kept file. One that is not kept yet has its stamp instead. The other is zeros.
typedef struct file_identity {
    blob_hash hash;
    asset_stamp stamp;
} file_identity;

typedef struct cached_file {
    job reading;          ///< First, so that each converts to the other.
    atomic_bool is_ready; ///< Until then, `failure` and `contents` belong to another thread.
    scened_error failure; ///< Its code is SCENED_OK if the file could be read.
    const char *asset;
    blob *kept; ///< What it is read from, or NULL for the folder. Only a holder may look at it.
    file_identity identity;

    const file_reader *reader;
    file_cache *cache;
    size_t holders, weight;
    bool is_listed; ///< False until it is put in the cache, and once another has replaced it.
    TAILQ_ENTRY(cached_file) link;
    max_align_t contents[];
} cached_file;

struct file_cache {
    const asset_folder *folder;
    size_t max_file;
    job_runner workers;
    /// For the manual clock, where no tick can be late and a run must not depend on the disk's
    /// speed.
    bool never_offloads;
    pthread_mutex_t lock;            ///< For the list, and for its files' holders.
    TAILQ_HEAD(, cached_file) files; ///< The one that was wanted last comes first.
};

void file_cache_init(file_cache *self, const asset_folder *folder, size_t max_file,
                     job_runner workers);

/// Nothing may be held. Also safe on a zeroed cache.
void file_cache_free(file_cache *self);

/// Reads from a file that a load has open, on any thread. Whatever the result, `*made` is NULL or
/// held.
scened_status file_cache_prepare(gltf *opened, const file_reader *reader, cached_file **made);

/// Gives such a file another hold, before it is put in the cache.
static inline cached_file *file_cache_share(cached_file *prepared) {
    assert(!prepared->cache);
    prepared->holders++;
    return prepared;
}

/// Takes over such a file and one hold on it.
void file_cache_put(file_cache *self, cached_file *file);

/// `kept` is a node's content, or NULL for the file `asset` as it is now. If it has to be read,
/// that is done off the loop unless `should_wait`, which always gives one that is ready. NULL if
/// memory ran out.
cached_file *file_cache_hold(file_cache *self, blob *kept, const char *asset,
                             const file_reader *reader, bool should_wait);

/// `file` may be NULL.
void file_cache_release(cached_file *file);

#endif
