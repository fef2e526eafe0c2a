#include "server/assets/source.h"

#include "protocol/base64.h"
#include "protocol/percent.h"
#include "protocol/support/error.h"
#include "server/assets/catalog.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

enum {
    GLB_HEADER = 12,
    CHUNK_HEADER = 8,
    /// A parsed value takes 64 bytes, and its text as few as two, so values have their own limit.
    FILE_BYTES_PER_VALUE = 16,
    VALUES_ALWAYS_ALLOWED = 1 << 20,
};

scened_status source_read_file(asset_file *file, buffer *out, scened_error *error) {
    char *at = buffer_reserve(out, file->size);
    scened_status status = at ? SCENED_OK : FAIL_MEMORY(error);
    for (size_t left = file->size; left > 0 && status == SCENED_OK;) {
        ssize_t got = read(file->descriptor, out->data + out->size, left);
        if (got > 0) {
            out->size += (size_t)got;
            left -= (size_t)got;
        } else if (got == 0 || errno != EINTR) {
            status = FAIL(error, SCENED_IO_ERROR, "cannot read \"%.200s\": %s", file->name,
                          got ? strerrordesc_np(errno) : "it shrank meanwhile");
        }
    }
    close(file->descriptor);
    return status;
}

// ---- The file itself ---------------------------------------------------------------------------

static bool starts_with(byte_span bytes, const char *prefix) {
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static size_t word_at(const char *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/// Narrows `text` from a whole .glb to its JSON.
static scened_status split_glb(source *self, byte_span *text, scened_error *error) {
    const scened_status bad = SCENED_INVALID_ARGUMENT;
    const char *bytes = text->data;
    if (text->size < GLB_HEADER + CHUNK_HEADER)
        return FAIL(error, bad, "it is cut short at byte %zu, in its header", text->size);
    size_t version = word_at(bytes + 4), declared = word_at(bytes + 8), size = text->size;
    if (version < 2)
        return FAIL(error, bad, "it is version %zu of binary glTF, not 2", version);
    if (version > 2)
        warnings_add(self->warnings, "version %zu of binary glTF is read as version 2", version);
    *text = (byte_span){0};
    size_t at = GLB_HEADER;
    while (at < declared && at + CHUNK_HEADER <= size) {
        const char *type = bytes + at + 4;
        size_t start = at + CHUNK_HEADER, end = start + word_at(bytes + at);
        // If the last bytes are missing, whatever needs them says so.
        byte_span chunk = {bytes + start, (end < size ? end : size) - start};
        if (!text->data && end <= size && memcmp(type, "JSON", 4) == 0)
            *text = chunk;
        else if (!self->binary.data && memcmp(type, "BIN", 4) == 0)
            self->binary = chunk;
        at = end;
    }
    if (self->skips_binary)
        declared = size;
    if (declared > size && (!text->data || (!self->binary.data && at < declared)))
        return FAIL(error, bad, "it is cut short at byte %zu of %zu", size, declared);
    if (!text->data)
        return FAIL(error, bad, "there is no whole JSON chunk from byte %d on", GLB_HEADER);
    if (declared > size || at > declared)
        warnings_add(self->warnings, "its header gives a length of %zu bytes, but it has %zu",
                     declared, size);
    // Some exporters pad with zeros where the format asks for spaces.
    while (text->size > 0 && text->data[text->size - 1] == '\0')
        text->size--;
    return SCENED_OK;
}

static scened_status check_value_count(const source *self, byte_span text, scened_error *error) {
    size_t count = 0, most = self->max_file / FILE_BYTES_PER_VALUE;
    for (size_t i = 0; i < text.size; i++)
        count += (size_t)((text.data[i] == ',') | (text.data[i] == '[') | (text.data[i] == '{'));
    if (count <= most || count <= VALUES_ALWAYS_ALLOWED)
        return SCENED_OK;
    return FAIL(error, SCENED_LIMIT,
                "it holds about %zu JSON values, more than one for each %d bytes of --max-file",
                count, FILE_BYTES_PER_VALUE);
}

static scened_status parse_json(source *self, byte_span text, scened_error *error) {
    if (self->is_parsed)
        parser_release(&self->parsed);
    self->is_parsed = true;
    scened_status status = parser_read(&self->parsed, text.data, text.size, error);
    if (status != SCENED_OK)
        json_text_locate(text, error);
    return status;
}

/// Other programs write glTF, and it is read as browsers read it.
static scened_status parse_gltf(source *self, byte_span text, scened_error *error) {
    scened_status status = parse_json(self, text, error);
    buffer mended = {0};
    if (status != SCENED_OK && json_text_mend(text, &mended, self->warnings))
        status = mended.failed ? FAIL_MEMORY(error)
                               : parse_json(self, (byte_span){mended.data, mended.size}, error);
    buffer_free(&mended);
    TRY(status);
    return json_text_drop_repeats(self->parsed.value, self->warnings) ? SCENED_OK
                                                                      : FAIL_MEMORY(error);
}

static scened_status parse(source *self, scened_error *error) {
    byte_span text = {self->contents.data, self->contents.size};
    if (starts_with(text, "glTF"))
        TRY(split_glb(self, &text, error));
    if (starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF"))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it is UTF-16; save it as UTF-8");
    if (starts_with(text, "version https://git-lfs"))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it is only a Git LFS pointer to the file");
    TRY(check_value_count(self, text, error));
    TRY(asset_kind_of(self->name) == ASSET_MODEL ? parse_gltf(self, text, error)
                                                 : parse_json(self, text, error));
    self->json = self->parsed.value;
    if (!self->binary.data)
        buffer_free(&self->contents);
    return SCENED_OK;
}

static bool has_known_extension(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && (strcasecmp(dot, ".gltf") == 0 || strcasecmp(dot, ".glb") == 0 ||
                   strcasecmp(dot, ".json") == 0);
}

/// Where the JSON of a .glb ends, or else the whole file.
static size_t find_json_end(const asset_file *file) {
    char head[GLB_HEADER + CHUNK_HEADER];
    if (pread(file->descriptor, head, sizeof head, 0) != sizeof head ||
        memcmp(head, "glTF", 4) != 0 || memcmp(head + GLB_HEADER + 4, "JSON", 4) != 0)
        return file->size;
    size_t end = sizeof head + word_at(head + GLB_HEADER);
    return end < file->size ? end : file->size;
}

scened_status source_read(source *self, const char *path, scened_error *error) {
    asset_file file;
    TRY(asset_folder_open(self->folder, path, &file, error));
    if (!has_known_extension(file.name)) {
        close(file.descriptor);
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%.200s\" is not a .gltf, .glb or .scene.json file", path);
    }
    memcpy(self->name, file.name, strlen(file.name) + 1);
    if (self->skips_binary)
        file.size = find_json_end(&file);
    TRY(source_read_file(&file, &self->contents, error));
    if (parse(self, error) == SCENED_OK)
        return SCENED_OK;
    // To a client, a parse error means that its request was not understood.
    if (error->code == SCENED_PARSE_ERROR)
        error->code = SCENED_INVALID_ARGUMENT;
    return source_blame(self, error);
}

void source_free(source *self) {
    if (self->is_parsed)
        parser_release(&self->parsed);
    buffer_free(&self->contents);
}

scened_status source_blame(const source *self, scened_error *error) {
    return error_add_context(error, "\"%.200s\"", self->name[0] ? self->name : "document");
}

// ---- URIs --------------------------------------------------------------------------------------

/// A percent sign that starts no escape stands for itself.
static void append_unescaped(buffer *out, const char *text, bool is_path) {
    for (const char *at = text; *at; at++) {
        int byte = percent_escape_at(at);
        bool is_escape = byte > 0 || (byte == 0 && !is_path);
        buffer_append_char(out, (char)(is_escape ? byte : is_path && *at == '\\' ? '/' : *at));
        at += is_escape ? 2 : 0;
    }
}

/// Browsers do without the padding, so some exporters leave it out.
static bool append_base64(buffer *out, const char *text) {
    size_t length = strlen(text), rest = length % 4;
    char last[4] = {'=', '=', '=', '='};
    memcpy(last, text + length - rest, rest);
    return base64_decode(out, text, length - rest) &&
           (!rest || base64_decode(out, last, sizeof last));
}

static scened_status read_data_uri(const char *uri, buffer *out, size_t *size,
                                   scened_error *error) {
    const char *marker = ";base64", *comma = strchr(uri, ',');
    if (!comma)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "a data URI must have a comma");
    size_t before = out->size;
    if ((size_t)(comma - uri) < strlen(marker) ||
        strncasecmp(comma - strlen(marker), marker, strlen(marker)) != 0)
        append_unescaped(out, comma + 1, false);
    else if (!append_base64(out, comma + 1) && !out->failed)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "its data is not valid base64");
    *size = out->size - before;
    return out->failed ? FAIL_MEMORY(error) : SCENED_OK;
}

