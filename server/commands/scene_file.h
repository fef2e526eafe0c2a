// scened's own file format: a version, and a flat list of nodes with the fields that `add` takes.
//
// Each node has a depth and no parent, so that adding or removing one changes only its own entry. A
// document of a whole scene says so, and also has ids, detached subtrees, the camera and the pause.
// If it was asked to, it has the rest of the scene's image too: the tick and all behaviors' state.
// A link between two of its nodes is kept by their ids, which a subtree then has too.
#ifndef SERVER_COMMANDS_SCENE_FILE_H
#define SERVER_COMMANDS_SCENE_FILE_H

#include "server/assets/source.h"
#include "server/scene/image.h"
#include "server/service/client.h"

#include <cjson/cJSON.h>

#define SCENE_FILE_FORMAT "scened"

/// A document is written in the lowest version that can hold it.
enum {
    SCENE_FILE_PLAIN = 1,
    SCENE_FILE_WITH_LINKS = 2,
};

/// What to make of a document.
typedef struct scene_file_reading {
    const char *name;         ///< Of the top, unless it is NULL.
    const char *default_name; ///< If it would have none.
    bool may_be_whole;        ///< Otherwise even a whole scene is read as one subtree.
    warning_list *warnings;
    uint64_t *last_client; ///< Rises to the highest client id in a document with no epoch.
} scene_file_reading;

/// Fills an open, empty image. Any thread may call it.
scened_status scene_file_read(const cJSON *document, const scene_file_reading *how, service *shared,
                              scene_image *plan, scened_error *error);

/// Appends the document for an open image. It gives up once `out` is longer than `most`.
void scene_file_write(scene_image *plan, const char *epoch, buffer *out, size_t most,
                      warning_list *warnings);

#endif
