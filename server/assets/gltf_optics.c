#include "server/assets/gltf_optics.h"

#include "protocol/json_write.h"
#include "server/assets/color.h"

#include <float.h>
#include <math.h>

// What renderers assume.
#define DEFAULT_NEAR 0.1
#define DEFAULT_FAR 2000
#define DEFAULT_FOV (50 * M_PI / 180)
#define DEFAULT_HEIGHT 2

const char *const gltf_camera_props[] = {"projection", "fov", "height", "aspect",
                                         "near",       "far", NULL};
const char *const gltf_light_props[] = {"kind",           "color",          "intensity", "range",
                                        "innerConeAngle", "outerConeAngle", NULL};

/// NAN stands for a number that is absent.
static void write_number(buffer *out, const char *key, double value) {
    if (!isfinite(value))
        return;
    json_write_key(out, key);
    json_write_double(out, value);
}

static void write_text(buffer *out, const char *key, const char *text) {
    json_write_key(out, key);
    json_write_string(out, text);
}

static bool is_light_kind(const char *kind) {
    return strcmp(kind, "point") == 0 || strcmp(kind, "spot") == 0 ||
           strcmp(kind, "directional") == 0;
}

// ---- Loading -----------------------------------------------------------------------------------

static scened_status copy_number(const cJSON *from, const char *key, double fallback, buffer *props,
                                 const char *prop, scened_error *error) {
    TRY(gltf_read_number(from, key, &fallback, error));
    write_number(props, prop, fallback);
    return SCENED_OK;
}

/// Copies a number of a lens if it is above `low`. Any other would leave the camera blind.
static scened_status copy_above(gltf *file, uint32_t camera, const cJSON *lens, const char *key,
                                double low, buffer *props, const char *prop, scened_error *error) {
    double value = NAN;
    TRY(gltf_read_number(lens, key, &value, error));
    if (value <= low)
        GLTF_WARN(file, GLTF_CAMERAS, camera, "\"%s\" must be above %g, so it is ignored", key,
                  low);
    else
        write_number(props, prop, value);
    return SCENED_OK;
}

static scened_status camera_to_props(gltf *file, uint32_t index, buffer *props,
                                     scened_error *error) {
    const cJSON *camera = gltf_item(file, GLTF_CAMERAS, index);
    const char *type = "";
    TRY(gltf_read_text(camera, "type", &type, error));
    const cJSON *lens = json_get(camera, type);
    if (strcmp(type, "perspective") == 0) {
        TRY(gltf_require(lens, "yfov", error));
        TRY(copy_above(file, index, lens, "yfov", 0, props, "fov", error));
        TRY(copy_above(file, index, lens, "aspectRatio", 0, props, "aspect", error));
        TRY(copy_above(file, index, lens, "znear", 0, props, "near", error));
        return copy_above(file, index, lens, "zfar", 0, props, "far", error);
    }
    if (strcmp(type, "orthographic") != 0)
        return GLTF_FAIL(error, "\"type\" must be \"perspective\" or \"orthographic\"");
    double half_width = NAN, half_height = NAN;
    TRY(gltf_require(lens, "ymag", error));
    TRY(gltf_read_number(lens, "xmag", &half_width, error));
    TRY(gltf_read_number(lens, "ymag", &half_height, error));
    write_text(props, "projection", type);
    write_number(props, "height", 2 * fabs(half_height));
    write_number(props, "aspect", fabs(half_width / half_height));
    TRY(copy_number(lens, "znear", NAN, props, "near", error));
    return copy_number(lens, "zfar", NAN, props, "far", error);
}

static scened_status light_to_props(gltf *file, uint32_t index, buffer *props,
                                    scened_error *error) {
    const cJSON *light = gltf_item(file, GLTF_LIGHTS, index);
    bool is_odd = false;
    const char *kind = "";
    double color[3] = {1, 1, 1};
    TRY(gltf_read_text(light, "type", &kind, error));
    if (!is_light_kind(kind))
        return GLTF_FAIL(error, "\"type\" must be \"directional\", \"point\" or \"spot\"");
    TRY(gltf_read_numbers(light, "color", color, 3, &is_odd, error));
    if (is_odd)
        GLTF_WARN(file, GLTF_LIGHTS, index, "%s", "\"color\" should be a list of 3 numbers");
    write_text(props, "kind", kind);
    json_write_key(props, "color");
    json_write_doubles(props, color, 3);
    TRY(copy_number(light, "intensity", 1, props, "intensity", error));
    TRY(copy_number(light, "range", NAN, props, "range", error));
    if (strcmp(kind, "spot") != 0)
        return SCENED_OK;
    const cJSON *cone = json_get(light, "spot");
    TRY(copy_number(cone, "innerConeAngle", 0, props, "innerConeAngle", error));
    return copy_number(cone, "outerConeAngle", M_PI / 4, props, "outerConeAngle", error);
}

