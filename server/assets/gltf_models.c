// The part of a glTF export that comes from other files: meshes, and the skins that bend them.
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

/// A rig may have been duplicated, so the closest relative wins. That is one of the two claimants
/// on either side of the mesh.
static uint32_t find_joint(const fetcher *self, uint32_t mesh, uint32_t gltf_node) {
    const outline_node *nodes = self->whole->nodes;
    const claim *claims = self->claims.items, wanted = {nodes[mesh].holder, gltf_node, mesh};
    size_t low = 0;
    for (size_t high = self->claims.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_claims(&claims[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    uint32_t best = GLTF_NONE;
    for (size_t i = low ? low - 1 : 0; i <= low && i < self->claims.count; i++)
        if (claims[i].holder == wanted.holder && claims[i].gltf_node == gltf_node &&
            (best == GLTF_NONE ||
             common_ancestor(nodes, mesh, claims[i].node) > common_ancestor(nodes, mesh, best)))
            best = claims[i].node;
    return best;
}

/// False unless every joint is there, and all are under one node as glTF requires.
static bool write_joints(fetcher *self, const model_use *use, const cJSON *skin) {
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
        uint32_t joint = find_joint(self, use->node, (uint32_t)each->valuedouble);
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
static scened_status copy_skin(fetcher *self, const model_use *use, const cJSON *original) {
    gltf_output *output = &self->whole->output;
    bool fits = cJSON_GetNumberValue(json_get(original, "skin")) == use->skin;
    const cJSON *skin = fits ? gltf_item(self->copier.file, GLTF_SKINS, use->skin) : NULL;
    self->skin.size = 0;
    if (!skin || !write_joints(self, use, skin)) {
        gltf_output_warn(output, "node \"%.100s\": its skin was left out: %s",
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

/// Keeps what the node in the file says about its mesh, which no prop holds.
static scened_status carry_over(fetcher *self, const cJSON *original, outline_node *node) {
    buffer *carried = &self->whole->carried;
    const cJSON *weights = gltf_field(original, "weights");
    if (weights) {
        buffer_append_char(carried, '\0');
        node->weights = carried->size;
        json_write_value(carried, weights);
    }
    const cJSON *attributes =
        json_get(gltf_extension(original, "EXT_mesh_gpu_instancing"), "attributes");
    if (!cJSON_IsObject(attributes))
        return SCENED_OK;
    buffer_append_char(carried, '\0');
    node->instances = carried->size;
    buffer_append_text(carried, "{\"attributes\":{");
    for (const cJSON *each = attributes->child; each; each = each->next)
        TRY(gltf_copy_accessor(&self->copier, each, VIEW_OTHER, carried));
    buffer_append_text(carried, "}}");
    return gltf_output_use(&self->whole->output, "EXT_mesh_gpu_instancing", false,
                           self->whole->error);
}

static scened_status copy_model(fetcher *self, const model_use *use) {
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
    if (cJSON_GetNumberValue(json_get(original, "mesh")) != use->mesh)
        original = NULL;
    TRY(carry_over(self, original, node));
    return use->skin == GLTF_NONE ? SCENED_OK : copy_skin(self, use, original);
}

/// Moves `*next` past the uses of one file, or leaves it at the one that failed.
static scened_status copy_uses(fetcher *self, const model_use **next) {
    outline *whole = self->whole;
    const model_use *end = whole->models.items + whole->models.count;
    for (const char *asset = (*next)->asset; *next < end && strcmp((*next)->asset, asset) == 0;
         ++*next) {
        TRY(outline_check(whole));
        TRY(copy_model(self, *next));
    }
    return SCENED_OK;
}

static scened_status copy_file(fetcher *self, const model_use **next) {
    outline *whole = self->whole;
    scened_error *error = whole->error;
    cJSON *asset;
    TRY(json_parse_value((*next)->asset, &asset, error));
    source from = {.folder = whole->options->folder, .max_file = whole->options->max_file};
    gltf file = {0};
    self->copier = (gltf_copier){.file = &file, .output = &whole->output, .error = error};
    scened_status status = source_read(&from, asset->valuestring, error);
    if (status == SCENED_OK &&
        (gltf_open(&file, &from, error) != SCENED_OK || copy_uses(self, next) != SCENED_OK))
        status = source_blame(&from, error);
    gltf_copier_free(&self->copier);
    self->copier = (gltf_copier){0};
    gltf_close(&file);
    source_free(&from);
    cJSON_Delete(asset);
    return status;
}

static int compare_uses(const void *first, const void *second) {
    const model_use *a = first, *b = second;
    int order = strcmp(a->asset, b->asset);
    return order ? order : compare_indices(a->node, b->node);
}

scened_status gltf_models_copy(outline *self) {
    if (self->models.count == 0)
        return SCENED_OK;
    qsort(self->models.items, self->models.count, sizeof(model_use), compare_uses);
    fetcher fetch = {.whole = self};
    scened_status status = gather_claims(&fetch);
    const model_use *next = self->models.items;
    while (status == SCENED_OK && next < self->models.items + self->models.count)
        if ((status = copy_file(&fetch, &next)) != SCENED_OK)
            error_add_context(self->error, "node \"%.100s\"", name_of(&fetch, next->node));
    free(fetch.claims.items);
    buffer_free(&fetch.skin);
    buffer_free(&fetch.last_skin);
    if (status == SCENED_OK && !buffer_text(&self->carried))
        return FAIL_MEMORY(self->error);
    return status;
}
