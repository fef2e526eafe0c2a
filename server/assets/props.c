// The props that tie a node to glTF, in both directions.
//
// A load records in props where each node came from, and turns cameras, lights and extras into
// props too. An export turns them back. Each pair of rules stands together here, so that a file
// that is loaded and exported stays the same.
#include "server/assets/props.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

// ---- Where a node came from --------------------------------------------------------------------

uint32_t origin_index(scened_scene *scene, scened_id node, const char *key) {
    const char *json = NULL;
    scened_get_prop(scene, node, key, &json);
    if (!json || json[strspn(json, "0123456789")])
        return GLTF_NONE;
    unsigned long index = strtoul(json, NULL, 10);
    return index < GLTF_NONE ? (uint32_t)index : GLTF_NONE;
}

const char *origin_asset(scened_scene *scene, scened_id node) {
    const char *json = NULL;
    scened_get_prop(scene, node, "asset", &json);
    return json && json[0] == '"' ? json : NULL;
}

blob *origin_content(scened_scene *scene, scened_id node) {
    const node_storage *nodes = &scene->nodes;
    return content_of_prop(nodes, slot_of(nodes, node), "asset");
}

bool origin_is_lost(scened_scene *scene, scened_id node) {
    const node_storage *nodes = &scene->nodes;
    slot at = slot_of(nodes, node);
    return content_is_lost(part_of(nodes, at, PART_CONTENT), part_of(nodes, at, PART_PROPS));
}

bool origin_is_mesh(scened_scene *scene, scened_id node) {
    return strcmp(node_type(&scene->nodes, slot_of(&scene->nodes, node)), "mesh") == 0;
}

uint32_t origin_mesh(scened_scene *scene, scened_id node) {
    const char *json = NULL;
    scened_get_prop(scene, node, "mesh", &json);
    return !json && origin_is_mesh(scene, node) ? 0 : origin_index(scene, node, "mesh");
}

bool origin_holds_file(scened_scene *scene, scened_id node) {
    return origin_index(scene, node, "gltfNode") == GLTF_NONE && origin_asset(scene, node) &&
           !origin_is_mesh(scene, node);
}

uint32_t origin_number(scened_scene *scene, scened_id node, const blob *content) {
    slot at = slot_of(&scene->nodes, node);
    const blob_hash *own = content_hash(part_of(&scene->nodes, at, PART_CONTENT));
    if (!own || !content || memcmp(own, &content->hash, sizeof *own) == 0)
        return origin_index(scene, node, "gltfNode");
    // Props are kept in one spelling, so the value follows its key, a quote and a colon.
    const char *aliases = props_find(part_of(&scene->nodes, at, PART_PROPS), GLTF_ALIASES);
    blob_hash_text key = blob_hash_print(&content->hash);
    const char *found = aliases ? strstr(aliases, key.text) : NULL;
    const char *rest = found ? found + strlen(key.text) : "";
    if (strncmp(rest, "\":", 2) != 0 || !isdigit((unsigned char)rest[2]))
        return GLTF_NONE;
    unsigned long number = strtoul(rest + 2, NULL, 10);
    return number < GLTF_NONE ? (uint32_t)number : GLTF_NONE;
}

scened_id origin_find_file(scened_scene *scene, scened_id node) {
    if (origin_index(scene, node, "gltfNode") == GLTF_NONE)
        return origin_holds_file(scene, node) ? node : SCENED_NO_NODE;
    scened_id holder = node;
    while (holder && !origin_holds_file(scene, holder))
        holder = scened_parent(scene, holder);
    const blob *own = node_content(&scene->nodes, slot_of(&scene->nodes, node));
    const blob *held = holder ? origin_content(scene, holder) : NULL;
    bool has_alias = held && held != own && origin_number(scene, node, held) != GLTF_NONE;
    if (own && !has_alias)
        return node;
    if (holder)
        return holder;
    for (scened_id below = node; below; below = scened_next(scene, node, below))
        if (origin_asset(scene, below) && origin_index(scene, below, "gltfNode") != GLTF_NONE)
            return below;
    return SCENED_NO_NODE;
}

