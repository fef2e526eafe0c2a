#include "server/net/tls/credentials.h"

#include "protocol/support/error.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/stat.h>
#include <unistd.h>

/// For TLS 1.2. All that TLS 1.3 has are as good.
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

/// What to look for in a file that seems to be PEM, and is not.
#define PEM_HINT " (ASCII, with LF or CRLF line ends and no indentation)"

enum {
    MAX_PEM_FILE = 1 << 20,
};

const char *tls_take_reason(void) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "unknown cause";
}

/// OpenSSL would wait for ever on a pipe, and says little about a file that it cannot read.
static scened_status check_file(const char *flag, const char *file, scened_error *error) {
    struct stat about;
    if (stat(file, &about) != 0 || access(file, R_OK) != 0)
        return FAIL(error, SCENED_IO_ERROR, "cannot open %s \"%.200s\": %s", flag, file,
                    strerrordesc_np(errno));
    if (!S_ISREG(about.st_mode) || about.st_size > MAX_PEM_FILE)
        return FAIL(error, SCENED_IO_ERROR, "%s \"%.200s\" is not a regular file of 1 MiB or less",
                    flag, file);
    return SCENED_OK;
}

/// Without this, OpenSSL would ask at the terminal.
// NOLINTNEXTLINE(readability-non-const-parameter): the type is OpenSSL's.
static int refuse_passphrase(char *space, int size, int is_for_writing, void *was_asked) {
    (void)space, (void)size, (void)is_for_writing;
    if (was_asked)
        *(bool *)was_asked = true;
    return -1;
}

static scened_status use_key(SSL_CTX *context, const char *file, scened_error *error) {
    bool is_encrypted = false;
    BIO *source = BIO_new_file(file, "r");
    EVP_PKEY *key =
        source ? PEM_read_bio_PrivateKey(source, NULL, refuse_passphrase, &is_encrypted) : NULL;
    BIO_free(source);
    const char *problem = NULL;
    if (!key)
        problem = is_encrypted ? "has a passphrase; remove it with \"openssl pkey\""
                               : "holds no private key in PEM form" PEM_HINT;
    else if (X509_check_private_key(SSL_CTX_get0_certificate(context), key) != 1 ||
             SSL_CTX_use_PrivateKey(context, key) != 1)
        problem = "is not the key of the first certificate in --tls-cert";
    EVP_PKEY_free(key);
    ERR_clear_error();
    return problem ? FAIL(error, SCENED_IO_ERROR, "--tls-key \"%.200s\" %s", file, problem)
                   : SCENED_OK;
}

static scened_status configure(SSL_CTX *context, const tls_credentials *self, scened_error *error) {
    TRY(check_file("--tls-cert", self->certificate_file, error));
    TRY(check_file("--tls-key", self->key_file, error));
    // Connections are long, so resuming one would save little, and a ticket's key never changes.
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    if (!SSL_CTX_set_num_tickets(context, 0) || !SSL_CTX_set_cipher_list(context, CIPHERS) ||
        (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION && // The system may ask for more.
         !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION)))
        return FAIL(error, SCENED_IO_ERROR, "cannot set up TLS: %s", tls_take_reason());
    if (SSL_CTX_use_certificate_chain_file(context, self->certificate_file) != 1)
        return FAIL(error, SCENED_IO_ERROR,
                    "--tls-cert \"%.200s\" holds no usable certificate in PEM form" PEM_HINT ": %s",
                    self->certificate_file, tls_take_reason());
    return use_key(context, self->key_file, error);
}

scened_status tls_credentials_reload(tls_credentials *self, scened_error *error) {
    ERR_clear_error();
    SSL_CTX *fresh = SSL_CTX_new(TLS_server_method());
    if (!fresh)
        return FAIL(error, SCENED_IO_ERROR, "cannot set up TLS: %s", tls_take_reason());
    scened_status status = configure(fresh, self, error);
    SSL_CTX_free(status == SCENED_OK ? self->context : fresh);
    if (status == SCENED_OK)
        self->context = fresh;
    return status;
}

scened_status tls_credentials_open(const char *certificate_file, const char *key_file,
                                   tls_credentials **opened, scened_error *error) {
    tls_credentials *self = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (tls_credentials){.certificate_file = strdup(certificate_file),
                              .key_file = strdup(key_file),
                              .pipe = tls_create_pipe()};
    scened_status status = self->certificate_file && self->key_file && self->pipe
                               ? tls_credentials_reload(self, error)
                               : FAIL_MEMORY(error);
    if (status == SCENED_OK)
        *opened = self;
    else
        tls_credentials_free(self);
    return status;
}

int64_t tls_credentials_expiry(const tls_credentials *self) {
    struct tm parts;
    const ASN1_TIME *expiry = X509_get0_notAfter(SSL_CTX_get0_certificate(self->context));
    return ASN1_TIME_to_tm(expiry, &parts) ? timegm(&parts) : 0;
}

void tls_credentials_free(tls_credentials *self) {
    if (!self)
        return;
    SSL_CTX_free(self->context);
    BIO_meth_free(self->pipe);
    free(self->certificate_file);
    free(self->key_file);
    free(self);
}
