// The field `content`, which ties a node to the file that its props name, as that file once was.
//
// Its part holds a blob, so whatever shares the part keeps the file: a copy, an image, a step of
// undo. The part also has the file's path, and counts only while the prop "asset" or "image" is
// that path. So a write to the props never has to touch it, and an undo can restore the two in any
// order.
// A node that was loaded without a mesh names no file, and has the content that its "gltfNode" is
// an index into.
#include "protocol/json_write.h"
#include "server/base/blobs.h"
#include "server/scene/internal.h"

typedef struct content {
    blob *file; ///< First, for part_release(). NULL if the server has no blob with this hash.
    blob_hash hash;
    char path[]; ///< As JSON. Without a blob, what lost_path() was when the hash was written.
} content;

static part *create(blob *file, const blob_hash *hash, const char *path) {
    part *made = part_create(NULL, sizeof(content) + strlen(path) + 1, 1);
    if (!made)
        return NULL;
    content *own = (void *)made->data;
    *own = (content){blob_hold(file), *hash};
    memcpy(own->path, path, strlen(path) + 1);
    made->holds_blob = true;
    return made;
}

part *content_part(blob *file) {
    buffer path = {0};
    json_write_string(&path, file->name);
    part *made = buffer_text(&path) ? create(file, &file->hash, path.data) : NULL;
    buffer_free(&path);
    return made;
}

part *content_part_copy(const part *original) {
    const content *own = part_data(original);
    return create(own->file, &own->hash, own->path);
}

blob *content_blob(const part *held) {
    return held ? ((const content *)part_data(held))->file : NULL;
}

const blob_hash *content_hash(const part *held) {
    return held ? &((const content *)part_data(held))->hash : NULL;
}

bool content_is_same(const part *held, const part *other) {
    return held && other && memcmp(content_hash(held), content_hash(other), sizeof(blob_hash)) == 0;
}

static const char *path_of(const part *held) {
    return ((const content *)part_data(held))->path;
}

bool content_is_of(const part *held, const char *json) {
    return content_blob(held) && json && strcmp(json, path_of(held)) == 0;
}

static bool is_named_by(const part *held, const part *props, const char *key) {
    return held && content_is_of(held, props_find(props, key));
}

static const char *lost_path(const part *props) {
    const char *asset = props_find(props, "asset"), *image = props_find(props, "image");
    return asset ? asset : image ? image : "";
}

bool content_is_lost(const part *held, const part *props) {
    return held && !content_blob(held) && strcmp(path_of(held), lost_path(props)) == 0;
}

bool content_fits(const part *held, const part *props) {
    bool is_inner_node = props_find(props, "gltfNode") && !props_find(props, "asset");
    return (is_inner_node && content_blob(held)) || is_named_by(held, props, "asset") ||
           is_named_by(held, props, "image");
}

blob *content_of_prop(const node_storage *nodes, slot node, const char *key) {
    const part *held = part_of(nodes, node, PART_CONTENT);
    return is_named_by(held, part_of(nodes, node, PART_PROPS), key) ? content_blob(held) : NULL;
}

blob *node_content(const node_storage *nodes, slot node) {
    const part *held = part_of(nodes, node, PART_CONTENT);
    return content_fits(held, part_of(nodes, node, PART_PROPS)) ? content_blob(held) : NULL;
}

void content_write(buffer *out, const node_storage *nodes, slot node) {
    const part *held = part_of(nodes, node, PART_CONTENT);
    if (node_content(nodes, node) || content_is_lost(held, part_of(nodes, node, PART_PROPS)))
        json_write_string(out, blob_hash_print(content_hash(held)).text);
    else
        buffer_append_text(out, "null");
}

scened_status content_put(scened_scene *scene, slot node, part *held) {
    return node_replace_part(scene, node, FIELD_CONTENT, part_hold(held));
}

scened_status content_set(scened_scene *scene, scened_id node, const cJSON *value) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (cJSON_IsNull(value))
        return content_put(scene, at, NULL);
    blob_hash hash;
    const char *rest = blob_hash_parse(value->valuestring, &hash);
    if (!rest || *rest)
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "it must be 64 hexadecimal digits in lower case, as \"get\" gives them");
    blob *found = scene->blobs ? blobs_find(scene->blobs, &hash) : NULL;
    const part *props = part_of(&scene->nodes, at, PART_PROPS);
    // Other blobs, such as those of versions, are not for nodes to name.
    part *made =
        found && *found->name ? content_part(found) : create(NULL, &hash, lost_path(props));
    blob_release(found);
    if (made && scene->checks_content && !content_fits(made, props)) {
        part_release(made);
        return FAIL(&scene->error, SCENED_NOT_FOUND,
                    "the server keeps no such content for the file that the prop \"asset\" or "
                    "\"image\" names; leave it out to take the file as it is now");
    }
    return node_set_part(scene, at, FIELD_CONTENT, made);
}
