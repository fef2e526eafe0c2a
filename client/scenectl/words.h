// Turns the FIELD=VALUE words of a command line into the fields of a request.
#ifndef CLIENT_SCENECTL_WORDS_H
#define CLIENT_SCENECTL_WORDS_H

#include "client/scenectl/tool.h"

/// Adds `words`, which end with NULL, to the tool's request. The server's `help` says which fields
/// are text, so that name=007 is a name and commands newer than this program work too.
outcome words_read(tool *self, char *const *words);

/// Reads all of `text` as a decimal number, such as -1.5e3 or .5. A code such as 007 is none.
bool number_from_text(const char *text, size_t size, double *number);

#endif
