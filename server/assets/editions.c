// Reads editions, and matches their nodes.
//
// glTF gives an object no lasting id, and an exporter numbers them afresh each time. So nodes are
// matched by their *traits*: name, transform, props, mesh and so on. A *rule* is a set of traits.
// It sorts the nodes that are still unmatched by a hash of those, and pairs two only where each is
// the one node of its edition with that hash. The surest rules come first, and each takes n log n.
#include "server/assets/editions.h"

#include "server/assets/differences.h"
#include "server/assets/model.h"

#include <xxhash.h>

static uint64_t hash_bytes(const void *bytes, size_t size, uint64_t hash) {
    return XXH3_64bits_withSeed(bytes, size, hash);
}

static uint64_t hash_text(const char *text, uint64_t hash) {
    return hash_bytes(text, strlen(text), hash);
}

static uint64_t hash_number(uint64_t number, uint64_t hash) {
    return hash_bytes(&number, sizeof number, hash);
}

// ---- Reading -----------------------------------------------------------------------------------

/// Leaves out the indices of textures, which an exporter numbers afresh too.
static uint64_t hash_material(const cJSON *value, uint64_t hash) {
    hash = hash_text(value->valuestring ? value->valuestring : "", hash + (uint64_t)value->type);
    hash = hash_bytes(&value->valuedouble, cJSON_IsNumber(value) ? sizeof(double) : 0, hash);
    for (const cJSON *each = value->child; each; each = each->next)
        if (!each->string || strcmp(each->string, "index") != 0)
            hash = hash_material(each, hash_text(each->string ? each->string : "", hash));
    return hash;
}

/// What is known of a file's meshes and materials. A hash is 0 until it is needed.
typedef struct hash_cache {
    edition_node *meshes;
    uint64_t *materials;
} hash_cache;

static uint64_t hash_materials(const gltf *file, const cJSON *mesh, hash_cache *known) {
    uint64_t hash = 1;
    const cJSON *each, *primitives = gltf_field(mesh, "primitives");
    cJSON_ArrayForEach (each, primitives) {
        uint32_t index = gltf_index_in(json_get(each, "material"));
        if (index >= file->lists[GLTF_MATERIALS].count)
            continue;
        if (!known->materials[index])
            known->materials[index] = hash_material(gltf_item(file, GLTF_MATERIALS, index), 0) | 1;
        hash = hash_number(known->materials[index], hash);
    }
    return hash;
}

static scened_status hash_mesh(edition *self, gltf *file, uint32_t mesh, hash_cache *known) {
    edition_node *hashes = &known->meshes[mesh];
    const cJSON *json = gltf_item(file, GLTF_MESHES, mesh);
    triangle_list surface = {0};
    scened_status status = triangles_read(&surface, file, mesh, NULL);
    uint64_t hash = hash_bytes(surface.positions.items, surface.positions.count * sizeof(float), 0);
    hashes->triangles =
        hash_bytes(surface.indices.items, surface.indices.count * sizeof(uint32_t), hash) | 1;
    hashes->materials = hash_materials(file, json, known);
    hashes->mesh_name = *gltf_name(json) ? hash_text(gltf_name(json), 0) | 1 : 0;
    triangles_free(&surface);
    if (status == SCENED_LIMIT)
        return status;
    if (status != SCENED_OK && self->broken_meshes++ == 0)
        self->first_fault = *file->error;
    return SCENED_OK;
}

static scened_status describe_node(edition *self, gltf *file, uint32_t index, hash_cache *known) {
    edition_node *node = &self->nodes[index];
    image_show(&self->image, &self->image.nodes.items[index]);
    node->number = origin_index(self->image.scratch, SCENED_ROOT, "gltfNode");
    if (!id_map_set(&self->by_number, node->number, index))
        return FAIL_MEMORY(file->error);
    const cJSON *json = gltf_item(file, GLTF_NODES, node->number);
    uint32_t mesh = gltf_index_in(json_get(json, "mesh"));
    if (mesh >= file->lists[GLTF_MESHES].count)
        return SCENED_OK;
    if (!known->meshes[mesh].triangles)
        TRY(hash_mesh(self, file, mesh, known));
    node->triangles = known->meshes[mesh].triangles;
    node->materials = known->meshes[mesh].materials;
    node->mesh_name = known->meshes[mesh].mesh_name;
    return SCENED_OK;
}

