// scened's own file format: a version, and a flat list of nodes with the fields that `add` takes.
//
// Each node has a depth and no id, so that adding or removing one changes only its own entry.
#ifndef SERVER_COMMANDS_SCENE_FILE_H
#define SERVER_COMMANDS_SCENE_FILE_H

#include "server/commands/service.h"
#include "server/scene/blueprint.h"

#include <cjson/cJSON.h>

#define SCENE_FILE_FORMAT "scened"
#define SCENE_FILE_VERSION 1

/// Fills an open, empty blueprint. Its top is called `name` unless that is NULL, and
/// `default_name` if it would have none. Any thread may call it.
scened_status scene_file_read(const cJSON *document, const char *name, const char *default_name,
                              service *shared, blueprint *plan, scened_error *error);

/// Appends the document. It gives up once `out` is longer than `most`.
void scene_file_write(blueprint *plan, buffer *out, size_t most);

#endif
