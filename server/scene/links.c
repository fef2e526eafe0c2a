// Links, their overrides, and the index that leads from a source to its followers. links.h has the
// words.
#include "protocol/json_write.h"
#include "protocol/suggest.h"
#include "server/scene/internal.h"

#include <inttypes.h>

enum {
    MAX_OVERRIDDEN_KEYS = 4 << 20, ///< Bytes, for one node.
};

#define OWN_TO_TOPS (TRANSFORM_FIELDS | FIELD_BIT(FIELD_NAME))

typedef ARRAY(const char *) text_array;

field_set overridable_fields(void) {
    return settable_fields() | TRANSFORM_FIELDS;
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

field_selection *selection_copy(field_selection from) {
    size_t size = sizeof from + from.key_count * sizeof *from.keys;
    for (size_t i = 0; i < from.key_count; i++)
        size += strlen(from.keys[i]) + 1;
    field_selection *copy = malloc(size);
    if (!copy)
        return NULL;
    const char **keys = (const char **)(copy + 1);
    char *text = (char *)(keys + from.key_count);
    for (size_t i = 0; i < from.key_count; i++) {
        keys[i] = text;
        text = stpcpy(text, from.keys[i]) + 1;
    }
    qsort(keys, from.key_count, sizeof *keys, compare_texts);
    size_t count = 0;
    for (size_t i = 0; i < from.key_count; i++)
        if (count == 0 || strcmp(keys[i], keys[count - 1]) != 0)
            keys[count++] = keys[i];
    *copy = (field_selection){from.fields, keys, count};
    return copy;
}

static bool names_file(node_field field, const char *key) {
    return field == FIELD_PROPS && (strcmp(key, "asset") == 0 || strcmp(key, "image") == 0);
}

bool selection_names_file(field_selection chosen) {
    for (size_t i = 0; i < chosen.key_count; i++)
        if (names_file(first_field(chosen.fields), chosen.keys[i]))
            return true;
    return false;
}

// ---- One link ----------------------------------------------------------------------------------

slot link_top(const node_storage *nodes, slot node) {
    while (is_inner(nodes, node))
        node = node_parent(nodes, node);
    return link_of(nodes, node) ? node : NO_SLOT;
}

static bool parent_follows_parent(const node_storage *nodes, slot node, slot source) {
    const prefab_link *above = link_of(nodes, node_parent(nodes, node));
    return above && above->source == node_parent_id(nodes, source);
}

bool link_is_in_place(const node_storage *nodes, slot node) {
    slot source = link_source(nodes, node);
    return source && is_inner(nodes, node) && parent_follows_parent(nodes, node, source);
}

field_set link_own_fields(const node_storage *nodes, slot node) {
    const part *link = part_of(nodes, node, PART_LINK);
    if (!link)
        return ALL_FIELDS;
    bool has_own_file =
        link_overrides(link, FIELD_PROPS, "asset") || link_overrides(link, FIELD_PROPS, "image");
    return (link_of(nodes, node)->is_top ? OWN_TO_TOPS : 0) |
           (has_own_file ? FIELD_BIT(FIELD_CONTENT) : 0);
}

// ---- Lists of overrides ------------------------------------------------------------------------

typedef struct override {
    node_field field;
    const char *key; ///< "" unless the field has keys.
    bool is_dropped; ///< It cancels those that are like it.
} override;

/// The overrides of a link that is being made, in any order.
typedef struct override_list {
    ARRAY(override) entries;
    bool failed;
} override_list;

static override key_at(const prefab_link *link, size_t index) {
    return (override){link->keys[index].field, (const char *)link + link->keys[index].offset,
                      false};
}

static int compare_overrides(const void *left, const void *right) {
    const override *a = left, *b = right;
    return a->field != b->field ? (int)a->field - (int)b->field : strcmp(a->key, b->key);
}

bool link_overrides(const part *link, node_field field, const char *key) {
    const prefab_link *data = part_data(link);
    if (!data || !(data->overridden & FIELD_BIT(field)))
        return false;
    if (!(FIELD_BIT(field) & KEYED_FIELDS))
        return true;
    for (size_t low = 0, high = link->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        override found = key_at(data, middle);
        int order = compare_overrides(&found, &(override){field, key, false});
        if (order == 0)
            return true;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

static void list_add(override_list *list, override added) {
    list->failed |= !ARRAY_PUSH(list->entries, added);
}

static void list_add_link(override_list *list, const part *link) {
    const prefab_link *data = part_data(link);
    FIELDS_EACH (field, data ? data->overridden & ~KEYED_FIELDS : 0)
        list_add(list, (override){field, "", false});
    for (size_t i = 0; i < part_count(link); i++)
        list_add(list, key_at(data, i));
}

/// Sorts a list, and leaves one of each override that is among `fields` and was not dropped.
static void list_tidy(override_list *list, field_set fields) {
    override *items = list->entries.items;
    size_t count = list->entries.count, kept = 0;
    if (count > 0)
        qsort(items, count, sizeof *items, compare_overrides);
    for (size_t first = 0, end = 0; first < count; first = end) {
        bool is_dropped = !(FIELD_BIT(items[first].field) & fields);
        for (; end < count && compare_overrides(&items[first], &items[end]) == 0; end++)
            is_dropped |= items[end].is_dropped;
        if (!is_dropped)
            items[kept++] = items[first];
    }
    list->entries.count = kept;
}

/// Its padding is zeroed too, so that equal links have equal bytes.
static part *allocate_link(scened_id source, bool is_top, size_t size, size_t key_count) {
    part *made = part_create(NULL, size, key_count);
    if (!made)
        return NULL;
    prefab_link *link = memset(made->data, 0, sizeof *link);
    link->source = source;
    link->is_top = is_top;
    return made;
}

static scened_status make_link(scened_scene *scene, scened_id source, bool is_top,
                               override_list *list, part **made) {
    list_tidy(list, ~(is_top ? OWN_TO_TOPS : 0));
    // The content goes with the prop that names its file, and is then no override of its own.
    for (size_t i = 0; i < list->entries.count; i++)
        if (names_file(list->entries.items[i].field, list->entries.items[i].key))
            list_tidy(list, ~FIELD_BIT(FIELD_CONTENT));
    const override *items = list->entries.items;
    size_t key_count = 0, text_size = 0;
    for (size_t i = 0; i < list->entries.count; i++) {
        bool is_keyed = FIELD_BIT(items[i].field) & KEYED_FIELDS;
        key_count += is_keyed;
        text_size += is_keyed ? strlen(items[i].key) + 1 : 0;
    }
    if (text_size > MAX_OVERRIDDEN_KEYS)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "the keys that one node overrides can have at most %d bytes",
                    MAX_OVERRIDDEN_KEYS);
    size_t head_size = sizeof(prefab_link) + key_count * sizeof(struct overridden_key);
    if (list->failed || !(*made = allocate_link(source, is_top, head_size + text_size, key_count)))
        return FAIL_MEMORY(&scene->error);
    prefab_link *link = (void *)(*made)->data;
    struct overridden_key *key = link->keys;
    char *text = (char *)link + head_size;
    for (size_t i = 0; i < list->entries.count; i++) {
        link->overridden |= FIELD_BIT(items[i].field);
        if (FIELD_BIT(items[i].field) & KEYED_FIELDS) {
            *key++ = (struct overridden_key){items[i].field, (uint32_t)(text - (char *)link)};
            text = stpcpy(text, items[i].key) + 1;
        }
    }
    return SCENED_OK;
}

/// The whole edit, as a write of `field`. It frees the list.
static scened_status put_link(scened_scene *scene, slot node, node_field field, scened_id source,
                              bool is_top, override_list *list) {
    part *made = NULL;
    scened_status status = source ? make_link(scene, source, is_top, list, &made) : SCENED_OK;
    free(list->entries.items);
    TRY(status);
    return node_replace_part(scene, node, field, made);
}

part *link_create(scened_id source, bool is_top) {
    return allocate_link(source, is_top, sizeof(prefab_link), 0);
}

// ---- Changing overrides ------------------------------------------------------------------------

/// Each of `chosen` becomes an override if `is_forced` or if it is one in `like`.
static scened_status change_overrides(scened_scene *scene, slot node, field_selection chosen,
                                      const part *like, bool is_forced) {
    const part *now = part_of(&scene->nodes, node, PART_LINK);
    field_set fields = now && chosen.fields & ALL_FIELDS ? chosen.fields & overridable_fields() : 0;
    override_list list = {0};
    FIELDS_EACH (field, fields & ~link_own_fields(&scene->nodes, node)) {
        bool is_keyed = FIELD_BIT(field) & KEYED_FIELDS;
        for (size_t i = 0; i < (is_keyed ? chosen.key_count : 1); i++) {
            const char *key = is_keyed ? chosen.keys[i] : "";
            bool is_wanted = is_forced || link_overrides(like, field, key);
            if (is_wanted != link_overrides(now, field, key))
                list_add(&list, (override){field, key, !is_wanted});
        }
    }
    if (list.entries.count == 0 && !list.failed)
        return SCENED_OK;
    list_add_link(&list, now);
    const prefab_link *link = part_data(now);
    return put_link(scene, node, FIELD_OVERRIDES, link->source, link->is_top, &list);
}

scened_status link_set_overrides(scened_scene *scene, slot node, field_selection chosen,
                                 bool are_overridden) {
    return change_overrides(scene, node, chosen, NULL, are_overridden);
}

scened_status link_restore_overrides(scened_scene *scene, slot node, field_selection chosen,
                                     const part *old) {
    return change_overrides(scene, node, chosen, old, false);
}

// ---- As JSON -----------------------------------------------------------------------------------

scened_status override_parse(const char *name, field_set *fields, const char **key,
                             scened_error *error) {
    suggestion guess = {.typed = name};
    FIELDS_EACH (field, overridable_fields()) {
        const char *own = field_table[field].name, *rest = name + strlen(own);
        if (strncmp(name, own, strlen(own)) == 0 &&
            (!*rest || (*rest == '.' && FIELD_BIT(field) & KEYED_FIELDS))) {
            *fields = FIELD_BIT(field);
            *key = *rest ? rest + 1 : NULL;
            return SCENED_OK;
        }
        suggestion_consider(&guess, own);
    }
    return suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, "override",
                           "they are named like \"visible\", \"rotation\" or \"props.color\"");
}

void link_write_overrides(buffer *out, const part *link) {
    const prefab_link *data = part_data(link);
    buffer name = {0};
    size_t next_key = 0;
    buffer_append_char(out, '[');
    FIELDS_EACH (field, data ? data->overridden : 0) {
        if (!(FIELD_BIT(field) & KEYED_FIELDS)) {
            json_write_separator(out);
            json_write_string(out, field_table[field].name);
        }
        for (; next_key < link->count && data->keys[next_key].field == field; next_key++) {
            name.size = 0;
            buffer_append_text(&name, field_table[field].name);
            buffer_append_char(&name, '.');
            buffer_append_text(&name, key_at(data, next_key).key);
            json_write_separator(out);
            json_write_string(out, buffer_text(&name));
        }
    }
    buffer_append_char(out, ']');
    out->failed |= name.failed;
    buffer_free(&name);
}

scened_status link_read_source(scened_scene *scene, slot node, const cJSON *value, bool is_top) {
    const prefab_link *now = link_of(&scene->nodes, node);
    scened_id source = SCENED_NO_NODE;
    if (cJSON_IsNull(value))
        return SCENED_OK;
    if (!json_to_uint(value, JSON_ID_LIMIT - 1, &source) || !source ||
        (now && now->source != source))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "it must be the id of a node, and the same in \"instanceOf\" and \"source\"");
    override_list list = {0};
    list_add_link(&list, part_of(&scene->nodes, node, PART_LINK));
    return put_link(scene, node, FIELD_SOURCE, source, is_top || (now && now->is_top), &list);
}

