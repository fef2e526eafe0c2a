// The clips of the files that have been loaded, shared by all the nodes that play them.
//
// It belongs to the loop's thread. Clips that nothing plays are kept up to a limit, and after that
// are read again when they are needed.
#ifndef SERVER_STAGE_CLIP_CACHE_H
#define SERVER_STAGE_CLIP_CACHE_H

#include "server/assets/clips.h"
#include "server/stage/errand.h"

enum {
    MAX_IDLE_CLIP_FILES = 1024,
    MAX_IDLE_CLIP_BYTES = 256 << 20,
};

typedef struct clip_cache clip_cache;

typedef struct clip_file {
    errand reading; ///< First, so that each converts to the other.
    bool is_ready;  ///< Until then, the two below belong to another thread.
    clip_set set;
    scened_error failure; ///< Its code is SCENED_OK if the file could be read.

    clip_cache *cache;
    size_t holders;
    bool is_listed; ///< False once a later load has replaced it.
    TAILQ_ENTRY(clip_file) link;
    char asset[];
} clip_file;

struct clip_cache {
    const asset_folder *folder;
    size_t max_file;
    errand_runner errands;
    TAILQ_HEAD(, clip_file) files; ///< The one that was wanted last comes first.
};

void clip_cache_init(clip_cache *self, const asset_folder *folder, size_t max_file,
                     errand_runner errands);

/// Nothing may be held. Also safe on a zeroed cache.
void clip_cache_free(clip_cache *self);

/// Takes over the clips that a load has read, and leaves `set` empty. False if memory ran out.
bool clip_cache_put(clip_cache *self, const char *asset, clip_set *set);

/// Holds a file's clips. If they have to be read, that is done off the loop unless `should_wait`.
/// NULL if memory ran out.
clip_file *clip_cache_hold(clip_cache *self, const char *asset, bool should_wait);

/// `file` may be NULL.
void clip_cache_release(clip_file *file);

#endif
