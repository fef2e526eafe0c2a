// The nodes of a glTF file: which of them a scene has, where each is, and its instances.
#include "server/assets/gltf.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_INSTANCES = 4000000, ///< In one file.
};

// ---- The tree ----------------------------------------------------------------------------------
// A file may name a node as the child of several others, or as both a child and a top of its scene.
// A first walk settles which parent each node has, and a second lists them.

typedef enum node_mark {
    UNSEEN,
    ON_PATH,
    SEEN,
    LISTED,
} node_mark;

typedef struct path_step {
    uint32_t node;
    const cJSON *children, *next;
} path_step;

typedef struct tree_reader {
    gltf *file;
    uint32_t *parents;
    uint8_t *marks;
    ARRAY(path_step) path;
    bool is_outside; ///< The scene has been listed, and the other nodes are being checked.
} tree_reader;

static scened_status enter(tree_reader *self, uint32_t node, node_mark mark) {
    path_step step = {.node = node};
    self->marks[node] = (uint8_t)mark;
    TRY(gltf_within(self->file, "nodes", node,
                    gltf_read_first(self->file, gltf_item(self->file, GLTF_NODES, node), "children",
                                    &step.children)));
    step.next = step.children;
    return ARRAY_PUSH(self->path, step) ? SCENED_OK : FAIL_MEMORY(self->file->error);
}

/// As in three.js, the parent that is finished last keeps the child.
static void adopt_children(tree_reader *self, const path_step *done) {
    for (const cJSON *each = done->children; each; each = each->next) {
        uint32_t child = gltf_index_in(each), *parent = &self->parents[child];
        if (self->is_outside && self->marks[child] == LISTED)
            gltf_warn(self->file, GLTF_NODES, child,
                      "it is loaded without its parent nodes[%" PRIu32
                      "], which is not in the scene",
                      done->node);
        else if (*parent != GLTF_NONE)
            gltf_warn(self->file, GLTF_NODES, child,
                      "it is named as a child more than once, and keeps one parent");
        *parent = done->node;
    }
}

static scened_status find_parents(tree_reader *self, uint32_t top) {
    if (self->marks[top] == UNSEEN)
        TRY(enter(self, top, ON_PATH));
    while (self->path.count > 0) {
        path_step *step = &self->path.items[self->path.count - 1];
        if (!step->next) {
            adopt_children(self, step);
            self->marks[step->node] = SEEN;
            self->path.count--;
            continue;
        }
        uint32_t child;
        TRY(gltf_within(self->file, "nodes", step->node,
                        gltf_check_index(self->file, step->next, "children", GLTF_NODES, &child)));
        step->next = step->next->next;
        if (self->marks[child] == ON_PATH)
            return GLTF_FAIL(self->file, "nodes[%" PRIu32 "] is in a cycle: it is its own ancestor",
                             child);
        if (self->marks[child] == UNSEEN)
            TRY(enter(self, child, ON_PATH));
    }
    return SCENED_OK;
}

static scened_status list_node(tree_reader *self, uint32_t node, gltf_tree *tree) {
    assert(self->marks[node] == SEEN);
    TRY(enter(self, node, LISTED));
    return ARRAY_PUSH(*tree, (gltf_tree_node){node, (uint32_t)self->path.count})
               ? SCENED_OK
               : FAIL_MEMORY(self->file->error);
}

static scened_status list_subtree(tree_reader *self, uint32_t top, gltf_tree *tree) {
    TRY(list_node(self, top, tree));
    while (self->path.count > 0) {
        path_step *step = &self->path.items[self->path.count - 1];
        if (!step->next) {
            self->path.count--;
            continue;
        }
        uint32_t child = gltf_index_in(step->next);
        step->next = step->next->next;
        if (self->parents[child] == step->node && self->marks[child] != LISTED)
            TRY(list_node(self, child, tree));
    }
    return SCENED_OK;
}

