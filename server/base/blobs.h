// The one store of content: bytes that never change, named by their hash and shared by all threads.
//
// A *blob* lasts for as long as something holds it. It may have *links* to other blobs, which it
// then holds and which its hash covers. So one hash can stand for a model with its textures, and
// whoever holds that one keeps them all.
//
// A blob starts in memory. With --data, the store writes it ahead of the first commit that names
// it, and its bytes are then read from the database when they are wanted.
#ifndef SERVER_BASE_BLOBS_H
#define SERVER_BASE_BLOBS_H

#include "protocol/support/buffer.h"

#include <scened/types.h>

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum {
    BLOB_HASH_SIZE = 32,
    BLOB_PIECE_SIZE = 128 << 10, ///< A blob is stored, and best read, in pieces of this size.
    MAX_BLOB_LINKS = 1 << 16,
    MAX_BLOB_HEIGHT = 8, ///< The levels of links below a blob.
};

typedef struct blob_hash {
    uint8_t bytes[BLOB_HASH_SIZE];
} blob_hash;

typedef struct blob blob;
typedef struct blob_store blob_store;

struct blob {
    // These never change.
    blob_hash hash;
    size_t size;
    const char *name; ///< The path of a kept file (see assets/kept.h). Other blobs have "".
    blob **links;
    size_t link_count, height;
    blob_store *store;

    atomic_bool is_saved; ///< It is on disk, and so is all that it links to.

    // These are behind the store's lock.
    size_t holders, readers;
    char *bytes;   ///< NULL once it is saved and has no reader.
    bool has_rows; ///< Some of it may be on disk.
    TAILQ_ENTRY(blob) in_garbage;

    // These belong to the thread that writes to the disk.
    size_t pieces_done; ///< Written, or once it is garbage, deleted.
    uint64_t last_visit;
};

typedef ARRAY(blob *) blob_list;

/// Appends one piece of a saved blob. It blocks, and is for any thread.
typedef scened_status blob_fetcher(void *owner, const blob_hash *hash, size_t piece, buffer *out,
                                   scened_error *error);

struct blob_store {
    /// The scene's library is built without this store, and reaches it through these two.
    blob *(*find)(blob_store *self, const blob_hash *hash);
    void (*count_holder)(blob *held, bool is_added);

    size_t max_size;
    blob_fetcher *fetch; ///< NULL without --data.
    void *fetch_owner;

    // These change under the lock, and any thread may read them.
    atomic_size_t count, size, size_in_memory;
    atomic_bool has_garbage;

    pthread_mutex_t lock;
    void *by_hash;              ///< A tsearch() tree of the blobs that are held.
    TAILQ_HEAD(, blob) garbage; ///< Those that are not, but have rows to delete.
};

/// `max_size` is for the bytes of all blobs together.
void blob_store_init(blob_store *self, size_t max_size);

/// Nothing may be held. Also safe on a zeroed store.
void blob_store_free(blob_store *self);

typedef struct blob_draft {
    const void *bytes;
    size_t size;
    blob *const *links;
    size_t link_count;
    const char *name; ///< Or NULL.
} blob_draft;

/// Gives the blob with this content, held. It hashes the bytes, and copies them if they are new, so
/// a large one belongs on a worker. SCENED_LIMIT if a new one does not fit in --max-content.
scened_status blobs_add(blob_store *self, const blob_draft *draft, blob **made,
                        scened_error *error);

/// Gives it held, or NULL.
static inline blob *blobs_find(blob_store *self, const blob_hash *hash) {
    return self->find(self, hash);
}

/// NULL is fine, here and in the next.
static inline blob *blob_hold(blob *self) {
    if (self)
        self->store->count_holder(self, true);
    return self;
}

static inline void blob_release(blob *self) {
    if (self)
        self->store->count_holder(self, false);
}

/// Releases each, and leaves the list as {0}.
void blob_list_free(blob_list *self);

/// Appends some of its bytes. It may wait for the disk, so it belongs on a worker.
scened_status blob_read(blob *self, size_t offset, size_t size, buffer *out, scened_error *error);

/// Even an empty blob has one.
static inline size_t blob_piece_count(size_t size) {
    return size ? (size - 1) / BLOB_PIECE_SIZE + 1 : 1;
}

// ---- Hashes as text ----------------------------------------------------------------------------

#define BLOB_HASH_DIGITS "0123456789abcdef"

typedef struct blob_hash_text {
    char text[2 * BLOB_HASH_SIZE + 1];
} blob_hash_text;

static inline blob_hash_text blob_hash_print(const blob_hash *hash) {
    blob_hash_text printed = {0};
    for (size_t i = 0; i < BLOB_HASH_SIZE; i++) {
        printed.text[2 * i] = BLOB_HASH_DIGITS[hash->bytes[i] >> 4];
        printed.text[2 * i + 1] = BLOB_HASH_DIGITS[hash->bytes[i] & 15];
    }
    return printed;
}

/// Reads the hash that `text` begins with, and gives what follows it, or NULL.
static inline const char *blob_hash_parse(const char *text, blob_hash *hash) {
    if (strspn(text, BLOB_HASH_DIGITS) != 2 * sizeof hash->bytes)
        return NULL;
    for (size_t i = 0; i < 2 * sizeof hash->bytes; i++, text++) {
        int digit = *text <= '9' ? *text - '0' : *text - 'a' + 10;
        hash->bytes[i / 2] = (uint8_t)(i % 2 ? hash->bytes[i / 2] | digit : digit << 4);
    }
    return text;
}

// ---- For the store on disk ---------------------------------------------------------------------

/// Like blobs_add(), for one whose rows a start has found. The draft has no bytes, and no limit
/// applies. Unless `is_whole` it can only be released, which has its rows deleted.
blob *blobs_restore(blob_store *self, const blob_hash *hash, const blob_draft *draft,
                    bool is_whole);

/// Comes before the first of its rows is written.
void blob_begin_saving(blob *self);

/// Comes once all of them are on disk, and frees its bytes.
void blob_end_saving(blob *self);

/// The next blob whose rows should be deleted, or NULL. End with blob_forget().
blob *blobs_take_garbage(blob_store *self);

/// Whether the same content has come back since, and its rows are wanted again.
bool blob_is_reborn(const blob *garbage);

/// With `is_deleted` false, it goes back to be taken again.
void blob_forget(blob *garbage, bool is_deleted);

#endif
