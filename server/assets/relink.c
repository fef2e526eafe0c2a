// Gives the nodes of a document the content of their files.
//
// A scene file or an export has only the hash of each. This server may keep that content, or have a
// file that gives the same. If the file has changed instead, the nodes' numbers may now stand for
// other meshes. Each node is then matched with one in the file as it is now, and takes that one's
// numbers. A mesh that has no match keeps its hash and so shows nothing, rather than a wrong thing.
//
// A node of an instance may override the name or the mesh that would tell which it is, so it is
// matched as its source is.
#include "server/assets/assets.h"
#include "server/assets/props.h"
#include "server/scene/links.h"

typedef struct needy_node {
    file_wish wish;
    part *props;  ///< Held, since the wish points into them and the node may get others.
    size_t index; ///< In the image.
} needy_node;

/// What is known of one node of the image while the file in hand is matched.
typedef struct pairing {
    const image_node *match;      ///< Or NULL.
    const image_node *mesh_match; ///< The one that has its mesh, which is another if it chose that.
    size_t origin;                ///< The last of its sources that is the same object, or itself.
    bool is_stale, is_visited;
} pairing;

typedef struct relinker {
    scene_image *plan;
    source *settings;
    scened_error *error;
    ARRAY(needy_node) needy; ///< By file.
    scened_scene *scratch;

    // For the file in hand.
    part *content;
    scene_image fresh;             ///< The file as a load would give it, if that is needed.
    ARRAY(image_node *) by_name;   ///< Its nodes.
    ARRAY(image_node *) by_bounds; ///< Those that have some.
    id_map by_number;              ///< By `gltfNode`, the index in `fresh`.
    pairing *pairings;             ///< One for each node of the image.
    id_map by_id, by_mesh;         ///< One more than the index of a stale node. See mesh_key().
} relinker;

static uint32_t number_of(const image_node *node, const char *key) {
    const char *json = props_find(node->parts[PART_PROPS], key);
    return json && !json[strspn(json, "0123456789")] ? (uint32_t)strtoul(json, NULL, 10)
                                                     : GLTF_NONE;
}

static const char *name_of(const image_node *node) {
    return node->parts[PART_NAME] ? part_text(node->parts[PART_NAME], 0) : "";
}

static void replace_part(image_node *node, part_kind kind, part *value) {
    part_hold(value);
    part_release(node->parts[kind]);
    node->parts[kind] = value;
}

// ---- Matching ----------------------------------------------------------------------------------

typedef int node_order_by(const void *first, const void *second);

static int compare_names(const void *first, const void *second) {
    return strcmp(name_of(*(image_node *const *)first), name_of(*(image_node *const *)second));
}

static int compare_bounds(const void *first, const void *second) {
    const part *a = (*(image_node *const *)first)->parts[PART_BOUNDS];
    const part *b = (*(image_node *const *)second)->parts[PART_BOUNDS];
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): any order will do.
    return a && b ? memcmp(part_data(a), part_data(b), sizeof(scened_box)) : !b - !a;
}

static scened_status read_fresh(relinker *self, const source *from) {
    if (!image_open(&self->fresh, &self->plan->scratch->options))
        return FAIL_MEMORY(self->error);
    cached_file *clips = NULL;
    scened_status status =
        gltf_import(from, GLTF_EVERY_NODE, "", &self->fresh, &clips, self->error);
    file_cache_release(clips);
    TRY(status);
    for (uint32_t i = 1; i < self->fresh.nodes.count; i++) {
        image_node *each = &self->fresh.nodes.items[i];
        if (!ARRAY_PUSH(self->by_name, each) ||
            (each->parts[PART_BOUNDS] && !ARRAY_PUSH(self->by_bounds, each)) ||
            !id_map_set(&self->by_number, number_of(each, "gltfNode"), i))
            return FAIL_MEMORY(self->error);
    }
    if (self->by_name.count > 1)
        qsort(self->by_name.items, self->by_name.count, sizeof(image_node *), compare_names);
    if (self->by_bounds.count > 1)
        qsort(self->by_bounds.items, self->by_bounds.count, sizeof(image_node *), compare_bounds);
    return SCENED_OK;
}

