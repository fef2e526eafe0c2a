// A node's props. They are kept as text, which is what frames and replies need, and sorted by key,
// so that a merge or a comparison is one pass over both sides.
#include "protocol/json_write.h"
#include "server/scene/internal.h"

#include <inttypes.h>

typedef struct prop_edit {
    const char *key;
    const cJSON *value; ///< NULL or a JSON null deletes the key,
    const char *text;   ///< unless its value is given here, as JSON.
} prop_edit;

/// The new props, as they are put together.
typedef struct merged_props {
    buffer json;
    buffer pairs; ///< Each key and each value, ended by a NUL.
    size_t count;
} merged_props;

size_t prop_count(const part *props) {
    return part_count(props) / 2;
}

const char *prop_key(const part *props, size_t index) {
    return part_text(props, 1 + 2 * index);
}

const char *prop_value(const part *props, size_t index) {
    return part_text(props, 2 + 2 * index);
}

const char *props_find(const part *props, const char *key) {
    for (size_t low = 0, high = prop_count(props); low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(prop_key(props, middle), key);
        if (order == 0)
            return prop_value(props, middle);
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/// The value is `text`, or else `value`.
static void append_prop(merged_props *merged, const char *key, const char *text,
                        const cJSON *value) {
    json_write_member(&merged->json, key);
    size_t start = merged->json.size;
    if (text)
        buffer_append_text(&merged->json, text);
    else
        json_write_value(&merged->json, value);
    if (merged->json.failed)
        return;
    buffer_append(&merged->pairs, key, strlen(key) + 1);
    buffer_append(&merged->pairs, merged->json.data + start, merged->json.size - start);
    buffer_append_char(&merged->pairs, '\0');
    merged->count++;
}

static void merge(merged_props *merged, const part *old, const prop_edit *edits, size_t count) {
    buffer_append_char(&merged->json, '{');
    for (size_t kept = 0, edited = 0; kept < prop_count(old) || edited < count;) {
        int order = edited == count           ? -1
                    : kept == prop_count(old) ? 1
                                              : strcmp(prop_key(old, kept), edits[edited].key);
        if (order < 0)
            append_prop(merged, prop_key(old, kept), prop_value(old, kept), NULL);
        else if (edits[edited].text || (edits[edited].value && !cJSON_IsNull(edits[edited].value)))
            append_prop(merged, edits[edited].key, edits[edited].text, edits[edited].value);
        kept += order <= 0;
        edited += order >= 0;
    }
    buffer_append_char(&merged->json, '}');
}

static scened_status store(scened_scene *scene, slot node, merged_props *merged) {
    if (!buffer_text(&merged->json) || merged->pairs.failed)
        return FAIL_MEMORY(&scene->error);
    if (merged->count == 0)
        return node_replace_part(scene, node, FIELD_PROPS, NULL);
    if (merged->json.size > scene->options.max_props)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "the props would be %zu bytes, and --max-props is %" PRIu32, merged->json.size,
                    scene->options.max_props);
    size_t count = 1 + 2 * merged->count;
    const char **texts = malloc(count * sizeof *texts);
    if (!texts)
        return FAIL_MEMORY(&scene->error);
    texts[0] = merged->json.data;
    const char *at = merged->pairs.data;
    for (size_t i = 1; i < count; i++, at += strlen(at) + 1)
        texts[i] = at;
    part *made = part_from_texts(texts, count);
    free(texts);
    return node_set_part(scene, node, FIELD_PROPS, made);
}

/// `edits` are sorted by key.
static scened_status apply(scened_scene *scene, slot node, const prop_edit *edits, size_t count) {
    merged_props merged = {0};
    merge(&merged, part_of(&scene->nodes, node, PART_PROPS), edits, count);
    scened_status status = store(scene, node, &merged);
    buffer_free(&merged.json);
    buffer_free(&merged.pairs);
    return status;
}

static int compare_edits(const void *a, const void *b) {
    return strcmp(((const prop_edit *)a)->key, ((const prop_edit *)b)->key);
}

static scened_status apply_object(scened_scene *scene, slot node, const cJSON *object) {
    if (!cJSON_IsObject(object))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "props must be an object, not %s",
                    json_kind(object));
    size_t count = (size_t)cJSON_GetArraySize(object);
    if (count == 0)
        return SCENED_OK;
    prop_edit *edits = malloc(count * sizeof *edits);
    if (!edits)
        return FAIL_MEMORY(&scene->error);
    const cJSON *member = object->child;
    for (size_t i = 0; i < count; i++, member = member->next)
        edits[i] = (prop_edit){.key = member->string, .value = member};
    qsort(edits, count, sizeof *edits, compare_edits);
    scened_status status = apply(scene, node, edits, count);
    free(edits);
    return status;
}

scened_status props_merge(scened_scene *scene, scened_id node, const cJSON *object) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(json_check_value(object, &scene->error));
    return apply_object(scene, at, object);
}

scened_status scened_merge_props(scened_scene *scene, scened_id node, const char *json) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    REQUIRE(scene, json);
    cJSON *object;
    TRY(json_parse_value(json, &object, &scene->error));
    scened_status status = apply_object(scene, at, object);
    cJSON_Delete(object);
    return status;
}

