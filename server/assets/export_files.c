// The part of a glTF export that comes from other files: meshes, the skins that bend them, and the
// clips that move their nodes.
//
// Each file is opened once. A mesh is copied with all that it refers to and nothing else, and each
// item is copied once, however often it is asked for. Skins and clips refer to nodes of the file,
// so they go to the nodes whose prop "gltfNode" claims those. Whatever cannot be copied is taken
// back and left out with a warning, since a level is worth having without it.
#include "server/assets/export.h"
#include "server/assets/model.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct copy_record {
    bool is_done;
    uint32_t copy; ///< GLTF_NONE for a picture that cannot be read, and for its textures.
} copy_record;

/// A node that says it is node `gltf_node` of a file.
typedef struct claim {
    uint64_t load; ///< See load_of().
    uint32_t gltf_node, node;
} claim;

typedef ARRAY(claim) claim_list;

/// The work on one file.
typedef struct copier {
    exporter *whole;
    scened_error *error;
    gltf *file;
    claim_list claims; ///< Of all nodes, sorted.
    copy_record *records[GLTF_SECTIONS];
    ARRAY(copy_record *) recent; ///< Those that were made since the attempt began.
    document mark;               ///< As it was then.
    ARRAY(uint32_t) variants;    ///< The copy of each, once one is needed.
    buffer skin, last_skin;      ///< The meshes of one figure come in a row, and share their skin.
    buffer samplers;
    bool has_clips; ///< The file's are in the export, for some node that holds it.
} copier;

// ---- Leaving things out ------------------------------------------------------------------------

#define WARN(self, format, ...)                                                                    \
    warnings_add((self)->whole->warnings, "\"%.200s\": " format, (self)->file->from->name,         \
                 __VA_ARGS__)

static void warn_left_out(copier *self, gltf_section section, uint32_t index) {
    WARN(self, "%s[%" PRIu32 "] was left out: %s", gltf_section_names[section], index,
         self->error->message);
}

static void drop_extension(copier *self, const char *name) {
    WARN(self, "the extension %.100s was left out", name);
}

/// Drops all but those in `kept`, which ends with NULL or is NULL.
static void drop_extensions(copier *self, const cJSON *object, const char *const *kept) {
    const cJSON *each, *extensions = json_get(object, "extensions");
    cJSON_ArrayForEach (each, extensions)
        if (each->string && !gltf_is_listed(kept, each->string))
            drop_extension(self, each->string);
}

/// Begins to copy something that the export can do without.
static void begin_attempt(copier *self) {
    self->recent.count = 0;
    self->mark = self->whole->output;
}

/// After a failure, takes back all that the attempt wrote. Only a limit fails the export, or that
/// nobody waits for it.
static scened_status end_attempt(copier *self, scened_status status, gltf_section section,
                                 uint32_t index) {
    if (status == SCENED_OK || status == SCENED_LIMIT || status == SCENED_CONFLICT)
        return status;
    document_rewind(&self->whole->output, &self->mark);
    while (self->recent.count > 0)
        self->recent.items[--self->recent.count]->is_done = false;
    warn_left_out(self, section, index);
    return SCENED_OK;
}

// ---- Data --------------------------------------------------------------------------------------

static bool is_key(const cJSON *member, const char *key) {
    return member->string && strcmp(member->string, key) == 0;
}

static bool begins_with(const char *text, const char *beginning) {
    return strncmp(text, beginning, strlen(beginning)) == 0;
}

static scened_status find_record(copier *self, gltf_section section, uint32_t index,
                                 copy_record **record) {
    assert(index < self->file->lists[section].count);
    if (!self->records[section] &&
        !(self->records[section] = calloc(self->file->lists[section].count, sizeof **record)))
        return FAIL_MEMORY(self->error);
    *record = &self->records[section][index];
    return (*record)->is_done || ARRAY_PUSH(self->recent, *record) ? SCENED_OK
                                                                   : FAIL_MEMORY(self->error);
}

static scened_status copy_run(copier *self, const gltf_run *run, view_use use, buffer *out) {
    byte_span bytes;
    uint32_t view;
    TRY(gltf_read_view(self->file, run->view, &bytes));
    TRY(document_add_view(self->whole, bytes.data, run, use, &view));
    put_index(out, "bufferView", view);
    return SCENED_OK;
}

static scened_status copy_sparse(copier *self, const gltf_accessor *own, buffer *out) {
    size_t index_size = own->sparse_indices.size;
    buffer_append_text(out, ",\"sparse\":{\"count\":");
    json_write_int(out, (int64_t)own->sparse_indices.count);
    buffer_append_text(out, ",\"indices\":{\"componentType\":");
    json_write_int(out, index_size == 1 ? GLTF_UINT8 : index_size == 2 ? GLTF_UINT16 : GLTF_UINT32);
    TRY(copy_run(self, &own->sparse_indices, VIEW_OTHER, out));
    buffer_append_text(out, "},\"values\":{");
    TRY(copy_run(self, &own->sparse_values, VIEW_OTHER, out));
    buffer_append_text(out, "}}");
    return SCENED_OK;
}

