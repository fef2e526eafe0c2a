// An export surveys its nodes, so that each has an index, then writes their meshes, and then them.
#include "server/assets/gltf_export.h"

#include "server/assets/gltf_import.h"
#include "server/assets/gltf_optics.h"
#include "server/assets/gltf_outline.h"
#include "server/assets/gltf_shapes.h"
#include "server/assets/origin.h"
#include "server/assets/shear.h"

#include <stdlib.h>

typedef struct exporter {
    outline whole;
    gltf_shapes shapes;
    uint32_t next_index;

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
    model_use use = {origin_asset(desk, SCENED_ROOT), self->shown,
                     json_get(self->props, "mesh") ? origin_index(desk, SCENED_ROOT, "mesh") : 0,
                     origin_index(desk, SCENED_ROOT, "skin")};
    if (use.asset)
        return ARRAY_PUSH(whole->models, use) ? SCENED_OK : FAIL_MEMORY(whole->error);
    scened_box bounds;
    if (self->info.has_bounds)
        scened_get_bounds(desk, SCENED_ROOT, &bounds);
    return gltf_shapes_add(&self->shapes, &whole->output, self->info.name, self->props,
                           self->info.has_bounds ? &bounds : NULL, &node->mesh, whole->error);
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
    affine transform = transform_of(self);
    if (self->shown == 0 && self->whole.options->is_whole_scene && is_identity(&transform) &&
        self->info.visible && has_type(self, "node"))
        return SCENED_OK;
    node->is_split = shear_is_present(&transform.axes);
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

/// Which props have gone into glTF's own fields. Each list may be NULL.
typedef struct spent_props {
    const char *const *mesh, *const *camera, *const *light;
    bool has_type; ///< Loading the node will give it its type back.
} spent_props;

static bool is_listed(const char *const *keys, const char *key) {
    while (keys && *keys && strcmp(*keys, key) != 0)
        keys++;
    return keys && *keys;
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

static void write_own_extras(const exporter *self, buffer *out, const spent_props *spent) {
    json_write_key(out, GLTF_OWN_EXTRAS);
    buffer_append_char(out, '{');
    if (!spent->has_type) {
        json_write_key(out, "type");
        json_write_string(out, self->info.type);
    }
    bool is_open = false;
    for (const cJSON *each = self->props->child; each; each = each->next) {
        if (!is_listed(spent->mesh, each->string) || strcmp(each->string, "skin") == 0)
            continue;
        open_once(out, "mesh", &is_open);
        json_write_member(out, each->string);
        json_write_value(out, each);
    }
    close_if(out, is_open);
    buffer_append_char(out, '}');
}

static void write_extras(const exporter *self, buffer *out, const spent_props *spent) {
    static const char *const of_any[] = {"gltfNode", GLTF_OWN_EXTRAS, NULL};
    static const char *const of_holder[] = {"asset", "clips", GLTF_OWN_EXTRAS, NULL};
    bool is_holder = origin_holds_file(self->whole.plan->desk, SCENED_ROOT);
    bool is_open = false, has_own = !spent->has_type;
    for (const cJSON *each = self->props->child; each; each = each->next) {
        const char *key = each->string;
        has_own |= is_listed(spent->mesh, key);
        if (is_listed(is_holder ? of_holder : of_any, key) || is_listed(spent->mesh, key) ||
            is_listed(spent->camera, key) || is_listed(spent->light, key))
            continue;
        open_once(out, "extras", &is_open);
        json_write_member(out, key);
        json_write_value(out, each);
    }
    if (has_own) {
        open_once(out, "extras", &is_open);
        write_own_extras(self, out, spent);
    }
    close_if(out, is_open);
}

static uint32_t write_camera(exporter *self, const outline_node *node, spent_props *spent) {
    static const char *const nested[] = {"camera", NULL};
    const cJSON *lens = has_type(self, "camera") ? self->props : json_get(self->props, "camera");
    if (lens != self->props && (node->gltf_node == GLTF_NONE || !json_get(lens, "near")))
        return GLTF_NONE;
    uint32_t index;
    buffer *out = gltf_output_open(&self->whole.output, GLTF_CAMERAS, &index);
    gltf_camera_from_props(lens, out);
    buffer_append_char(out, '}');
    spent->camera = lens == self->props ? gltf_camera_props : nested;
    spent->has_type |= lens == self->props;
    return index;
}

static uint32_t write_light(exporter *self, const outline_node *node, spent_props *spent) {
    static const char *const nested[] = {"light", NULL};
    gltf_output *output = &self->whole.output;
    const cJSON *lamp = has_type(self, "light") ? self->props : json_get(self->props, "light");
    if (lamp != self->props && (node->gltf_node == GLTF_NONE || !json_get(lamp, "kind")))
        return GLTF_NONE;
    if (!gltf_has_light_for(lamp)) {
        gltf_output_warn(output, "node \"%.100s\": its light was left out: glTF has no such kind",
                         self->info.name);
        return GLTF_NONE;
    }
    uint32_t index;
    buffer *out = gltf_output_open(output, GLTF_LIGHTS, &index);
    gltf_light_from_props(lamp, out);
    buffer_append_char(out, '}');
    spent->light = lamp == self->props ? gltf_light_props : nested;
    spent->has_type |= lamp == self->props;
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
        json_write_key(out, "EXT_mesh_gpu_instancing");
        buffer_append_text(out, whole->carried.data + node->instances);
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
        write_extras(self, out, &(spent_props){.has_type = true});
    } else {
        write_siblings(self, out, "nodes", 0);
    }
    buffer_append_char(out, '}');
}

static scened_status write_node(exporter *self, outline_node *node) {
    static const char *const model_props[] = {"asset", "mesh", "skin", NULL};
    if (self->shown == 0)
        write_scene(self, node);
    if (node->index == GLTF_NONE)
        return SCENED_OK;
    spent_props spent = {.has_type = has_type(self, "node") || node->mesh != GLTF_NONE};
    if (node->mesh != GLTF_NONE)
        spent.mesh =
            origin_asset(self->whole.plan->desk, SCENED_ROOT) ? model_props : gltf_shape_props;
    buffer *out = open_node(self, node);
    write_children(self, out, "children");
    gltf_write_index(out, "mesh", node->mesh);
    gltf_write_index(out, "skin", node->skin);
    if (node->weights) {
        json_write_key(out, "weights");
        buffer_append_text(out, self->whole.carried.data + node->weights);
    }
    gltf_write_index(out, "camera", write_camera(self, node, &spent));
    TRY(write_extensions(self, node, write_light(self, node, &spent), out));
    write_extras(self, out, &spent);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

// ---- The whole ---------------------------------------------------------------------------------

static scened_status write_all(exporter *self, buffer *out) {
    outline *whole = &self->whole;
    if (!(whole->nodes = calloc(whole->plan->nodes.count, sizeof *whole->nodes)))
        return FAIL_MEMORY(whole->error);
    TRY(for_each_node(self, survey));
    TRY(gltf_models_copy(whole));
    source files = {.folder = whole->options->folder, .max_file = whole->options->max_file};
    TRY(gltf_shapes_write(&self->shapes, &whole->output, &files, whole->error));
    TRY(for_each_node(self, write_node));
    return gltf_output_write(&whole->output, out, whole->error);
}

scened_status gltf_export(blueprint *plan, const gltf_export_options *options, buffer *out,
                          buffer *warnings, scened_error *error) {
    exporter self = {.whole = {.plan = plan,
                               .options = options,
                               .output = {.max_size = options->max_size, .warnings = warnings},
                               .error = error}};
    scened_status status = write_all(&self, out);
    gltf_shapes_free(&self.shapes);
    gltf_output_free(&self.whole.output);
    buffer_free(&self.whole.carried);
    free(self.whole.models.items);
    free(self.whole.nodes);
    return status;
}