static scened_status find_all_parents(tree_reader *self) {
    for (uint32_t i = 0; i < self->file->lists[GLTF_NODES].count; i++) {
        TRY(gltf_check_item(self->file, GLTF_NODES, i));
        TRY(find_parents(self, i));
    }
    return SCENED_OK;
}

static scened_status list_all(tree_reader *self, gltf_tree *tree) {
    TRY(find_all_parents(self));
    for (uint32_t i = 0; i < self->file->lists[GLTF_NODES].count; i++)
        if (self->parents[i] == GLTF_NONE)
            TRY(list_subtree(self, i, tree));
    return SCENED_OK;
}

static scened_status list_scene(tree_reader *self, uint32_t scene, gltf_tree *tree) {
    gltf *file = self->file;
    const cJSON *first;
    uint32_t top;
    TRY(gltf_read_first(file, gltf_item(file, GLTF_SCENES, scene), "nodes", &first));
    for (const cJSON *each = first; each; each = each->next) {
        TRY(gltf_check_index(file, each, "nodes", GLTF_NODES, &top));
        TRY(find_parents(self, top));
    }
    for (const cJSON *each = first; each; each = each->next) {
        top = gltf_index_in(each);
        if (self->parents[top] != GLTF_NONE)
            gltf_warn(file, GLTF_SCENES, scene,
                      "it lists nodes[%" PRIu32 "], which stays under its parent nodes[%" PRIu32
                      "]",
                      top, self->parents[top]);
        else if (self->marks[top] == LISTED)
            gltf_warn(file, GLTF_SCENES, scene, "it lists nodes[%" PRIu32 "] twice", top);
        else
            TRY(list_subtree(self, top, tree));
    }
    self->is_outside = true;
    if (find_all_parents(self) != SCENED_OK)
        warnings_add(file->from->warnings, "%s; it is not in the scene",
                     self->file->error->message);
    return SCENED_OK;
}

scened_status gltf_read_tree(gltf *file, uint32_t scene, gltf_tree *tree) {
    size_t count = (size_t)file->lists[GLTF_NODES].count + 1;
    tree_reader reader = {
        .file = file, .parents = malloc(count * sizeof(uint32_t)), .marks = calloc(count, 1)};
    scened_status status = reader.parents && reader.marks ? SCENED_OK : FAIL_MEMORY(file->error);
    if (status == SCENED_OK) {
        memset(reader.parents, 0xFF, count * sizeof(uint32_t));
        status = scene == GLTF_NONE
                     ? list_all(&reader, tree)
                     : gltf_within(file, "scenes", scene, list_scene(&reader, scene, tree));
    }
    free(reader.parents);
    free(reader.marks);
    free(reader.path.items);
    return status;
}

// ---- Transforms --------------------------------------------------------------------------------

static scened_status read_matrix(gltf *file, uint32_t node, gltf_pose *pose) {
    scened_mat4 given = affine_to_mat4(&(affine){.axes = BASIS_IDENTITY});
    TRY(gltf_read_numbers(file, GLTF_NODES, node, "matrix", given.m, 16));
    affine transform = affine_from_mat4(&given);
    const double noise = 1e-6, *m = given.m;
    if (fabs(m[3]) + fabs(m[7]) + fabs(m[11]) + fabs(m[15] - 1) > 4 * noise)
        gltf_warn(file, GLTF_NODES, node,
                  "its \"matrix\" is not affine, so its last row is ignored");
    *pose = (gltf_pose){
        .position = transform.origin, .has_matrix = true, .matrix = affine_to_mat4(&transform)};
    basis_decompose(&transform.axes, &pose->rotation, &pose->scale);
    return SCENED_OK;
}

