// Writes nodes as one glTF document that needs no other file.
//
// A first pass surveys the nodes: it gives each its index, and notes the files and the shapes that
// they show. Those are written next, and a second pass then writes the nodes. Props go into glTF's
// own fields where it has some, and otherwise into extras, from where a load brings them back.
#include "server/assets/export.h"

#include "collision/space.h"

#include <stdlib.h>

typedef scened_status node_step(exporter *self, export_node *node);

static scened_status for_each_node(exporter *self, node_step *step) {
    scened_status status = SCENED_OK;
    for (uint32_t i = 0; i < self->plan->nodes.count && status == SCENED_OK; i++) {
        TRY(document_check(self, self->carried.size));
        const char *text;
        parser props;
        self->shown = i;
        self->form = image_show(self->plan, &self->plan->nodes.items[i]);
        scened_get_info(self->plan->scratch, SCENED_ROOT, &self->info);
        scened_get_props(self->plan->scratch, SCENED_ROOT, &text);
        status = parser_read(&props, text, strlen(text), self->error);
        self->props = props.value;
        if (status == SCENED_OK)
            status = step(self, &self->nodes[i]);
        self->props = NULL;
        parser_release(&props);
    }
    return status;
}

static bool has_type(const exporter *self, const char *type) {
    return strcmp(self->info.type, type) == 0;
}

static bool is_identity(const affine *transform) {
    return affine_equal(transform, &(affine){.axes = BASIS_IDENTITY});
}

static bool has_something_above(const exporter *self) {
    return self->shown == 0 && !is_identity(&self->options->above);
}

/// The top has no parent in the export, so it takes its world transform.
static affine transform_of(const exporter *self) {
    affine local = {.axes = image_shown_axes(self->plan)};
    scened_get_position(self->plan->scratch, SCENED_ROOT, &local.origin);
    return has_something_above(self) ? affine_multiply(&self->options->above, &local) : local;
}

// ---- Shear -------------------------------------------------------------------------------------
// glTF has no shear, but any axes are a rotation, then a scale, then another rotation. So a sheared
// node is split in two.

enum {
    JACOBI_ROUNDS = 12, ///< Each doubles the correct digits, once they are near.
};

static bool are_square(scened_vec3 a, scened_vec3 b, double tolerance) {
    return fabs(vec3_dot(a, b)) <= tolerance * vec3_length(a) * vec3_length(b);
}

/// Whether the axes are further from square than rounding to floats would leave them.
static bool shear_is_present(const basis *axes) {
    const double rounding = 5e-7;
    return !are_square(axes->x, axes->y, rounding) || !are_square(axes->y, axes->z, rounding) ||
           !are_square(axes->z, axes->x, rounding);
}

static void mix(scened_vec3 *a, scened_vec3 *b, double angle) {
    scened_vec3 old = *a;
    *a = vec3_add(vec3_scale(old, cos(angle)), vec3_scale(*b, sin(angle)));
    *b = vec3_sub(vec3_scale(*b, cos(angle)), vec3_scale(old, sin(angle)));
}

/// Makes `axes` square, and gives the rotation to nest inside them so that the product is as
/// before. This is Jacobi's method for singular values: it turns one pair of axes square after
/// another.
static scened_quat shear_split(basis *axes) {
    basis turn = BASIS_IDENTITY;
    scened_vec3 *own[] = {&axes->x, &axes->y, &axes->z}, *turned[] = {&turn.x, &turn.y, &turn.z};
    for (size_t step = 0; step < (size_t)3 * JACOBI_ROUNDS; step++) {
        size_t i = step % 3, j = (step + 1) % 3;
        scened_vec3 a = *own[i], b = *own[j];
        if (are_square(a, b, DBL_EPSILON))
            continue;
        double angle = atan(2 * vec3_dot(a, b) / (vec3_dot(a, a) - vec3_dot(b, b))) / 2;
        mix(own[i], own[j], angle);
        mix(turned[i], turned[j], angle);
    }
    // What is left of an axis that collapses is noise, and would spoil the rotation of the others.
    double longest = fmax(vec3_length(axes->x), fmax(vec3_length(axes->y), vec3_length(axes->z)));
    for (size_t i = 0; i < 3; i++)
        if (vec3_length(*own[i]) < 1e-13 * longest)
            *own[i] = (scened_vec3){0};
    return quat_inverse(quat_from_basis(&turn));
}

// ---- The survey --------------------------------------------------------------------------------

