// The part of a glTF export that comes from other files: meshes, the skins that bend them, and the
// clips that move their nodes.
#include "server/assets/clips.h"
#include "server/assets/gltf_copy.h"
#include "server/assets/gltf_outline.h"
#include "server/assets/origin.h"

#include <inttypes.h>
#include <stdlib.h>

/// A node that says it is node `gltf_node` of the file that `holder` holds.
typedef struct claim {
    uint32_t holder, gltf_node, node;
} claim;

typedef struct fetcher {
    outline *whole;
    ARRAY(claim) claims; ///< Sorted.
    gltf_copier copier;
    buffer skin, last_skin; ///< The meshes of one figure come in a row, and share their skin.
    buffer channels, samplers;
    bool has_clips; ///< Those of the open file are in the export, for some node that holds it.
} fetcher;

static int compare_indices(uint32_t a, uint32_t b) {
    return (a > b) - (a < b);
}

static const char *name_of(const fetcher *self, uint32_t node) {
    const part *name = self->whole->plan->nodes.items[node].parts[PART_NAME];
    return name ? part_text(name, 0) : "";
}

// ---- Joints ------------------------------------------------------------------------------------

static int compare_claims(const void *first, const void *second) {
    const claim *a = first, *b = second;
    if (a->holder != b->holder)
        return compare_indices(a->holder, b->holder);
    return a->gltf_node != b->gltf_node ? compare_indices(a->gltf_node, b->gltf_node)
                                        : compare_indices(a->node, b->node);
}

static scened_status gather_claims(fetcher *self) {
    const outline_node *nodes = self->whole->nodes;
    size_t count = self->whole->plan->nodes.count;
    if (!ARRAY_RESERVE(self->claims, count))
        return FAIL_MEMORY(self->whole->error);
    for (uint32_t i = 0; i < count; i++)
        if (nodes[i].gltf_node != GLTF_NONE)
            self->claims.items[self->claims.count++] =
                (claim){nodes[i].holder, nodes[i].gltf_node, i};
    if (self->claims.items)
        qsort(self->claims.items, self->claims.count, sizeof(claim), compare_claims);
    return SCENED_OK;
}

/// Ancestors come first in a blueprint, so the later of two nodes is never above the other.
static uint32_t common_ancestor(const outline_node *nodes, uint32_t a, uint32_t b) {
    while (a != b) {
        uint32_t *later = a > b ? &a : &b;
        *later = nodes[*later].parent;
    }
    return a;
}

