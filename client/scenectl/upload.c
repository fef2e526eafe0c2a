// `upload`: sends a file from this machine into the server's assets.
#include "client/scenectl/print.h"
#include "client/scenectl/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/// Gives NULL, or why the file cannot be sent.
static const char *map_file(const char *path, void **bytes, size_t *size) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return strerror(errno);
    struct stat facts;
    const char *cause = NULL;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
        cause = "it is not a regular file";
    else if ((*size = (size_t)facts.st_size) == 0)
        cause = "it is empty";
    else if ((*bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, descriptor, 0)) == MAP_FAILED)
        cause = strerror(errno);
    close(descriptor);
    return cause;
}

static outcome send_file(tool *self, const char *name, const void *bytes, size_t size) {
    PROCEED(tool_connect(self));
    scened_status status = scened_client_upload(self->client, name, bytes, size);
    const char *message = scened_client_error(self->client)->message;
    if (status == SCENED_DISCONNECTED || status == SCENED_TIMEOUT ||
        status == SCENED_UNKNOWN_OUTCOME)
        return complain(UNREACHABLE, "%s", message);

    cJSON *result = self->reply = must(cJSON_CreateObject());
    request_set(result, "ok", cJSON_CreateBool(status == SCENED_OK));
    if (status == SCENED_OK) {
        request_set(result, "file", cJSON_CreateString(name));
        request_set(result, "size", cJSON_CreateNumber((double)size));
    } else {
        cJSON *error = must(cJSON_AddObjectToObject(result, "error"));
        request_set(error, "code", cJSON_CreateString(scened_status_name(status)));
        request_set(error, "message", cJSON_CreateString(message));
    }
    char *text = json_text(result);
    self->reply_text = text;
    outcome shown = status == SCENED_OK ? print_reply(self) : tool_report_refusal(self);
    free(text);
    return shown;
}

outcome upload_file(tool *self, const char *path, const char *target) {
    void *bytes = NULL;
    size_t size = 0;
    const char *cause = map_file(path, &bytes, &size);
    if (cause)
        return complain(MISUSED, "cannot send \"%.200s\": %s", path, cause);
    const char *slash = strrchr(path, '/'), *own_name = slash ? slash + 1 : path;
    bool is_folder = !*target || target[strlen(target) - 1] == '/';
    char *name;
    must(asprintf(&name, "%s%s", target, is_folder ? own_name : "") < 0 ? NULL : name);
    outcome result = send_file(self, name, bytes, size);
    free(name);
    munmap(bytes, size);
    return result;
}
