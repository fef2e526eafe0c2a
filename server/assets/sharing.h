// Which files of the assets folder a client may download. It waits for the disk.
//
// A folder that was only implied, as that of `scened FILE` is, may hold anything. It shares models,
// and the buffers and images that a model or a scene file in it names. And whatever the folder,
// scripts and scene files are for editors: they hold a game's secrets, and nodes that audiences
// hide.
#ifndef SERVER_ASSETS_SHARING_H
#define SERVER_ASSETS_SHARING_H

#include "server/assets/folder.h"

/// asset_folder_open(), for a client. `is_trusted` is for an editor or an admin.
scened_status sharing_open(const asset_folder *folder, const char *path, bool is_trusted,
                           asset_file *file, scened_error *error);

#endif