/// The place of the first claim that does not come before `wanted`.
static size_t find_claim(const fetcher *self, claim wanted) {
    size_t low = 0;
    for (size_t high = self->claims.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_claims(&self->claims.items[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/// A rig may have been duplicated, so the closest relative wins. That is one of the two claimants
/// on either side of the mesh.
static uint32_t find_joint(const fetcher *self, uint32_t mesh, uint32_t gltf_node) {
    const outline_node *nodes = self->whole->nodes;
    const claim *claims = self->claims.items, wanted = {nodes[mesh].holder, gltf_node, mesh};
    size_t low = find_claim(self, wanted);
    uint32_t best = GLTF_NONE;
    for (size_t i = low ? low - 1 : 0; i <= low && i < self->claims.count; i++)
        if (claims[i].holder == wanted.holder && claims[i].gltf_node == gltf_node &&
            (best == GLTF_NONE ||
             common_ancestor(nodes, mesh, claims[i].node) > common_ancestor(nodes, mesh, best)))
            best = claims[i].node;
    return best;
}

/// False unless every joint is there, and all are under one node as glTF requires.
static bool write_joints(fetcher *self, const file_use *use, const cJSON *skin) {
    const outline_node *nodes = self->whole->nodes;
    scened_scene *desk = self->whole->plan->desk;
    blueprint_show(self->whole->plan, nodes[use->node].holder);
    if (origin_holds_file(desk, SCENED_ROOT) &&
        strcmp(origin_asset(desk, SCENED_ROOT), use->asset) != 0)
        return false;
    uint32_t root = GLTF_NONE;
    const cJSON *each, *joints = gltf_field(skin, "joints");
    buffer_append_text(&self->skin, "\"joints\":[");
    cJSON_ArrayForEach (each, joints) {
        uint32_t joint = find_joint(self, use->node, gltf_index_in(each));
        if (joint == GLTF_NONE)
            return false;
        root = root == GLTF_NONE ? joint : common_ancestor(nodes, root, joint);
        json_write_separator(&self->skin);
        json_write_int(&self->skin, nodes[joint].index);
    }
    buffer_append_char(&self->skin, ']');
    return root != GLTF_NONE && nodes[root].index != GLTF_NONE;
}

/// `original` is the node in the file, if that has the same mesh. With another, the skin may not
/// fit.
static scened_status copy_skin(fetcher *self, const file_use *use, const cJSON *original) {
    gltf_output *output = &self->whole->output;
    bool fits = gltf_index_in(json_get(original, "skin")) == use->skin &&
                use->skin < self->copier.file->lists[GLTF_SKINS].count;
    const cJSON *skin = fits ? gltf_item(self->copier.file, GLTF_SKINS, use->skin) : NULL;
    self->skin.size = 0;
    if (skin)
        TRY(gltf_check_item(self->copier.file, GLTF_SKINS, use->skin, self->whole->error));
    if (!skin || !write_joints(self, use, skin)) {
        warnings_add(output->warnings, "node \"%.100s\": its skin was left out: %s",
                     name_of(self, use->node),
                     skin ? "its joints are not all with it" : "the file does not give it one");
        return SCENED_OK;
    }
    const cJSON *matrices = gltf_field(skin, "inverseBindMatrices");
    if (matrices)
        TRY(gltf_copy_accessor(&self->copier, matrices, VIEW_OTHER, &self->skin));
    if (cJSON_IsString(json_get(skin, "name"))) {
        json_write_key(&self->skin, "name");
        json_write_value(&self->skin, json_get(skin, "name"));
    }
    gltf_write_field(&self->skin, skin, "extras");
    gltf_copier_drop_extensions(&self->copier, skin, NULL);
    if (!buffer_text(&self->skin))
        return FAIL_MEMORY(self->whole->error);
    uint32_t *copy = &self->whole->nodes[use->node].skin;
    if (self->last_skin.data && strcmp(self->skin.data, self->last_skin.data) == 0) {
        *copy = output->counts[GLTF_SKINS] - 1;
        return SCENED_OK;
    }
    buffer *out = gltf_output_open(output, GLTF_SKINS, copy), written = self->skin;
    buffer_append(out, written.data, written.size);
    buffer_append_char(out, '}');
    self->skin = self->last_skin;
    self->last_skin = written;
    return SCENED_OK;
}

// ---- Meshes ------------------------------------------------------------------------------------

/// Keeps a value until its node is written, and gives where.
static size_t carry(fetcher *self, const cJSON *value) {
    buffer *carried = &self->whole->carried;
    if (!value)
        return 0;
    buffer_append_char(carried, '\0');
    size_t start = carried->size;
    json_write_value(carried, value);
    return start;
}

static scened_status carry_instances(fetcher *self, const cJSON *original, outline_node *node) {
    buffer *carried = &self->whole->carried;
    const cJSON *attributes =
        json_get(gltf_extension(original, "EXT_mesh_gpu_instancing"), "attributes");
    if (!cJSON_IsObject(attributes) || !attributes->child)
        return SCENED_OK;
    buffer_append_char(carried, '\0');
    size_t start = carried->size;
    buffer_append_text(carried, "{\"attributes\":{");
    for (const cJSON *each = attributes->child; each; each = each->next)
        TRY(gltf_copy_accessor(&self->copier, each, VIEW_OTHER, carried));
    buffer_append_text(carried, "}}");
    node->instances = start;
    return gltf_output_use(&self->whole->output, "EXT_mesh_gpu_instancing", false,
                           self->whole->error);
}

/// Ends an attempt that gltf_copier_begin() began. Only a limit fails the export.
static scened_status end_attempt(fetcher *self, scened_status status, gltf_section section,
                                 uint32_t index) {
    if (status == SCENED_LIMIT)
        return status;
    gltf_copier_end(&self->copier, status, section, index);
    return SCENED_OK;
}

static scened_status copy_model(fetcher *self, const file_use *use) {
    const gltf *file = self->copier.file;
    outline_node *node = &self->whole->nodes[use->node];
    if (use->mesh >= file->lists[GLTF_MESHES].count)
        return FAIL(self->whole->error, SCENED_NOT_FOUND,
                    "the prop \"mesh\" must be the index of one of its %" PRIu32 " meshes",
                    file->lists[GLTF_MESHES].count);
    TRY(gltf_copy_mesh(&self->copier, use->mesh, &node->mesh));
    const cJSON *original = node->gltf_node < file->lists[GLTF_NODES].count
                                ? gltf_item(file, GLTF_NODES, node->gltf_node)
                                : NULL;
    if (gltf_index_in(json_get(original, "mesh")) != use->mesh)
        original = NULL;
    if (node->mesh == GLTF_NONE)
        return SCENED_OK;
    node->source_mesh = use->mesh;
    node->weights = carry(self, gltf_field(original, "weights"));
    gltf_copier_begin(&self->copier);
    scened_status status = carry_instances(self, original, node);
    if (status != SCENED_OK)
        error_add_context(self->whole->error, "only its instances");
    TRY(end_attempt(self, status, GLTF_NODES, node->gltf_node));
    if (use->skin == GLTF_NONE)
        return SCENED_OK;
    gltf_copier_begin(&self->copier);
    return end_attempt(self, copy_skin(self, use, original), GLTF_SKINS, use->skin);
}

// ---- Clips -------------------------------------------------------------------------------------

/// As when a clip plays, the name decides between nodes that claim one index, and then the order.
static uint32_t find_target(const fetcher *self, uint32_t holder, uint32_t gltf_node) {
    const char *name =
        cJSON_GetStringValue(json_get(gltf_item(self->copier.file, GLTF_NODES, gltf_node), "name"));
    uint32_t first = GLTF_NONE;
    for (size_t i = find_claim(self, (claim){holder, gltf_node, 0}); i < self->claims.count; i++) {
        const claim *each = &self->claims.items[i];
        if (each->holder != holder || each->gltf_node != gltf_node)
            break;
        if (strcmp(name_of(self, each->node), name ? name : "") == 0)
            return each->node;
        first = first == GLTF_NONE ? each->node : first;
    }
    return first;
}

/// Gives why a channel cannot come along, or else NULL and the node that it moves in the export.
static const char *find_channel_target(const fetcher *self, uint32_t holder, const cJSON *target,
                                       uint32_t *index) {
    const gltf *file = self->copier.file;
    const char *path = cJSON_GetStringValue(json_get(target, "path"));
    uint32_t gltf_node = gltf_index_in(json_get(target, "node"));
    bool is_morph = path && strcmp(path, "weights") == 0;
    if (gltf_node >= file->lists[GLTF_NODES].count || !path ||
        (!is_morph && track_path_named(path) == TRACK_PATHS))
        return "they move no node";
    uint32_t found = find_target(self, holder, gltf_node);
    const outline_node *node = found == GLTF_NONE ? NULL : &self->whole->nodes[found];
    if (!node || node->index == GLTF_NONE)
        return "their nodes are not in the export";
    if (is_morph && (node->mesh == GLTF_NONE ||
                     node->source_mesh !=
                         gltf_index_in(json_get(gltf_item(file, GLTF_NODES, gltf_node), "mesh"))))
        return "their meshes are not in the export";
    if (!is_morph && node->is_rebased)
        return "their node is sheared, or lacks its parent's transform";
    *index = node->index;
    return NULL;
}

/// Each channel gets a sampler of its own. Their keys are still copied only once.
static scened_status copy_channel(fetcher *self, const cJSON *channel, const gltf_list *samplers,
                                  uint32_t node, uint32_t count) {
    scened_error *error = self->whole->error;
    uint32_t index = gltf_index_in(json_get(channel, "sampler"));
    const cJSON *sampler = index < samplers->count ? samplers->items[index] : NULL;
    const char *between = "";
    TRY(gltf_require(sampler, "input", error));
    TRY(gltf_require(sampler, "output", error));
    TRY(gltf_read_text(sampler, "interpolation", &between, error));
    buffer *out = &self->samplers;
    json_write_separator(out);
    buffer_append_text(out, "{\"interpolation\":");
    json_write_string(out, interpolation_names[interpolation_named(between)]);
    TRY(gltf_copy_accessor(&self->copier, json_get(sampler, "input"), VIEW_OTHER, out));
    TRY(gltf_copy_accessor(&self->copier, json_get(sampler, "output"), VIEW_OTHER, out));
    gltf_write_field(out, sampler, "extras");
    buffer_append_char(out, '}');
    gltf_copier_drop_extensions(&self->copier, sampler, NULL);

    out = &self->channels;
    json_write_separator(out);
    buffer_append_char(out, '{');
    gltf_write_index(out, "sampler", count);
    gltf_write_field(out, channel, "extras");
    buffer_append_text(out, ",\"target\":{");
    gltf_write_index(out, "node", node);
    gltf_write_field(out, json_get(channel, "target"), "path");
    buffer_append_text(out, "}}");
    return SCENED_OK;
}

static scened_status copy_channels(fetcher *self, uint32_t holder, uint32_t clip_index,
                                   const gltf_list *samplers) {
    const cJSON *animation = gltf_item(self->copier.file, GLTF_ANIMATIONS, clip_index), *channel;
    TRY(gltf_read_first(animation, "channels", &channel, self->whole->error));
    self->channels.size = self->samplers.size = 0;
    uint32_t count = 0, lost = 0, node;
    const char *cause = NULL;
    for (; channel; channel = channel->next) {
        const cJSON *target = json_get(channel, "target");
        gltf_copier_drop_extensions(&self->copier, channel, NULL);
        gltf_copier_drop_extensions(&self->copier, target, NULL);
        const char *fault = find_channel_target(self, holder, target, &node);
        if (!fault)
            TRY(copy_channel(self, channel, samplers, node, count++));
        cause = fault ? fault : cause;
        lost += fault != NULL;
    }
    if (lost > 0) {
        const char *name = cJSON_GetStringValue(json_get(animation, "name"));
        warnings_add(self->whole->output.warnings,
                     "\"%.200s\": %" PRIu32 " of the %" PRIu32 " channels of animations[%" PRIu32
                     "], \"%.100s\", were left out: %s",
                     self->copier.file->from->name, lost, lost + count, clip_index,
                     name ? name : "", cause);
    }
    return self->channels.failed || self->samplers.failed ? FAIL_MEMORY(self->whole->error)
                                                          : SCENED_OK;
}

static scened_status copy_clip(fetcher *self, uint32_t holder, uint32_t index) {
    const cJSON *animation = gltf_item(self->copier.file, GLTF_ANIMATIONS, index);
    gltf_list samplers;
    scened_status status = gltf_read_list(animation, "samplers", &samplers, self->whole->error);
    if (status == SCENED_OK)
        status = copy_channels(self, holder, index, &samplers);
    free(samplers.items);
    if (status != SCENED_OK || self->channels.size == 0)
        return status;
    uint32_t copy;
    buffer *out = gltf_output_open(&self->whole->output, GLTF_ANIMATIONS, &copy);
    gltf_write_field(out, animation, "name");
    gltf_write_field(out, animation, "extras");
    json_write_key(out, "channels");
    buffer_append_char(out, '[');
    buffer_append(out, self->channels.data, self->channels.size);
    buffer_append_text(out, "],\"samplers\":[");
    buffer_append(out, self->samplers.data, self->samplers.size);
    buffer_append_text(out, "]}");
    gltf_copier_drop_extensions(&self->copier, animation, NULL);
    return SCENED_OK;
}

// ---- The rest of a file that a node holds ------------------------------------------------------

/// Gives where the name of a camera or a light is carried, which no prop holds.
static size_t carry_optics(fetcher *self, gltf_section section, const cJSON *index) {
    const gltf *file = self->copier.file;
    if (gltf_index_in(index) >= file->lists[section].count)
        return 0;
    const cJSON *item = gltf_item(file, section, gltf_index_in(index));
    gltf_copier_drop_extensions(&self->copier, item, NULL);
    return cJSON_IsString(json_get(item, "name")) ? carry(self, json_get(item, "name")) : 0;
}

static void visit_nodes(fetcher *self, uint32_t holder) {
    static const char *const kept[] = {"KHR_lights_punctual", "KHR_node_visibility",
                                       "EXT_mesh_gpu_instancing", NULL};
    const gltf *file = self->copier.file;
    for (size_t i = find_claim(self, (claim){holder, 0, 0}); i < self->claims.count; i++) {
        const claim *each = &self->claims.items[i];
        if (each->holder != holder || each->gltf_node >= file->lists[GLTF_NODES].count)
            break;
        const cJSON *original = gltf_item(file, GLTF_NODES, each->gltf_node);
        outline_node *node = &self->whole->nodes[each->node];
        gltf_copier_drop_extensions(&self->copier, original, kept);
        node->camera_name = carry_optics(self, GLTF_CAMERAS, json_get(original, "camera"));
        node->light_name = carry_optics(
            self, GLTF_LIGHTS, json_get(gltf_extension(original, "KHR_lights_punctual"), "light"));
    }
}

static scened_status copy_held(fetcher *self, uint32_t holder) {
    static const char *const kept[] = {"KHR_lights_punctual", "KHR_materials_variants", NULL};
    const gltf *file = self->copier.file;
    const cJSON *about = json_get(file->from->json, "asset");
    gltf_copier_drop_extensions(&self->copier, file->from->json, kept);
    gltf_copier_drop_extensions(&self->copier, about, NULL);
    if (gltf_field(about, "copyright") || gltf_field(about, "extras"))
        warnings_add(self->whole->output.warnings,
                     "\"%.200s\": the copyright or the extras of its \"asset\" were left out",
                     file->from->name);
    for (uint32_t i = 0; i < file->lists[GLTF_SCENES].count; i++)
        gltf_copier_drop_extensions(&self->copier, gltf_item(file, GLTF_SCENES, i), NULL);
    visit_nodes(self, holder);
    // Each copy of a figure has its own channels, and a crowd's would leave no room for the rest.
    gltf_output *output = &self->whole->output;
    if (self->has_clips && output->sections[GLTF_ANIMATIONS].size > output->max_size / 4) {
        warnings_add(output->warnings,
                     "\"%.200s\": the clips of its later copies were left out, for lack of room in "
                     "--max-reply",
                     file->from->name);
        return SCENED_OK;
    }
    self->has_clips = file->lists[GLTF_ANIMATIONS].count > 0;
    for (uint32_t i = 0; i < file->lists[GLTF_ANIMATIONS].count; i++) {
        TRY(outline_check(self->whole));
        gltf_copier_begin(&self->copier);
        TRY(end_attempt(self, copy_clip(self, holder, i), GLTF_ANIMATIONS, i));
    }
    return SCENED_OK;
}

// ---- Files -------------------------------------------------------------------------------------

/// Moves `*next` past the uses of one file, or leaves it at the one that failed.
static scened_status copy_uses(fetcher *self, const file_use **next, const file_use *end) {
    for (; *next < end; ++*next) {
        TRY(outline_check(self->whole));
        TRY((*next)->is_holder ? copy_held(self, (*next)->node) : copy_model(self, *next));
    }
    return SCENED_OK;
}

static scened_status copy_file(fetcher *self, const file_use **next) {
    outline *whole = self->whole;
    scened_error *error = whole->error;
    const file_use *end = *next;
    while (end < whole->uses.items + whole->uses.count && strcmp(end->asset, (*next)->asset) == 0)
        end++;
    cJSON *asset;
    TRY(json_parse_value((*next)->asset, &asset, error));
    source from = {.folder = whole->options->folder, .max_file = whole->options->max_file};
    gltf file = {0};
    self->has_clips = false;
    self->copier = (gltf_copier){.file = &file, .output = &whole->output, .error = error};
    scened_status status = source_read(&from, asset->valuestring, error);
    if (status == SCENED_OK && gltf_open(&file, &from, error) != SCENED_OK)
        status = source_blame(&from, error);
    if (status == SCENED_OK) {
        if (copy_uses(self, next, end) != SCENED_OK)
            status = source_blame(&from, error);
    } else if ((*next)->is_holder) {
        warnings_add(whole->output.warnings,
                     "node \"%.100s\": its clips, if any, were left out: %s",
                     name_of(self, (*next)->node), error->message);
        *next = end;
        status = SCENED_OK;
    }
    gltf_copier_free(&self->copier);
    self->copier = (gltf_copier){0};
    gltf_close(&file);
    source_free(&from);
    cJSON_Delete(asset);
    return status;
}

/// The meshes of a file come before its clips, which may morph them.
static int compare_uses(const void *first, const void *second) {
    const file_use *a = first, *b = second;
    int order = strcmp(a->asset, b->asset);
    order = order ? order : a->is_holder - b->is_holder;
    return order ? order : compare_indices(a->node, b->node);
}

scened_status gltf_models_copy(outline *self) {
    if (self->uses.count == 0)
        return SCENED_OK;
    qsort(self->uses.items, self->uses.count, sizeof(file_use), compare_uses);
    fetcher fetch = {.whole = self};
    scened_status status = gather_claims(&fetch);
    const file_use *next = self->uses.items;
    while (status == SCENED_OK && next < self->uses.items + self->uses.count)
        if ((status = copy_file(&fetch, &next)) != SCENED_OK)
            error_add_context(self->error, "node \"%.100s\"", name_of(&fetch, next->node));
    free(fetch.claims.items);
    buffer_free(&fetch.skin);
    buffer_free(&fetch.last_skin);
    buffer_free(&fetch.channels);
    buffer_free(&fetch.samplers);
    if (status == SCENED_OK && !buffer_text(&self->carried))
        return FAIL_MEMORY(self->error);
    return status;
}
