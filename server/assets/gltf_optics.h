// Cameras and lights, from glTF to props and back. Each function appends keys to an open object.
#ifndef SERVER_ASSETS_GLTF_OPTICS_H
#define SERVER_ASSETS_GLTF_OPTICS_H

#include "server/assets/gltf.h"

/// `section` is that of the cameras or of the lights.
scened_status gltf_optics_to_props(gltf *file, gltf_section section, uint32_t index, buffer *props,
                                   scened_error *error);

/// The props that the two below read. Each list ends with NULL.
extern const char *const gltf_camera_props[], *const gltf_light_props[];

// A prop that glTF would not allow gives way to its default. These give the key of one that did, or
// else NULL. `is_loaded` is for a camera that came from glTF, which is infinite unless it has
// "far".
const char *gltf_camera_from_props(const cJSON *props, bool is_loaded, buffer *camera);
const char *gltf_light_from_props(const cJSON *props, buffer *light);

/// Whether glTF has this kind of light, as gltf_light_from_props() needs.
bool gltf_has_light_for(const cJSON *props);

#endif
