// An export surveys its nodes, so that each has an index, then writes their meshes, and then them.
#include "server/assets/gltf_export.h"

#include "server/assets/gltf_extras.h"
#include "server/assets/gltf_optics.h"
#include "server/assets/gltf_outline.h"
#include "server/assets/gltf_shapes.h"
#include "server/assets/origin.h"
#include "server/assets/shear.h"

#include <stdlib.h>

/// The fields of a node that glTF has no place for.
typedef enum lost_field {
    LOST_BEHAVIORS,
    LOST_GROUPS,
    LOST_LAYER,
    LOST_PROCESS_MODE,
    LOST_OWNER,
    LOST_AUDIENCE,
    LOST_BOUNDS,
    LOST_SPRITE,
    LOST_TINT,
    LOST_FIELDS,
} lost_field;

typedef struct exporter {
    outline whole;
    gltf_shapes shapes;
    uint32_t next_index;
    struct {
        size_t count;
        const char *first_name;
    } losses[LOST_FIELDS];

    // The node that is on the desk.
    uint32_t shown;
    transform_form form;
    scened_node_info info;
    const cJSON *props;
} exporter;

typedef scened_status node_step(exporter *self, outline_node *node);

static scened_status for_each_node(exporter *self, node_step *step) {
    outline *whole = &self->whole;
    scened_status status = SCENED_OK;
    for (uint32_t i = 0; i < whole->plan->nodes.count && status == SCENED_OK; i++) {
        TRY(outline_check(whole));
        const char *text;
        parser props;
        self->shown = i;
        self->form = blueprint_show(whole->plan, i);
        scened_get_info(whole->plan->desk, SCENED_ROOT, &self->info);
        scened_get_props(whole->plan->desk, SCENED_ROOT, &text);
        status = parser_read(&props, text, strlen(text), whole->error);
        self->props = props.value;
        if (status == SCENED_OK)
            status = step(self, &whole->nodes[i]);
        self->props = NULL;
        parser_release(&props);
    }
    return status;
}

static bool has_type(const exporter *self, const char *type) {
    return strcmp(self->info.type, type) == 0;
}

static bool is_identity(const affine *transform) {
    const basis *axes = &transform->axes, same = BASIS_IDENTITY;
    return vec3_equal(axes->x, same.x) && vec3_equal(axes->y, same.y) &&
           vec3_equal(axes->z, same.z) && vec3_equal(transform->origin, (scened_vec3){0});
}

static bool has_something_above(const exporter *self) {
    return self->shown == 0 && !is_identity(&self->whole.options->above);
}

/// The top has no parent in the export, so it takes its world transform.
static affine transform_of(const exporter *self) {
    affine local = {.axes = blueprint_axes(self->whole.plan)};
    scened_get_position(self->whole.plan->desk, SCENED_ROOT, &local.origin);
    return has_something_above(self) ? affine_multiply(&self->whole.options->above, &local) : local;
}

// ---- The survey --------------------------------------------------------------------------------

static void find_relatives(exporter *self, outline_node *node) {
    const blueprint_node *planned = self->whole.plan->nodes.items;
    outline_node *nodes = self->whole.nodes;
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
        origin_holds_file(self->whole.plan->desk, SCENED_ROOT) ? own : nodes[node->parent].holder;
}

static scened_status note_mesh(exporter *self, outline_node *node) {
    outline *whole = &self->whole;
    scened_scene *desk = whole->plan->desk;
    file_use use = {.asset = origin_asset(desk, SCENED_ROOT),
                    .node = self->shown,
                    .mesh =
                        json_get(self->props, "mesh") ? origin_index(desk, SCENED_ROOT, "mesh") : 0,
                    .skin = origin_index(desk, SCENED_ROOT, "skin")};
    if (use.asset)
        return ARRAY_PUSH(whole->uses, use) ? SCENED_OK : FAIL_MEMORY(whole->error);
    scened_box bounds;
    if (self->info.has_bounds)
        scened_get_bounds(desk, SCENED_ROOT, &bounds);
    return gltf_shapes_add(&self->shapes, &whole->output, self->info.name, self->props,
                           self->info.has_bounds ? &bounds : NULL, &node->mesh, whole->error);
}