static void find_relatives(exporter *self, export_node *node) {
    const image_node *planned = self->plan->nodes.items;
    export_node *nodes = self->nodes;
    uint32_t own = self->shown, before = own - 1;
    if (own == 0)
        return;
    while (planned[before].depth > planned[own].depth)
        before = nodes[before].parent;
    bool is_sibling = planned[before].depth == planned[own].depth;
    if (is_sibling)
        nodes[before].next_sibling = own;
    node->parent = is_sibling ? nodes[before].parent : before;
    node->holder =
        origin_holds_file(self->plan->scratch, SCENED_ROOT) ? own : nodes[node->parent].holder;
}

static scened_status note_mesh(exporter *self, export_node *node) {
    scened_scene *scratch = self->plan->scratch;
    file_use use = {.asset = origin_asset(scratch, SCENED_ROOT),
                    .kept = origin_content(scratch, SCENED_ROOT),
                    .node = self->shown,
                    .mesh = origin_mesh(scratch, SCENED_ROOT),
                    .skin = origin_index(scratch, SCENED_ROOT, "skin")};
    if (use.asset && origin_is_lost(scratch, SCENED_ROOT)) {
        warnings_add(self->warnings, "node \"%.100s\": its mesh was left out: " LOST_CONTENT,
                     self->info.name);
        return SCENED_OK;
    }
    if (use.asset)
        return ARRAY_PUSH(self->uses, use) ? SCENED_OK : FAIL_MEMORY(self->error);
    return document_note_shape(self, &node->mesh);
}

/// A top that is only a part of a file's nodes stands in for the node that holds that.
static scened_status note_held_file(exporter *self) {
    scened_scene *scratch = self->plan->scratch;
    file_use use = {.is_holder = true, .node = self->shown};
    if (origin_holds_file(scratch, SCENED_ROOT)) {
        use.asset = origin_asset(scratch, SCENED_ROOT);
        use.kept = origin_content(scratch, SCENED_ROOT);
    } else if (self->shown == 0) {
        use.asset = self->options->asset_above;
        use.kept = self->options->content_above;
    }
    return !use.asset || ARRAY_PUSH(self->uses, use) ? SCENED_OK : FAIL_MEMORY(self->error);
}

static void note_loss(exporter *self, size_t kind, const char *what) {
    if (self->losses[kind].count++ == 0)
        self->losses[kind] = (struct loss){1, what, self->info.name};
}

/// Counts what glTF has no place for.
static void note_losses(exporter *self) {
    scened_scene *scratch = self->plan->scratch;
    const field_set carried = FIELD_BIT(FIELD_NAME) | FIELD_BIT(FIELD_TYPE) |
                              FIELD_BIT(FIELD_VISIBLE) | FIELD_BIT(FIELD_PROPS) |
                              FIELD_BIT(FIELD_CONTENT) | FIELD_BIT(FIELD_BOUNDS);
    field_set lost =
        node_fields_not_default(&scratch->nodes, ROOT_SLOT, settable_fields() & ~carried);
    if (self->plan->nodes.items[self->shown].parts[PART_BEHAVIORS])
        lost |= FIELD_BIT(FIELD_BEHAVIORS);
    FIELDS_EACH (field, lost)
        note_loss(self, field, field_table[field].name);
    if (self->plan->nodes.items[self->shown].parts[PART_LINK])
        note_loss(self, FIELD_SOURCE, "the link to a prefab's source");
    if (self->info.has_bounds && !has_type(self, "mesh"))
        note_loss(self, FIELD_COUNT, "bounds without a mesh");
    if (has_type(self, "sprite"))
        note_loss(self, FIELD_COUNT + 1, "the picture of a sprite");
    if (has_type(self, "mesh") && origin_asset(scratch, SCENED_ROOT) &&
        json_get(self->props, "color"))
        note_loss(self, FIELD_COUNT + 2, "the color that tints a model");
}

static void warn_of_losses(const exporter *self) {
    for (const struct loss *each = self->losses; each < self->losses + MAX_LOSSES; each++)
        if (each->count > 0)
            warnings_add(self->warnings, "left out of %zu node%s \"%.100s\": %s", each->count,
                         each->count == 1 ? "," : "s, such as", each->first_name, each->field);
}

static scened_status survey(exporter *self, export_node *node) {
    *node = (export_node){.parent = GLTF_NONE,
                          .next_sibling = GLTF_NONE,
                          .gltf_node = origin_index(self->plan->scratch, SCENED_ROOT, "gltfNode"),
                          .index = GLTF_NONE,
                          .mesh = GLTF_NONE,
                          .skin = GLTF_NONE};
    find_relatives(self, node);
    note_losses(self);
    TRY(note_held_file(self));
    affine transform = transform_of(self);
    if (self->shown == 0 && self->options->is_whole_scene && is_identity(&transform) &&
        self->info.visible && has_type(self, "node"))
        return SCENED_OK;
    node->is_split = shear_is_present(&transform.axes);
    node->is_rebased = node->is_split || has_something_above(self);
    node->index = self->next_index + node->is_split;
    self->next_index = node->index + 1;
    return has_type(self, "mesh") ? note_mesh(self, node) : SCENED_OK;
}

