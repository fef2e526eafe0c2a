// What the three files of a glTF export share.
//
//   export.c           surveys the nodes, so that each has an index, and in the end writes them.
//   export_files.c     copies their meshes, skins and clips from the files that they came from.
//   export_document.c  keeps the document that both write to, and makes the built-in shapes.
#ifndef SERVER_ASSETS_EXPORT_H
#define SERVER_ASSETS_EXPORT_H

#include "server/assets/assets.h"
#include "server/assets/props.h"

typedef enum view_use {
    VIEW_OTHER,
    VIEW_VERTICES = 34962,
    VIEW_INDICES = 34963,
} view_use;

/// A glTF document as it is put together: each section as JSON text, and one buffer.
typedef struct document {
    buffer sections[GLTF_SECTIONS];
    uint32_t counts[GLTF_SECTIONS];
    buffer binary;
    text_list extensions, required_extensions;
    text_list variants; ///< Those of KHR_materials_variants.
} document;

/// One for each node of the image. Its relatives are indices there, or GLTF_NONE.
typedef struct export_node {
    uint32_t parent, next_sibling;
    uint32_t holder;    ///< The nearest node at or above it that holds a file, or else the top.
    uint32_t gltf_node; ///< In that file.
    uint32_t index;     ///< In the export. If it is split, its outer half comes just before.
    bool is_split;
    bool is_rebased;      ///< Its transform in the export is not the one that it has in the scene.
    uint32_t mesh, skin;  ///< In the export.
    uint32_t source_mesh; ///< The index that its mesh had in its file.
    /// Where in `carried` each of these starts, or 0 if it has none.
    size_t weights, instances, camera_name, light_name;
} export_node;

/// A node whose mesh is in a file, or that holds a file and so has its clips.
typedef struct file_use {
    const char *asset; ///< As JSON.
    blob *kept;        ///< Or NULL, for the file as it is now.
    bool is_holder;
    uint32_t node, mesh, skin;
} file_use;

/// What glTF has no place for: any field, or one of three things that only some nodes lose.
#define MAX_LOSSES (FIELD_COUNT + 3)

typedef struct exporter {
    scene_image *plan;
    const gltf_export_options *options;
    warning_list *warnings; ///< For all that is left out.
    scened_error *error;
    document output;

    // From the survey.
    export_node *nodes;
    uint32_t next_index;
    ARRAY(file_use) uses;
    ARRAY(struct shape_use) shapes;
    struct loss {
        size_t count;
        const char *field, *first_name;
    } losses[MAX_LOSSES];
    buffer carried; ///< Pieces of JSON from the files, each after a NUL.

    // The node that is being shown.
    uint32_t shown;
    transform_form form;
    scened_node_info info;
    const cJSON *props;
} exporter;

// ---- export_files.c ----------------------------------------------------------------------------

/// Opens each file in turn, and fills in the `mesh`, `skin` and so on of the nodes that use it.
scened_status export_files(exporter *self);

// ---- export_document.c -------------------------------------------------------------------------

/// Refuses if memory has run out, if `extra` more bytes of data would make the document too large,
/// or if nobody waits for it any more.
scened_status document_check(const exporter *self, size_t extra);

/// Opens the next object of a section, and gives the text to write its keys to. Close it before the
/// next one of that section.
buffer *document_open(exporter *self, gltf_section section, uint32_t *index);

/// Copies the elements of a run into a view of their own. `bytes` is the view that the run is in.
scened_status document_add_view(exporter *self, const char *bytes, const gltf_run *run,
                                view_use use, uint32_t *view);

/// `bytes` is of a known type, and `original`, which has its name and its extras, may be NULL.
scened_status document_add_image(exporter *self, byte_span bytes, const cJSON *original,
                                 uint32_t *image);

scened_status document_use(exporter *self, const char *extension, bool is_required);

/// Gives the index of the material variant called `name`. Files that have the same name share it.
scened_status document_add_variant(exporter *self, const char *name, uint32_t *variant);

/// Takes back the items and the extensions that were added since `mark` was copied from it.
void document_rewind(document *self, const document *mark);

/// Adds the shapes, which are gathered first so that equal ones can share what is written.
scened_status document_add_shapes(exporter *self);

/// Notes the shape of the node that is being shown. Its mesh will be stored in `*mesh`.
scened_status document_note_shape(exporter *self, uint32_t *mesh);

scened_status document_write(const exporter *self, buffer *out);
void document_free(exporter *self);

/// The media type of a picture by its first bytes, or NULL.
const char *image_type(byte_span bytes);

/// Writes the "min" and "max" of an accessor of `count` finite elements, at least one, of up to
/// three numbers each.
void put_range(buffer *out, const float *values, size_t count, size_t width);

#endif