/// Each gets a view of its own, because a file's views may also hold meshes that are not in use.
static scened_status write_accessor(copier *self, uint32_t index, view_use use, bool needs_range,
                                    uint32_t *copy) {
    const cJSON *json = gltf_item(self->file, GLTF_ACCESSORS, index);
    gltf_accessor *own = &self->file->accessors[index];
    bool lacks_range = needs_range && own->width <= 3 && !own->is_normalized &&
                       own->elements.count > 0 && !(json_get(json, "min") && json_get(json, "max"));
    if (lacks_range)
        TRY(gltf_decode(self->file, own));
    drop_extensions(self, json, NULL);
    buffer *out = document_open(self->whole, GLTF_ACCESSORS, copy);
    for (const cJSON *each = json->child; each; each = each->next) {
        if (is_key(each, "bufferView") || is_key(each, "byteOffset") || is_key(each, "sparse") ||
            is_key(each, "extensions") || cJSON_IsNull(each) ||
            (lacks_range && (is_key(each, "min") || is_key(each, "max"))))
            continue;
        put_value(out, each->string, each);
    }
    if (own->elements.view != GLTF_NONE)
        TRY(copy_run(self, &own->elements, use, out));
    if (own->sparse_indices.count > 0)
        TRY(copy_sparse(self, own, out));
    if (lacks_range && own->is_finite)
        put_range(out, own->floats, own->elements.count, own->width);
    buffer_append_char(out, '}');
    return SCENED_OK;
}

/// Appends a member whose value is the index of an accessor, with the index of its copy.
static scened_status copy_accessor(copier *self, const cJSON *member, view_use use, buffer *out) {
    uint32_t index;
    copy_record *record;
    TRY(gltf_check_index(self->file, member, member->string, GLTF_ACCESSORS, &index));
    TRY(find_record(self, GLTF_ACCESSORS, index, &record));
    // glTF requires the range of positions and of times, but not every file has it.
    bool needs_range = is_key(member, "POSITION") || is_key(member, "input");
    if (!record->is_done)
        TRY(write_accessor(self, index, use, needs_range, &record->copy));
    record->is_done = true;
    put_index(out, member->string, record->copy);
    return SCENED_OK;
}

static scened_status write_view(copier *self, uint32_t index, uint32_t *copy) {
    byte_span bytes;
    TRY(gltf_read_view(self->file, index, &bytes));
    return document_add_view(self->whole, bytes.data, &(gltf_run){.count = 1, .size = bytes.size},
                             VIEW_OTHER, copy);
}

static scened_status read_image(copier *self, const cJSON *json, buffer *storage,
                                byte_span *bytes) {
    const char *uri = NULL;
    uint32_t view;
    TRY(gltf_read_text(self->file, json, "uri", &uri));
    TRY(gltf_read_index(self->file, json, "bufferView", GLTF_VIEWS, &view));
    if (view != GLTF_NONE) {
        TRY(gltf_read_view(self->file, view, bytes));
    } else if (uri) {
        TRY(source_read_uri(self->file->from, uri, storage, &bytes->size, self->error));
        bytes->data = storage->data;
    }
    return image_type(*bytes) ? SCENED_OK
                              : GLTF_FAIL(self->file, "it is no picture that glTF allows");
}

/// A level is still worth having without one of its pictures.
static scened_status write_image(copier *self, uint32_t index, uint32_t *copy) {
    const cJSON *json = gltf_item(self->file, GLTF_IMAGES, index);
    buffer storage = {0};
    byte_span bytes = {0};
    scened_status status = read_image(self, json, &storage, &bytes);
    if (status == SCENED_OK) {
        drop_extensions(self, json, NULL);
        status = document_add_image(self->whole, bytes, json, copy);
    } else if (status != SCENED_LIMIT) {
        warn_left_out(self, GLTF_IMAGES, index);
        status = SCENED_OK;
    }
    buffer_free(&storage);
    return status;
}

// ---- Meshes, materials and textures ------------------------------------------------------------

/// A member of an item of `section` under the key `key` is an index into `target`.
static const struct {
    const char *key;
    gltf_section section, target;
} references[] = {
    {"material", GLTF_MESHES, GLTF_MATERIALS}, {"bufferView", GLTF_MESHES, GLTF_VIEWS},
    {"index", GLTF_MATERIALS, GLTF_TEXTURES},  {"source", GLTF_TEXTURES, GLTF_IMAGES},
    {"sampler", GLTF_TEXTURES, GLTF_SAMPLERS},
};