static scened_status read_skins(edition *self, const gltf *file) {
    for (uint32_t i = 0; i < file->lists[GLTF_SKINS].count; i++) {
        if (!ARRAY_PUSH(self->skins, (joint_list){0}))
            return FAIL_MEMORY(file->error);
        const cJSON *each, *joints = json_get(gltf_item(file, GLTF_SKINS, i), "joints");
        cJSON_ArrayForEach (each, joints)
            if (!ARRAY_PUSH(self->skins.items[i], gltf_index_in(each)))
                return FAIL_MEMORY(file->error);
    }
    return SCENED_OK;
}

static scened_status describe_nodes(edition *self, gltf *file) {
    hash_cache known = {calloc(file->lists[GLTF_MESHES].count + 1, sizeof(edition_node)),
                        calloc(file->lists[GLTF_MATERIALS].count + 1, sizeof(uint64_t))};
    scened_status status =
        known.meshes && known.materials ? read_skins(self, file) : FAIL_MEMORY(file->error);
    for (uint32_t i = 1; i < self->count && status == SCENED_OK; i++)
        status = describe_node(self, file, i, &known);
    free(known.meshes);
    free(known.materials);
    return status;
}

/// The image has only depths.
static void link_nodes(edition *self) {
    const image_node *all = self->image.nodes.items;
    for (uint32_t i = 0; i < self->count; i++) {
        uint32_t parent = i ? i - 1 : GLTF_NONE;
        for (; i && all[parent].depth >= all[i].depth; parent = self->nodes[parent].parent)
            self->nodes[parent].end = i;
        self->nodes[i] = (edition_node){
            .parent = parent, .end = self->count, .number = GLTF_NONE, .counterpart = GLTF_NONE};
    }
}

scened_status edition_read(edition *self, const source *from, size_t scene,
                           const scened_scene_options *limits, scened_error *error) {
    if (!image_open(&self->image, limits))
        return FAIL_MEMORY(error);
    TRY(gltf_import(from, scene, "", &self->image, &self->clips, error));
    self->count = (uint32_t)self->image.nodes.count;
    if (!(self->nodes = malloc(self->count * sizeof *self->nodes)))
        return FAIL_MEMORY(error);
    link_nodes(self);
    gltf file;
    scened_status status = gltf_open(&file, from, error);
    if (status == SCENED_OK)
        status = describe_nodes(self, &file);
    gltf_close(&file);
    return status;
}

bool edition_free_some(edition *self) {
    if (!image_free_some(&self->image))
        return false;
    for (size_t i = 0; i < self->skins.count; i++)
        free(self->skins.items[i].items);
    free(self->skins.items);
    free(self->nodes);
    id_map_free(&self->by_number);
    file_cache_release(self->clips);
    *self = (edition){0};
    return true;
}

size_t edition_follow_scene(const source *last, size_t scene, const source *next) {
    size_t index =
        scene == GLTF_DEFAULT_SCENE ? gltf_index_in(json_get(last->json, "scene")) : scene;
    const cJSON *loaded =
        cJSON_GetArrayItem(json_get(last->json, "scenes"), index < INT_MAX ? (int)index : 0);
    const cJSON *each, *scenes = json_get(next->json, "scenes");
    const char *name = gltf_name(loaded);
    size_t place = 0, namesakes = 0, found = scene;
    cJSON_ArrayForEach (each, scenes) {
        if (*name && strcmp(gltf_name(each), name) == 0) {
            found = place;
            namesakes++;
        }
        place++;
    }
    return namesakes == 1 ? found : scene;
}

// ---- Traits ------------------------------------------------------------------------------------

typedef enum trait {
    TRAIT_NAME,
    TRAIT_TRANSFORM,
    TRAIT_KIND, ///< Its type and its triangles.
    TRAIT_PROPS,
    TRAIT_MESH_NAME,
    TRAIT_DESCENDANTS, ///< All their traits, in order.
    TRAIT_COUNT,
} trait;