static bool holds_same_file(scened_scene *scene, scened_id node, const char *asset) {
    return origin_holds_file(scene, node) && strcmp(origin_asset(scene, node), asset) == 0;
}

/// Goes by the numbers that nodes have in `content`.
static bool find_joints_of(scened_scene *scene, scened_id mesh, const blob *content,
                           const uint32_t *joints, size_t count, scened_id *found) {
    id_map places = {0}; // From 1, of each joint's first mention.
    size_t missing = 0;
    bool has_memory = true;
    for (size_t i = 0; i < count && has_memory; i++) {
        found[i] = SCENED_NO_NODE;
        if (id_map_get(&places, joints[i]))
            continue;
        has_memory = id_map_set(&places, joints[i], (uint32_t)i + 1);
        missing++;
    }
    const char *asset = origin_asset(scene, mesh);
    scened_id top = mesh;
    while (scened_parent(scene, top) && !holds_same_file(scene, top, asset))
        top = scened_parent(scene, top);
    // A mesh that was moved out of its file's subtree has to look inside that from above.
    bool is_outside = !holds_same_file(scene, top, asset);
    for (scened_id from = mesh, searched = SCENED_NO_NODE; has_memory && missing && searched != top;
         searched = from, from = scened_parent(scene, from)) {
        for (scened_id node = from; node && missing;) {
            if (node == searched || (node != from && origin_holds_file(scene, node) &&
                                     !(is_outside && holds_same_file(scene, node, asset)))) {
                node = scened_skip(scene, from, node);
                continue;
            }
            uint32_t place = id_map_get(&places, origin_number(scene, node, content));
            if (place && !found[place - 1]) {
                found[place - 1] = node;
                missing--;
            }
            node = scened_next(scene, from, node);
        }
    }
    for (size_t i = 0; i < count && has_memory; i++)
        found[i] = found[id_map_get(&places, joints[i]) - 1];
    id_map_free(&places);
    return has_memory;
}

bool origin_find_joints(scened_scene *scene, scened_id mesh, const uint32_t *joints, size_t count,
                        scened_id *found) {
    const blob *content = origin_content(scene, mesh);
    if (!find_joints_of(scene, mesh, content, joints, count, found))
        return false;
    for (size_t i = 0; i < count; i++)
        if (found[i])
            return true;
    // A mesh from another file, such as an outfit, may still have been made for this rig.
    return !content || find_joints_of(scene, mesh, NULL, joints, count, found);
}

// ---- The file that a node wants kept -----------------------------------------------------------

/// Of a prop that is a string, as JSON. No extension is longer than the tail that it looks at.
static asset_kind kind_named(const char *json) {
    char tail[16] = "";
    size_t length = json && json[0] == '"' ? strlen(json) - 1 : 0;
    size_t size = length < sizeof tail ? length : sizeof tail - 1;
    if (size > 0)
        memcpy(tail, json + length - size, size);
    const char *dot = strrchr(tail, '.');
    return dot && strcasecmp(dot, ".svg") == 0 ? ASSET_IMAGE : asset_kind_of(tail);
}

file_wish file_wish_of(const part *props, const part *content) {
    const char *asset = props_find(props, "asset");
    if (asset && content_is_of(content, asset))
        return (file_wish){0};
    if (kind_named(asset) == ASSET_MODEL)
        return (file_wish){asset, false};
    const char *image = props_find(props, "image");
    if (!image || strncmp(image, "\"data:", strlen("\"data:")) == 0 ||
        kind_named(image) != ASSET_IMAGE || content_is_of(content, image))
        return (file_wish){0};
    return (file_wish){image, true};
}