/// Any other extension might hold indices that are not known to be such.
static bool is_copied_extension(gltf_section section, const char *name) {
    if (section == GLTF_MESHES)
        return strcmp(name, "KHR_draco_mesh_compression") == 0 ||
               strcmp(name, "KHR_materials_variants") == 0;
    return begins_with(name, "KHR_materials_") || begins_with(name, "KHR_texture_") ||
           begins_with(name, "EXT_texture_");
}

/// Where in an item a value is.
typedef struct place {
    gltf_section section;
    bool is_in_extension;
    buffer *out;
    bool *is_whole; ///< Cleared if the nearest texture reference, or else the item, has no picture.
} place;

static scened_status copy_item(copier *self, gltf_section section, uint32_t index, uint32_t *copy);
static scened_status copy_value(copier *self, const cJSON *value, place at);

/// Copies a primitive's attributes, or its list of morph targets.
static scened_status copy_attributes(copier *self, const cJSON *value, buffer *out) {
    bool is_object = cJSON_IsObject(value);
    buffer_append_char(out, is_object ? '{' : '[');
    for (const cJSON *each = value->child; each; each = each->next) {
        if (!is_object)
            json_write_separator(out);
        TRY(is_object ? copy_accessor(self, each, VIEW_VERTICES, out)
                      : copy_attributes(self, each, out));
    }
    buffer_append_char(out, is_object ? '}' : ']');
    return SCENED_OK;
}

static scened_status copy_extensions(copier *self, const cJSON *extensions, place at) {
    size_t start = put_object(at.out, "extensions");
    at.is_in_extension = true;
    for (const cJSON *each = extensions->child; each && each->string; each = each->next) {
        if (!is_copied_extension(at.section, each->string)) {
            drop_extension(self, each->string);
            continue;
        }
        json_write_member(at.out, each->string);
        TRY(copy_value(self, each, at));
        TRY(document_use(self->whole, each->string, gltf_requires(self->file, each->string)));
    }
    put_end(at.out, start, '}');
    return SCENED_OK;
}

static scened_status copy_reference(copier *self, const cJSON *member, gltf_section target,
                                    place at) {
    uint32_t index, copy;
    scened_status status = gltf_check_index(self->file, member, member->string, target, &index);
    if (status != SCENED_OK && at.section != GLTF_MESHES) {
        WARN(self, "a %s was left out: %s", target == GLTF_SAMPLERS ? "sampler" : "texture",
             self->error->message);
        *at.is_whole &= target == GLTF_SAMPLERS;
        return SCENED_OK;
    }
    TRY(status);
    TRY(copy_item(self, target, index, &copy));
    put_index(at.out, member->string, copy);
    *at.is_whole &= copy != GLTF_NONE;
    return SCENED_OK;
}

/// All of a file's variants come along, in its order, when the first is needed.
static scened_status list_variants(copier *self) {
    const cJSON *each;
    TRY(gltf_read_first(self->file,
                        gltf_extension(self->file->from->json, "KHR_materials_variants"),
                        "variants", &each));
    for (uint32_t copy; each; each = each->next) {
        TRY(document_add_variant(self->whole, gltf_name(each), &copy));
        if (!ARRAY_PUSH(self->variants, copy))
            return FAIL_MEMORY(self->error);
    }
    return SCENED_OK;
}

/// Copies the list of the variants that a material is for.
static scened_status copy_variants(copier *self, const cJSON *list, buffer *out) {
    if (self->variants.count == 0)
        TRY(list_variants(self));
    buffer_append_char(out, '[');
    for (const cJSON *each = list->child; each; each = each->next) {
        if (gltf_index_in(each) >= self->variants.count) {
            WARN(self, "%s", "a variant that the file does not list was left out");
            continue;
        }
        json_write_separator(out);
        json_write_int(out, self->variants.items[gltf_index_in(each)]);
    }
    buffer_append_char(out, ']');
    return SCENED_OK;
}

static scened_status copy_member(copier *self, const cJSON *member, place at) {
    if (is_key(member, "extensions"))
        return copy_extensions(self, member, at);
    for (size_t i = 0; i < COUNT_OF(references); i++)
        if (references[i].section == at.section && is_key(member, references[i].key))
            return copy_reference(self, member, references[i].target, at);
    bool is_in_primitive = at.section == GLTF_MESHES && !at.is_in_extension;
    if (is_in_primitive && is_key(member, "indices"))
        return copy_accessor(self, member, VIEW_INDICES, at.out);

    size_t start = at.out->size;
    json_write_member(at.out, member->string);
    if (is_key(member, "extras")) {
        json_write_value(at.out, member);
        return SCENED_OK;
    }
    if (is_in_primitive && (is_key(member, "attributes") || is_key(member, "targets")))
        return copy_attributes(self, member, at.out);
    if (at.section == GLTF_MESHES && at.is_in_extension && is_key(member, "variants"))
        return copy_variants(self, member, at.out);
    bool is_whole = true;
    if (at.section == GLTF_MATERIALS && json_get(member, "index"))
        at.is_whole = &is_whole;
    TRY(copy_value(self, member, at));
    if (!is_whole)
        at.out->size = start;
    return SCENED_OK;
}