static scened_status read_override(const char *name, override_list *list, scened_error *error) {
    field_set fields = 0;
    const char *key = NULL;
    TRY(override_parse(name, &fields, &key, error));
    if (fields & KEYED_FIELDS && !key)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%s\" needs a key, as in \"%s.x\"", name,
                    name);
    list_add(list, (override){first_field(fields), key ? key : "", false});
    return SCENED_OK;
}

scened_status link_read_overrides(scened_scene *scene, slot node, const cJSON *names) {
    const prefab_link *link = link_of(&scene->nodes, node);
    if (!link)
        return names->child ? FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                                   "only a node with a \"source\" can have any")
                            : SCENED_OK;
    override_list list = {0};
    for (const cJSON *name = names->child; name; name = name->next) {
        if (read_override(name->valuestring, &list, &scene->error) != SCENED_OK) {
            free(list.entries.items);
            return scene->error.code;
        }
    }
    return put_link(scene, node, FIELD_OVERRIDES, link->source, link->is_top, &list);
}

// ---- Following ---------------------------------------------------------------------------------

/// False if memory ran out.
static bool list_keys(const node_storage *nodes, slot node, node_field field, text_array *keys) {
    const part *held = part_of(nodes, node, field_table[field].part);
    size_t count = field == FIELD_PROPS ? prop_count(held) : part_count(held);
    if (!ARRAY_RESERVE(*keys, count))
        return false;
    for (size_t i = 0; i < count; i++)
        keys->items[keys->count++] =
            field == FIELD_PROPS ? prop_key(held, i) : attachment_at(held, i)->given->name;
    return true;
}