scened_status gltf_read_pose(gltf *file, uint32_t node, gltf_pose *pose) {
    if (gltf_field(gltf_item(file, GLTF_NODES, node), "matrix"))
        return read_matrix(file, node, pose);
    double t[3] = {0}, r[4] = {0, 0, 0, 1}, s[3] = {1, 1, 1};
    TRY(gltf_read_numbers(file, GLTF_NODES, node, "translation", t, 3));
    TRY(gltf_read_numbers(file, GLTF_NODES, node, "rotation", r, 4));
    TRY(gltf_read_numbers(file, GLTF_NODES, node, "scale", s, 3));
    *pose = (gltf_pose){.position = {t[0], t[1], t[2]},
                        .rotation = {r[0], r[1], r[2], r[3]},
                        .scale = {s[0], s[1], s[2]}};
    if (quat_equal(pose->rotation, (scened_quat){0})) {
        gltf_warn(file, GLTF_NODES, node, "its \"rotation\" is zero, so it is not turned");
        pose->rotation = QUAT_IDENTITY;
    }
    return SCENED_OK;
}

// ---- Instances ---------------------------------------------------------------------------------

static const char *const instance_keys[] = {"TRANSLATION", "ROTATION", "SCALE"};

const cJSON *gltf_instance_attributes(const cJSON *node) {
    return json_get(gltf_extension(node, "EXT_mesh_gpu_instancing"), "attributes");
}

bool gltf_has_instances(const cJSON *node) {
    const cJSON *attributes = gltf_instance_attributes(node);
    for (size_t i = 0; attributes && i < COUNT_OF(instance_keys); i++)
        if (gltf_field(attributes, instance_keys[i]))
            return true;
    return false;
}

/// Gives NULL for an attribute that the instances lack, and lowers `count` to that of any other.
static scened_status read_attribute(gltf *file, uint32_t node, const char *key, size_t width,
                                    const float **values, size_t *count) {
    const cJSON *attributes = gltf_instance_attributes(gltf_item(file, GLTF_NODES, node));
    gltf_accessor *own;
    *values = NULL;
    TRY(gltf_read_accessor(file, attributes, key, &own));
    if (!own)
        return SCENED_OK;
    if (own->width != width)
        return GLTF_FAIL(file, "its instances' %s must be VEC%zu", key, width);
    if (*count != SIZE_MAX && *count != own->elements.count)
        gltf_warn(file, GLTF_NODES, node,
                  "its instances' attributes differ in length, and the shortest counts");
    *count = own->elements.count < *count ? own->elements.count : *count;
    TRY(gltf_decode(file, own));
    *values = own->floats;
    return SCENED_OK;
}

scened_status gltf_read_instances(gltf *file, uint32_t node, affine_list *instances) {
    const float *moves, *turns, *scales;
    size_t count = SIZE_MAX;
    assert(gltf_has_instances(gltf_item(file, GLTF_NODES, node)));
    TRY(read_attribute(file, node, instance_keys[0], 3, &moves, &count));
    TRY(read_attribute(file, node, instance_keys[1], 4, &turns, &count));
    TRY(read_attribute(file, node, instance_keys[2], 3, &scales, &count));
    if (count > MAX_INSTANCES - file->instances_read)
        return FAIL(file->error, SCENED_LIMIT, "the file has more than %d instances",
                    MAX_INSTANCES);
    file->instances_read += count;
    if (!ARRAY_RESERVE(*instances, count))
        return FAIL_MEMORY(file->error);
    for (size_t i = 0; i < count; i++) {
        const float *q = turns ? &turns[4 * i] : (const float[]){0, 0, 0, 1};
        scened_quat turn = {q[0], q[1], q[2], q[3]};
        scened_vec3 move = moves ? vec3_from_floats(&moves[3 * i]) : (scened_vec3){0};
        scened_vec3 scale = scales ? vec3_from_floats(&scales[3 * i]) : (scened_vec3){1, 1, 1};
        if (!vec3_is_finite(move) || !vec3_is_finite(scale) || !isfinite(quat_dot(turn, turn)))
            continue;
        instances->items[instances->count++] =
            (affine){basis_compose(quat_normalize(&turn) ? turn : QUAT_IDENTITY, scale), move};
    }
    return SCENED_OK;
}
