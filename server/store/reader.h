// Brings a stored scene back, and refuses one that is damaged.
#ifndef SERVER_STORE_READER_H
#define SERVER_STORE_READER_H

#include "server/store/data_folder.h"
#include "server/store/schema.h"

#include <scened/scene.h>

/// Fills a scene that has only its root. No callback runs yet. It writes to the folder only to
/// migrate an older format, once SQLite has found the file sound.
scened_status reader_load(const data_folder *folder, scened_scene *scene, summary *state,
                          scened_error *error);

#endif
