// Files on this machine: `save` exports to one, and `upload` sends one into the server's assets.
#include "client/scenectl/tool.h"

#include "protocol/base64.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- save --------------------------------------------------------------------------------------

enum {
    MAX_INDENT = 32, ///< In levels. Past it, a chain's file would grow as the square of its length.
};

static bool ends_with(const char *text, const char *end) {
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcasecmp(text + size - end_size, end) == 0;
}

/// Each item of a list gets a line, so that a diff shows whole nodes and names them. A scene's are
/// indented as its tree is.
static void lay_out(buffer *out, const cJSON *document) {
    buffer_append_char(out, '{');
    for (const cJSON *member = document->child; member; member = member->next) {
        buffer_append_text(out, "\n  ");
        json_write_string(out, member->string);
        buffer_append_text(out, ": ");
        if (cJSON_IsArray(member) && cJSON_IsObject(member->child)) {
            buffer_append_char(out, '[');
            for (const cJSON *item = member->child; item; item = item->next) {
                buffer_append_text(out, "\n    ");
                for (int level = 0; level < number_at(item, "depth") && level < MAX_INDENT; level++)
                    buffer_append_text(out, "  ");
                json_write_value(out, item);
                buffer_append_text(out, item->next ? "," : "\n  ]");
            }
        } else {
            json_write_value(out, member);
        }
        buffer_append_text(out, member->next ? "," : "\n");
    }
    buffer_append_text(out, "}\n");
}

static void append_word(buffer *out, size_t value) {
    buffer_append(out, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void append_chunk(buffer *out, const char type[4], buffer *contents, char padding) {
    while (contents->size % 4 != 0 && !contents->failed)
        buffer_append_char(contents, padding);
    append_word(out, contents->size);
    buffer_append(out, type, 4);
    buffer_append(out, contents->data, contents->size);
    out->failed |= contents->failed;
}

/// Moves the document's one buffer out of its data URI and into a chunk.
static outcome pack_glb(buffer *out, const cJSON *document) {
    cJSON *uri = cJSON_DetachItemFromObjectCaseSensitive(
        cJSON_GetArrayItem(json_get(document, "buffers"), 0), "uri");
    const char *comma = cJSON_IsString(uri) ? strchr(uri->valuestring, ',') : NULL;
    buffer text = {0}, binary = {0}, chunks = {0};
    bool is_valid = !uri || (comma && base64_decode(&binary, comma + 1, strlen(comma + 1)));
    json_write_value(&text, document);
    append_chunk(&chunks, "JSON", &text, ' ');
    if (uri)
        append_chunk(&chunks, "BIN", &binary, '\0');
    buffer_append_text(out, "glTF");
    append_word(out, 2);
    append_word(out, 3 * sizeof(uint32_t) + chunks.size);
    buffer_append(out, chunks.data, chunks.size);
    out->failed |= chunks.failed;
    cJSON_Delete(uri);
    buffer_free(&text);
    buffer_free(&binary);
    buffer_free(&chunks);
    return is_valid ? DONE : complain(UNREACHABLE, "the reply's buffer cannot be read");
}

/// Gives 0, or the cause of a failure.
static int write_new_file(const char *path, const buffer *contents, const char *replaced) {
    FILE *file = fopen(path, "wbxe");
    if (!file)
        return errno;
    struct stat old;
    bool is_written = (stat(replaced, &old) != 0 || fchmod(fileno(file), old.st_mode) == 0) &&
                      fwrite(contents->data, 1, contents->size, file) == contents->size &&
                      fflush(file) == 0 && fsync(fileno(file)) == 0;
    int cause = is_written ? 0 : errno;
    fclose(file);
    return cause;
}

/// The old file stays as it was until the new one is whole.
static outcome replace_file(const char *path, const buffer *contents) {
    char *real = realpath(path, NULL), *draft;
    const char *target = real ? real : path;
    must(asprintf(&draft, "%s.%d.tmp", target, (int)getpid()) < 0 ? NULL : draft);
    int cause = write_new_file(draft, contents, target);
    if (cause == 0 && rename(draft, target) != 0)
        cause = errno;
    if (cause != 0)
        unlink(draft);
    free(draft);
    free(real);
    return cause ? complain(MISUSED, "cannot write \"%.200s\": %s", path, strerror(cause)) : DONE;
}

outcome save_file(tool *self, const char *path, char *const *words) {
    bool is_glb = ends_with(path, ".glb"), is_gltf = is_glb || ends_with(path, ".gltf");
    if (!is_gltf && !ends_with(path, ".json"))
        return complain(MISUSED, "\"%.200s\" must end in .scene.json, .gltf or .glb", path);
    const char *format = is_gltf ? "gltf" : "scene";
    self->request = request_for("export");
    request_set(self->request, "format", cJSON_CreateString(format));
    PROCEED(tool_connect(self));
    PROCEED(words_read(self, words));
    if (strcmp(text_at(self->request, "format"), format) != 0)
        return complain(MISUSED, "save takes its format from the name of the file");
    PROCEED(tool_call(self, self->request));
    const cJSON *document = json_get(self->reply, "document"), *warning;
    if (!cJSON_IsObject(document))
        return complain(UNREACHABLE, "the reply has no document");
    const cJSON *warnings = json_get(self->reply, "warnings");
    cJSON_ArrayForEach (warning, warnings)
        complain(DONE, "warning: %s", cJSON_IsString(warning) ? warning->valuestring : "");

    buffer contents = {0};
    outcome result = DONE;
    if (is_glb)
        result = pack_glb(&contents, document);
    else
        lay_out(&contents, document);
    must(contents.failed ? NULL : contents.data);
    if (result == DONE)
        result = replace_file(path, &contents);
    buffer_free(&contents);
    return result;
}

// ---- upload ------------------------------------------------------------------------------------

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
    scened_status status = self->should_replace
                               ? scened_client_replace(self->client, name, bytes, size)
                               : scened_client_upload(self->client, name, bytes, size);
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