/// A top that is only a part of a file's nodes stands in for the node that holds that.
static scened_status note_held_file(exporter *self) {
    outline *whole = &self->whole;
    scened_scene *desk = whole->plan->desk;
    file_use use = {.is_holder = true, .node = self->shown};
    if (origin_holds_file(desk, SCENED_ROOT))
        use.asset = origin_asset(desk, SCENED_ROOT);
    else if (self->shown == 0)
        use.asset = whole->options->asset_above;
    return !use.asset || ARRAY_PUSH(whole->uses, use) ? SCENED_OK : FAIL_MEMORY(whole->error);
}

static void note_losses(exporter *self) {
    const scened_node_info *info = &self->info;
    scened_scene *desk = self->whole.plan->desk;
    const bool is_lost[LOST_FIELDS] = {
        [LOST_BEHAVIORS] = self->whole.plan->nodes.items[self->shown].parts[PART_BEHAVIORS],
        [LOST_GROUPS] = info->group_count > 0,
        [LOST_LAYER] = info->layer != SCENED_INHERIT_LAYER,
        [LOST_PROCESS_MODE] = info->process_mode != SCENED_PROCESS_INHERIT,
        [LOST_OWNER] = info->owner || info->owner_moves,
        [LOST_AUDIENCE] = scened_audience(desk, SCENED_ROOT, NULL),
        [LOST_BOUNDS] = info->has_bounds && !has_type(self, "mesh"),
        [LOST_SPRITE] = has_type(self, "sprite"),
        [LOST_TINT] = has_type(self, "mesh") && origin_asset(desk, SCENED_ROOT) &&
                      json_get(self->props, "color"),
    };
    for (lost_field field = 0; field < LOST_FIELDS; field++)
        if (is_lost[field] && self->losses[field].count++ == 0)
            self->losses[field].first_name = info->name;
}

static void warn_of_losses(const exporter *self) {
    static const char *const names[LOST_FIELDS] = {
        [LOST_BEHAVIORS] = "behaviors",
        [LOST_GROUPS] = "groups",
        [LOST_LAYER] = "layer",
        [LOST_PROCESS_MODE] = "processMode",
        [LOST_OWNER] = "owner",
        [LOST_AUDIENCE] = "audience",
        [LOST_BOUNDS] = "bounds without a mesh",
        [LOST_SPRITE] = "the picture of a sprite",
        [LOST_TINT] = "the color that tints a model",
    };
    for (lost_field field = 0; field < LOST_FIELDS; field++) {
        size_t count = self->losses[field].count;
        if (count > 0)
            warnings_add(self->whole.output.warnings, "left out of %zu node%s \"%.100s\": %s",
                         count, count == 1 ? "," : "s, such as", self->losses[field].first_name,
                         names[field]);
    }
}