// ---- Transforms and children -------------------------------------------------------------------

static void write_rotation(buffer *out, scened_quat q) {
    if (quat_equal(q, QUAT_IDENTITY))
        return;
    double numbers[] = {q.x, q.y, q.z, q.w};
    for (size_t i = 0; i < 4; i++)
        numbers[i] = fmin(fmax(numbers[i], -1), 1);
    put_numbers(out, "rotation", numbers, 4);
}

static void write_pose(buffer *out, scened_vec3 position, scened_quat rotation, scened_vec3 scale) {
    if (!vec3_equal(position, (scened_vec3){0}))
        put_numbers(out, "translation", (double[]){position.x, position.y, position.z}, 3);
    write_rotation(out, rotation);
    if (vec3_equal(scale, (scened_vec3){1, 1, 1}))
        return;
    const double numbers[] = {scale.x, scale.y, scale.z};
    put_list(out, "scale");
    for (size_t i = 0; i < 3; i++) {
        json_write_separator(out);
        json_write_float(out, (float)fmin(fmax(numbers[i], -FLT_MAX), FLT_MAX));
    }
    buffer_append_char(out, ']');
}

static void write_name(buffer *out, const char *name) {
    if (*name)
        put_text(out, "name", name);
}

/// The inner half of a split node is the node itself, with its name and its children.
static buffer *open_node(exporter *self, const export_node *node) {
    affine transform = transform_of(self);
    scened_quat rotation, inner = node->is_split ? shear_split(&transform.axes) : QUAT_IDENTITY;
    scened_vec3 scale;
    if (self->form == FORM_MATRIX || has_something_above(self)) {
        basis_decompose(&transform.axes, &rotation, &scale);
    } else {
        scened_get_rotation(self->plan->scratch, SCENED_ROOT, &rotation);
        scened_get_scale(self->plan->scratch, SCENED_ROOT, &scale);
    }
    uint32_t index;
    buffer *out = document_open(self, GLTF_NODES, &index);
    write_name(out, self->info.name);
    if (node->is_split && *self->info.name && !out->failed) {
        out->size -= strlen("\"");
        buffer_append_text(out, ".shear\"");
    }
    write_pose(out, transform.origin, rotation, scale);
    assert(index + node->is_split == node->index);
    if (!node->is_split)
        return out;
    put_numbers(out, "children", (double[]){node->index}, 1);
    buffer_append_char(out, '}');
    document_open(self, GLTF_NODES, &index);
    write_name(out, self->info.name);
    write_rotation(out, inner);
    return out;
}

static void write_siblings(const exporter *self, buffer *out, const char *key, uint32_t first) {
    const export_node *nodes = self->nodes;
    put_list(out, key);
    for (uint32_t each = first; each != GLTF_NONE; each = nodes[each].next_sibling) {
        json_write_separator(out);
        json_write_int(out, nodes[each].index - nodes[each].is_split);
    }
    buffer_append_char(out, ']');
}

static void write_children(const exporter *self, buffer *out, const char *key) {
    uint32_t next = self->shown + 1;
    if (next < self->plan->nodes.count && self->nodes[next].parent == self->shown)
        write_siblings(self, out, key, next);
}

// ---- What a node holds -------------------------------------------------------------------------

static const char *const model_props[] = {"asset", "mesh", "skin", NULL};

/// Which props have gone into glTF's own fields. Each list may be NULL.
typedef struct spent_props {
    const char *const *mesh, *const *camera, *const *light;
    bool has_type; ///< Loading the node will give it its type back.
    gltf_role role;
    bool has_node_extras; ///< The prop "nodeExtras" goes back among the extras.
} spent_props;

typedef enum prop_place {
    PLACE_NONE,
    PLACE_EXTRAS,
    PLACE_OWN_PROPS,
    PLACE_OWN_MESH,
} prop_place;

