#include "server/assets/draco/decoder.h"

#include <draco/compression/decode.h>
#include <exception>

const bool draco_is_built_in = true;

static void read_indices(const draco::Mesh &mesh, float *indices) {
    for (draco::FaceIndex face(0); face < mesh.num_faces(); ++face)
        for (draco::PointIndex corner : mesh.face(face))
            *indices++ = static_cast<float>(corner.value());
}

static bool read_attribute(const draco::Mesh &mesh, const draco_array &array) {
    const draco::PointAttribute *found = mesh.GetAttributeByUniqueId(array.id);
    if (!found || static_cast<size_t>(found->num_components()) != array.width ||
        (!found->is_mapping_identity() && found->indices_map_size() < array.count))
        return false;
    for (draco::PointIndex point(0); point < mesh.num_points(); ++point) {
        draco::AttributeValueIndex stored = found->mapped_index(point);
        if (stored.value() >= found->size() ||
            !found->ConvertValue(stored, array.values + point.value() * array.width))
            return false;
    }
    return true;
}

scened_status draco_decode(const char *bytes, size_t size, draco_array *arrays, size_t count,
                           void *(*allocate)(void *owner, size_t size), void *owner,
                           scened_error *error) try {
    draco::Mesh mesh;
    draco::DecoderBuffer input;
    input.Init(bytes, size);
    draco::Status status = draco::Decoder().DecodeBufferToGeometry(&input, &mesh);
    if (!status.ok())
        return scened_fail(error, SCENED_INVALID_ARGUMENT,
                           "its Draco data cannot be decoded (%.100s)", status.error_msg());
    // Left on, Draco would scale some integers, and the accessor says whether to.
    for (int i = 0; i < mesh.num_attributes(); i++)
        mesh.attribute(i)->set_normalized(false);
    for (draco_array *each = arrays; each < arrays + count; each++) {
        if (!each->name)
            continue;
        each->count = each->width == 1 ? size_t{3} * mesh.num_faces() : mesh.num_points();
        each->values =
            static_cast<float *>(allocate(owner, each->count * each->width * sizeof(float)));
        if (!each->values)
            return error->code;
        if (each->width == 1)
            read_indices(mesh, each->values);
        else if (!read_attribute(mesh, *each))
            return scened_fail(error, SCENED_INVALID_ARGUMENT, "its Draco data has no %s",
                               each->name);
    }
    return SCENED_OK;
} catch (const std::exception &) {
    return scened_fail(error, SCENED_INVALID_ARGUMENT,
                       "its Draco data asks for more memory than there is");
}