scened_status file_wish_read(file_wish wish, source *from, scened_error *error) {
    cJSON *path;
    TRY(json_parse_value(wish.json, &path, error));
    from->kept_as = path->valuestring;
    scened_status status = wish.is_image ? source_keep_image(from, path->valuestring, error)
                                         : source_read(from, path->valuestring, error);
    if (status == SCENED_OK && !from->kept)
        status = FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.200s\" is not glTF", from->name);
    from->kept_as = NULL;
    cJSON_Delete(path);
    return status;
}

bool file_is_inherited(const part *props, const part *content, const part *holders) {
    return holders && !content_blob(content) && (!content || content_is_same(content, holders)) &&
           props_find(props, "gltfNode") && !props_find(props, "asset");
}

// ---- Extras ------------------------------------------------------------------------------------

const char *const gltf_camera_props[] = {"projection", "fov", "height", "aspect",
                                         "near",       "far", NULL};
const char *const gltf_light_props[] = {"kind",           "color",          "intensity", "range",
                                        "innerConeAngle", "outerConeAngle", NULL};

const char *const gltf_shape_props[] = {"shape", "hole",      "color",     "opacity", "image",
                                        "unlit", "roughness", "metalness", NULL};

bool gltf_is_own_prop(gltf_role role, const cJSON *member) {
    static const char *const of_any[] = {
        "asset",       "gltfNode",   "nodeExtras",    "meshExtras", "cameraExtras",
        "lightExtras", "fileExtras", GLTF_OWN_EXTRAS, GLTF_ALIASES, NULL};
    static const char *const of_scene[] = {"clips", "clipsLeftOut", "gltfScene", NULL};
    static const char *const of_mesh[] = {"mesh", "skin", "color", NULL};
    static const char *const nested[] = {"camera", "light", NULL};
    static const char *const *const by_role[] = {
        [ROLE_SCENE] = of_scene,         [ROLE_MODEL] = of_mesh,
        [ROLE_SHAPE] = gltf_shape_props, [ROLE_CAMERA] = gltf_camera_props,
        [ROLE_LIGHT] = gltf_light_props,
    };
    const char *key = member->string;
    return gltf_is_listed(of_any, key) || gltf_is_listed(by_role[role], key) ||
           (role == ROLE_SHAPE && gltf_is_listed(of_mesh, key)) ||
           (cJSON_IsObject(member) && gltf_is_listed(nested, key));
}

const cJSON *gltf_own_extras(const cJSON *extras) {
    static const char *const objects[] = {"mesh", "props", NULL};
    const cJSON *own = json_get(extras, GLTF_OWN_EXTRAS);
    if (!cJSON_IsObject(own) || !own->child)
        return NULL;
    for (const cJSON *each = own->child; each; each = each->next)
        if (strcmp(each->string, "type") == 0 || strcmp(each->string, "content") == 0
                ? !cJSON_IsString(each)
                : !cJSON_IsObject(each) || !gltf_is_listed(objects, each->string))
            return NULL;
    return own;
}

// ---- Colors ------------------------------------------------------------------------------------

enum {
    MAX_COLOR_TEXT = 128,
};