field_selection *link_all_keys(const node_storage *nodes, slot node, node_field field) {
    const part *link = part_of(nodes, node, PART_LINK);
    text_array keys = {0};
    bool has_memory = list_keys(nodes, node, field, &keys) &&
                      list_keys(nodes, link_source(nodes, node), field, &keys);
    for (size_t i = 0; i < part_count(link); i++) {
        override each = key_at(part_data(link), i);
        if (each.field == field)
            has_memory &= ARRAY_PUSH(keys, each.key);
    }
    field_selection all = {FIELD_BIT(field), keys.items, keys.count};
    field_selection *copy = has_memory ? selection_copy(all) : NULL;
    free(keys.items);
    return copy;
}

const char *node_value_at_key(const node_storage *nodes, slot node, node_field field,
                              const char *key) {
    const part *held = part_of(nodes, node, field_table[field].part);
    if (field == FIELD_PROPS)
        return props_find(held, key);
    const attachment *found = attachment_named(held, key);
    return found ? found->given->json : NULL;
}

static scened_status copy_field(scened_scene *scene, slot node, slot source, field_set what) {
    field_value value = field_keep(&scene->nodes, source, what);
    scened_status status = field_restore(scene, node, what, &value);
    field_release(scene, what, &value);
    return status;
}

scened_status link_copy_values(scened_scene *scene, slot node, field_selection chosen) {
    slot source = link_source(&scene->nodes, node);
    assert(source && scene_is_in_batch(scene));
    if (chosen.fields == FIELD_BIT(FIELD_PROPS))
        return props_copy_keys(scene, node, source, chosen.keys, chosen.key_count);
    if (chosen.fields == FIELD_BIT(FIELD_BEHAVIORS))
        return behaviors_copy(scene, node, source, chosen.keys, chosen.key_count);
    if (chosen.fields & TRANSFORM_FIELDS)
        TRY(copy_field(scene, node, source, chosen.fields & TRANSFORM_FIELDS));
    FIELDS_EACH (field, chosen.fields & ~TRANSFORM_FIELDS)
        TRY(copy_field(scene, node, source, FIELD_BIT(field)));
    return SCENED_OK;
}

