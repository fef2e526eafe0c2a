// The folder given with --scripts: the text of its files, kept up to date. All scenes share it.
//
// It looks at the files at intervals, which also works through links, network disks and the mounts
// of containers.
#ifndef SERVER_SCRIPTS_FOLDER_H
#define SERVER_SCRIPTS_FOLDER_H

#include "protocol/support/buffer.h"
#include "server/assets/folder.h"
#include "server/base/logger.h"

enum {
    MAX_SCRIPT_FILES = 4096,
    MAX_SCRIPT_SIZE = 4 << 20,
};

/// It stays for as long as the folder does, even if the file goes.
typedef struct script_file {
    size_t index;
    char *name; ///< As behaviors and `require` know it, such as "door" or "lib.paths".
    char *path; ///< Within the folder.
    bool is_behavior;
    uint64_t version;     ///< Rises each time the file is read.
    buffer text;          ///< Empty if there is a problem.
    scened_error problem; ///< Why it cannot be read or compiled, if it cannot.
    asset_stamp read, seen;
} script_file;

typedef struct script_folder {
    char *path;
    logger *log;
    ARRAY(script_file *) files;
    void *by_name;    ///< The same, as a tsearch() tree.
    uint64_t changes; ///< The times that a poll has read a file.
    double next_look;
    bool is_failing;
} script_folder;

/// The file that `require(name)` means. One that is not there is an error, unless it `may_come`:
/// the folder then watches for it.
scened_status script_folder_find(script_folder *self, const char *name, bool may_come,
                                 const script_file **file, scened_error *error);

#endif