// clang-format off
static const struct {
    const char *name;
    uint32_t packed;
} css_names[] = {
    {"aliceblue", 0xF0F8FF}, {"antiquewhite", 0xFAEBD7}, {"aqua", 0x00FFFF},
    {"aquamarine", 0x7FFFD4}, {"azure", 0xF0FFFF}, {"beige", 0xF5F5DC}, {"bisque", 0xFFE4C4},
    {"black", 0x000000}, {"blanchedalmond", 0xFFEBCD}, {"blue", 0x0000FF}, {"blueviolet", 0x8A2BE2},
    {"brown", 0xA52A2A}, {"burlywood", 0xDEB887}, {"cadetblue", 0x5F9EA0}, {"chartreuse", 0x7FFF00},
    {"chocolate", 0xD2691E}, {"coral", 0xFF7F50}, {"cornflowerblue", 0x6495ED},
    {"cornsilk", 0xFFF8DC}, {"crimson", 0xDC143C}, {"cyan", 0x00FFFF}, {"darkblue", 0x00008B},
    {"darkcyan", 0x008B8B}, {"darkgoldenrod", 0xB8860B}, {"darkgray", 0xA9A9A9},
    {"darkgreen", 0x006400}, {"darkgrey", 0xA9A9A9}, {"darkkhaki", 0xBDB76B},
    {"darkmagenta", 0x8B008B}, {"darkolivegreen", 0x556B2F}, {"darkorange", 0xFF8C00},
    {"darkorchid", 0x9932CC}, {"darkred", 0x8B0000}, {"darksalmon", 0xE9967A},
    {"darkseagreen", 0x8FBC8F}, {"darkslateblue", 0x483D8B}, {"darkslategray", 0x2F4F4F},
    {"darkslategrey", 0x2F4F4F}, {"darkturquoise", 0x00CED1}, {"darkviolet", 0x9400D3},
    {"deeppink", 0xFF1493}, {"deepskyblue", 0x00BFFF}, {"dimgray", 0x696969}, {"dimgrey", 0x696969},
    {"dodgerblue", 0x1E90FF}, {"firebrick", 0xB22222}, {"floralwhite", 0xFFFAF0},
    {"forestgreen", 0x228B22}, {"fuchsia", 0xFF00FF}, {"gainsboro", 0xDCDCDC},
    {"ghostwhite", 0xF8F8FF}, {"gold", 0xFFD700}, {"goldenrod", 0xDAA520}, {"gray", 0x808080},
    {"green", 0x008000}, {"greenyellow", 0xADFF2F}, {"grey", 0x808080}, {"honeydew", 0xF0FFF0},
    {"hotpink", 0xFF69B4}, {"indianred", 0xCD5C5C}, {"indigo", 0x4B0082}, {"ivory", 0xFFFFF0},
    {"khaki", 0xF0E68C}, {"lavender", 0xE6E6FA}, {"lavenderblush", 0xFFF0F5},
    {"lawngreen", 0x7CFC00}, {"lemonchiffon", 0xFFFACD}, {"lightblue", 0xADD8E6},
    {"lightcoral", 0xF08080}, {"lightcyan", 0xE0FFFF}, {"lightgoldenrodyellow", 0xFAFAD2},
    {"lightgray", 0xD3D3D3}, {"lightgreen", 0x90EE90}, {"lightgrey", 0xD3D3D3},
    {"lightpink", 0xFFB6C1}, {"lightsalmon", 0xFFA07A}, {"lightseagreen", 0x20B2AA},
    {"lightskyblue", 0x87CEFA}, {"lightslategray", 0x778899}, {"lightslategrey", 0x778899},
    {"lightsteelblue", 0xB0C4DE}, {"lightyellow", 0xFFFFE0}, {"lime", 0x00FF00},
    {"limegreen", 0x32CD32}, {"linen", 0xFAF0E6}, {"magenta", 0xFF00FF}, {"maroon", 0x800000},
    {"mediumaquamarine", 0x66CDAA}, {"mediumblue", 0x0000CD}, {"mediumorchid", 0xBA55D3},
    {"mediumpurple", 0x9370DB}, {"mediumseagreen", 0x3CB371}, {"mediumslateblue", 0x7B68EE},
    {"mediumspringgreen", 0x00FA9A}, {"mediumturquoise", 0x48D1CC}, {"mediumvioletred", 0xC71585},
    {"midnightblue", 0x191970}, {"mintcream", 0xF5FFFA}, {"mistyrose", 0xFFE4E1},
    {"moccasin", 0xFFE4B5}, {"navajowhite", 0xFFDEAD}, {"navy", 0x000080}, {"oldlace", 0xFDF5E6},
    {"olive", 0x808000}, {"olivedrab", 0x6B8E23}, {"orange", 0xFFA500}, {"orangered", 0xFF4500},
    {"orchid", 0xDA70D6}, {"palegoldenrod", 0xEEE8AA}, {"palegreen", 0x98FB98},
    {"paleturquoise", 0xAFEEEE}, {"palevioletred", 0xDB7093}, {"papayawhip", 0xFFEFD5},
    {"peachpuff", 0xFFDAB9}, {"peru", 0xCD853F}, {"pink", 0xFFC0CB}, {"plum", 0xDDA0DD},
    {"powderblue", 0xB0E0E6}, {"purple", 0x800080}, {"rebeccapurple", 0x663399}, {"red", 0xFF0000},
    {"rosybrown", 0xBC8F8F}, {"royalblue", 0x4169E1}, {"saddlebrown", 0x8B4513},
    {"salmon", 0xFA8072}, {"sandybrown", 0xF4A460}, {"seagreen", 0x2E8B57}, {"seashell", 0xFFF5EE},
    {"sienna", 0xA0522D}, {"silver", 0xC0C0C0}, {"skyblue", 0x87CEEB}, {"slateblue", 0x6A5ACD},
    {"slategray", 0x708090}, {"slategrey", 0x708090}, {"snow", 0xFFFAFA}, {"springgreen", 0x00FF7F},
    {"steelblue", 0x4682B4}, {"tan", 0xD2B48C}, {"teal", 0x008080}, {"thistle", 0xD8BFD8},
    {"tomato", 0xFF6347}, {"turquoise", 0x40E0D0}, {"violet", 0xEE82EE}, {"wheat", 0xF5DEB3},
    {"white", 0xFFFFFF}, {"whitesmoke", 0xF5F5F5}, {"yellow", 0xFFFF00}, {"yellowgreen", 0x9ACD32},
};
// clang-format on