static scened_status copy_members(copier *self, const cJSON *object, place at) {
    for (const cJSON *each = object->child; each; each = each->next)
        if (!cJSON_IsNull(each))
            TRY(copy_member(self, each, at));
    buffer_append_char(at.out, '}');
    return SCENED_OK;
}

static scened_status copy_value(copier *self, const cJSON *value, place at) {
    if (cJSON_IsObject(value)) {
        buffer_append_char(at.out, '{');
        return copy_members(self, value, at);
    }
    if (!cJSON_IsArray(value)) {
        json_write_value(at.out, value);
        return SCENED_OK;
    }
    buffer_append_char(at.out, '[');
    for (const cJSON *each = value->child; each; each = each->next) {
        json_write_separator(at.out);
        TRY(copy_value(self, each, at));
    }
    buffer_append_char(at.out, ']');
    return SCENED_OK;
}

/// No item refers to another of its own section, so it is the only one open there.
static scened_status write_item(copier *self, gltf_section section, uint32_t index,
                                uint32_t *copy) {
    if (section == GLTF_IMAGES)
        return write_image(self, index, copy);
    if (section == GLTF_VIEWS)
        return write_view(self, index, copy);
    size_t start = self->whole->output.sections[section].size;
    bool is_whole = true;
    place at = {section, false, document_open(self->whole, section, copy), &is_whole};
    TRY(copy_members(self, gltf_item(self->file, section, index), at));
    if (!is_whole) {
        at.out->size = start;
        self->whole->output.counts[section]--;
        *copy = GLTF_NONE;
    }
    return SCENED_OK;
}

static scened_status copy_item(copier *self, gltf_section section, uint32_t index, uint32_t *copy) {
    copy_record *record;
    TRY(find_record(self, section, index, &record));
    if (!record->is_done) {
        *record = (copy_record){.is_done = true, .copy = GLTF_NONE};
        TRY(gltf_within(self->file, gltf_section_names[section], index,
                        write_item(self, section, index, &record->copy)));
    }
    *copy = record->copy;
    return SCENED_OK;
}

static scened_status write_mesh(copier *self, uint32_t mesh, uint32_t *copy) {
    TRY(gltf_check_packing(self->file, mesh));
    if (gltf_requires(self->file, "KHR_mesh_quantization"))
        TRY(document_use(self->whole, "KHR_mesh_quantization", true));
    return write_item(self, GLTF_MESHES, mesh, copy);
}

/// Gives GLTF_NONE, and a warning, for a mesh that cannot be decoded.
static scened_status copy_mesh(copier *self, uint32_t mesh, uint32_t *copy) {
    copy_record *record;
    TRY(find_record(self, GLTF_MESHES, mesh, &record));
    if (!record->is_done) {
        begin_attempt(self);
        scened_status status = write_mesh(self, mesh, copy);
        *record = (copy_record){true, status == SCENED_OK ? *copy : GLTF_NONE};
        TRY(end_attempt(self, status, GLTF_MESHES, mesh));
    }
    *copy = record->copy;
    return SCENED_OK;
}

// ---- Skins -------------------------------------------------------------------------------------

static int compare_indices(uint32_t a, uint32_t b) {
    return (a > b) - (a < b);
}

static const char *name_of(const exporter *self, uint32_t node) {
    const part *name = self->plan->nodes.items[node].parts[PART_NAME];
    return name ? part_text(name, 0) : "";
}

static int compare_claims(const void *first, const void *second) {
    const claim *a = first, *b = second;
    if (a->load != b->load)
        return a->load < b->load ? -1 : 1;
    return a->gltf_node != b->gltf_node ? compare_indices(a->gltf_node, b->gltf_node)
                                        : compare_indices(a->node, b->node);
}

/// Stands for one content under one holder. After a reimport, a holder may have nodes of several.
static uint64_t load_of(uint32_t holder, const blob_hash *content) {
    uint64_t start = 0;
    if (content)
        memcpy(&start, content, sizeof start);
    return start ^ holder;
}

/// For the file that is being copied.
static claim claim_to(const copier *self, uint32_t holder, uint32_t gltf_node, uint32_t node) {
    const blob *kept = self->file->from->kept;
    return (claim){load_of(holder, kept ? &kept->hash : NULL), gltf_node, node};
}