/// The one node of a sorted list that equals `wanted`, or NULL if there are more or none.
static image_node *find_only(image_node **list, size_t count, image_node *wanted,
                             node_order_by *compare) {
    image_node **found =
        count ? bsearch(&wanted, list, count, sizeof(image_node *), compare) : NULL;
    bool has_twin = found && ((found > list && compare(found - 1, found) == 0) ||
                              (found + 1 < list + count && compare(found + 1, found) == 0));
    return found && !has_twin ? *found : NULL;
}

static bool has_mesh(const image_node *node) {
    return number_of(node, "mesh") != GLTF_NONE;
}

/// Its name decides, and then its number if the name or the bounds agree, and then its bounds.
static image_node *find_match(relinker *self, image_node *old) {
    image_node *found =
        *name_of(old) ? find_only(self->by_name.items, self->by_name.count, old, compare_names)
                      : NULL;
    if (found && has_mesh(found) == has_mesh(old))
        return found;
    uint32_t index = id_map_get(&self->by_number, number_of(old, "gltfNode"));
    found = index ? &self->fresh.nodes.items[index] : NULL;
    if (found && has_mesh(found) == has_mesh(old) &&
        (has_mesh(old) ? compare_bounds(&found, &old) : compare_names(&found, &old)) == 0)
        return found;
    return has_mesh(old)
               ? find_only(self->by_bounds.items, self->by_bounds.count, old, compare_bounds)
               : NULL;
}

/// Enough of a hash to tell it from the others in one document. It is never 0.
static uint64_t short_hash(const part *content) {
    uint64_t start;
    memcpy(&start, content_hash(content), sizeof start);
    return start >> 16 | 1;
}

/// Stands for one mesh of one content.
static uint64_t mesh_key(const image_node *node) {
    return short_hash(node->parts[PART_CONTENT]) + number_of(node, "mesh");
}

/// The index of the node that this one follows, if that is the same object of the same content.
/// Otherwise its own.
static size_t source_of(const relinker *self, size_t index) {
    const image_node *nodes = self->plan->nodes.items, *node = &nodes[index];
    const prefab_link *link = part_data(node->parts[PART_LINK]);
    uint32_t place = link ? id_map_get(&self->by_id, link->source) : 0;
    bool is_same =
        place && content_is_same(nodes[place - 1].parts[PART_CONTENT], node->parts[PART_CONTENT]) &&
        number_of(&nodes[place - 1], "gltfNode") == number_of(node, "gltfNode");
    return is_same ? place - 1 : index;
}

/// Matches a node and its sources. Cycles are refused only later, so it must get out of one.
static void match_chain(relinker *self, size_t first) {
    size_t last = first, length = 0;
    for (; !self->pairings[last].is_visited; last = source_of(self, last), length++)
        self->pairings[last].is_visited = true;
    pairing *end = &self->pairings[last];
    if (end->origin == last && number_of(&self->plan->nodes.items[last], "gltfNode") != GLTF_NONE)
        end->match = find_match(self, &self->plan->nodes.items[last]);
    for (size_t index = first; length-- > 0; index = source_of(self, index)) {
        self->pairings[index].origin = end->origin;
        self->pairings[index].match = end->match;
    }
}

/// Another mesh than its origin's goes by some node that shows it as its own.
static const image_node *match_mesh(const relinker *self, size_t index) {
    const image_node *nodes = self->plan->nodes.items,
                     *origin = &nodes[self->pairings[index].origin];
    if (!link_overrides(origin->parts[PART_LINK], FIELD_PROPS, "mesh") &&
        number_of(origin, "mesh") == number_of(&nodes[index], "mesh"))
        return self->pairings[index].match;
    uint32_t place = id_map_get(&self->by_mesh, mesh_key(&nodes[index]));
    return place ? self->pairings[place - 1].match : NULL;
}

/// Fills `pairings`, before any node is changed. False if memory ran out.
static bool match_all(relinker *self, const id_set *stale) {
    const image_node *nodes = self->plan->nodes.items;
    size_t count = self->plan->nodes.count;
    if (!(self->pairings = calloc(count, sizeof *self->pairings)))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const part *old = nodes[i].parts[PART_CONTENT];
        self->pairings[i].origin = i;
        self->pairings[i].is_stale =
            old && !content_blob(old) && id_set_has(stale, short_hash(old));
        if (self->pairings[i].is_stale && nodes[i].id &&
            !id_map_set(&self->by_id, nodes[i].id, i + 1))
            return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!self->pairings[i].is_stale)
            continue;
        match_chain(self, i);
        bool vouches = self->pairings[i].match && has_mesh(&nodes[i]) && source_of(self, i) == i &&
                       !link_overrides(nodes[i].parts[PART_LINK], FIELD_PROPS, "mesh");
        if (vouches && !id_map_set(&self->by_mesh, mesh_key(&nodes[i]), i + 1))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        if (self->pairings[i].match && has_mesh(&nodes[i]))
            self->pairings[i].mesh_match = match_mesh(self, i);
    return true;
}