static void unpack(uint64_t packed, double encoded[3]) {
    for (size_t i = 0; i < 3; i++)
        encoded[i] = (double)(packed >> (16 - 8 * i) & 0xFF) / 255;
}

static bool read_hex(const char *text, double encoded[3]) {
    size_t digits = strspn(text, "0123456789abcdef");
    if ((digits != 3 && digits != 6) || text[digits])
        return false;
    uint64_t read = strtoul(text, NULL, 16);
    unpack(digits == 6 ? read : ((read & 0xF00) << 8 | (read & 0xF0) << 4 | (read & 0xF)) * 0x11,
           encoded);
    return true;
}

/// Reads the first three arguments of a function. A percentage is out of 100, and any other number
/// out of `whole`.
static bool read_arguments(const char *text, double whole, double fractions[3]) {
    for (size_t i = 0; i < 3; i++) {
        // By hand, since strtod() follows the locale of a program that embeds the server.
        double number = 0, unit = 1;
        if (!isdigit((unsigned char)text[text[0] == '.']))
            return false;
        for (; isdigit((unsigned char)*text); text++)
            number = 10 * number + (*text - '0');
        for (text += *text == '.'; isdigit((unsigned char)*text); text++)
            number += (unit /= 10) * (*text - '0');
        fractions[i] = number / (*text == '%' ? 100 : whole);
        text += *text == '%';
        if (*text != ',' && (*text != ')' || i < 2))
            return false;
        text++;
    }
    return true;
}

static void hsl_to_rgb(double color[3]) {
    double hue = color[0], saturation = fmin(color[1], 1), lightness = fmin(color[2], 1);
    double swing = saturation * fmin(lightness, 1 - lightness);
    for (size_t i = 0; i < 3; i++) {
        double hour = fmod(12 * hue + 8 * (double)i, 12);
        color[i] = lightness - swing * fmax(-1, fmin(fmin(hour - 3, 9 - hour), 1));
    }
}

