// `--token-file`, which keeps a token out of the list of processes and the shell's history.
#include "client/scenectl/tool.h"
#include "protocol/support/byte_order_mark.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BLANKS " \t\r\n"

outcome tool_read_token(tool *self, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return complain(MISUSED, "%s: %s", path, strerror(errno));
    char *at = self->token_text;
    size_t size = fread(at, 1, sizeof self->token_text - 1, file);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    at[size] = '\0';
    if (failure)
        return complain(MISUSED, "%s: %s", path, strerror(failure));
    if (strlen(at) < size)
        return complain(MISUSED, "%s: it has NUL bytes, as UTF-16 does: save it as UTF-8", path);
    at += byte_order_mark_size(at, size);
    while (*(at += strspn(at, BLANKS)) == '#')
        at += strcspn(at, "\r\n");
    char *end = at + strcspn(at, BLANKS);
    if (end == self->token_text + sizeof self->token_text - 1)
        return complain(MISUSED, "%s: no token ends within its first %zu KiB", path,
                        sizeof self->token_text >> 10);
    if (end == at)
        return complain(MISUSED, "%s: it holds no token", path);
    *end = '\0';
    self->connection.token = at;
    return DONE;
}
