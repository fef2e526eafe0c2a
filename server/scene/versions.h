// A scene's versions: what it was at earlier moments.
//
// The server takes them and decides which stay (service/versions.h). They are listed in the scene
// so as to be stored with it, and to go when it does.
#ifndef SERVER_SCENE_VERSIONS_H
#define SERVER_SCENE_VERSIONS_H

#include "protocol/support/buffer.h"

#include <stdint.h>

/// Why it was taken. These numbers are stored.
typedef enum version_reason {
    VERSION_SAVED, ///< It has a name. The others are automatic.
    VERSION_EDITING,
    VERSION_REMOVAL,
    VERSION_RESTORE,
    VERSION_REASONS,
} version_reason;

typedef struct version_facts {
    uint64_t number, reason, client, node_count;
    double time;                    ///< Unix time.
    const char *name, *client_name; ///< Either may be NULL.
} version_facts;

/// Once it is listed it never changes, so any thread may read it.
typedef struct scene_version {
    size_t holders; ///< Counted on the scene's thread.
    version_facts facts;
    struct blob *image; ///< See store/image_bytes.h.
    char texts[];
} scene_version;

/// Copies the texts. It has one holder and no image. NULL if memory ran out.
scene_version *version_create(const version_facts *facts);

/// NULL is fine.
void version_release(scene_version *self);

/// Starts as {0}, and holds its versions.
typedef struct version_list {
    ARRAY(scene_version *) all; ///< By rising number.
    uint64_t last_number;       ///< That was given out.
    uint64_t changes;           ///< Counts them.
} version_list;

/// NULL if none has that number.
scene_version *version_list_find(const version_list *self, uint64_t number);

/// For one with a higher number than all the others. False if memory ran out.
bool version_list_add(version_list *self, scene_version *added);

/// Does nothing if none has that number.
void version_list_remove(version_list *self, uint64_t number);

/// Fills an empty list. False if memory ran out.
bool version_list_copy(version_list *self, const version_list *original);

/// Leaves it as {0}.
void version_list_free(version_list *self);

#endif
