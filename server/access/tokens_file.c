#include "server/access/tokens_file.h"

#include "protocol/support/byte_order_mark.h"
#include "protocol/support/error.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistr.h>

#define BLANKS " \t"

enum {
    READ_SIZE = 64 << 10,
};

void token_list_free(token_list *list) {
    for (size_t i = 0; i < list->tokens.count; i++)
        free(list->tokens.items[i].rights);
    free(list->tokens.items);
    if (list->text.data)
        OPENSSL_cleanse(list->text.data, list->text.size);
    buffer_free(&list->text);
    *list = (token_list){0};
}

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    size_t size = strlen(text);
    while (size > 0 && strchr(BLANKS, text[size - 1]))
        text[--size] = '\0';
    return text;
}

static char *take_word(char **rest) {
    char *word = *rest + strspn(*rest, BLANKS), *end = word + strcspn(word, BLANKS);
    *rest = end + (*end != '\0');
    *end = '\0';
    return word;
}

/// A # starts a comment only at the start of a word, so a token may hold one.
static void cut_comment(char *line) {
    for (char *mark = strchr(line, '#'); mark; mark = strchr(mark + 1, '#')) {
        if (mark == line || strchr(BLANKS, mark[-1])) {
            *mark = '\0';
            return;
        }
    }
}

static scened_status read_rights(scened_role role, char *scenes, grant **rights,
                                 scened_error *error) {
    if (*scenes == '[' && scenes[strlen(scenes) - 1] == ']')
        return FAIL(error, SCENED_INVALID_ARGUMENT, "write the scenes without brackets: a,b");
    ARRAY(const char *) names = {0};
    scened_status status = SCENED_OK;
    for (char *rest = *scenes ? scenes : NULL; rest && status == SCENED_OK;) {
        const char *name = trim(strsep(&rest, ","));
        if (!*name)
            status = FAIL(error, SCENED_INVALID_ARGUMENT, "the list of scenes has an empty name");
        else if (!ARRAY_PUSH(names, name))
            status = FAIL_MEMORY(error);
    }
    if (status == SCENED_OK && !(*rights = grant_create(role, names.items, names.count)))
        status = FAIL_MEMORY(error);
    free(names.items);
    return status;
}

static scened_status read_line(token_list *list, char *line, size_t number, scened_error *error) {
    // Files that were joined have a mark on later lines too.
    line += byte_order_mark_size(line, strlen(line));
    cut_comment(line);
    if (u8_check((const uint8_t *)line, strlen(line)))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it is not UTF-8");
    listed_token listed = {.token = take_word(&line), .line = number};
    if (!*listed.token)
        return SCENED_OK;
    if (strlen(listed.token) > MAX_TOKEN_SIZE)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "the token is longer than %d bytes",
                    MAX_TOKEN_SIZE);
    scened_role role = role_from_name(take_word(&line));
    if (!role)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "a space and a role must follow the token: viewer, player, editor or admin");
    if (!ARRAY_RESERVE(list->tokens, 1))
        return FAIL_MEMORY(error);
    TRY(read_rights(role, trim(line), &listed.rights, error));
    list->tokens.items[list->tokens.count++] = listed;
    return SCENED_OK;
}

static int compare_tokens(const void *left, const void *right) {
    const listed_token *a = left, *b = right;
    int order = strcmp(a->token, b->token);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static int compare_lines(const void *left, const void *right) {
    const listed_token *a = left, *b = right;
    return (a->line > b->line) - (a->line < b->line);
}

static scened_status refuse_repeats(listed_token *tokens, size_t count, scened_error *error) {
    if (count < 2)
        return SCENED_OK;
    qsort(tokens, count, sizeof *tokens, compare_tokens);
    for (size_t i = 1; i < count; i++)
        if (strcmp(tokens[i - 1].token, tokens[i].token) == 0)
            return FAIL(error, SCENED_INVALID_ARGUMENT, "line %zu: line %zu has the same token",
                        tokens[i].line, tokens[i - 1].line);
    qsort(tokens, count, sizeof *tokens, compare_lines);
    return SCENED_OK;
}

scened_status tokens_file_parse(token_list *list, scened_error *error) {
    if (!buffer_text(&list->text))
        return FAIL_MEMORY(error);
    if (strlen(list->text.data) < list->text.size)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "it has NUL bytes, as UTF-16 does: save it as UTF-8");
    size_t number = 1;
    for (char *line = list->text.data, *next; *line; line = next, number++) {
        char *end = line + strcspn(line, "\r\n");
        next = end + (*end == '\r');
        next += *next == '\n';
        *end = '\0';
        if (read_line(list, line, number, error) != SCENED_OK)
            return error_add_context(error, "line %zu", number);
    }
    return refuse_repeats(list->tokens.items, list->tokens.count, error);
}

static scened_status read_bytes(buffer *text, FILE *file, scened_error *error) {
    while (!feof(file)) {
        char *room = buffer_reserve(text, READ_SIZE);
        if (!room)
            return FAIL_MEMORY(error);
        text->size += fread(room, 1, READ_SIZE, file);
        if (ferror(file))
            return FAIL(error, SCENED_IO_ERROR, "%s", strerrordesc_np(errno));
        if (text->size > (size_t)MAX_TOKENS_FILE_MIB << 20)
            return FAIL(error, SCENED_LIMIT, "it is larger than %d MiB", MAX_TOKENS_FILE_MIB);
    }
    return SCENED_OK;
}

scened_status tokens_file_read(token_list *list, const char *path, scened_error *error) {
    FILE *file = fopen(path, "rbe");
    scened_status status = file ? read_bytes(&list->text, file, error)
                                : FAIL(error, SCENED_IO_ERROR, "%s", strerrordesc_np(errno));
    if (file)
        (void)fclose(file);
    if (status == SCENED_OK && tokens_file_parse(list, error) == SCENED_OK)
        return SCENED_OK;
    return error_add_context(error, "--tokens \"%.200s\"", path);
}