/// Gives a node these props as `match` has them. Without a match it loses them.
static scened_status copy_props(relinker *self, image_node *node, const image_node *match,
                                const char *const *keys) {
    scened_scene *scratch = self->scratch;
    scened_status status = field_restore(scratch, ROOT_SLOT, FIELD_BIT(FIELD_PROPS),
                                         &(field_value){.part = node->parts[PART_PROPS]});
    for (; *keys && status == SCENED_OK; keys++)
        status = scened_set_prop(scratch, SCENED_ROOT, *keys,
                                 match ? props_find(match->parts[PART_PROPS], *keys) : NULL);
    if (status != SCENED_OK) {
        *self->error = scratch->error;
        return status;
    }
    replace_part(node, PART_PROPS, part_of(&scratch->nodes, ROOT_SLOT, PART_PROPS));
    return SCENED_OK;
}

typedef struct tally {
    size_t lost;
    const char *first_lost;
} tally;

static scened_status relink_node(relinker *self, image_node *node, const pairing *found,
                                 tally *count) {
    static const char *const of_node[] = {"gltfNode", "skin", NULL}, *const of_mesh[] = {"mesh",
                                                                                         NULL};
    static const char *const of_top[] = {"clips", "clipsLeftOut", NULL};
    bool is_object = number_of(node, "gltfNode") != GLTF_NONE;
    const image_node *match = found->match;
    if (is_object && !found->mesh_match && has_mesh(node)) {
        if (count->lost++ == 0)
            count->first_lost = name_of(node);
        return SCENED_OK;
    }
    if (is_object) {
        TRY(copy_props(self, node, match, of_node));
        TRY(copy_props(self, node, found->mesh_match, of_mesh));
    } else if (props_find(node->parts[PART_PROPS], "clips")) {
        TRY(copy_props(self, node, &self->fresh.nodes.items[0], of_top));
    }
    if (match && has_mesh(match) && !link_overrides(node->parts[PART_LINK], FIELD_BOUNDS, ""))
        replace_part(node, PART_BOUNDS, match->parts[PART_BOUNDS]);
    replace_part(node, PART_CONTENT, is_object && !match ? NULL : self->content);
    return SCENED_OK;
}

// ---- One file ----------------------------------------------------------------------------------

/// Moves all the nodes that had one of the `stale` contents to the file as it is now.
static scened_status relink_all(relinker *self, const source *from, const id_set *stale) {
    TRY(read_fresh(self, from));
    tally count = {0};
    if (!match_all(self, stale))
        return FAIL_MEMORY(self->error);
    for (size_t i = 0; i < self->plan->nodes.count; i++)
        if (self->pairings[i].is_stale)
            TRY(relink_node(self, &self->plan->nodes.items[i], &self->pairings[i], &count));
    warnings_add(self->settings->warnings,
                 "\"%.200s\" has changed since this was saved, and its nodes now show the new one",
                 from->name);
    if (count.lost)
        warnings_add(self->settings->warnings,
                     "\"%.200s\" has no match for %zu mesh%s \"%.100s\", which will show nothing",
                     from->name, count.lost, count.lost == 1 ? "," : "es, such as",
                     count.first_lost);
    return SCENED_OK;
}

static scened_status give_content(relinker *self, const source *from, const needy_node *first,
                                  const needy_node *end) {
    id_set stale = {0};
    for (const needy_node *each = first; each < end; each++) {
        image_node *node = &self->plan->nodes.items[each->index];
        const part *old = node->parts[PART_CONTENT];
        if (content_is_lost(old, each->props) && !each->wish.is_image &&
            !content_is_same(old, self->content))
            id_set_add(&stale, short_hash(old));
        else
            replace_part(node, PART_CONTENT, self->content);
    }
    scened_status status = stale.failed      ? FAIL_MEMORY(self->error)
                           : stale.count > 0 ? relink_all(self, from, &stale)
                                             : SCENED_OK;
    id_set_free(&stale);
    return status;
}

