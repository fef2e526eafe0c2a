#include "server/assets/gltf_shapes.h"

#include "protocol/support/math3d.h"
#include "server/assets/color.h"
#include "server/assets/shapes.h"
#include "server/assets/sharing.h"

#include <stdlib.h>

const char *const gltf_shape_props[] = {"shape", "hole",      "color",     "opacity", "image",
                                        "unlit", "roughness", "metalness", NULL};

// Both are compared as lists of doubles.

typedef struct geometry {
    double kind, hole;
    scened_box bounds;
} geometry;

typedef struct surface {
    double color[4], roughness, metalness, is_unlit, is_two_sided;
} surface;

typedef struct shape_use {
    geometry form;
    surface look;
    char *image; ///< Or NULL.
    uint32_t material, *mesh;
} shape_use;

void gltf_shapes_free(gltf_shapes *self) {
    for (size_t i = 0; i < self->uses.count; i++)
        free(self->uses.items[i].image);
    free(self->uses.items);
}

scened_status gltf_shapes_add(gltf_shapes *self, gltf_output *output, const char *node_name,
                              const cJSON *props, const scened_box *bounds, uint32_t *mesh,
                              scened_error *error) {
    shape_kind kind = shape_kind_of(json_get(props, "shape"));
    scened_box box = bounds ? *bounds : SHAPE_UNIT_BOUNDS;
    if (kind == SHAPE_KINDS || !vec3_fits_float(box.min) || !vec3_fits_float(box.max)) {
        warnings_add(output->warnings, "node \"%.100s\": its shape was left out: %s", node_name,
                     kind == SHAPE_KINDS ? "it is not a known one" : "it is too large");
        return SCENED_OK;
    }
    const char *image = cJSON_GetStringValue(json_get(props, "image"));
    shape_use use = {
        .form = {kind, kind == SHAPE_RING ? shape_fraction(props, "hole", SHAPE_DEFAULT_HOLE) : 0,
                 box},
        .look = {.color = {1, 1, 1, shape_fraction(props, "opacity", 1)},
                 .roughness = shape_fraction(props, "roughness", 0.65),
                 .metalness = shape_fraction(props, "metalness", 0),
                 .is_unlit = cJSON_IsTrue(json_get(props, "unlit")),
                 .is_two_sided = kind >= SHAPE_PLANE},
    };
    use.mesh = mesh;
    if (!image)
        color_read(&(cJSON){.type = cJSON_Number, .valuedouble = 0xC9CED8}, use.look.color);
    if (json_get(props, "color") && !color_read(json_get(props, "color"), use.look.color))
        warnings_add(output->warnings,
                     "node \"%.100s\": its color was left out: it is not a known one", node_name);
    if (!ARRAY_RESERVE(self->uses, 1) || (image && !(use.image = strdup(image))))
        return FAIL_MEMORY(error);
    self->uses.items[self->uses.count++] = use;
    return SCENED_OK;
}

// ---- Order -------------------------------------------------------------------------------------

static int compare_doubles(const void *a, const void *b, size_t size) {
    for (const double *x = a, *y = b; size > 0; x++, y++, size -= sizeof *x)
        if (*x != *y)
            return *x < *y ? -1 : 1;
    return 0;
}

static int compare_images(const shape_use *a, const shape_use *b) {
    return a->image && b->image ? strcmp(a->image, b->image) : !b->image - !a->image;
}

static int compare_looks(const void *first, const void *second) {
    const shape_use *a = first, *b = second;
    int order = compare_images(a, b);
    return order ? order : compare_doubles(&a->look, &b->look, sizeof a->look);
}

static int compare_forms(const shape_use *a, const shape_use *b) {
    return compare_doubles(&a->form, &b->form, sizeof a->form);
}

static int compare_meshes(const void *first, const void *second) {
    const shape_use *a = first, *b = second;
    int order = compare_forms(a, b);
    return order ? order : (a->material > b->material) - (a->material < b->material);
}

// ---- Materials ---------------------------------------------------------------------------------

static scened_status read_picture(const source *files, const char *image, buffer *bytes,
                                  scened_error *error) {
    size_t size;
    if (strncmp(image, "data:", strlen("data:")) == 0) {
        TRY(source_read_uri(files, image, bytes, &size, error));
    } else {
        asset_file file;
        TRY(sharing_open(files->folder, image, true, &file, error));
        TRY(source_read_file(&file, bytes, error));
    }
    const char *type = gltf_image_type((byte_span){bytes->data, bytes->size});
    if (!type || (strcmp(type, "image/png") != 0 && strcmp(type, "image/jpeg") != 0))
        return GLTF_FAIL(error, "it is neither PNG nor JPEG");
    return SCENED_OK;
}

static scened_status write_texture(gltf_output *output, const source *files, const char *image,
                                   uint32_t *texture, scened_error *error) {
    buffer bytes = {0};
    uint32_t picture = GLTF_NONE;
    scened_status status = read_picture(files, image, &bytes, error);
    if (status == SCENED_OK) {
        status = gltf_output_add_image(output, (byte_span){bytes.data, bytes.size}, NULL, &picture,
                                       error);
    } else if (status != SCENED_LIMIT) {
        warnings_add(output->warnings, "the image \"%.100s\" was left out: %s", image,
                     error->message);
        status = SCENED_OK;
    }
    buffer_free(&bytes);
    if (picture != GLTF_NONE) {
        buffer *out = gltf_output_open(output, GLTF_TEXTURES, texture);
        gltf_write_index(out, "source", picture);
        buffer_append_char(out, '}');
    }
    return status;
}