static scened_status claim_aliases(const exporter *self, uint32_t node, const char *json,
                                   claim_list *claims) {
    cJSON *aliases;
    TRY(json_parse_value(json, &aliases, self->error));
    bool has_memory = true;
    blob_hash hash;
    for (const cJSON *each = aliases->child; each; each = each->next)
        if (each->string && blob_hash_parse(each->string, &hash))
            has_memory &= ARRAY_PUSH(*claims, (claim){load_of(self->nodes[node].holder, &hash),
                                                      gltf_index_in(each), node});
    cJSON_Delete(aliases);
    return has_memory ? SCENED_OK : FAIL_MEMORY(self->error);
}

static scened_status claim_node(const exporter *self, uint32_t node, claim_list *claims) {
    uint32_t holder = self->nodes[node].holder;
    part *const *parts = self->plan->nodes.items[node].parts;
    const blob *own = content_blob(parts[PART_CONTENT]);
    const blob *held =
        holder == 0 && self->options->content_above && self->nodes[0].gltf_node != GLTF_NONE
            ? self->options->content_above
            : content_blob(self->plan->nodes.items[holder].parts[PART_CONTENT]);
    const char *aliases = props_find(parts[PART_PROPS], GLTF_ALIASES);
    // A node that was given a mesh from another file is still moved by its holder's clips.
    bool is_swapped = own && held && strcmp(own->name, held->name) != 0 && !aliases &&
                      props_find(parts[PART_PROPS], "asset");
    const blob *content = own && !is_swapped ? own : held;
    if (!ARRAY_PUSH(*claims, (claim){load_of(holder, content ? &content->hash : NULL),
                                     self->nodes[node].gltf_node, node}))
        return FAIL_MEMORY(self->error);
    return aliases ? claim_aliases(self, node, aliases, claims) : SCENED_OK;
}

static scened_status gather_claims(const exporter *self, claim_list *claims) {
    for (uint32_t i = 0; i < self->plan->nodes.count; i++)
        if (self->nodes[i].gltf_node != GLTF_NONE)
            TRY(claim_node(self, i, claims));
    if (claims->items)
        qsort(claims->items, claims->count, sizeof(claim), compare_claims);
    return SCENED_OK;
}

/// Ancestors come first in an image, so the later of two nodes is never above the other.
static uint32_t common_ancestor(const export_node *nodes, uint32_t a, uint32_t b) {
    while (a != b) {
        uint32_t *later = a > b ? &a : &b;
        assert(nodes[*later].parent < *later);
        *later = nodes[*later].parent;
    }
    return a;
}