static prop_place place_of(const exporter *self, const spent_props *spent, const cJSON *prop) {
    static const char *const of_holder[] = {"asset", "clips", "clipsLeftOut", "gltfScene", NULL};
    const char *key = prop->string;
    if (gltf_is_listed(spent->mesh, key))
        return strcmp(key, "skin") == 0 ? PLACE_NONE : PLACE_OWN_MESH;
    if (strcmp(key, "gltfNode") == 0 || strcmp(key, GLTF_ALIASES) == 0 ||
        gltf_is_listed(spent->camera, key) || gltf_is_listed(spent->light, key) ||
        (spent->camera && strcmp(key, "cameraExtras") == 0) ||
        (spent->light && strcmp(key, "lightExtras") == 0) ||
        (spent->has_node_extras && strcmp(key, "nodeExtras") == 0) ||
        (spent->mesh == model_props && strcmp(key, "meshExtras") == 0) ||
        (gltf_is_listed(of_holder, key) && origin_holds_file(self->plan->scratch, SCENED_ROOT)))
        return PLACE_NONE;
    return gltf_is_own_prop(spent->role, prop) ? PLACE_OWN_PROPS : PLACE_EXTRAS;
}

static void write_props(const exporter *self, const spent_props *spent, prop_place place,
                        buffer *out) {
    for (const cJSON *each = self->props->child; each; each = each->next)
        if (place_of(self, spent, each) == place)
            put_value(out, each->string, each);
}

static bool needs_own_extras(const exporter *self, const spent_props *spent) {
    for (const cJSON *each = self->props->child; each; each = each->next)
        if (place_of(self, spent, each) > PLACE_EXTRAS)
            return true;
    return !spent->has_type;
}

static void write_own_extras(const exporter *self, buffer *out, const spent_props *spent) {
    size_t own = put_object(out, GLTF_OWN_EXTRAS);
    if (!spent->has_type)
        put_text(out, "type", self->info.type);
    size_t mesh = put_object(out, "mesh");
    write_props(self, spent, PLACE_OWN_MESH, out);
    put_end(out, mesh, '}');
    const part *content = self->plan->nodes.items[self->shown].parts[PART_CONTENT];
    if (spent->mesh && node_content(&self->plan->scratch->nodes, ROOT_SLOT))
        put_text(out, "content", blob_hash_print(content_hash(content)).text);
    size_t props = put_object(out, "props");
    write_props(self, spent, PLACE_OWN_PROPS, out);
    put_end(out, props, '}');
    put_end(out, own, '}');
}

/// Whether what a load set aside can go back, which it cannot if one of its keys is taken now.
static bool can_restore_extras(const exporter *self, spent_props spent, const cJSON *aside) {
    spent.has_node_extras = true;
    for (const cJSON *each = aside->child; each; each = each->next) {
        const char *taken = NULL;
        scened_get_prop(self->plan->scratch, SCENED_ROOT, each->string, &taken);
        if (taken && place_of(self, &spent, json_get(self->props, each->string)) == PLACE_EXTRAS)
            return false;
    }
    return !json_get(aside, GLTF_OWN_EXTRAS) || !needs_own_extras(self, &spent);
}

static void write_extras(const exporter *self, buffer *out, spent_props spent) {
    const cJSON *aside = json_get(self->props, "nodeExtras");
    spent.has_node_extras = cJSON_IsObject(aside) && can_restore_extras(self, spent, aside);
    size_t start = put_object(out, "extras");
    write_props(self, &spent, PLACE_EXTRAS, out);
    for (const cJSON *each = spent.has_node_extras ? aside->child : NULL; each; each = each->next)
        put_value(out, each->string, each);
    if (needs_own_extras(self, &spent))
        write_own_extras(self, out, &spent);
    put_end(out, start, '}');
}

static void write_carried(const exporter *self, buffer *out, const char *key, size_t start) {
    if (!start)
        return;
    json_write_key(out, key);
    buffer_append_text(out, self->carried.data + start);
}

/// Closes a camera or a light. `refused` is the key of a prop that it could not take, or NULL.
static void close_optics(const exporter *self, buffer *out, size_t name, const char *extras,
                         const char *refused) {
    write_carried(self, out, "name", name);
    put_value(out, "extras", json_get(self->props, extras));
    buffer_append_char(out, '}');
    if (refused)
        warnings_add(self->warnings,
                     "node \"%.100s\": its \"%s\" was left out: glTF allows no such value",
                     self->info.name, refused);
}