scened_status scened_set_prop(scened_scene *scene, scened_id node, const char *key,
                              const char *json) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(scene_check_utf8(scene, "key", key));
    cJSON *value = NULL;
    if (json)
        TRY(json_parse_value(json, &value, &scene->error));
    scened_status status = apply(scene, at, &(prop_edit){.key = key, .value = value}, 1);
    cJSON_Delete(value);
    return status;
}

/// Whether two nodes' props are the same but for some sorted keys.
static bool differ_only_in(const part *a, const part *b, const char *const *keys, size_t count) {
    for (size_t i = 0, k = 0, skipped = 0; i < prop_count(a) || k < prop_count(b);) {
        int order = k == prop_count(b)   ? -1
                    : i == prop_count(a) ? 1
                                         : strcmp(prop_key(a, i), prop_key(b, k));
        const char *key = order < 0 ? prop_key(a, i) : prop_key(b, k);
        while (skipped < count && strcmp(keys[skipped], key) < 0)
            skipped++;
        if ((skipped == count || strcmp(keys[skipped], key) != 0) &&
            (order != 0 || strcmp(prop_value(a, i), prop_value(b, k)) != 0))
            return false;
        i += order <= 0;
        k += order >= 0;
    }
    return true;
}

scened_status props_copy_keys(scened_scene *scene, slot node, slot source, const char *const *keys,
                              size_t count) {
    part *from = part_of(&scene->nodes, source, PART_PROPS);
    // Instances that override no prop go on sharing their source's memory.
    if (differ_only_in(part_of(&scene->nodes, node, PART_PROPS), from, keys, count))
        return node_replace_part(scene, node, FIELD_PROPS, part_hold(from));
    prop_edit *edits = calloc(count + 1, sizeof *edits);
    if (!edits)
        return FAIL_MEMORY(&scene->error);
    for (size_t i = 0; i < count; i++)
        edits[i] = (prop_edit){.key = keys[i], .text = props_find(from, keys[i])};
    scened_status status = apply(scene, node, edits, count);
    free(edits);
    return status;
}

scened_status scened_get_props(scened_scene *scene, scened_id node, const char **json) {
    REQUIRE(scene, json);
    slot at;
    TRY(find_to_read(scene, node, &at));
    const part *props = part_of(&scene->nodes, at, PART_PROPS);
    *json = props ? part_text(props, 0) : "{}";
    return SCENED_OK;
}

scened_status scened_get_prop(scened_scene *scene, scened_id node, const char *key,
                              const char **json) {
    REQUIRE(scene, key);
    REQUIRE(scene, json);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *json = props_find(part_of(&scene->nodes, at, PART_PROPS), key);
    return SCENED_OK;
}

// ---- Which keys have changed -------------------------------------------------------------------

typedef ARRAY(const char *) key_list;

void props_keep_old(scened_scene *scene, slot node, part *old) {
    part_map *kept = &scene->old_props.by_node;
    scened_id id = node_id(&scene->nodes, node);
    if (scene->nodes.records[node].published & NODE_IN_SCENE && !scene->old_props.is_incomplete &&
        !part_map_find(kept, id))
        scene->old_props.is_incomplete = !part_map_put(kept, id, old);
}

part *props_differing_keys(const part *old, const part *now) {
    key_list keys = {0};
    bool has_memory = true;
    for (size_t i = 0, k = 0; i < prop_count(old) || k < prop_count(now);) {
        int order = k == prop_count(now)   ? -1
                    : i == prop_count(old) ? 1
                                           : strcmp(prop_key(old, i), prop_key(now, k));
        if (order != 0 || strcmp(prop_value(old, i), prop_value(now, k)) != 0)
            has_memory &= ARRAY_PUSH(keys, order < 0 ? prop_key(old, i) : prop_key(now, k));
        i += order <= 0;
        k += order >= 0;
    }
    part *made = has_memory ? part_from_texts(keys.items, keys.count) : NULL;
    free(keys.items);
    return made;
}

part *props_changed_keys(const scened_scene *scene, slot node) {
    part *const *kept = part_map_find(&scene->old_props.by_node, node_id(&scene->nodes, node));
    return kept ? props_differing_keys(*kept, part_of(&scene->nodes, node, PART_PROPS)) : NULL;
}

part *prop_keys_unite(part *keys, const part *more) {
    key_list both = {0};
    bool has_memory = true;
    for (size_t i = 0, k = 0; i < keys->count || k < more->count;) {
        int order = k == more->count   ? -1
                    : i == keys->count ? 1
                                       : strcmp(part_text(keys, i), part_text(more, k));
        has_memory &= ARRAY_PUSH(both, order < 0 ? part_text(keys, i) : part_text(more, k));
        i += order <= 0;
        k += order >= 0;
    }
    part *made = NULL;
    if (has_memory)
        made = both.count > keys->count ? part_from_texts(both.items, both.count) : part_hold(keys);
    free(both.items);
    return made;
}

void props_write_keys(buffer *out, const node_storage *nodes, slot node, const part *keys) {
    buffer_append_char(out, '{');
    for (size_t i = 0; i < keys->count; i++) {
        const char *value = props_find(part_of(nodes, node, PART_PROPS), part_text(keys, i));
        json_write_member(out, part_text(keys, i));
        buffer_append_text(out, value ? value : "null");
    }
    buffer_append_char(out, '}');
}
