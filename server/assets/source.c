// Reads the JSON of a file, and what its URIs point to.
//
// Other programs write glTF, and people judge a file by whether a browser shows it. So a model is
// read as a browser reads it: bad characters are mended, the last of two equal keys counts, and a
// .glb may be cut short or padded. Each such fault earns a warning. Scene files are read strictly.
#include "server/assets/source.h"

#include "protocol/base64.h"
#include "protocol/json_write.h"
#include "protocol/percent.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>
#include <unistr.h>

// ---- Warnings ----------------------------------------------------------------------------------

const char *text_list_next(const text_list *self, const char *line) {
    size_t at = line ? (size_t)(line - self->lines.data) + strlen(line) + 1 : 0;
    return at < self->lines.size ? self->lines.data + at : NULL;
}

size_t text_list_find(const text_list *self, const char *text) {
    size_t index = 0;
    for (const char *each = NULL; (each = text_list_next(self, each)); index++)
        if (strcmp(each, text) == 0)
            return index;
    return self->count;
}

size_t text_list_add(text_list *self, const char *text) {
    size_t index = text_list_find(self, text);
    if (index == self->count) {
        buffer_append(&self->lines, text, strlen(text) + 1);
        self->count++;
    }
    return index;
}

void text_list_write(const text_list *self, const char *key, buffer *out) {
    if (self->lines.size == 0)
        return;
    json_write_key(out, key);
    buffer_append_char(out, '[');
    for (const char *each = NULL; (each = text_list_next(self, each));) {
        json_write_separator(out);
        json_write_string(out, each);
    }
    buffer_append_char(out, ']');
}

void warnings_add(warning_list *self, const char *format, ...) {
    if (!self || self->count == MAX_WARNINGS)
        return;
    char line[1024];
    FORMAT_ARGUMENTS(line, format);
    if (text_list_find(self, line) == self->count)
        text_list_add(self,
                      self->count + 1 < MAX_WARNINGS ? line : "there are more warnings than these");
}

// ---- Faults in the text ------------------------------------------------------------------------

typedef struct text_place {
    size_t line, column;
} text_place;

/// Columns count characters, as editors do.
static text_place place_of(byte_span text, size_t offset) {
    text_place place = {1, 1};
    for (size_t i = 0; i < offset && i < text.size; i++) {
        char c = text.data[i];
        if (c == '\n' || (c == '\r' && (i + 1 == text.size || text.data[i + 1] != '\n')))
            place = (text_place){place.line + 1, 1};
        else
            place.column += (c & 0xC0) != 0x80;
    }
    return place;
}

/// Puts the line and the column before the message of a failure of json_parse().
static void locate_fault(byte_span text, scened_error *error) {
    const char *marker = " at byte ", *found = strstr(error->message, marker);
    if (!found)
        return;
    text_place place = place_of(text, strtoull(found + strlen(marker), NULL, 10) - 1);
    error_add_context(error, "line %zu, column %zu", place.line, place.column);
}

enum {
    ESCAPE_SIZE = 6,
};