static scened_status write_material(gltf_output *output, const surface *look, uint32_t texture,
                                    uint32_t *material, scened_error *error) {
    buffer *out = gltf_output_open(output, GLTF_MATERIALS, material);
    buffer_append_text(out, "\"pbrMetallicRoughness\":{\"baseColorFactor\":");
    json_write_doubles(out, look->color, 4);
    json_write_key(out, "metallicFactor");
    json_write_double(out, look->metalness);
    json_write_key(out, "roughnessFactor");
    json_write_double(out, look->roughness);
    if (texture != GLTF_NONE) {
        buffer_append_text(out, ",\"baseColorTexture\":{");
        gltf_write_index(out, "index", texture);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, '}');
    if (look->color[3] < 1)
        buffer_append_text(out, ",\"alphaMode\":\"BLEND\"");
    if (look->is_two_sided != 0)
        buffer_append_text(out, ",\"doubleSided\":true");
    if (look->is_unlit != 0) {
        buffer_append_text(out, ",\"extensions\":{\"KHR_materials_unlit\":{}}");
        TRY(gltf_output_use(output, "KHR_materials_unlit", false, error));
    }
    buffer_append_char(out, '}');
    return gltf_output_check(output, 0, error);
}

static scened_status write_materials(gltf_shapes *self, gltf_output *output, const source *files,
                                     scened_error *error) {
    shape_use *uses = self->uses.items;
    qsort(uses, self->uses.count, sizeof *uses, compare_looks);
    uint32_t texture = GLTF_NONE, material = GLTF_NONE;
    for (size_t i = 0; i < self->uses.count; i++) {
        if (uses[i].image && (i == 0 || compare_images(&uses[i - 1], &uses[i]) != 0)) {
            texture = GLTF_NONE;
            TRY(write_texture(output, files, uses[i].image, &texture, error));
        }
        if (i == 0 || compare_looks(&uses[i - 1], &uses[i]) != 0)
            TRY(write_material(output, &uses[i].look, texture, &material, error));
        uses[i].material = material;
    }
    return SCENED_OK;
}

// ---- Meshes ------------------------------------------------------------------------------------

/// `width` is 1 for indices, and otherwise the floats of a vertex. It leaves the accessor open.
static scened_status open_accessor(gltf_output *output, const void *data, size_t count,
                                   size_t width, scened_error *error) {
    static const char *const types[] = {[1] = "SCALAR", [2] = "VEC2", [3] = "VEC3"};
    size_t size = width == 1 ? sizeof(uint16_t) : width * sizeof(float);
    uint32_t view, accessor;
    TRY(gltf_output_add_view(output, data,
                             &(gltf_run){.count = count, .size = size, .stride = size},
                             width == 1 ? VIEW_INDICES : VIEW_VERTICES, &view, error));
    buffer *out = gltf_output_open(output, GLTF_ACCESSORS, &accessor);
    gltf_write_index(out, "bufferView", view);
    gltf_write_index(out, "componentType", width == 1 ? GLTF_UINT16 : GLTF_FLOAT);
    gltf_write_index(out, "count", (uint32_t)count);
    json_write_key(out, "type");
    json_write_string(out, types[width]);
    return SCENED_OK;
}

/// Writes four accessors in a row: positions, normals, texture coordinates and indices.
static scened_status write_geometry(gltf_output *output, const geometry *form,
                                    scened_error *error) {
    buffer *out = &output->sections[GLTF_ACCESSORS];
    shape_mesh mesh;
    shape_build((shape_kind)form->kind, &form->bounds, form->hole, &mesh);
    TRY(open_accessor(output, mesh.positions, mesh.vertex_count, 3, error));
    gltf_write_range(out, (const float *)mesh.positions, mesh.vertex_count, 3);
    buffer_append_char(out, '}');
    TRY(open_accessor(output, mesh.normals, mesh.vertex_count, 3, error));
    buffer_append_char(out, '}');
    TRY(open_accessor(output, mesh.uvs, mesh.vertex_count, 2, error));
    buffer_append_char(out, '}');
    TRY(open_accessor(output, mesh.indices, mesh.index_count, 1, error));
    buffer_append_char(out, '}');
    return SCENED_OK;
}

static void write_mesh(gltf_output *output, const shape_use *use, uint32_t positions,
                       uint32_t *mesh) {
    buffer *out = gltf_output_open(output, GLTF_MESHES, mesh);
    json_write_key(out, "name");
    json_write_string(out, shape_names[(size_t)use->form.kind]);
    buffer_append_text(out, ",\"primitives\":[{\"attributes\":{");
    gltf_write_index(out, "POSITION", positions);
    gltf_write_index(out, "NORMAL", positions + 1);
    gltf_write_index(out, "TEXCOORD_0", positions + 2);
    buffer_append_char(out, '}');
    gltf_write_index(out, "indices", positions + 3);
    gltf_write_index(out, "material", use->material);
    buffer_append_text(out, "}]}");
}

scened_status gltf_shapes_write(gltf_shapes *self, gltf_output *output, const source *files,
                                scened_error *error) {
    shape_use *uses = self->uses.items;
    if (!uses)
        return SCENED_OK;
    TRY(write_materials(self, output, files, error));
    qsort(uses, self->uses.count, sizeof *uses, compare_meshes);
    uint32_t positions = 0, mesh = 0;
    for (size_t i = 0; i < self->uses.count; i++) {
        if (i == 0 || compare_forms(&uses[i - 1], &uses[i]) != 0) {
            positions = output->counts[GLTF_ACCESSORS];
            TRY(write_geometry(output, &uses[i].form, error));
        }
        if (i == 0 || compare_meshes(&uses[i - 1], &uses[i]) != 0)
            write_mesh(output, &uses[i], positions, &mesh);
        *uses[i].mesh = mesh;
    }
    return SCENED_OK;
}