/// What a rule compares, and then what it asks of a node.
enum rule {
    BY_NAME = 1 << TRAIT_NAME,
    BY_TRANSFORM = 1 << TRAIT_TRANSFORM,
    BY_KIND = 1 << TRAIT_KIND,
    BY_PROPS = 1 << TRAIT_PROPS,
    BY_MESH_NAME = 1 << TRAIT_MESH_NAME,
    BY_DESCENDANTS = 1 << TRAIT_DESCENDANTS,
    BY_OWN_TRAITS = BY_TRANSFORM | BY_KIND | BY_PROPS,

    IF_NAMED = 1 << TRAIT_COUNT,
    IF_MARKED = IF_NAMED << 1,   ///< It is more than an empty at its parent's origin.
    IF_PARENT = IF_NAMED << 2,   ///< It has children.
    IF_OWN_MESH = IF_NAMED << 3, ///< Its mesh has a name, and no other node has those triangles.
    IF_PARENT_STAYS = IF_NAMED << 4, ///< In the last edition, its parent is matched.

    /// Nodes that nothing tells apart are paired in order, unless some of them have gone.
    EVEN_TWINS = IF_NAMED << 5,
};

typedef struct profile {
    uint64_t traits[TRAIT_COUNT];
    unsigned conditions; ///< Those that it meets, but for IF_PARENT_STAYS.
} profile;

static uint64_t hash_transform(const image_node *node) {
    const local_transform *local = &node->local;
    double numbers[10];
    // Adding zero turns a negative zero into the other.
    for (size_t i = 0; i < 4; i++)
        numbers[i] = local->rotation[i] + 0.0;
    for (size_t i = 0; i < 3; i++) {
        numbers[4 + i] = local->position[i] + 0.0;
        numbers[7 + i] = local->scale[i] + 0.0;
    }
    return hash_bytes(numbers, sizeof numbers, 0);
}

/// 0 if it has only those that say where it came from.
static uint64_t hash_props(const part *props) {
    uint64_t hash = 0;
    for (size_t i = 0; i < prop_count(props); i++)
        if (!is_origin_prop(props, prop_key(props, i)))
            hash = hash_text(prop_value(props, i), hash_text(prop_key(props, i), hash));
    return hash;
}

static uint64_t hash_traits(const profile *of, unsigned rule) {
    uint64_t chosen[TRAIT_COUNT];
    for (trait each = 0; each < TRAIT_COUNT; each++)
        chosen[each] = rule >> each & 1 ? of->traits[each] : 0;
    return hash_bytes(chosen, sizeof chosen, 0);
}

/// Those of its children must be there.
static void make_profile(const edition *self, uint32_t index, profile *all) {
    const image_node *node = &self->image.nodes.items[index];
    const part *type = node->parts[PART_TYPE];
    uint64_t *traits = all[index].traits;
    traits[TRAIT_NAME] = hash_text(edition_name(self, index), 0);
    traits[TRAIT_TRANSFORM] = hash_transform(node);
    traits[TRAIT_KIND] = hash_text(type ? part_text(type, 0) : "", self->nodes[index].triangles);
    traits[TRAIT_PROPS] = hash_props(node->parts[PART_PROPS]);
    traits[TRAIT_MESH_NAME] = self->nodes[index].mesh_name;
    EDITION_CHILD_EACH (child, self, index)
        traits[TRAIT_DESCENDANTS] =
            hash_number(hash_traits(&all[child], BY_NAME | BY_OWN_TRAITS | BY_DESCENDANTS),
                        traits[TRAIT_DESCENDANTS]);
    bool is_marked =
        type || traits[TRAIT_PROPS] ||
        traits[TRAIT_TRANSFORM] != hash_transform(&(image_node){.local = LOCAL_IDENTITY});
    all[index].conditions = (*edition_name(self, index) ? IF_NAMED : 0) |
                            (is_marked ? IF_MARKED : 0) |
                            (self->nodes[index].end > index + 1 ? IF_PARENT : 0);
}

// ---- Rules -------------------------------------------------------------------------------------

typedef enum side {
    LAST,
    NEXT,
    SIDES,
} side;

typedef struct candidate {
    uint64_t hash; ///< By the rule that is being tried, or 0 if that does not apply to it.
    side from;
    uint32_t node;
} candidate;