static scened_status survey(exporter *self, outline_node *node) {
    *node =
        (outline_node){.parent = GLTF_NONE,
                       .next_sibling = GLTF_NONE,
                       .gltf_node = origin_index(self->whole.plan->desk, SCENED_ROOT, "gltfNode"),
                       .index = GLTF_NONE,
                       .mesh = GLTF_NONE,
                       .skin = GLTF_NONE};
    find_relatives(self, node);
    note_losses(self);
    TRY(note_held_file(self));
    affine transform = transform_of(self);
    if (self->shown == 0 && self->whole.options->is_whole_scene && is_identity(&transform) &&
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
    double parts[] = {q.x, q.y, q.z, q.w};
    for (size_t i = 0; i < 4; i++)
        parts[i] = fmin(fmax(parts[i], -1), 1);
    json_write_key(out, "rotation");
    json_write_doubles(out, parts, 4);
}

static void write_pose(buffer *out, scened_vec3 position, scened_quat rotation, scened_vec3 scale) {
    if (!vec3_equal(position, (scened_vec3){0})) {
        json_write_key(out, "translation");
        json_write_doubles(out, (double[]){position.x, position.y, position.z}, 3);
    }
    write_rotation(out, rotation);
    if (vec3_equal(scale, (scened_vec3){1, 1, 1}))
        return;
    const double parts[] = {scale.x, scale.y, scale.z};
    json_write_key(out, "scale");
    buffer_append_char(out, '[');
    for (size_t i = 0; i < 3; i++) {
        json_write_separator(out);
        json_write_float(out, (float)fmin(fmax(parts[i], -FLT_MAX), FLT_MAX));
    }
    buffer_append_char(out, ']');
}

static void write_name(buffer *out, const char *name) {
    if (!*name)
        return;
    json_write_key(out, "name");
    json_write_string(out, name);
}

/// The inner half of a split node is the node itself, with its name and its children.
static buffer *open_node(exporter *self, const outline_node *node) {
    gltf_output *output = &self->whole.output;
    affine transform = transform_of(self);
    scened_quat rotation, inner = node->is_split ? shear_split(&transform.axes) : QUAT_IDENTITY;
    scened_vec3 scale;
    if (self->form == FORM_MATRIX || has_something_above(self)) {
        basis_decompose(&transform.axes, &rotation, &scale);
    } else {
        scened_get_rotation(self->whole.plan->desk, SCENED_ROOT, &rotation);
        scened_get_scale(self->whole.plan->desk, SCENED_ROOT, &scale);
    }
    uint32_t index;
    buffer *out = gltf_output_open(output, GLTF_NODES, &index);
    write_name(out, self->info.name);
    if (node->is_split && *self->info.name && !out->failed) {
        out->size -= strlen("\"");
        buffer_append_text(out, ".shear\"");
    }
    write_pose(out, transform.origin, rotation, scale);
    if (!node->is_split)
        return out;
    json_write_key(out, "children");
    json_write_doubles(out, (double[]){node->index}, 1);
    buffer_append_char(out, '}');
    gltf_output_open(output, GLTF_NODES, &index);
    write_name(out, self->info.name);
    write_rotation(out, inner);
    return out;
}

static void write_siblings(const exporter *self, buffer *out, const char *key, uint32_t first) {
    const outline_node *nodes = self->whole.nodes;
    json_write_key(out, key);
    buffer_append_char(out, '[');
    for (uint32_t each = first; each != GLTF_NONE; each = nodes[each].next_sibling) {
        json_write_separator(out);
        json_write_int(out, nodes[each].index - nodes[each].is_split);
    }
    buffer_append_char(out, ']');
}

static void write_children(const exporter *self, buffer *out, const char *key) {
    uint32_t next = self->shown + 1;
    if (next < self->whole.plan->nodes.count && self->whole.nodes[next].parent == self->shown)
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
    static const char *const of_holder[] = {"asset", "clips", "clipsLeftOut", NULL};
    const char *key = prop->string;
    if (gltf_is_listed(spent->mesh, key))
        return strcmp(key, "skin") == 0 ? PLACE_NONE : PLACE_OWN_MESH;
    if (strcmp(key, "gltfNode") == 0 || gltf_is_listed(spent->camera, key) ||
        gltf_is_listed(spent->light, key) || (spent->camera && strcmp(key, "cameraExtras") == 0) ||
        (spent->light && strcmp(key, "lightExtras") == 0) ||
        (spent->has_node_extras && strcmp(key, "nodeExtras") == 0) ||
        (spent->mesh == model_props && strcmp(key, "meshExtras") == 0) ||
        (gltf_is_listed(of_holder, key) && origin_holds_file(self->whole.plan->desk, SCENED_ROOT)))
        return PLACE_NONE;
    return gltf_is_own_prop(spent->role, prop) ? PLACE_OWN_PROPS : PLACE_EXTRAS;
}

/// Opens the object `key` for its first member.
static void open_once(buffer *out, const char *key, bool *is_open) {
    if (!*is_open) {
        json_write_key(out, key);
        buffer_append_char(out, '{');
    }
    *is_open = true;
}

static void close_if(buffer *out, bool is_open) {
    if (is_open)
        buffer_append_char(out, '}');
}

/// Writes the props that belong in one place, as members of the object `key`.
static void write_props(const exporter *self, const spent_props *spent, prop_place place,
                        const char *key, bool *is_open, buffer *out) {
    for (const cJSON *each = self->props->child; each; each = each->next) {
        if (place_of(self, spent, each) != place)
            continue;
        open_once(out, key, is_open);
        json_write_member(out, each->string);
        json_write_value(out, each);
    }
}

static bool needs_own_extras(const exporter *self, const spent_props *spent) {
    for (const cJSON *each = self->props->child; each; each = each->next)
        if (place_of(self, spent, each) > PLACE_EXTRAS)
            return true;
    return !spent->has_type;
}

static void write_own_extras(const exporter *self, buffer *out, const spent_props *spent) {
    json_write_key(out, GLTF_OWN_EXTRAS);
    buffer_append_char(out, '{');
    if (!spent->has_type) {
        json_write_key(out, "type");
        json_write_string(out, self->info.type);
    }
    bool has_mesh = false, has_props = false;
    write_props(self, spent, PLACE_OWN_MESH, "mesh", &has_mesh, out);
    close_if(out, has_mesh);
    write_props(self, spent, PLACE_OWN_PROPS, "props", &has_props, out);
    close_if(out, has_props);
    buffer_append_char(out, '}');
}

/// Whether what a load set aside can go back, which it cannot if one of its keys is taken now.
static bool can_restore_extras(const exporter *self, spent_props spent, const cJSON *aside) {
    spent.has_node_extras = true;
    for (const cJSON *each = aside->child; each; each = each->next) {
        const char *taken = NULL;
        scened_get_prop(self->whole.plan->desk, SCENED_ROOT, each->string, &taken);
        if (taken && place_of(self, &spent, json_get(self->props, each->string)) == PLACE_EXTRAS)
            return false;
    }
    return !json_get(aside, GLTF_OWN_EXTRAS) || !needs_own_extras(self, &spent);
}

static void write_extras(const exporter *self, buffer *out, spent_props spent) {
    const cJSON *aside = json_get(self->props, "nodeExtras");
    spent.has_node_extras = cJSON_IsObject(aside) && can_restore_extras(self, spent, aside);
    bool is_open = false;
    write_props(self, &spent, PLACE_EXTRAS, "extras", &is_open, out);
    for (const cJSON *each = spent.has_node_extras ? aside->child : NULL; each; each = each->next) {
        open_once(out, "extras", &is_open);
        json_write_member(out, each->string);
        json_write_value(out, each);
    }
    if (needs_own_extras(self, &spent)) {
        open_once(out, "extras", &is_open);
        write_own_extras(self, out, &spent);
    }
    close_if(out, is_open);
}

static void write_carried(const exporter *self, buffer *out, const char *key, size_t start) {
    if (!start)
        return;
    json_write_key(out, key);
    buffer_append_text(out, self->whole.carried.data + start);
}

/// Closes a camera or a light. `refused` is the key of a prop that it could not take, or NULL.
static void close_optics(const exporter *self, buffer *out, size_t name, const char *extras,
                         const char *refused) {
    write_carried(self, out, "name", name);
    if (json_get(self->props, extras)) {
        json_write_key(out, "extras");
        json_write_value(out, json_get(self->props, extras));
    }
    buffer_append_char(out, '}');
    if (refused)
        warnings_add(self->whole.output.warnings,
                     "node \"%.100s\": its \"%s\" was left out: glTF allows no such value",
                     self->info.name, refused);
}

static uint32_t write_camera(exporter *self, const outline_node *node, spent_props *spent) {
    static const char *const nested[] = {"camera", NULL};
    const cJSON *lens = has_type(self, "camera") ? self->props : json_get(self->props, "camera");
    bool is_loaded = node->gltf_node != GLTF_NONE;
    if (lens != self->props && !(is_loaded && (json_get(lens, "fov") || json_get(lens, "height"))))
        return GLTF_NONE;
    uint32_t index;
    buffer *out = gltf_output_open(&self->whole.output, GLTF_CAMERAS, &index);
    close_optics(self, out, node->camera_name, "cameraExtras",
                 gltf_camera_from_props(lens, is_loaded, out));
    spent->camera = lens == self->props ? gltf_camera_props : nested;
    spent->has_type |= lens == self->props;
    spent->role = spent->role == ROLE_EMPTY ? ROLE_CAMERA : spent->role;
    return index;
}

static uint32_t write_light(exporter *self, const outline_node *node, spent_props *spent) {
    static const char *const nested[] = {"light", NULL};
    gltf_output *output = &self->whole.output;
    const cJSON *lamp = has_type(self, "light") ? self->props : json_get(self->props, "light");
    if (lamp != self->props && (node->gltf_node == GLTF_NONE || !json_get(lamp, "kind")))
        return GLTF_NONE;
    if (!gltf_has_light_for(lamp)) {
        warnings_add(output->warnings,
                     "node \"%.100s\": its light was left out: glTF has no such kind",
                     self->info.name);
        return GLTF_NONE;
    }
    uint32_t index;
    buffer *out = gltf_output_open(output, GLTF_LIGHTS, &index);
    close_optics(self, out, node->light_name, "lightExtras", gltf_light_from_props(lamp, out));
    spent->light = lamp == self->props ? gltf_light_props : nested;
    spent->has_type |= lamp == self->props;
    spent->role = spent->role == ROLE_EMPTY ? ROLE_LIGHT : spent->role;
    return index;
}

static scened_status write_extensions(exporter *self, const outline_node *node, uint32_t light,
                                      buffer *out) {
    outline *whole = &self->whole;
    bool is_open = false;
    if (light != GLTF_NONE) {
        open_once(out, "extensions", &is_open);
        buffer_append_text(out, "\"KHR_lights_punctual\":{");
        gltf_write_index(out, "light", light);
        buffer_append_char(out, '}');
        TRY(gltf_output_use(&whole->output, "KHR_lights_punctual", false, whole->error));
    }
    if (!self->info.visible) {
        open_once(out, "extensions", &is_open);
        json_write_key(out, "KHR_node_visibility");
        buffer_append_text(out, "{\"visible\":false}");
        TRY(gltf_output_use(&whole->output, "KHR_node_visibility", false, whole->error));
    }
    if (node->instances) {
        open_once(out, "extensions", &is_open);
        write_carried(self, out, "EXT_mesh_gpu_instancing", node->instances);
    }
    close_if(out, is_open);
    return SCENED_OK;
}

static void write_scene(exporter *self, const outline_node *top) {
    uint32_t index;
    buffer *out = gltf_output_open(&self->whole.output, GLTF_SCENES, &index);
    if (top->index == GLTF_NONE) {
        write_name(out, self->info.name);
        write_children(self, out, "nodes");
        write_extras(self, out, (spent_props){.has_type = true, .role = ROLE_SCENE});
    } else {
        write_siblings(self, out, "nodes", 0);
    }
    buffer_append_char(out, '}');
}

static scened_status write_node(exporter *self, outline_node *node) {
    if (self->shown == 0)
        write_scene(self, node);
    if (node->index == GLTF_NONE)
        return SCENED_OK;
    spent_props spent = {.has_type = has_type(self, "node") || node->mesh != GLTF_NONE};
    if (node->mesh != GLTF_NONE) {
        spent.role = ROLE_MODEL;
        spent.mesh =
            origin_asset(self->whole.plan->desk, SCENED_ROOT) ? model_props : gltf_shape_props;
    }
    buffer *out = open_node(self, node);
    write_children(self, out, "children");
    gltf_write_index(out, "mesh", node->mesh);
    gltf_write_index(out, "skin", node->skin);
    write_carried(self, out, "weights", node->weights);
    gltf_write_index(out, "camera", write_camera(self, node, &spent));
    TRY(write_extensions(self, node, write_light(self, node, &spent), out));
    write_extras(self, out, spent);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

// ---- The whole ---------------------------------------------------------------------------------

static scened_status write_all(exporter *self, buffer *out) {
    outline *whole = &self->whole;
    if (!(whole->nodes = calloc(whole->plan->nodes.count, sizeof *whole->nodes)))
        return FAIL_MEMORY(whole->error);
    TRY(for_each_node(self, survey));
    warn_of_losses(self);
    TRY(gltf_models_copy(whole));
    source files = {.folder = whole->options->folder, .max_file = whole->options->max_file};
    TRY(gltf_shapes_write(&self->shapes, &whole->output, &files, whole->error));
    TRY(for_each_node(self, write_node));
    return gltf_output_write(&whole->output, out, whole->error);
}

scened_status gltf_export(blueprint *plan, const gltf_export_options *options, buffer *out,
                          warning_list *warnings, scened_error *error) {
    exporter self = {.whole = {.plan = plan,
                               .options = options,
                               .output = {.max_size = options->max_size, .warnings = warnings},
                               .error = error}};
    scened_status status = write_all(&self, out);
    gltf_shapes_free(&self.shapes);
    gltf_output_free(&self.whole.output);
    buffer_free(&self.whole.carried);
    free(self.whole.uses.items);
    free(self.whole.nodes);
    return status;
}