// ---- Ending a link, and links in a copy --------------------------------------------------------

/// Walks from `link` through the links of its sources, and lists their overrides, up to the first
/// that would make sense on `node` where it is now. NULL if none does.
static const prefab_link *find_heir(const node_storage *nodes, slot node, const part *link,
                                    override_list *list) {
    while (link) {
        const prefab_link *each = part_data(link);
        slot source = slot_of(nodes, each->source);
        list_add_link(list, link);
        if (source && !has_flag(nodes, source, NODE_DYING) &&
            (each->is_top || parent_follows_parent(nodes, node, source)))
            return each;
        link = part_of(nodes, source, PART_LINK);
    }
    return NULL;
}

scened_status link_release(scened_scene *scene, slot node) {
    const node_storage *nodes = &scene->nodes;
    const prefab_link *own = link_of(nodes, node), *heir = NULL;
    override_list list = {0};
    if (!own->is_top) {
        list_add_link(&list, part_of(nodes, node, PART_LINK));
        heir =
            find_heir(nodes, node, part_of(nodes, slot_of(nodes, own->source), PART_LINK), &list);
    }
    return put_link(scene, node, FIELD_SOURCE, heir ? heir->source : SCENED_NO_NODE,
                    heir && heir->is_top, &list);
}

static scened_status rename_link(scened_scene *scene, slot node, const id_map *places,
                                 scened_id first_id, bool is_from_here) {
    const node_storage *nodes = &scene->nodes;
    const part *old = part_of(nodes, node, PART_LINK);
    const prefab_link *link = part_data(old);
    uint32_t place = id_map_get(places, link->source);
    override_list list = {0};
    if (place)
        list_add_link(&list, old);
    else
        link = is_from_here ? find_heir(nodes, node, old, &list) : NULL;
    part *made = NULL;
    scened_status status = link ? make_link(scene, place ? first_id + place - 1 : link->source,
                                            link->is_top, &list, &made)
                                : SCENED_OK;
    free(list.entries.items);
    TRY(status);
    part_release(node_swap_part(scene, node, PART_LINK, made));
    return SCENED_OK;
}

