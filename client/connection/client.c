// Makes a client from its options, and frees it.
#include "client/connection/connection.h"

#include "protocol/address.h"
#include "protocol/support/error.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

scened_client_options scened_default_client_options(void) {
    return (scened_client_options){.server = DEFAULT_ADDRESS,
                                   .min_retry_delay = 0.25,
                                   .max_retry_delay = 5,
                                   .max_attempts = UINT32_MAX,
                                   .timeout = 30,
                                   .max_message = 256 << 20,
                                   .max_queue = 256 << 20};
}

static scened_status check_options(const scened_client_options *options, scened_error *error) {
    if (!options->server)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "server is NULL, not HOST:PORT");
    if (!(options->timeout > 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "timeout must be above 0 seconds");
    if (options->max_message == 0 || options->max_queue == 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "max_message and max_queue must be above 0");
    if (!(options->min_retry_delay > 0 && options->min_retry_delay <= options->max_retry_delay &&
          isfinite(options->max_retry_delay)))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "min_retry_delay must be above 0, and max_retry_delay finite and no less");
    return SCENED_OK;
}

static bool skip_scheme(const char **address, const char *scheme) {
    if (strncasecmp(*address, scheme, strlen(scheme)) != 0)
        return false;
    *address += strlen(scheme);
    return true;
}

static scened_status adopt_options(scened_client *client, scened_error *error) {
    scened_client_options *options = &client->options;
    const char *address = options->server;
    if (skip_scheme(&address, "tls://"))
        TRY(tls_create(options->ca_file, &client->tls, error));
    else if (!skip_scheme(&address, "tcp://") && strstr(address, "://"))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%.100s\" is neither HOST:PORT nor tls://HOST:PORT", address);
    else if (options->ca_file)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "a CA file is for TLS: write the server as tls://%.100s", address);
    if (!(client->dial.address = strdup(address)) || !login_init(&client->login, options))
        return FAIL_MEMORY(error);
    client->greets =
        options->token || options->scene || options->name || options->history || options->reconnect;
    options->server = options->ca_file = options->token = options->scene = options->name = NULL;
    return SCENED_OK;
}

static bool has_settled(const scened_client *client) {
    return client->phase >= PHASE_OPEN;
}

static scened_status start(scened_client *client, scened_error *error) {
    TRY(adopt_options(client, error));
    scened_status status = connection_wait(client, has_settled, INFINITY);
    if (client->dial.has_opened)
        return SCENED_OK;
    const scened_error *cause = status == SCENED_OK ? &client->loss : &client->error;
    return FAIL(error, cause->code, "%s", cause->message);
}

scened_status scened_client_connect(const scened_client_options *options, scened_client **client,
                                    scened_error *error) {
    *client = NULL;
    scened_client_options chosen = options ? *options : scened_default_client_options();
    TRY(check_options(&chosen, error));
    scened_client *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY(error);
    *made = (scened_client){.options = chosen, .socket = -1, .dial = {.opened_at = INFINITY}};
    scened_status status = start(made, error);
    if (status == SCENED_OK)
        *client = made;
    else
        scened_client_close(made);
    return status;
}

void scened_client_close(scened_client *client) {
    if (!client)
        return;
    if (client->tls)
        tls_destroy(client->tls);
    if (client->socket >= 0)
        close(client->socket);
    if (client->dial.found)
        freeaddrinfo(client->dial.found);
    free(client->dial.address);
    login_free(&client->login);
    letters_free(&client->replies);
    letters_free(&client->events);
    letters_free(&client->noted);
    free(client->taken_reply);
    free(client->taken_event);
    buffer_free(&client->unsent.bytes);
    buffer_free(&client->fates.bytes);
    buffer_free(&client->request);
    cJSON_Delete(client->notice_source);
    buffer_free(&client->notice_json);
    line_reader_free(&client->incoming);
    free(client);
}

const scened_client_session *scened_client_get_session(scened_client *client) {
    const login *known = &client->login;
    client->session = (scened_client_session){.state = SCENED_CLIENT_RECONNECTING,
                                              .client = known->client,
                                              .role = known->role,
                                              .epoch = known->epoch,
                                              .scene = known->is_inside ? known->scene : NULL,
                                              .token = known->token,
                                              .closing_reason = known->closing_reason};
    if (has_settled(client))
        client->session.state =
            client->phase == PHASE_OPEN ? SCENED_CLIENT_OPEN : SCENED_CLIENT_CLOSED;
    return &client->session;
}
