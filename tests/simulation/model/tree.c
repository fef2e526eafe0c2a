#include "tests/simulation/model/tree.h"

#include <stdio.h>

const char *const field_names[VALUE_COUNT] = {
    "name",       "type",     "visible", "layer", "processMode", "groups", "bounds",    "owner",
    "ownerMoves", "audience", "a",       "b",     "é/\"",        "bulk",   "asset",     "clips",
    "gltfNode",   "age",      "spin",    "move",  "body",        "walker", "animation", "critter",
};

static const cJSON defaults[FIRST_PROP] = {
    [NAME] = {.type = cJSON_String, .valuestring = ""},
    [TYPE] = {.type = cJSON_String, .valuestring = "node"},
    [VISIBLE] = {.type = cJSON_True},
    [LAYER] = {.type = cJSON_NULL},
    [PROCESS_MODE] = {.type = cJSON_String, .valuestring = "inherit"},
    [GROUPS] = {.type = cJSON_Array},
    [BOUNDS] = {.type = cJSON_NULL},
    [OWNER] = {.type = cJSON_NULL},
    [OWNER_MOVES] = {.type = cJSON_False},
    [AUDIENCE] = {.type = cJSON_NULL},
};

const cJSON *node_value(const node *self, field which) {
    return self->values[which] || which >= FIRST_PROP ? self->values[which] : &defaults[which];
}

const char *node_text(const node *self, field which) {
    return node_value(self, which)->valuestring;
}

// ---- Shape -------------------------------------------------------------------------------------

void tree_reset(tree *self) {
    self->camera = self->count = 0;
    tree_add(self, SCENED_ROOT, 0, 0);
}

void tree_copy(tree *self, const tree *original) {
    memcpy(self, original, offsetof(tree, nodes) + original->count * sizeof(node));
}

node *tree_find(tree *self, scened_id id) {
    for (size_t i = 0; id && i < self->count; i++)
        if (self->nodes[i].id == id)
            return &self->nodes[i];
    return NULL;
}

node *tree_parent(tree *self, const node *child) {
    return tree_find(self, child->parent);
}

node *tree_add(tree *self, scened_id id, scened_id parent, size_t index) {
    node *made = &self->nodes[self->count++];
    *made = (node){
        .id = id,
        .revision = 1,
        .local = {.scale = {1, 1, 1}, .rotation = QUAT_IDENTITY, .axes = BASIS_IDENTITY},
    };
    tree_place(self, made, parent, index);
    return made;
}

void tree_place(tree *self, node *moved, scened_id parent, size_t index) {
    moved->parent = 0;
    node_list siblings = tree_children(self, parent, SEES_ALL);
    for (size_t i = 0; i < siblings.count; i++)
        siblings.items[i]->rank = i + (i >= index);
    moved->parent = parent;
    moved->rank = index < siblings.count ? index : siblings.count;
}

void tree_remove(tree *self, scened_id top) {
    bool is_doomed[MAX_NODES];
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++)
        is_doomed[i] = tree_is_under(self, &self->nodes[i], top);
    for (size_t i = 0; i < self->count; i++)
        if (!is_doomed[i])
            memmove(&self->nodes[kept++], &self->nodes[i], sizeof(node));
    self->count = kept;
}

node_list tree_children(tree *self, scened_id parent, uint64_t onlooker) {
    node_list list;
    list.count = 0;
    NODES_EACH(each, self) {
        if (each->parent != parent || each->id == SCENED_ROOT || !tree_shows(self, each, onlooker))
            continue;
        size_t at = list.count++;
        for (; at > 0 && list.items[at - 1]->rank > each->rank; at--)
            list.items[at] = list.items[at - 1];
        list.items[at] = each;
    }
    return list;
}

static void walk(tree *self, node *top, uint64_t onlooker, node_list *list) {
    list->items[list->count++] = top;
    node_list children = tree_children(self, top->id, onlooker);
    for (size_t i = 0; i < children.count; i++)
        walk(self, children.items[i], onlooker, list);
}

node_list tree_walk(tree *self, node *top, uint64_t onlooker) {
    node_list list;
    list.count = 0;
    walk(self, top, onlooker, &list);
    return list;
}

const char *tree_path(tree *self, const node *last) {
    static char path[512];
    if (last->id == SCENED_ROOT)
        return strcpy(path, "/");
    const char *name = node_text(last, NAME);
    if (!last->parent || !*name || strchr(name, '/') || !tree_path(self, tree_parent(self, last)))
        return NULL;
    size_t used = strlen(path);
    snprintf(path + used, sizeof path - used, "%s%s", last->parent == SCENED_ROOT ? "" : "/", name);
    return path;
}

