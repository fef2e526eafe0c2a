#include "server/assets/draco/decoder.h"

#include <draco/compression/decode.h>
#include <exception>

struct draco_mesh {
    draco::Mesh decoded;
};

bool draco_is_built_in() {
    return true;
}

scened_status draco_decode(const char *bytes, size_t size, draco_mesh **mesh, scened_error *error) {
    try {
        auto made = std::make_unique<draco_mesh>();
        draco::DecoderBuffer input;
        input.Init(bytes, size);
        draco::Status status = draco::Decoder().DecodeBufferToGeometry(&input, &made->decoded);
        if (!status.ok())
            return scened_fail(error, SCENED_INVALID_ARGUMENT,
                               "its Draco data cannot be decoded (%.100s)", status.error_msg());
        // Left on, Draco would scale some integers, and the accessor says whether to.
        for (int i = 0; i < made->decoded.num_attributes(); i++)
            made->decoded.attribute(i)->set_normalized(false);
        *mesh = made.release();
        return SCENED_OK;
    } catch (const std::exception &) {
        return scened_fail(error, SCENED_INVALID_ARGUMENT,
                           "its Draco data asks for more memory than there is");
    }
}

void draco_free(draco_mesh *mesh) {
    delete mesh;
}

size_t draco_vertex_count(const draco_mesh *mesh) {
    return mesh->decoded.num_points();
}

size_t draco_index_count(const draco_mesh *mesh) {
    return size_t{3} * mesh->decoded.num_faces();
}

void draco_read_indices(const draco_mesh *mesh, float *indices) {
    for (draco::FaceIndex face(0); face < mesh->decoded.num_faces(); ++face)
        for (draco::PointIndex corner : mesh->decoded.face(face))
            *indices++ = static_cast<float>(corner.value());
}

bool draco_read_attribute(const draco_mesh *mesh, uint32_t id, size_t width, float *values) {
    const draco::PointAttribute *found = mesh->decoded.GetAttributeByUniqueId(id);
    if (!found || static_cast<size_t>(found->num_components()) != width ||
        (!found->is_mapping_identity() && found->indices_map_size() < draco_vertex_count(mesh)))
        return false;
    for (draco::PointIndex point(0); point < mesh->decoded.num_points(); ++point, values += width) {
        draco::AttributeValueIndex stored = found->mapped_index(point);
        if (stored.value() >= found->size() || !found->ConvertValue(stored, values))
            return false;
    }
    return true;
}
