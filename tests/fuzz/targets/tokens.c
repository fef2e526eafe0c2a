// The tokens file. Whatever is accepted must let each token in with the role on its line.
#include "server/access/tokens.h"
#include "tests/fuzz/support/fuzz.h"

#include <unistr.h>

static scened_status allow(void *owner, const token_key *key, scened_error *error) {
    (void)owner, (void)key, (void)error;
    return SCENED_OK;
}

static void refuse_ending(void *owner, uint64_t client, const char *reason) {
    (void)owner, (void)client;
    REQUIRE(false, "reading the same file again ended a client as %s", reason);
}

static bool parse(token_list *list, const uint8_t *data, size_t size) {
    scened_error error;
    buffer_append(&list->text, data, size);
    if (tokens_file_parse(list, &error) == SCENED_OK)
        return true;
    REQUIRE(*error.message && !u8_check((const uint8_t *)error.message, strlen(error.message)),
            "the message is not text");
    return false;
}

static void check_token(const keyring *keys, const listed_token *listed) {
    REQUIRE(!strpbrk(listed->token, " \t\r\n"), "line %zu: a blank in the token", listed->line);
    identity found;
    REQUIRE(keyring_identify(keys, listed->token, 0, &found) && found.rights &&
                grant_equal(found.rights, listed->rights),
            "line %zu: the token lacks its rights", listed->line);
    for (size_t i = 0; i < listed->rights->scene_count; i++)
        REQUIRE(grant_has_scene(found.rights, listed->rights->scenes[i]),
                "line %zu: the token lacks a scene", listed->line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const keyring_observer observer = {allow, allow, refuse_ending};
    uint64_t last_id = 0;
    keyring keys = {.last_client_id = &last_id, .observer = &observer};
    token_list first = {.path = "tokens"}, again = first;
    scened_error error;
    bool is_parsed = parse(&first, data, size);
    if (is_parsed && keyring_adopt(&keys, &first, &error) != SCENED_OK) {
        REQUIRE(strstr(error.message, "has the same token"), "%s", error.message);
    } else if (is_parsed) {
        REQUIRE(parse(&again, data, size), "the same file was refused");
        for (size_t i = 0; i < again.tokens.count; i++)
            check_token(&keys, &again.tokens.items[i]);
        REQUIRE(keyring_adopt(&keys, &again, &error) == SCENED_OK, "%s", error.message);
    }
    token_list_free(&first);
    token_list_free(&again);
    keyring_free(&keys);
    return 0;
}