/// The place of the first claim that does not come before `wanted`.
static size_t find_claim(const copier *self, claim wanted) {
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
static uint32_t find_joint(const copier *self, uint32_t mesh, uint32_t gltf_node) {
    const export_node *nodes = self->whole->nodes;
    const claim *claims = self->claims.items,
                wanted = claim_to(self, nodes[mesh].holder, gltf_node, mesh);
    size_t low = find_claim(self, wanted);
    uint32_t best = GLTF_NONE;
    for (size_t i = low ? low - 1 : 0; i <= low && i < self->claims.count; i++)
        if (claims[i].load == wanted.load && claims[i].gltf_node == gltf_node &&
            (best == GLTF_NONE ||
             common_ancestor(nodes, mesh, claims[i].node) > common_ancestor(nodes, mesh, best)))
            best = claims[i].node;
    return best;
}

/// False unless every joint is there, and all are under one node as glTF requires.
static bool write_joints(copier *self, const file_use *use, const cJSON *skin) {
    const export_node *nodes = self->whole->nodes;
    scened_scene *scratch = self->whole->plan->scratch;
    image_show(self->whole->plan, &self->whole->plan->nodes.items[nodes[use->node].holder]);
    if (!use->kept && origin_holds_file(scratch, SCENED_ROOT) &&
        strcmp(origin_asset(scratch, SCENED_ROOT), use->asset) != 0)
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
static scened_status copy_skin(copier *self, const file_use *use, const cJSON *original) {
    bool fits = gltf_index_in(json_get(original, "skin")) == use->skin &&
                use->skin < self->file->lists[GLTF_SKINS].count;
    const cJSON *skin = fits ? gltf_item(self->file, GLTF_SKINS, use->skin) : NULL;
    self->skin.size = 0;
    if (skin)
        TRY(gltf_check_item(self->file, GLTF_SKINS, use->skin));
    if (!skin || !write_joints(self, use, skin)) {
        warnings_add(self->whole->warnings, "node \"%.100s\": its skin was left out: %s",
                     name_of(self->whole, use->node),
                     skin ? "its joints are not all with it" : "the file does not give it one");
        return SCENED_OK;
    }
    const cJSON *matrices = gltf_field(skin, "inverseBindMatrices");
    if (matrices)
        TRY(copy_accessor(self, matrices, VIEW_OTHER, &self->skin));
    if (cJSON_IsString(json_get(skin, "name")))
        put_field(&self->skin, skin, "name");
    put_field(&self->skin, skin, "extras");
    drop_extensions(self, skin, NULL);
    if (!buffer_text(&self->skin))
        return FAIL_MEMORY(self->error);
    uint32_t *copy = &self->whole->nodes[use->node].skin;
    if (self->last_skin.data && strcmp(self->skin.data, self->last_skin.data) == 0) {
        *copy = self->whole->output.counts[GLTF_SKINS] - 1;
        return SCENED_OK;
    }
    buffer *out = document_open(self->whole, GLTF_SKINS, copy), written = self->skin;
    buffer_append(out, written.data, written.size);
    buffer_append_char(out, '}');
    self->skin = self->last_skin;
    self->last_skin = written;
    return SCENED_OK;
}

// ---- Nodes with meshes -------------------------------------------------------------------------

/// Keeps a value until its node is written, and gives where.
static size_t carry(copier *self, const cJSON *value) {
    buffer *carried = &self->whole->carried;
    if (!value)
        return 0;
    buffer_append_char(carried, '\0');
    size_t start = carried->size;
    json_write_value(carried, value);
    return start;
}

static scened_status carry_instances(copier *self, const cJSON *original, export_node *node) {
    buffer *carried = &self->whole->carried;
    const cJSON *attributes = gltf_instance_attributes(original);
    if (!cJSON_IsObject(attributes) || !attributes->child)
        return SCENED_OK;
    buffer_append_char(carried, '\0');
    size_t start = carried->size;
    buffer_append_text(carried, "{\"attributes\":{");
    for (const cJSON *each = attributes->child; each; each = each->next)
        TRY(copy_accessor(self, each, VIEW_OTHER, carried));
    buffer_append_text(carried, "}}");
    node->instances = start;
    return document_use(self->whole, "EXT_mesh_gpu_instancing", false);
}

static scened_status copy_model(copier *self, const file_use *use) {
    const gltf *file = self->file;
    export_node *node = &self->whole->nodes[use->node];
    if (use->mesh >= file->lists[GLTF_MESHES].count)
        return FAIL(self->error, SCENED_NOT_FOUND,
                    "the prop \"mesh\" must be the index of one of its %" PRIu32 " meshes",
                    file->lists[GLTF_MESHES].count);
    TRY(copy_mesh(self, use->mesh, &node->mesh));
    const cJSON *original = node->gltf_node < file->lists[GLTF_NODES].count
                                ? gltf_item(file, GLTF_NODES, node->gltf_node)
                                : NULL;
    if (gltf_index_in(json_get(original, "mesh")) != use->mesh)
        original = NULL;
    if (node->mesh == GLTF_NONE)
        return SCENED_OK;
    node->source_mesh = use->mesh;
    node->weights = carry(self, gltf_field(original, "weights"));
    begin_attempt(self);
    scened_status status = carry_instances(self, original, node);
    if (status != SCENED_OK)
        error_add_context(self->error, "only its instances");
    TRY(end_attempt(self, status, GLTF_NODES, node->gltf_node));
    if (use->skin == GLTF_NONE)
        return SCENED_OK;
    begin_attempt(self);
    return end_attempt(self, copy_skin(self, use, original), GLTF_SKINS, use->skin);
}

// ---- Clips -------------------------------------------------------------------------------------

/// As when a clip plays, the name decides between nodes that claim one index, and then the order.
static uint32_t find_target(const copier *self, uint32_t holder, uint32_t gltf_node) {
    const char *name = gltf_name(gltf_item(self->file, GLTF_NODES, gltf_node));
    uint32_t first = GLTF_NONE;
    claim wanted = claim_to(self, holder, gltf_node, 0);
    for (size_t i = find_claim(self, wanted); i < self->claims.count; i++) {
        const claim *each = &self->claims.items[i];
        if (each->load != wanted.load || each->gltf_node != gltf_node)
            break;
        if (strcmp(name_of(self->whole, each->node), name) == 0)
            return each->node;
        first = first == GLTF_NONE ? each->node : first;
    }
    return first;
}

/// Gives why a channel cannot come along, or else NULL and the node that it moves in the export.
static const char *find_channel_target(const copier *self, uint32_t holder, const cJSON *target,
                                       uint32_t *index) {
    const gltf *file = self->file;
    const char *path = cJSON_GetStringValue(json_get(target, "path"));
    uint32_t gltf_node = gltf_index_in(json_get(target, "node"));
    bool is_morph = path && strcmp(path, "weights") == 0;
    if (gltf_node >= file->lists[GLTF_NODES].count || !path ||
        !gltf_is_listed(gltf_channel_paths, path))
        return "they move no node";
    uint32_t found = find_target(self, holder, gltf_node);
    const export_node *node = found == GLTF_NONE ? NULL : &self->whole->nodes[found];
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
static scened_status copy_channel(copier *self, const cJSON *channel, uint32_t node, uint32_t count,
                                  buffer *channels) {
    const gltf_list *samplers = &self->file->samplers;
    uint32_t index = gltf_index_in(json_get(channel, "sampler"));
    const cJSON *sampler = index < samplers->count ? samplers->items[index] : NULL;
    const char *between = "";
    TRY(gltf_require(self->file, sampler, "input"));
    TRY(gltf_require(self->file, sampler, "output"));
    TRY(gltf_read_text(self->file, sampler, "interpolation", &between));
    buffer *out = &self->samplers;
    json_write_separator(out);
    buffer_append_text(out, "{\"interpolation\":");
    json_write_string(out, gltf_is_listed(gltf_interpolations, between) ? between : "LINEAR");
    TRY(copy_accessor(self, json_get(sampler, "input"), VIEW_OTHER, out));
    TRY(copy_accessor(self, json_get(sampler, "output"), VIEW_OTHER, out));
    put_field(out, sampler, "extras");
    buffer_append_char(out, '}');
    drop_extensions(self, sampler, NULL);

    out = channels;
    json_write_separator(out);
    buffer_append_char(out, '{');
    put_index(out, "sampler", count);
    put_field(out, channel, "extras");
    buffer_append_text(out, ",\"target\":{");
    put_index(out, "node", node);
    put_field(out, json_get(channel, "target"), "path");
    buffer_append_text(out, "}}");
    return SCENED_OK;
}

/// The copy is opened at the first channel that can come along.
static scened_status copy_clip(copier *self, uint32_t holder, uint32_t index) {
    const cJSON *animation = gltf_item(self->file, GLTF_ANIMATIONS, index), *channel;
    TRY(gltf_open_clip(self->file, animation, &channel));
    buffer *out = NULL;
    self->samplers.size = 0;
    uint32_t count = 0, lost = 0, node, copy;
    const char *cause = NULL;
    for (; channel; channel = channel->next) {
        const cJSON *target = json_get(channel, "target");
        drop_extensions(self, channel, NULL);
        drop_extensions(self, target, NULL);
        const char *fault = find_channel_target(self, holder, target, &node);
        if (fault) {
            cause = fault;
            lost++;
            continue;
        }
        if (!out) {
            out = document_open(self->whole, GLTF_ANIMATIONS, &copy);
            put_field(out, animation, "name");
            put_field(out, animation, "extras");
            put_list(out, "channels");
        }
        TRY(copy_channel(self, channel, node, count++, out));
    }
    if (lost > 0)
        WARN(self,
             "%" PRIu32 " of the %" PRIu32 " channels of animations[%" PRIu32
             "], \"%.100s\", were left out: %s",
             lost, lost + count, index, gltf_name(animation), cause);
    if (!out)
        return SCENED_OK;
    buffer_append_text(out, "],\"samplers\":[");
    buffer_append(out, self->samplers.data, self->samplers.size);
    buffer_append_text(out, "]}");
    drop_extensions(self, animation, NULL);
    return self->samplers.failed ? FAIL_MEMORY(self->error) : SCENED_OK;
}

// ---- The rest of a file that a node holds ------------------------------------------------------

/// Gives where the name of a camera or a light is carried, which no prop holds.
static size_t carry_optics(copier *self, gltf_section section, const cJSON *index) {
    const gltf *file = self->file;
    if (gltf_index_in(index) >= file->lists[section].count)
        return 0;
    const cJSON *item = gltf_item(file, section, gltf_index_in(index));
    drop_extensions(self, item, NULL);
    return cJSON_IsString(json_get(item, "name")) ? carry(self, json_get(item, "name")) : 0;
}

static void visit_nodes(copier *self, uint32_t holder) {
    static const char *const kept[] = {"KHR_lights_punctual", "KHR_node_visibility",
                                       "EXT_mesh_gpu_instancing", NULL};
    const gltf *file = self->file;
    claim wanted = claim_to(self, holder, 0, 0);
    for (size_t i = find_claim(self, wanted); i < self->claims.count; i++) {
        const claim *each = &self->claims.items[i];
        if (each->load != wanted.load || each->gltf_node >= file->lists[GLTF_NODES].count)
            break;
        const cJSON *original = gltf_item(file, GLTF_NODES, each->gltf_node);
        export_node *node = &self->whole->nodes[each->node];
        drop_extensions(self, original, kept);
        node->camera_name = carry_optics(self, GLTF_CAMERAS, json_get(original, "camera"));
        node->light_name = carry_optics(
            self, GLTF_LIGHTS, json_get(gltf_extension(original, "KHR_lights_punctual"), "light"));
    }
}

static scened_status copy_held(copier *self, uint32_t holder) {
    static const char *const kept[] = {"KHR_lights_punctual", "KHR_materials_variants", NULL};
    const gltf *file = self->file;
    const cJSON *about = json_get(file->from->json, "asset");
    drop_extensions(self, file->from->json, kept);
    drop_extensions(self, about, NULL);
    if (gltf_field(about, "copyright") || gltf_field(about, "extras"))
        WARN(self, "%s", "the copyright or the extras of its \"asset\" were left out");
    for (uint32_t i = 0; i < file->lists[GLTF_SCENES].count; i++)
        drop_extensions(self, gltf_item(file, GLTF_SCENES, i), NULL);
    visit_nodes(self, holder);
    // Each copy of a figure has its own channels, and a crowd's would leave no room for the rest.
    if (self->has_clips &&
        self->whole->output.sections[GLTF_ANIMATIONS].size > self->whole->options->max_size / 4) {
        WARN(self, "%s",
             "the clips of its later copies were left out, for lack of room in --max-reply");
        return SCENED_OK;
    }
    self->has_clips = file->lists[GLTF_ANIMATIONS].count > 0;
    for (uint32_t i = 0; i < file->lists[GLTF_ANIMATIONS].count; i++) {
        TRY(document_check(self->whole, self->whole->carried.size));
        begin_attempt(self);
        TRY(end_attempt(self, copy_clip(self, holder, i), GLTF_ANIMATIONS, i));
    }
    return SCENED_OK;
}

// ---- Files -------------------------------------------------------------------------------------

/// Moves `*next` past the uses of one file, or leaves it at the one that failed.
static scened_status copy_uses(copier *self, const file_use **next, const file_use *end) {
    for (; *next < end; ++*next) {
        TRY(document_check(self->whole, self->whole->carried.size));
        TRY((*next)->is_holder ? copy_held(self, (*next)->node) : copy_model(self, *next));
    }
    return SCENED_OK;
}

static void copier_free(copier *self) {
    for (gltf_section section = 0; section < GLTF_SECTIONS; section++)
        free(self->records[section]);
    free(self->recent.items);
    free(self->variants.items);
    buffer_free(&self->skin);
    buffer_free(&self->last_skin);
    buffer_free(&self->samplers);
}

/// Two contents of one path are two files.
static int compare_files(const file_use *a, const file_use *b) {
    int order = strcmp(a->asset, b->asset);
    return order ? order : kept_compare(a->kept, b->kept);
}

static scened_status copy_file(exporter *self, claim_list claims, const file_use **next) {
    scened_error *error = self->error;
    const file_use *end = *next;
    while (end < self->uses.items + self->uses.count && compare_files(end, *next) == 0)
        end++;
    cJSON *asset;
    TRY(json_parse_value((*next)->asset, &asset, error));
    source from = {.folder = self->options->folder, .max_file = self->options->max_file};
    gltf file = {0};
    copier work = {.whole = self, .error = error, .file = &file, .claims = claims};
    scened_status status = (*next)->kept ? source_read_kept(&from, (*next)->kept, error)
                                         : source_read(&from, asset->valuestring, error);
    if (status == SCENED_OK && gltf_open(&file, &from, error) != SCENED_OK)
        status = source_blame(&from, error);
    if (status == SCENED_OK) {
        if (copy_uses(&work, next, end) != SCENED_OK)
            status = source_blame(&from, error);
    } else if ((*next)->is_holder) {
        warnings_add(self->warnings, "node \"%.100s\": its clips, if any, were left out: %s",
                     name_of(self, (*next)->node), error->message);
        *next = end;
        status = SCENED_OK;
    }
    copier_free(&work);
    gltf_close(&file);
    source_free(&from);
    cJSON_Delete(asset);
    return status;
}

/// The meshes of a file come before its clips, which may morph them.
static int compare_uses(const void *first, const void *second) {
    const file_use *a = first, *b = second;
    int order = compare_files(a, b);
    order = order ? order : a->is_holder - b->is_holder;
    return order ? order : compare_indices(a->node, b->node);
}

scened_status export_files(exporter *self) {
    if (self->uses.count == 0)
        return SCENED_OK;
    qsort(self->uses.items, self->uses.count, sizeof(file_use), compare_uses);
    claim_list claims = {0};
    scened_status status = gather_claims(self, &claims);
    const file_use *next = self->uses.items;
    while (status == SCENED_OK && next < self->uses.items + self->uses.count)
        if ((status = copy_file(self, claims, &next)) != SCENED_OK)
            error_add_context(self->error, "node \"%.100s\"", name_of(self, next->node));
    free(claims.items);
    if (status == SCENED_OK && !buffer_text(&self->carried))
        return FAIL_MEMORY(self->error);
    return status;
}
