// Reads a script: one JSON command a line, each with an optional `expect` and `tolerance`.
#ifndef CLIENT_SCENECTL_SCRIPT_H
#define CLIENT_SCENECTL_SCRIPT_H

#include "client/scenectl/tool.h"
#include "protocol/support/buffer.h"

/// Starts as {0}.
typedef struct script {
    const char *name; ///< For messages.
    buffer text;
    size_t next;        ///< Where the next line begins.
    size_t line;        ///< The number of the latest, from 1.
    bool needs_history; ///< It has `undo`, `redo` or `history`.
} script;

/// One command. Starts as {0}.
typedef struct script_step {
    cJSON *request;   ///< NULL at the end of the script.
    cJSON *expect;    ///< An object, or NULL.
    cJSON *tolerance; ///< A number from 0, or NULL.
} script_step;

/// Reads a file, or standard input for "-", and checks every line. Free `text` in any case.
outcome script_load(script *loaded, const char *path);

void script_rewind(script *source);

/// Frees what `step` holds, and puts the next command there.
outcome script_next(script *source, script_step *step);

void script_step_free(script_step *step);

#endif