scened_status links_rename(scened_scene *scene, slot top, const id_map *places, scened_id first_id,
                           bool is_from_here) {
    SUBTREE_EACH (node, &scene->nodes, top)
        if (link_of(&scene->nodes, node))
            TRY(rename_link(scene, node, places, first_id, is_from_here));
    return SCENED_OK;
}

// ---- The index of followers --------------------------------------------------------------------

typedef struct follower_list {
    id_array ids;
    bool is_unsorted; ///< Or it may have an id twice.
} follower_list;

void links_free_index(follower_index *index) {
    for (size_t i = 0; i < index->lists.count; i++)
        free(index->lists.items[i].ids.items);
    free(index->lists.items);
    id_map_free(&index->places);
    *index = (follower_index){.link_count = index->link_count};
}

static follower_list *list_for(const follower_index *index, scened_id source) {
    uint32_t place = id_map_get(&index->places, source);
    return place ? &index->lists.items[place - 1] : NULL;
}

/// False if memory ran out.
static bool index_add(follower_index *index, scened_id source, scened_id follower) {
    if (!id_map_get(&index->places, source) &&
        !(ARRAY_PUSH(index->lists, (follower_list){0}) &&
          id_map_set(&index->places, source, (uint32_t)index->lists.count)))
        return false;
    follower_list *list = list_for(index, source);
    list->is_unsorted |= list->ids.count > 0 && list->ids.items[list->ids.count - 1] >= follower;
    index->entry_count++;
    return ARRAY_PUSH(list->ids, follower);
}

void links_list_follower(scened_scene *scene, slot node) {
    follower_index *index = &scene->followers;
    const prefab_link *link = index->is_built ? link_of(&scene->nodes, node) : NULL;
    if (!link)
        return;
    // Once it is mostly stale, making it again costs less than the edits that made it so.
    bool is_stale = index->entry_count + index->lists.count >
                    4 * index->link_count + scene->nodes.slot_count / 4;
    if (is_stale || !index_add(index, link->source, node_id(&scene->nodes, node)))
        links_free_index(index);
}

void links_note_swap(scened_scene *scene, slot node, const part *old) {
    const prefab_link *before = part_data(old), *now = link_of(&scene->nodes, node);
    scene->followers.link_count += (size_t)(now != NULL) - (before != NULL);
    bool is_reachable = slot_of(&scene->nodes, node_id(&scene->nodes, node)) == node;
    if (now && is_reachable && !(before && before->source == now->source))
        links_list_follower(scene, node);
}

/// False if memory ran out.
static bool build_index(scened_scene *scene) {
    follower_index *index = &scene->followers;
    const node_storage *nodes = &scene->nodes;
    for (slot node = ROOT_SLOT; !index->is_built && node < nodes->slot_count; node++) {
        const prefab_link *link = link_of(nodes, node);
        if (link && !index_add(index, link->source, node_id(nodes, node))) {
            links_free_index(index);
            return false;
        }
    }
    index->is_built = true;
    return true;
}

bool links_may_be_followed(scened_scene *scene, slot node) {
    if (scene->followers.link_count == 0)
        return false;
    if (!build_index(scene))
        return true;
    const follower_list *list = list_for(&scene->followers, node_id(&scene->nodes, node));
    return list && list->ids.count > 0;
}