/// The number in the \u escape at `at`, or -1 if there is none.
static long escape_at(byte_span text, size_t at) {
    char digits[5] = {0};
    if (text.size - at < ESCAPE_SIZE || memcmp(text.data + at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, text.data + at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/// Gives the size of the character or the escape at `at`, and whether a C string can hold it.
static size_t measure_character(byte_span text, size_t at, bool *is_sound) {
    long unit = escape_at(text, at);
    if (unit >= 0) {
        bool is_pair = unit >> 10 == 0x36 && escape_at(text, at + ESCAPE_SIZE) / 0x400 == 0x37;
        *is_sound = is_pair || (unit != 0 && unit >> 11 != 0x1B);
        return is_pair ? 2 * ESCAPE_SIZE : ESCAPE_SIZE;
    }
    ucs4_t character;
    int size = u8_mbtoucr(&character, (const uint8_t *)text.data + at, text.size - at);
    *is_sound = size > 0;
    if (text.size - at >= 2 && memcmp(text.data + at, "\\\\", 2) == 0)
        return 2;
    return size > 0 ? (size_t)size : 1;
}

/// Copies `text` with U+FFFD in place of bytes that are not UTF-8, of NULs that are escaped, and of
/// halves of surrogate pairs. False if there were none.
static bool mend_characters(byte_span text, buffer *mended, warning_list *warnings) {
    size_t copied = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        bool is_sound;
        size = measure_character(text, at, &is_sound);
        if (is_sound)
            continue;
        if (copied == 0)
            warnings_add(warnings, "line %zu: %s, so it and any others like it are read as U+FFFD",
                         place_of(text, at).line,
                         size == 1 ? "a byte is not UTF-8" : "a \\u escape is no character");
        buffer_append(mended, text.data + copied, at - copied);
        buffer_append_text(mended, "\xEF\xBF\xBD");
        copied = at + size;
    }
    if (copied > 0)
        buffer_append(mended, text.data + copied, text.size - copied);
    return copied > 0;
}

// ---- Repeated keys -----------------------------------------------------------------------------

typedef struct member {
    cJSON *value;
    size_t order;
} member;

typedef struct key_search {
    cJSON *root;
    ARRAY(member) members;
    warning_list *warnings;
} key_search;

static int compare_members(const void *first, const void *second) {
    const member *a = first, *b = second;
    int order = strcmp(a->value->string, b->value->string);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

/// Most objects have a few keys that differ in their first letters, and need no sorting.
static bool may_have_repeats(const cJSON *object) {
    uint64_t seen = 0;
    for (const cJSON *each = object->child; each; each = each->next) {
        const unsigned char *key = (const unsigned char *)each->string;
        uint64_t bit = (uint64_t)1 << (key[0] ? key[0] + 7 * key[1] : 0) % 64;
        if (seen & bit)
            return true;
        seen |= bit;
    }
    return false;
}

static bool drop_repeats_of(key_search *self, cJSON *object) {
    self->members.count = 0;
    for (cJSON *each = object->child; each; each = each->next) {
        member listed = {each, self->members.count};
        if (!ARRAY_PUSH(self->members, listed))
            return false;
    }
    member *members = self->members.items;
    if (self->members.count > 1)
        qsort(members, self->members.count, sizeof *members, compare_members);
    for (size_t i = 1; i < self->members.count; i++) {
        cJSON *earlier = members[i - 1].value;
        if (strcmp(earlier->string, members[i].value->string) != 0)
            continue;
        warnings_add(self->warnings, "an object repeats the key \"%.64s\", and its last one counts",
                     earlier->string);
        // As a sibling of the root it is freed with that, whether or not they are in an arena.
        cJSON_DetachItemViaPointer(object, earlier)->next = self->root->next;
        self->root->next = earlier;
    }
    return true;
}

/// Leaves each object with only the last of its members that have the same key, as JavaScript and
/// Python do. cJSON would find the first. False if memory ran out.
static bool drop_repeats_under(key_search *self, cJSON *value) {
    if (cJSON_IsObject(value) && may_have_repeats(value) && !drop_repeats_of(self, value))
        return false;
    for (cJSON *each = value->child; each; each = each->next)
        if (each->child && !drop_repeats_under(self, each))
            return false;
    return true;
}

// ---- The file itself ---------------------------------------------------------------------------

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
    parser_release(&self->parsed);
    scened_status status = parser_read(&self->parsed, text.data, text.size, error);
    if (status != SCENED_OK)
        locate_fault(text, error);
    return status;
}

/// Other programs write glTF, and it is read as browsers read it.
static scened_status parse_gltf(source *self, byte_span text, scened_error *error) {
    scened_status status = parse_json(self, text, error);
    buffer mended = {0};
    if (status != SCENED_OK && mend_characters(text, &mended, self->warnings))
        status = !mended.data || mended.failed
                     ? FAIL_MEMORY(error)
                     : parse_json(self, (byte_span){mended.data, mended.size}, error);
    buffer_free(&mended);
    TRY(status);
    key_search search = {.root = self->parsed.value, .warnings = self->warnings};
    status = drop_repeats_under(&search, search.root) ? SCENED_OK : FAIL_MEMORY(error);
    free(search.members.items);
    return status;
}

static scened_status parse(source *self, scened_error *error) {
    byte_span text = {self->contents.data, self->contents.size};
    if (span_has(text, 0, "glTF"))
        TRY(split_glb(self, &text, error));
    if (span_has(text, 0, "\xFF\xFE") || span_has(text, 0, "\xFE\xFF"))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it is UTF-16; save it as UTF-8");
    if (span_has(text, 0, "version https://git-lfs"))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "it is only a Git LFS pointer to the file");
    TRY(check_value_count(self, text, error));
    TRY(asset_kind_of(self->name) == ASSET_MODEL ? parse_gltf(self, text, error)
                                                 : parse_json(self, text, error));
    self->json = self->parsed.value;
    return SCENED_OK;
}

static scened_status end_reading(source *self, scened_status status, scened_error *error) {
    if (!self->binary.data)
        buffer_free(&self->contents);
    if (status == SCENED_OK)
        return status;
    // To a client, a parse error means that its request was not understood.
    if (error->code == SCENED_PARSE_ERROR)
        error->code = SCENED_INVALID_ARGUMENT;
    return source_blame(self, error);
}

// ---- Keeping it --------------------------------------------------------------------------------

static bool is_data_uri(const char *uri) {
    return strncasecmp(uri, "data:", strlen("data:")) == 0;
}

static scened_status uri_to_path(const source *self, const char *uri, buffer *path,
                                 scened_error *error);

static scened_status keep_member(source *self, const char *uri, const asset_file *file,
                                 asset_readers readers, const buffer *bytes, scened_error *error) {
    blob *made;
    TRY(blobs_add(self->blobs, &(blob_draft){.bytes = bytes->data, .size = bytes->size}, &made,
                  error));
    scened_status status = kept_index_add(&self->index, uri, file->name, readers, made, error);
    blob_release(made);
    return status;
}

/// One that cannot be opened spoils only what needs it, so its fault is kept in its place.
static scened_status keep_uri(source *self, const char *uri, bool is_shared, scened_error *error) {
    kept_member known;
    if (!uri || is_data_uri(uri) || kept_index_find_uri(&self->index, uri, &known))
        return SCENED_OK;
    buffer path = {0};
    if (uri_to_path(self, uri, &path, NULL) == SCENED_OK)
        file_stamps_add(&self->stamps, self->folder, path.data);
    buffer_free(&path);
    asset_file file;
    scened_error fault;
    if (source_open_uri(self, uri, &file, &fault) != SCENED_OK)
        return kept_index_add_fault(&self->index, uri, &fault, error);
    if (kept_index_find_path(&self->index, file.name, &known)) {
        close(file.descriptor);
        return kept_index_add(&self->index, uri, file.name, known.readers, known.bytes, error);
    }
    asset_readers readers = sharing_readers(self->folder, &file, is_shared);
    buffer bytes = {0};
    scened_status status = source_read_file(&file, &bytes, error);
    if (status == SCENED_OK)
        status = keep_member(self, uri, &file, readers, &bytes, error);
    buffer_free(&bytes);
    return status;
}

static scened_status keep_model(source *self, const asset_file *file, asset_readers readers,
                                scened_error *error) {
    static const char *const lists[] = {"buffers", "images"};
    TRY(keep_member(self, "", file, readers, &self->contents, error));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const cJSON *each, *items = json_get(self->json, lists[i]);
        cJSON_ArrayForEach (each, items)
            TRY(keep_uri(self, cJSON_GetStringValue(json_get(each, "uri")),
                         readers != READ_BY_NOBODY, error));
    }
    return kept_index_finish(&self->index, self->blobs, self->kept_as ? self->kept_as : self->name,
                             &self->kept, error);
}

