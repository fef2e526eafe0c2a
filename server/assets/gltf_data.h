// The binary side of a glTF file: buffers, the views into them, and the accessors into those.
//
// Opening checks every range, but a buffer is read only when its bytes are first asked for.
#ifndef SERVER_ASSETS_GLTF_DATA_H
#define SERVER_ASSETS_GLTF_DATA_H

#include "server/assets/gltf.h"

/// Of all that is decompressed or turned into floats from one file, whose own size does not bound
/// that.
#define GLTF_MAX_DECODED ((size_t)1 << 30)

typedef enum gltf_component {
    GLTF_INT8 = 5120,
    GLTF_UINT8 = 5121,
    GLTF_INT16 = 5122,
    GLTF_UINT16 = 5123,
    GLTF_UINT32 = 5125,
    GLTF_FLOAT = 5126,
} gltf_component;

/// Elements at even steps in a view.
typedef struct gltf_run {
    uint32_t view; ///< Or GLTF_NONE.
    size_t offset, count, size, stride;
} gltf_run;

typedef struct gltf_accessor {
    gltf_component component;
    size_t width; ///< The components in an element.
    bool is_normalized;
    gltf_run elements;                      ///< Zeros if there is no view.
    gltf_run sparse_indices, sparse_values; ///< Their count is 0 unless it is sparse.

    // Once it is decoded.
    float *floats;  ///< Whoever takes them sets this to NULL.
    bool is_finite; ///< All of them are.
    float largest;
} gltf_accessor;

// For gltf_open() and gltf_close().
scened_status gltf_data_open(gltf *self, scened_error *error);
scened_status gltf_open_buffer(gltf *self, uint32_t index, scened_error *error);
scened_status gltf_open_view(gltf *self, uint32_t index, scened_error *error);
scened_status gltf_open_accessor(gltf *self, uint32_t index, scened_error *error);
void gltf_data_close(gltf *self);

/// The bytes last until the file is closed.
scened_status gltf_read_view(gltf *self, uint32_t view, byte_span *bytes, scened_error *error);

/// Fills in the `floats` of an accessor.
scened_status gltf_decode(gltf *self, uint32_t accessor, scened_error *error);

/// The parts of a primitive that give it its form.
typedef enum gltf_part {
    GLTF_INDICES,
    GLTF_POSITIONS,
    GLTF_JOINTS,
    GLTF_WEIGHTS,
    GLTF_PARTS,
} gltf_part;

/// Decodes a part of a primitive, from its accessor or from Draco. Gives NULL if it has none.
scened_status gltf_decode_part(gltf *self, const cJSON *primitive, gltf_part part,
                               const gltf_accessor **decoded, scened_error *error);

/// Fails unless all the bytes of a mesh can be unpacked.
scened_status gltf_check_packing(gltf *self, uint32_t mesh, scened_error *error);

/// What a stored component stands for, which differs if the accessor is normalised.
double gltf_component_value(const gltf_accessor *accessor, double stored);

#endif