static bool read_css(const char *given, double encoded[3]) {
    char text[MAX_COLOR_TEXT + 1] = {0};
    if (!given || strlen(given) > MAX_COLOR_TEXT)
        return false;
    for (char *end = text; *given; given++)
        if (!isspace((unsigned char)*given))
            *end++ = (char)(*given >= 'A' && *given <= 'Z' ? *given - 'A' + 'a' : *given);
    if (text[0] == '#')
        return read_hex(text + 1, encoded);
    for (size_t i = 0; i < COUNT_OF(css_names); i++) {
        if (strcmp(text, css_names[i].name) == 0) {
            unpack(css_names[i].packed, encoded);
            return true;
        }
    }
    const char *bracket = text + (text[3] == 'a' ? 4 : 3);
    bool is_hsl = strncmp(text, "hsl", 3) == 0;
    if ((!is_hsl && strncmp(text, "rgb", 3) != 0) || *bracket != '(' ||
        !read_arguments(bracket + 1, is_hsl ? 360 : 255, encoded))
        return false;
    if (is_hsl)
        hsl_to_rgb(encoded);
    return true;
}

bool color_read(const cJSON *value, double linear[3]) {
    double listed[4];
    if (json_to_numbers(value, listed, 4) >= 3) {
        for (size_t i = 0; i < 3; i++)
            linear[i] = fmin(fmax(listed[i], 0), 1);
        return true;
    }
    uint64_t packed;
    if (json_to_uint(value, 0xFFFFFF, &packed))
        unpack(packed, listed);
    else if (!read_css(cJSON_GetStringValue(value), listed))
        return false;
    for (size_t i = 0; i < 3; i++) {
        double encoded = fmin(listed[i], 1);
        linear[i] = encoded <= 0.04045 ? encoded / 12.92 : pow((encoded + 0.055) / 1.055, 2.4);
    }
    return true;
}

// ---- Cameras and lights ------------------------------------------------------------------------

// What renderers assume.
#define DEFAULT_NEAR 0.1
#define DEFAULT_FAR 2000
#define DEFAULT_FOV (50 * M_PI / 180)
#define DEFAULT_HEIGHT 2

static const char *const light_kinds[] = {"point", "spot", "directional", NULL};

static scened_status copy_number(const gltf *file, const cJSON *from, const char *key,
                                 double fallback, buffer *props, const char *prop) {
    TRY(gltf_read_number(file, from, key, &fallback));
    put_number(props, prop, fallback);
    return SCENED_OK;
}

/// Copies a number of a lens if it is above `low`. Any other would leave the camera blind.
static scened_status copy_above(gltf *file, uint32_t camera, const cJSON *lens, const char *key,
                                double low, buffer *props, const char *prop) {
    double value = NAN;
    TRY(gltf_read_number(file, lens, key, &value));
    if (value <= low)
        gltf_warn(file, GLTF_CAMERAS, camera, "\"%s\" must be above %g, so it is ignored", key,
                  low);
    else
        put_number(props, prop, value);
    return SCENED_OK;
}

static scened_status camera_to_props(gltf *file, uint32_t index, buffer *props) {
    const cJSON *camera = gltf_item(file, GLTF_CAMERAS, index);
    const char *type = "";
    TRY(gltf_read_text(file, camera, "type", &type));
    const cJSON *lens = json_get(camera, type);
    if (strcmp(type, "perspective") == 0) {
        TRY(gltf_require(file, lens, "yfov"));
        TRY(copy_above(file, index, lens, "yfov", 0, props, "fov"));
        TRY(copy_above(file, index, lens, "aspectRatio", 0, props, "aspect"));
        TRY(copy_above(file, index, lens, "znear", 0, props, "near"));
        return copy_above(file, index, lens, "zfar", 0, props, "far");
    }
    if (strcmp(type, "orthographic") != 0)
        return GLTF_FAIL(file, "\"type\" must be \"perspective\" or \"orthographic\"");
    double half_width = NAN, half_height = NAN;
    TRY(gltf_require(file, lens, "ymag"));
    TRY(gltf_read_number(file, lens, "xmag", &half_width));
    TRY(gltf_read_number(file, lens, "ymag", &half_height));
    put_text(props, "projection", type);
    put_number(props, "height", 2 * fabs(half_height));
    put_number(props, "aspect", fabs(half_width / half_height));
    TRY(copy_number(file, lens, "znear", NAN, props, "near"));
    return copy_number(file, lens, "zfar", NAN, props, "far");
}