static scened_status keep_file(relinker *self, const needy_node *first, const needy_node *end) {
    warning_list unheard = {0};
    source from = {.folder = self->settings->folder,
                   .max_file = self->settings->max_file,
                   .warnings = &unheard,
                   .blobs = self->settings->blobs};
    scened_status status = file_wish_read(first->wish, &from, self->error);
    if (status == SCENED_OK)
        status = (self->content = content_part(from.kept)) ? give_content(self, &from, first, end)
                                                           : FAIL_MEMORY(self->error);
    // Its nodes then wait for the file. Only those that once had one are worth a warning.
    if (status != SCENED_OK && status != SCENED_LIMIT) {
        if (self->plan->nodes.items[first->index].parts[PART_CONTENT])
            warnings_add(self->settings->warnings, "%s, so its nodes will show nothing",
                         self->error->message);
        status = SCENED_OK;
    }
    part_release(self->content);
    self->content = NULL;
    self->by_name.count = self->by_bounds.count = 0;
    id_map_free(&self->by_number);
    id_map_free(&self->by_id);
    id_map_free(&self->by_mesh);
    free(self->pairings);
    self->pairings = NULL;
    image_free(&self->fresh);
    file_stamps_add_all(&self->settings->stamps, &from.stamps);
    source_free(&from);
    buffer_free(&unheard.lines);
    return status;
}

// ---- The whole image ---------------------------------------------------------------------------

static int compare_wishes(const void *first, const void *second) {
    const needy_node *a = first, *b = second;
    int order = a->wish.is_image - b->wish.is_image;
    return order ? order : strcmp(a->wish.json, b->wish.json);
}

/// The nodes of a model that have no mesh name no file, and take that of the node which holds them.
static bool hand_down(scene_image *plan) {
    ARRAY(part *) above = {0}; // By depth.
    bool has_memory = true;
    for (size_t i = 0; i < plan->nodes.count && has_memory; i++) {
        image_node *node = &plan->nodes.items[i];
        const part *props = node->parts[PART_PROPS];
        assert(node->depth <= above.count && (above.items || node->depth == 0));
        part *held = node->depth > 0 ? above.items[node->depth - 1] : NULL;
        if (file_is_inherited(props, node->parts[PART_CONTENT], held))
            replace_part(node, PART_CONTENT, held);
        if (props_find(props, "asset") && !props_find(props, "gltfNode"))
            held = content_blob(node->parts[PART_CONTENT]) ? node->parts[PART_CONTENT] : NULL;
        above.count = node->depth;
        has_memory = ARRAY_PUSH(above, held);
    }
    free(above.items);
    return has_memory;
}

static scened_status keep_files(relinker *self) {
    for (size_t i = 0; i < self->plan->nodes.count; i++) {
        part *const *parts = self->plan->nodes.items[i].parts;
        needy_node next = {file_wish_of(parts[PART_PROPS], parts[PART_CONTENT]), parts[PART_PROPS],
                           i};
        if (!next.wish.json)
            continue;
        if (!ARRAY_PUSH(self->needy, next))
            return FAIL_MEMORY(self->error);
        part_hold(next.props);
    }
    if (self->needy.count == 0)
        return SCENED_OK;
    if (!(self->scratch = scene_create_bare(&self->plan->scratch->options)))
        return FAIL_MEMORY(self->error);
    qsort(self->needy.items, self->needy.count, sizeof(needy_node), compare_wishes);
    for (const needy_node *first = self->needy.items, *last = first + self->needy.count, *end;
         first < last; first = end) {
        for (end = first + 1; end < last && compare_wishes(first, end) == 0;)
            end++;
        TRY(keep_file(self, first, end));
    }
    return hand_down(self->plan) ? SCENED_OK : FAIL_MEMORY(self->error);
}

scened_status image_keep_files(scene_image *plan, source *settings, scened_error *error) {
    relinker self = {.plan = plan, .settings = settings, .error = error};
    scened_status status = keep_files(&self);
    scened_scene_destroy(self.scratch);
    for (size_t i = 0; i < self.needy.count; i++)
        part_release(self.needy.items[i].props);
    free(self.needy.items);
    free(self.by_name.items);
    free(self.by_bounds.items);
    return status;
}