scened_status source_keep_image(source *self, const char *path, scened_error *error) {
    asset_file file;
    file_stamps_add(&self->stamps, self->folder, path);
    TRY(sharing_open(self->folder, path, true, &file, error));
    asset_readers readers = sharing_readers(self->folder, &file, true);
    TRY(source_read_file(&file, &self->contents, error));
    TRY(keep_member(self, "", &file, readers, &self->contents, error));
    return kept_index_finish(&self->index, self->blobs, path, &self->kept, error);
}

// ---- Reading it --------------------------------------------------------------------------------

scened_status source_read_kept(source *self, blob *kept, scened_error *error) {
    assert(!self->json);
    self->kept = blob_hold(kept);
    (void)snprintf(self->name, sizeof self->name, "%s", kept->name);
    kept_member own = {0};
    scened_status status = kept_index_read(&self->index, kept, error);
    if (status == SCENED_OK && kept_index_next(&self->index, &own))
        status = blob_read(own.bytes, 0, own.bytes->size, &self->contents, error);
    return end_reading(self, status == SCENED_OK ? parse(self, error) : status, error);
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
    assert(!self->json);
    asset_file file;
    if (self->blobs)
        file_stamps_add(&self->stamps, self->folder, path);
    TRY(asset_folder_open(self->folder, path, &file, error));
    if (!has_known_extension(file.name)) {
        close(file.descriptor);
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%.200s\" is not a .gltf, .glb or .scene.json file", path);
    }
    memcpy(self->name, file.name, strlen(file.name) + 1);
    if (self->skips_binary)
        file.size = find_json_end(&file);
    asset_readers readers =
        self->blobs ? sharing_readers(self->folder, &file, false) : READ_BY_NOBODY;
    TRY(source_read_file(&file, &self->contents, error));
    scened_status status = parse(self, error);
    if (status == SCENED_OK && self->blobs && json_get(self->json, "asset"))
        status = keep_model(self, &file, readers, error);
    return end_reading(self, status, error);
}

void source_free(source *self) {
    parser_release(&self->parsed);
    buffer_free(&self->contents);
    kept_index_free(&self->index);
    blob_release(self->kept);
    file_stamps_free(&self->stamps);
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

static scened_status read_member(const source *self, const char *uri, buffer *out, size_t *size,
                                 scened_error *error) {
    kept_member found;
    if (!kept_index_find_uri(&self->index, uri, &found))
        return FAIL(error, SCENED_NOT_FOUND, "\"%.200s\" was not kept with it", uri);
    if (!found.bytes)
        return FAIL(error, found.status, "%s", found.text);
    *size = found.bytes->size;
    return out ? blob_read(found.bytes, 0, *size, out, error) : SCENED_OK;
}

scened_status source_read_uri(const source *self, const char *uri, buffer *out, size_t *size,
                              scened_error *error) {
    buffer scratch = {0};
    if (is_data_uri(uri)) {
        scened_status status = read_data_uri(uri, out ? out : &scratch, size, error);
        buffer_free(&scratch);
        return status;
    }
    if (self->kept)
        return read_member(self, uri, out, size, error);
    asset_file file;
    TRY(source_open_uri(self, uri, &file, error));
    *size = file.size;
    if (out)
        return source_read_file(&file, out, error);
    close(file.descriptor);
    return SCENED_OK;
}
