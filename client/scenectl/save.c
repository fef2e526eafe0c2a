// Exports to a file, whose name gives the format.
#include "client/scenectl/print.h"
#include "client/scenectl/tool.h"
#include "client/scenectl/words.h"
#include "protocol/base64.h"
#include "protocol/json_write.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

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