typedef struct matcher {
    edition *editions[SIDES];
    profile *profiles[SIDES];
    candidate *candidates; ///< It has room for all the nodes of both.
    size_t count;
} matcher;

static edition_node *node_at(const matcher *self, side from, uint32_t node) {
    return &self->editions[from]->nodes[node];
}

static bool is_matched(const matcher *self, side from, uint32_t node) {
    return node_at(self, from, node)->counterpart != GLTF_NONE;
}

static void pair(matcher *self, uint32_t last, uint32_t next) {
    assert(!is_matched(self, LAST, last) && !is_matched(self, NEXT, next));
    node_at(self, LAST, last)->counterpart = next;
    node_at(self, NEXT, next)->counterpart = last;
}

static void consider(matcher *self, side from, uint32_t node) {
    if (!is_matched(self, from, node))
        self->candidates[self->count++] = (candidate){.from = from, .node = node};
}

static void consider_all(matcher *self) {
    self->count = 0;
    for (side from = 0; from < SIDES; from++)
        for (uint32_t node = 0; node < self->editions[from]->count; node++)
            consider(self, from, node);
}

static int compare_candidates(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return a->from != b->from ? (int)a->from - (int)b->from
                              : (a->node > b->node) - (a->node < b->node);
}

static void sort_candidates(matcher *self, unsigned rule) {
    unsigned asked = rule & (IF_NAMED | IF_MARKED | IF_PARENT | IF_OWN_MESH);
    for (candidate *each = self->candidates; each < self->candidates + self->count; each++) {
        const profile *own = &self->profiles[each->from][each->node];
        each->hash = (own->conditions & asked) == asked ? hash_traits(own, rule) | 1 : 0;
    }
    qsort(self->candidates, self->count, sizeof(candidate), compare_candidates);
}

/// Counts the candidates of each side that have the hash of `first`, and gives their end.
static size_t measure_group(const matcher *self, size_t first, size_t counts[SIDES]) {
    size_t end = first;
    counts[LAST] = counts[NEXT] = 0;
    for (; end < self->count && self->candidates[end].hash == self->candidates[first].hash; end++)
        counts[self->candidates[end].from]++;
    return end;
}

static void match_group(matcher *self, const candidate *group, const size_t counts[SIDES],
                        unsigned rule) {
    bool is_sure =
        rule & EVEN_TWINS ? counts[LAST] <= counts[NEXT] : counts[LAST] == 1 && counts[NEXT] == 1;
    for (size_t i = 0; i < counts[LAST] && counts[NEXT] > 0; i++) {
        edition_node *last = node_at(self, LAST, group[i].node);
        if (rule & IF_PARENT_STAYS && !is_matched(self, LAST, last->parent))
            continue;
        if (is_sure)
            pair(self, group[i].node, group[counts[LAST] + i].node);
        else
            last->is_ambiguous = true;
    }
}

/// Tries each rule of a list that ends with 0, on the candidates that are left.
static void match_by(matcher *self, const unsigned *rules) {
    for (; *rules && self->count > 1; rules++) {
        sort_candidates(self, *rules);
        for (size_t first = 0, end, counts[SIDES]; first < self->count; first = end) {
            end = measure_group(self, first, counts);
            if (self->candidates[first].hash)
                match_group(self, &self->candidates[first], counts, *rules);
        }
        size_t tried = self->count;
        self->count = 0;
        for (size_t i = 0; i < tried; i++)
            consider(self, self->candidates[i].from, self->candidates[i].node);
    }
}

static void find_own_meshes(matcher *self) {
    consider_all(self);
    sort_candidates(self, BY_KIND);
    for (size_t first = 0, end, counts[SIDES]; first < self->count; first = end) {
        end = measure_group(self, first, counts);
        for (const candidate *each = &self->candidates[first]; each < &self->candidates[end];
             each++)
            if (counts[each->from] == 1 && node_at(self, each->from, each->node)->mesh_name)
                self->profiles[each->from][each->node].conditions |= IF_OWN_MESH;
    }
}

// ---- Passes ------------------------------------------------------------------------------------