/// Joins the folder that the source is in and a relative URI, as a browser would.
static scened_status uri_to_path(const source *self, const char *uri, buffer *path,
                                 scened_error *error) {
    if (uri[strcspn(uri, ":/\\")] == ':')
        return FAIL(error, SCENED_FORBIDDEN, "\"%.200s\" leads outside the --assets folder", uri);
    const char *slash = strrchr(self->name, '/');
    if (slash && uri[0] != '/' && uri[0] != '\\')
        buffer_append(path, self->name, (size_t)(slash - self->name) + 1);
    append_unescaped(path, uri, true);
    return buffer_text(path) ? SCENED_OK : FAIL_MEMORY(error);
}

scened_status source_open_uri(const source *self, const char *uri, asset_file *file,
                              scened_error *error) {
    buffer path = {0};
    scened_status status = uri_to_path(self, uri, &path, error);
    // An export would hand a client any file that it could pass off as a buffer.
    bool is_from_client = !self->name[0] || asset_folder_get_options(self->folder).takes_uploads;
    if (status == SCENED_OK && is_from_client)
        status = catalog_check_offered(self->folder, path.data, error);
    if (status == SCENED_OK)
        status = asset_folder_open(self->folder, path.data, file, error);
    if (status == SCENED_OK && is_from_client &&
        (status = catalog_check_target(self->folder, file, error)) != SCENED_OK)
        close(file->descriptor);
    buffer_free(&path);
    return status;
}

scened_status source_read_uri(const source *self, const char *uri, buffer *out, size_t *size,
                              scened_error *error) {
    buffer scratch = {0};
    if (strncasecmp(uri, "data:", strlen("data:")) == 0) {
        scened_status status = read_data_uri(uri, out ? out : &scratch, size, error);
        buffer_free(&scratch);
        return status;
    }
    asset_file file;
    TRY(source_open_uri(self, uri, &file, error));
    *size = file.size;
    if (out)
        return source_read_file(&file, out, error);
    close(file.descriptor);
    return SCENED_OK;
}