scened_status gltf_optics_to_props(gltf *file, gltf_section section, uint32_t index, buffer *props,
                                   scened_error *error) {
    return section == GLTF_CAMERAS ? camera_to_props(file, index, props, error)
                                   : light_to_props(file, index, props, error);
}

// ---- Exporting ---------------------------------------------------------------------------------

typedef struct prop_reader {
    const cJSON *props;
    const char *refused; ///< The key of a prop that gave way to its default.
} prop_reader;

/// The prop if it is above `low` and at most `high`, or else `fallback`.
static double prop_within(prop_reader *self, const char *key, double low, double high,
                          double fallback) {
    const cJSON *given = json_get(self->props, key);
    double value = cJSON_GetNumberValue(given);
    if (value > low && value <= high)
        return value;
    // To renderers a zero is no range, and no inner cone.
    if (given && !(value == 0 && (fallback == 0 || strcmp(key, "range") == 0)))
        self->refused = key;
    return fallback;
}

const char *gltf_camera_from_props(const cJSON *props, bool is_loaded, buffer *camera) {
    prop_reader given = {.props = props};
    const char *projection = cJSON_GetStringValue(json_get(props, "projection"));
    bool is_orthographic = projection && strcmp(projection, "orthographic") == 0;
    const char *type = is_orthographic ? "orthographic" : "perspective";
    double aspect = prop_within(&given, "aspect", FLT_MIN, FLT_MAX, NAN);
    double near =
        prop_within(&given, "near", is_orthographic ? -DBL_MAX : 0, FLT_MAX, DEFAULT_NEAR);
    if (near < 0) {
        given.refused = "near";
        near = 0;
    }
    double far = prop_within(&given, "far", near, DBL_MAX, NAN);
    if (isnan(far) && (is_orthographic || !is_loaded))
        far = fmax(DEFAULT_FAR, 2 * near);
    write_text(camera, "type", type);
    json_write_key(camera, type);
    buffer_append_char(camera, '{');
    if (is_orthographic) {
        double half_height = prop_within(&given, "height", FLT_MIN, FLT_MAX, DEFAULT_HEIGHT) / 2;
        write_number(camera, "xmag", isnan(aspect) ? half_height : half_height * aspect);
        write_number(camera, "ymag", half_height);
    } else {
        write_number(camera, "yfov", prop_within(&given, "fov", 0, M_PI, DEFAULT_FOV));
        write_number(camera, "aspectRatio", aspect);
    }
    write_number(camera, "znear", near);
    write_number(camera, "zfar", far);
    buffer_append_char(camera, '}');
    return given.refused;
}

static const char *kind_in(const cJSON *props) {
    const char *kind = cJSON_GetStringValue(json_get(props, "kind"));
    return kind ? kind : "point";
}

bool gltf_has_light_for(const cJSON *props) {
    return is_light_kind(kind_in(props));
}

const char *gltf_light_from_props(const cJSON *props, buffer *light) {
    prop_reader given = {.props = props};
    const char *kind = kind_in(props);
    double color[3] = {1, 1, 1};
    if (json_get(props, "color") && !color_read(json_get(props, "color"), color))
        given.refused = "color";
    write_text(light, "type", kind);
    json_write_key(light, "color");
    json_write_doubles(light, color, 3);
    write_number(light, "intensity", fabs(prop_within(&given, "intensity", -DBL_MIN, DBL_MAX, 1)));
    if (strcmp(kind, "directional") != 0)
        write_number(light, "range", prop_within(&given, "range", 0, DBL_MAX, NAN));
    if (strcmp(kind, "spot") == 0) {
        double outer =
            fmin(prop_within(&given, "outerConeAngle", 1e-9, DBL_MAX, M_PI / 4), M_PI / 2);
        double inner = prop_within(&given, "innerConeAngle", 0, DBL_MAX, 0);
        buffer_append_text(light, ",\"spot\":{");
        // glTF has no hard edge: the inner angle must be the smaller.
        write_number(light, "innerConeAngle", inner < outer ? inner : outer * 0.999);
        write_number(light, "outerConeAngle", outer);
        buffer_append_char(light, '}');
    }
    return given.refused;
}