static uint32_t write_camera(exporter *self, const export_node *node, spent_props *spent) {
    static const char *const nested[] = {"camera", NULL};
    const cJSON *lens = has_type(self, "camera") ? self->props : json_get(self->props, "camera");
    bool is_loaded = node->gltf_node != GLTF_NONE;
    if (lens != self->props && !(is_loaded && (json_get(lens, "fov") || json_get(lens, "height"))))
        return GLTF_NONE;
    uint32_t index;
    buffer *out = document_open(self, GLTF_CAMERAS, &index);
    close_optics(self, out, node->camera_name, "cameraExtras",
                 gltf_camera_from_props(lens, is_loaded, out));
    spent->camera = lens == self->props ? gltf_camera_props : nested;
    spent->has_type |= lens == self->props;
    spent->role = spent->role == ROLE_EMPTY ? ROLE_CAMERA : spent->role;
    return index;
}

static uint32_t write_light(exporter *self, const export_node *node, spent_props *spent) {
    static const char *const nested[] = {"light", NULL};
    const cJSON *lamp = has_type(self, "light") ? self->props : json_get(self->props, "light");
    if (lamp != self->props && (node->gltf_node == GLTF_NONE || !json_get(lamp, "kind")))
        return GLTF_NONE;
    if (!gltf_has_light_for(lamp)) {
        warnings_add(self->warnings,
                     "node \"%.100s\": its light was left out: glTF has no such kind",
                     self->info.name);
        return GLTF_NONE;
    }
    uint32_t index;
    buffer *out = document_open(self, GLTF_LIGHTS, &index);
    close_optics(self, out, node->light_name, "lightExtras", gltf_light_from_props(lamp, out));
    spent->light = lamp == self->props ? gltf_light_props : nested;
    spent->has_type |= lamp == self->props;
    spent->role = spent->role == ROLE_EMPTY ? ROLE_LIGHT : spent->role;
    return index;
}

static scened_status write_extensions(exporter *self, const export_node *node, uint32_t light,
                                      buffer *out) {
    size_t start = put_object(out, "extensions");
    if (light != GLTF_NONE) {
        put_object(out, "KHR_lights_punctual");
        put_index(out, "light", light);
        buffer_append_char(out, '}');
        TRY(document_use(self, "KHR_lights_punctual", false));
    }
    if (!self->info.visible) {
        put_object(out, "KHR_node_visibility");
        buffer_append_text(out, "\"visible\":false}");
        TRY(document_use(self, "KHR_node_visibility", false));
    }
    write_carried(self, out, "EXT_mesh_gpu_instancing", node->instances);
    put_end(out, start, '}');
    return SCENED_OK;
}

static void write_scene(exporter *self, const export_node *top) {
    uint32_t index;
    buffer *out = document_open(self, GLTF_SCENES, &index);
    if (top->index == GLTF_NONE) {
        write_name(out, self->info.name);
        write_children(self, out, "nodes");
        write_extras(self, out, (spent_props){.has_type = true, .role = ROLE_SCENE});
    } else {
        write_siblings(self, out, "nodes", 0);
    }
    buffer_append_char(out, '}');
}

static scened_status write_node(exporter *self, export_node *node) {
    if (self->shown == 0)
        write_scene(self, node);
    if (node->index == GLTF_NONE)
        return SCENED_OK;
    spent_props spent = {.has_type = has_type(self, "node") || node->mesh != GLTF_NONE};
    if (node->mesh != GLTF_NONE) {
        spent.role = ROLE_MODEL;
        spent.mesh =
            origin_asset(self->plan->scratch, SCENED_ROOT) ? model_props : gltf_shape_props;
    }
    buffer *out = open_node(self, node);
    write_children(self, out, "children");
    put_index(out, "mesh", node->mesh);
    put_index(out, "skin", node->skin);
    write_carried(self, out, "weights", node->weights);
    put_index(out, "camera", write_camera(self, node, &spent));
    TRY(write_extensions(self, node, write_light(self, node, &spent), out));
    write_extras(self, out, spent);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

// ---- The whole ---------------------------------------------------------------------------------

static scened_status write_all(exporter *self, buffer *out) {
    if (!(self->nodes = calloc(self->plan->nodes.count, sizeof *self->nodes)))
        return FAIL_MEMORY(self->error);
    TRY(for_each_node(self, survey));
    warn_of_losses(self);
    TRY(export_files(self));
    TRY(document_add_shapes(self));
    TRY(for_each_node(self, write_node));
    assert(self->output.counts[GLTF_NODES] == self->next_index);
    return document_write(self, out);
}

scened_status gltf_export(scene_image *plan, const gltf_export_options *options, buffer *out,
                          warning_list *warnings, scened_error *error) {
    exporter self = {.plan = plan, .options = options, .warnings = warnings, .error = error};
    scened_status status = write_all(&self, out);
    document_free(&self);
    buffer_free(&self.carried);
    free(self.uses.items);
    free(self.nodes);
    return status;
}