static scened_status light_to_props(gltf *file, uint32_t index, buffer *props) {
    const cJSON *light = gltf_item(file, GLTF_LIGHTS, index);
    const char *kind = "";
    double color[3] = {1, 1, 1};
    TRY(gltf_read_text(file, light, "type", &kind));
    if (!gltf_is_listed(light_kinds, kind))
        return GLTF_FAIL(file, "\"type\" must be \"directional\", \"point\" or \"spot\"");
    TRY(gltf_read_numbers(file, GLTF_LIGHTS, index, "color", color, 3));
    put_text(props, "kind", kind);
    put_numbers(props, "color", color, 3);
    TRY(copy_number(file, light, "intensity", 1, props, "intensity"));
    TRY(copy_number(file, light, "range", NAN, props, "range"));
    if (strcmp(kind, "spot") != 0)
        return SCENED_OK;
    const cJSON *cone = json_get(light, "spot");
    TRY(copy_number(file, cone, "innerConeAngle", 0, props, "innerConeAngle"));
    return copy_number(file, cone, "outerConeAngle", M_PI / 4, props, "outerConeAngle");
}

scened_status gltf_optics_to_props(gltf *file, gltf_section section, uint32_t index,
                                   buffer *props) {
    return section == GLTF_CAMERAS ? camera_to_props(file, index, props)
                                   : light_to_props(file, index, props);
}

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
    put_text(camera, "type", type);
    put_object(camera, type);
    if (is_orthographic) {
        double half_height = prop_within(&given, "height", FLT_MIN, FLT_MAX, DEFAULT_HEIGHT) / 2;
        put_number(camera, "xmag", isnan(aspect) ? half_height : half_height * aspect);
        put_number(camera, "ymag", half_height);
    } else {
        put_number(camera, "yfov", prop_within(&given, "fov", 0, M_PI, DEFAULT_FOV));
        put_number(camera, "aspectRatio", aspect);
    }
    put_number(camera, "znear", near);
    put_number(camera, "zfar", far);
    buffer_append_char(camera, '}');
    return given.refused;
}

static const char *kind_in(const cJSON *props) {
    const char *kind = cJSON_GetStringValue(json_get(props, "kind"));
    return kind ? kind : "point";
}

bool gltf_has_light_for(const cJSON *props) {
    return gltf_is_listed(light_kinds, kind_in(props));
}

const char *gltf_light_from_props(const cJSON *props, buffer *light) {
    prop_reader given = {.props = props};
    const char *kind = kind_in(props);
    double color[3] = {1, 1, 1};
    if (json_get(props, "color") && !color_read(json_get(props, "color"), color))
        given.refused = "color";
    put_text(light, "type", kind);
    put_numbers(light, "color", color, 3);
    put_number(light, "intensity", fabs(prop_within(&given, "intensity", -DBL_MIN, DBL_MAX, 1)));
    if (strcmp(kind, "directional") != 0)
        put_number(light, "range", prop_within(&given, "range", 0, DBL_MAX, NAN));
    if (strcmp(kind, "spot") == 0) {
        double outer =
            fmin(prop_within(&given, "outerConeAngle", 1e-9, DBL_MAX, M_PI / 4), M_PI / 2);
        double inner = prop_within(&given, "innerConeAngle", 0, DBL_MAX, 0);
        put_object(light, "spot");
        // glTF has no hard edge: the inner angle must be the smaller.
        put_number(light, "innerConeAngle", inner < outer ? inner : outer * 0.999);
        put_number(light, "outerConeAngle", outer);
        buffer_append_char(light, '}');
    }
    return given.refused;
}
