// Cameras and lights, from glTF to props and back. Each function appends keys to an open object.
#ifndef SERVER_ASSETS_GLTF_OPTICS_H
#define SERVER_ASSETS_GLTF_OPTICS_H

#include "server/assets/gltf.h"

scened_status gltf_camera_to_props(const cJSON *camera, buffer *props, scened_error *error);
scened_status gltf_light_to_props(const cJSON *light, buffer *props, scened_error *error);

/// The props that the two below read. Each list ends with NULL.
extern const char *const gltf_camera_props[], *const gltf_light_props[];

/// A prop that glTF would not allow gives way to its default.
void gltf_camera_from_props(const cJSON *props, buffer *camera);
void gltf_light_from_props(const cJSON *props, buffer *light);

/// Whether glTF has this kind of light, as gltf_light_from_props() needs.
bool gltf_has_light_for(const cJSON *props);

#endif