bool tree_is_under(tree *self, const node *inner, scened_id top) {
    return inner && (inner->id == top || tree_is_under(self, tree_parent(self, inner), top));
}

size_t tree_depth(tree *self, const node *inner) {
    return inner->parent ? 1 + tree_depth(self, tree_parent(self, inner)) : 0;
}

size_t tree_height(tree *self, node *top) {
    size_t most = 0;
    NODES_EACH(each, self) {
        size_t own = each->parent == top->id ? 1 + tree_height(self, each) : 0;
        most = own > most ? own : most;
    }
    return most;
}

// ---- What is inherited -------------------------------------------------------------------------

bool tree_shows(tree *self, const node *inner, uint64_t onlooker) {
    if (onlooker == SEES_ALL || inner->id == SCENED_ROOT)
        return true;
    for (; inner; inner = tree_parent(self, inner))
        if (cJSON_IsArray(inner->values[AUDIENCE]) &&
            !lists_number(inner->values[AUDIENCE], onlooker))
            return false;
    return true;
}

bool tree_is_visible(tree *self, const node *inner) {
    return !inner || (cJSON_IsTrue(node_value(inner, VISIBLE)) &&
                      tree_is_visible(self, tree_parent(self, inner)));
}

int tree_layer(tree *self, const node *inner) {
    while (inner && !cJSON_IsNumber(inner->values[LAYER]))
        inner = tree_parent(self, inner);
    return inner ? inner->values[LAYER]->valueint : 0;
}

bool tree_is_processed(tree *self, const node *inner, bool is_paused) {
    if (!tree_is_under(self, inner, SCENED_ROOT))
        return false;
    while (inner && strcmp(node_text(inner, PROCESS_MODE), "inherit") == 0)
        inner = tree_parent(self, inner);
    const char *mode = inner ? node_text(inner, PROCESS_MODE) : "pausable";
    return strcmp(mode, "always") == 0 || strcmp(mode, is_paused ? "whenPaused" : "pausable") == 0;
}

scened_id tree_camera(tree *self, uint64_t onlooker) {
    const node *camera = tree_find(self, self->camera);
    return tree_is_under(self, camera, SCENED_ROOT) && tree_shows(self, camera, onlooker)
               ? camera->id
               : 0;
}

// ---- Poses -------------------------------------------------------------------------------------

static double larger(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

double basis_size(const basis *axes) {
    return larger(vec3_length(axes->x), larger(vec3_length(axes->y), vec3_length(axes->z)));
}

placement tree_world(tree *self, const node *inner) {
    if (!inner)
        return (placement){{.axes = BASIS_IDENTITY}, QUAT_IDENTITY, 1, 0};
    placement above = tree_world(self, tree_parent(self, inner));
    const pose *local = &inner->local;
    const basis *axes = &above.matrix.axes;
    return (placement){
        .matrix = {{basis_apply(axes, local->axes.x), basis_apply(axes, local->axes.y),
                    basis_apply(axes, local->axes.z)},
                   vec3_add(above.matrix.origin, basis_apply(axes, local->position))},
        .rotation = quat_multiply(above.rotation, local->rotation),
        .size = above.size * larger(basis_size(&local->axes), 1),
        .distance = above.distance + above.size * vec3_length(local->position),
    };
}

void pose_compose(pose *self) {
    self->axes = basis_compose(self->rotation, self->scale);
    self->has_matrix = NO;
}

void pose_turn_to(pose *self, scened_quat rotation) {
    rotation = quat_scale(rotation, 1 / sqrt(quat_dot(rotation, rotation)));
    basis turn = basis_from_quat(quat_multiply(rotation, quat_inverse(self->rotation)));
    self->axes = (basis){basis_apply(&turn, self->axes.x), basis_apply(&turn, self->axes.y),
                         basis_apply(&turn, self->axes.z)};
    self->rotation = rotation;
}

void pose_forget(pose *self) {
    *self = (pose){self->position, UNKNOWN_VECTOR, UNKNOWN_ROTATION, UNKNOWN_AXES, MAYBE};
}

void expect_rotation(uint64_t id, scened_quat found, scened_quat wanted) {
    wanted = quat_scale(wanted, quat_dot(found, wanted) < 0 ? -1 : 1);
    expect_close("rotation", id, (double *)&found, (double *)&wanted, 4, 1e-3);
}