/// Among the children of two nodes that are matched. Parents come first, so one pass goes all the
/// way down.
static void match_siblings(matcher *self) {
    static const unsigned rules[] = {
        BY_NAME | BY_OWN_TRAITS | BY_DESCENDANTS | EVEN_TWINS,
        BY_NAME | BY_OWN_TRAITS,
        BY_NAME | BY_TRANSFORM | IF_MARKED,
        BY_NAME | BY_KIND | BY_PROPS | BY_DESCENDANTS,
        BY_NAME | BY_KIND,
        BY_NAME | IF_NAMED,
        // Renamed.
        BY_OWN_TRAITS | BY_DESCENDANTS | IF_PARENT,
        BY_OWN_TRAITS | IF_MARKED,
        0,
    };
    for (uint32_t parent = 0; parent < self->editions[LAST]->count; parent++) {
        self->count = 0;
        if (!is_matched(self, LAST, parent))
            continue;
        EDITION_CHILD_EACH (child, self->editions[LAST], parent)
            consider(self, LAST, child);
        EDITION_CHILD_EACH (child, self->editions[NEXT], node_at(self, LAST, parent)->counterpart)
            consider(self, NEXT, child);
        match_by(self, rules);
    }
}

/// The one parent in the other edition that has all the matched children of a node, or GLTF_NONE.
static uint32_t find_heir(const matcher *self, side from, uint32_t node, size_t *child_count) {
    uint32_t heir = GLTF_NONE;
    *child_count = 0;
    EDITION_CHILD_EACH (child, self->editions[from], node) {
        if (!is_matched(self, from, child))
            continue;
        uint32_t parent = node_at(self, !from, node_at(self, from, child)->counterpart)->parent;
        if (++*child_count > 1 && parent != heir)
            return GLTF_NONE;
        heir = parent;
    }
    return heir;
}

/// A group that was renamed still has its children. One alone may just have been moved to another
/// group, so then the transform must agree too.
static void match_parents(matcher *self) {
    for (uint32_t node = self->editions[LAST]->count - 1; node > 0; node--) {
        size_t count, count_back;
        uint32_t heir =
            is_matched(self, LAST, node) ? GLTF_NONE : find_heir(self, LAST, node, &count);
        if (heir == GLTF_NONE || is_matched(self, NEXT, heir) ||
            find_heir(self, NEXT, heir, &count_back) != node)
            continue;
        unsigned rule = count > 1 ? BY_KIND : BY_KIND | BY_TRANSFORM;
        if (hash_traits(&self->profiles[LAST][node], rule) ==
            hash_traits(&self->profiles[NEXT][heir], rule))
            pair(self, node, heir);
    }
}

static void match_all(matcher *self) {
    static const unsigned by_unique_name[] = {BY_NAME | IF_NAMED, 0};
    // A part of something that has gone is not the like part of something new.
    static const unsigned anywhere[] = {
        BY_NAME | BY_OWN_TRAITS | IF_NAMED | IF_PARENT_STAYS,
        BY_NAME | BY_KIND | IF_NAMED | IF_PARENT_STAYS,
        BY_KIND | BY_MESH_NAME | IF_OWN_MESH,
        BY_OWN_TRAITS | BY_MESH_NAME | BY_DESCENDANTS | IF_MARKED | IF_PARENT_STAYS,
        0,
    };
    pair(self, 0, 0);
    find_own_meshes(self);
    match_by(self, by_unique_name);
    match_parents(self);
    match_siblings(self);
    consider_all(self);
    match_by(self, anywhere);
    match_parents(self);
    match_siblings(self);
}

bool editions_match(edition *last, edition *next) {
    matcher self = {{last, next},
                    {calloc(last->count, sizeof(profile)), calloc(next->count, sizeof(profile))},
                    .candidates = malloc(((size_t)last->count + next->count) * sizeof(candidate))};
    bool has_memory = self.profiles[LAST] && self.profiles[NEXT] && self.candidates;
    for (side from = 0; from < SIDES && has_memory; from++)
        for (uint32_t node = self.editions[from]->count; node-- > 0;)
            make_profile(self.editions[from], node, self.profiles[from]);
    if (has_memory)
        match_all(&self);
    free(self.profiles[LAST]);
    free(self.profiles[NEXT]);
    free(self.candidates);
    return has_memory;
}