scened_status links_find_followers(scened_scene *scene, slot source, slot_array *found) {
    const node_storage *nodes = &scene->nodes;
    if (!links_may_be_followed(scene, source))
        return SCENED_OK;
    follower_list *list = list_for(&scene->followers, node_id(nodes, source));
    if (!list || !ARRAY_RESERVE(*found, list->ids.count))
        return FAIL_MEMORY(&scene->error);
    scened_id *ids = list->ids.items;
    if (list->is_unsorted)
        qsort(ids, list->ids.count, sizeof *ids, compare_client_ids);
    slot *listed = found->items + found->count;
    for (size_t i = 0; i < list->ids.count; i++)
        listed[i] = slot_of(nodes, ids[i]);
    size_t kept = 0;
    for (size_t i = 0; i < list->ids.count; i++) {
        slot node = follower_in_turn(nodes, listed, list->ids.count, i);
        const prefab_link *link = link_of(nodes, node);
        if (!link || link->source != node_id(nodes, source) || (kept && ids[kept - 1] == ids[i]))
            continue;
        ids[kept++] = ids[i]; // A rollback may bring back one that is dying.
        if (!has_flag(nodes, node, NODE_DYING))
            found->items[found->count++] = node;
    }
    scene->followers.entry_count -= list->ids.count - kept;
    list->ids.count = kept;
    list->is_unsorted = false;
    return SCENED_OK;
}

// ---- The two promises --------------------------------------------------------------------------

void links_end_with(scened_scene *scene, slot top) {
    slot_array found = {0};
    SUBTREE_EACH (node, &scene->nodes, top)
        if (links_find_followers(scene, node, &found) != SCENED_OK)
            scene_log(scene, SCENED_LOG_ERROR, "out of memory: a link outlasts its source");
    // Outside a batch, taking a part away cannot fail.
    for (size_t i = 0; i < found.count; i++)
        node_replace_part(scene, found.items[i], FIELD_SOURCE, NULL);
    free(found.items);
}

/// Visits all that needs the nodes in `due`: their ancestors and their followers, and so on.
static scened_status visit_dependants(scened_scene *scene, slot_array *due, uint32_t mark) {
    node_storage *nodes = &scene->nodes;
    while (due->count > 0)
        for (slot node = due->items[--due->count]; node && node_visit(nodes, node, mark);
             node = node_parent(nodes, node))
            TRY(links_find_followers(scene, node, due));
    return SCENED_OK;
}

scened_status links_check_cycle(scened_scene *scene, slot inner, slot outer) {
    node_storage *nodes = &scene->nodes;
    uint32_t mark = storage_fresh_marks(nodes, 1);
    slot_array due = {0};
    scened_status status =
        ARRAY_PUSH(due, outer) ? visit_dependants(scene, &due, mark) : FAIL_MEMORY(&scene->error);
    free(due.items);
    if (status != SCENED_OK || node_visit(nodes, inner, mark))
        return status;
    return FAIL(&scene->error, SCENED_CYCLE,
                "under node %" PRIu64 " a source would contain an instance of itself",
                node_id(nodes, outer));
}

static bool is_among(const node_storage *nodes, slot node, scened_id first_id) {
    return node_id(nodes, node) >= first_id && !has_flag(nodes, node, NODE_DYING);
}

/// Takes away nodes that nothing needs until none is left, or only cycles are. `needs` counts the
/// parent and the followers of each.
static bool can_take_apart(node_storage *nodes, scened_id first_id, uint32_t *needs) {
    size_t left = 0, free_count = 0;
    for (slot node = ROOT_SLOT; node < nodes->slot_count; node++) {
        if (is_among(nodes, node, first_id)) {
            needs[node] += is_among(nodes, node_parent(nodes, node), first_id);
            needs[link_source(nodes, node)]++;
            left++;
        }
    }
    for (slot node = ROOT_SLOT; node < nodes->slot_count; node++)
        if (is_among(nodes, node, first_id) && needs[node] == 0)
            nodes->scratch[free_count++] = node;
    for (; free_count > 0; left--) {
        slot node = nodes->scratch[--free_count], source = link_source(nodes, node);
        if (is_among(nodes, source, first_id) && --needs[source] == 0)
            nodes->scratch[free_count++] = source;
        CHILD_EACH (child, nodes, node)
            if (is_among(nodes, child, first_id) && --needs[child] == 0)
                nodes->scratch[free_count++] = child;
    }
    return left == 0;
}

scened_status links_check_all(scened_scene *scene, scened_id first_id) {
    node_storage *nodes = &scene->nodes;
    assert(first_id != SCENED_NO_NODE);
    uint32_t *needs = calloc(nodes->slot_count, sizeof *needs);
    if (!needs)
        return FAIL_MEMORY(&scene->error);
    bool is_finite = can_take_apart(nodes, first_id, needs);
    free(needs);
    return is_finite ? SCENED_OK
                     : FAIL(&scene->error, SCENED_CYCLE,
                            "one of its sources contains an instance of itself");
}
