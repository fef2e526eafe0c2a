// scened's own file format: a version, and a flat list of nodes with the fields that `add` takes.
//
// Each node has a depth and no parent, so that adding or removing one changes only its own entry. A
// document of a whole scene says so, and also has ids, detached subtrees, the camera and the pause.
#ifndef SERVER_COMMANDS_SCENE_FILE_H
#define SERVER_COMMANDS_SCENE_FILE_H

#include "server/assets/source.h"
#include "server/scene/graft.h"
#include "server/service/client.h"

#include <cjson/cJSON.h>

#define SCENE_FILE_FORMAT "scened"
#define SCENE_FILE_VERSION 1

/// What a whole scene has besides the nodes in its blueprint. Starts as {0}.
typedef struct whole_scene {
    bool is_whole; ///< Otherwise the blueprint is of one subtree, and the rest is unused.
    bool is_paused;
    bool is_foreign;       ///< Its client ids are from another epoch.
    size_t camera;         ///< Its place from 1 among the nodes of the document, or 0.
    size_t attached_count; ///< The nodes of the document that are in the scene, with the root.
    size_t detached_count; ///< Of subtrees.
    cJSON *root;           ///< When it is read, since the blueprint then lacks it. Free it.
} whole_scene;

/// What to make of a document.
typedef struct scene_file_reading {
    const char *name;         ///< Of the top, unless it is NULL.
    const char *default_name; ///< If it would have none.
    whole_scene *whole;       ///< If NULL, even a whole scene is read as one subtree.
    warning_list *warnings;
    uint64_t *last_client; ///< Rises to the highest client id in a document with no epoch.
} scene_file_reading;

/// Fills an open, empty blueprint. Any thread may call it.
scened_status scene_file_read(const cJSON *document, const scene_file_reading *how, service *shared,
                              blueprint *plan, scened_error *error);

/// Makes a whole scene that has been read and built into the scene itself, in one edit: the root
/// takes the saved one's fields, and the subtrees go under it.
scened_status scene_file_open(const whole_scene *whole, graft *built, service *shared,
                              scened_error *error);

/// Fills an empty blueprint with all the nodes of a scene.
scened_status scene_file_capture(scened_scene *scene, blueprint *plan, whole_scene *whole,
                                 scened_error *error);

/// Appends the document. It gives up once `out` is longer than `most`.
void scene_file_write(blueprint *plan, const whole_scene *whole, const char *epoch, buffer *out,
                      size_t most);

#endif
