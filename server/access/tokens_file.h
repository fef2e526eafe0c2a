// Reads the file of --tokens: one "TOKEN ROLE [SCENE,...]" a line.
#ifndef SERVER_ACCESS_TOKENS_FILE_H
#define SERVER_ACCESS_TOKENS_FILE_H

#include "protocol/support/buffer.h"
#include "server/access/grant.h"

enum {
    MAX_TOKEN_SIZE = 1024,
    MAX_TOKENS_FILE_MIB = 16,
};

typedef struct listed_token {
    const char *token;
    grant *rights;
    size_t line;
} listed_token;

/// Starts as {0}. Free it whether reading fails or not.
typedef struct token_list {
    buffer text; ///< Holds the tokens.
    ARRAY(listed_token) tokens;
} token_list;

/// A message names the file and the line, and never shows what is on it, which may be a token.
scened_status tokens_file_read(token_list *list, const char *path, scened_error *error);

/// The same for the bytes in `list->text`.
scened_status tokens_file_parse(token_list *list, scened_error *error);

void token_list_free(token_list *list);

#endif
