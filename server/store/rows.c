#include "server/store/rows.h"

#include "protocol/json_write.h"

#include <stdlib.h>

#define REFUSE(error, what)                                                                        \
    FAIL((error), SCENED_INVALID_ARGUMENT, "\"%.64s\" cannot be read", (what))

// ---- Poses -------------------------------------------------------------------------------------

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "poses are copied as they lie in memory");
_Static_assert(sizeof(matrix_part) == 22 * sizeof(double), "the stored format fixes this layout");

/// The first byte of a pose says which pieces follow, in this order.
enum pose_form {
    HAS_POSITION = 1 << 0,
    HAS_FLOAT_QUAT = 1 << 1,
    HAS_DOUBLE_QUAT = 1 << 2,
    HAS_EULER = 1 << 3,
    HAS_SCALE = 1 << 4,
    HAS_MATRIX = 1 << 5,
    ROTATION_FORMS = HAS_FLOAT_QUAT | HAS_DOUBLE_QUAT | HAS_EULER,
    ALL_FORMS = (1 << 6) - 1,
};

typedef struct node_pose {
    local_transform local; ///< Of its flags, NODE_DETAIL and NODE_HAS_MATRIX say what else counts.
    rotation_detail detail;
    matrix_part matrix;
} node_pose;

/// Compares bits, so that even a negative zero comes back.
static bool differs(const void *a, const void *b, size_t size) {
    return memcmp(a, b, size) != 0;
}

static unsigned form_of(const local_transform *local) {
    const local_transform identity = LOCAL_IDENTITY;
    unsigned form = local->flags & NODE_HAS_MATRIX ? HAS_MATRIX : 0;
    if (differs(local->position, identity.position, sizeof identity.position))
        form |= HAS_POSITION;
    if (differs(local->scale, identity.scale, sizeof identity.scale))
        form |= HAS_SCALE;
    if (local->flags & NODE_DETAIL)
        return form | (local->flags & NODE_EXACT_QUAT ? HAS_DOUBLE_QUAT : HAS_EULER);
    bool is_turned = differs(local->rotation, identity.rotation, sizeof identity.rotation);
    return form | (is_turned ? HAS_FLOAT_QUAT : 0);
}

char *pose_write(char *at, const local_transform *local, const rotation_detail *detail,
                 const part *matrix) {
    unsigned form = form_of(local);
    *at++ = (char)form;
    if (form & HAS_POSITION)
        at = mempcpy(at, local->position, sizeof local->position);
    if (form & HAS_FLOAT_QUAT)
        at = mempcpy(at, local->rotation, sizeof local->rotation);
    if (form & HAS_DOUBLE_QUAT)
        at = mempcpy(at, &detail->quat, sizeof(scened_quat));
    if (form & HAS_EULER)
        at = mempcpy(at, &detail->euler, sizeof(scened_vec3));
    if (form & HAS_SCALE)
        at = mempcpy(at, local->scale, sizeof local->scale);
    if (form & HAS_MATRIX)
        at = mempcpy(at, part_data(matrix), sizeof(matrix_part));
    return at;
}

size_t pose_size(const char *pose) {
    static const size_t piece_sizes[] = {24, 16, 32, 24, 12, sizeof(matrix_part)};
    size_t size = 1;
    for (size_t i = 0; i < sizeof piece_sizes / sizeof *piece_sizes; i++)
        size += (uint8_t)*pose >> i & 1 ? piece_sizes[i] : 0;
    return size;
}

static void take(const char **at, bool is_there, void *value, size_t size) {
    if (!is_there)
        return;
    memcpy(value, *at, size);
    *at += size;
}

static bool is_unit(scened_quat rotation) {
    return fabs(quat_dot(rotation, rotation) - 1) < 1e-3;
}

static bool is_finite_basis(const basis *axes) {
    return vec3_is_finite(axes->x) && vec3_is_finite(axes->y) && vec3_is_finite(axes->z);
}

static bool is_sound_matrix(const matrix_part *matrix) {
    return is_finite_basis(&matrix->given) && is_finite_basis(&matrix->stretch) &&
           is_unit(matrix->rotation);
}

/// Sets the rotation's floats from the form in which it was written. False unless it is unit.
static bool complete_rotation(node_pose *pose, unsigned form) {
    float *floats = pose->local.rotation;
    scened_quat exact = {floats[0], floats[1], floats[2], floats[3]};
    if (form & HAS_DOUBLE_QUAT) {
        exact = pose->detail.quat;
        pose->local.flags |= NODE_EXACT_QUAT;
    } else if (form & HAS_EULER) {
        exact = quat_from_euler(pose->detail.euler);
        pose->local.flags |= NODE_EXACT_EULER;
    }
    if (!is_unit(exact))
        return false;
    floats[0] = (float)exact.x;
    floats[1] = (float)exact.y;
    floats[2] = (float)exact.z;
    floats[3] = (float)exact.w;
    return true;
}

static bool pose_read(const char *bytes, size_t size, node_pose *pose) {
    if (size == 0 || size != pose_size(bytes))
        return false;
    unsigned form = (uint8_t)*bytes++;
    if (form > ALL_FORMS || __builtin_popcount(form & ROTATION_FORMS) > 1)
        return false;
    local_transform *local = &pose->local;
    *local = LOCAL_IDENTITY;
    local->flags = form & HAS_MATRIX ? NODE_HAS_MATRIX : 0;
    take(&bytes, form & HAS_POSITION, local->position, sizeof local->position);
    take(&bytes, form & HAS_FLOAT_QUAT, local->rotation, sizeof local->rotation);
    take(&bytes, form & HAS_DOUBLE_QUAT, &pose->detail.quat, sizeof(scened_quat));
    take(&bytes, form & HAS_EULER, &pose->detail.euler, sizeof(scened_vec3));
    take(&bytes, form & HAS_SCALE, local->scale, sizeof local->scale);
    take(&bytes, form & HAS_MATRIX, &pose->matrix, sizeof pose->matrix);
    return complete_rotation(pose, form) && vec3_is_finite(vec3_from_doubles(local->position)) &&
           vec3_is_finite(vec3_from_floats(local->scale)) &&
           (!(form & HAS_MATRIX) || is_sound_matrix(&pose->matrix));
}

bool pose_is_sound(const char *bytes, size_t size) {
    return pose_read(bytes, size, &(node_pose){0});
}

// ---- From a node to a row ----------------------------------------------------------------------

/// Those that have no column of their own.
static field_set other_fields(void) {
    return settable_fields() & ~(FIELD_BIT(FIELD_NAME) | FIELD_BIT(FIELD_TYPE) | KEYED_FIELDS);
}

static void write_fields(buffer *out, scene_image *view, const image_node *node) {
    image_show(view, node);
    field_set fields = node_fields_not_default(&view->scratch->nodes, ROOT_SLOT, other_fields());
    if (!fields)
        return;
    buffer_append_char(out, '{');
    node_fields_write(out, view->scratch, SCENED_ROOT, fields, SCENED_SEES_ALL);
    buffer_append_char(out, '}');
}

static void write_behaviors(buffer *out, const part *list) {
    for (size_t i = 0; i < part_count(list); i++) {
        const saved_behavior *each = saved_behavior_at(list, i);
        buffer_append_text(out, i == 0 ? "[{\"name\":" : ",{\"name\":");
        json_write_string(out, each->given->name);
        json_write_key(out, "parameters");
        buffer_append_text(out, each->given->json);
        if (each->is_ready)
            buffer_append_text(out, ",\"ready\":true");
        if (each->state) {
            json_write_key(out, "state");
            buffer_append_text(out, part_text(each->state, 0));
        }
        buffer_append_text(out, i + 1 == list->count ? "}]" : "}");
    }
}

static const char *text_of(const part *texts) {
    return texts ? part_text(texts, 0) : NULL;
}

bool row_spell(row_speller *self, const image_node *node, node_row *row) {
    if (!self->view.scratch && !image_open(&self->view, NULL)) {
        image_free(&self->view);
        return false;
    }
    buffer_reset(&self->fields);
    buffer_reset(&self->behaviors);
    write_fields(&self->fields, &self->view, node);
    write_behaviors(&self->behaviors, node->parts[PART_BEHAVIORS]);
    const char *fields = buffer_text(&self->fields), *behaviors = buffer_text(&self->behaviors);
    if (!fields || !behaviors)
        return false;
    const char *end = pose_write(self->pose, &node->local, &node->detail, node->parts[PART_MATRIX]);
    *row = (node_row){
        .id = node->id,
        .parent = node->parent,
        .order = node->order,
        .revision = node->revision,
        .pose = self->pose,
        .pose_size = (size_t)(end - self->pose),
        .texts = {[ROW_NAME] = text_of(node->parts[PART_NAME]),
                  [ROW_TYPE] = text_of(node->parts[PART_TYPE]),
                  [ROW_FIELDS] = *fields ? fields : NULL,
                  [ROW_BEHAVIORS] = *behaviors ? behaviors : NULL,
                  [ROW_PROPS] = text_of(node->parts[PART_PROPS])},
    };
    return true;
}

void row_speller_free(row_speller *self) {
    image_free(&self->view);
    buffer_free(&self->fields);
    buffer_free(&self->behaviors);
}

// ---- From a row to a node ----------------------------------------------------------------------

static scened_status read_field(scene_image *stored, const cJSON *item) {
    node_field field = field_named(item->string);
    if (!(other_fields() & FIELD_BIT(field)) || !type_fits(field_table[field].type, item))
        return REFUSE(&stored->scratch->error, item->string);
    const cJSON *values[FIELD_COUNT];
    values[field] = item;
    return node_fields_set(stored->scratch, SCENED_ROOT, FIELD_BIT(field), values);
}

static scened_status read_behavior(scene_image *stored, const cJSON *item) {
    const cJSON *name = json_get(item, "name"), *parameters = json_get(item, "parameters");
    if (!cJSON_IsString(name) || !cJSON_IsObject(parameters))
        return REFUSE(&stored->scratch->error, "behaviors");
    if (!image_add_behavior(stored, name->valuestring, parameters,
                            cJSON_IsTrue(json_get(item, "ready")), json_get(item, "state")))
        return FAIL_MEMORY(&stored->scratch->error);
    return SCENED_OK;
}

static scened_status read_items(scene_image *stored, const char *column, const char *text, int kind,
                                scened_status (*read)(scene_image *stored, const cJSON *item)) {
    if (!text)
        return SCENED_OK;
    cJSON *whole = NULL;
    scened_status status = json_parse(text, strlen(text), &whole, NULL);
    if (status != SCENED_OK || whole->type != kind)
        status = REFUSE(&stored->scratch->error, column);
    else
        for (const cJSON *item = whole->child; item && status == SCENED_OK; item = item->next)
            status = read(stored, item);
    cJSON_Delete(whole);
    return status;
}

static scened_status read_row(const node_row *row, scene_image *stored) {
    scened_scene *scratch = stored->scratch;
    const char *const *texts = row->texts;
    node_pose pose = {0};
    if (!pose_read(row->pose, row->pose_size, &pose))
        return FAIL(&scratch->error, SCENED_INVALID_ARGUMENT, "its pose cannot be read");
    if (texts[ROW_NAME])
        TRY(scened_set_name(scratch, SCENED_ROOT, texts[ROW_NAME]));
    if (texts[ROW_TYPE])
        TRY(scened_set_type(scratch, SCENED_ROOT, texts[ROW_TYPE]));
    if (texts[ROW_PROPS])
        TRY(scened_merge_props(scratch, SCENED_ROOT, texts[ROW_PROPS]));
    TRY(read_items(stored, "fields", texts[ROW_FIELDS], cJSON_Object, read_field));
    TRY(read_items(stored, "behaviors", texts[ROW_BEHAVIORS], cJSON_Array, read_behavior));
    TRY(image_add(stored, 0));

    image_node *node = &stored->nodes.items[0];
    pose.local.flags |= node->local.flags & NODE_OWN_FIELDS;
    node->local = pose.local;
    node->detail = pose.detail;
    node->id = row->id;
    node->parent = row->parent;
    node->order = row->order;
    node->revision = row->revision;
    if (pose.local.flags & NODE_HAS_MATRIX &&
        !(node->parts[PART_MATRIX] = part_create(&pose.matrix, sizeof pose.matrix, 1)))
        return FAIL_MEMORY(&scratch->error);
    return SCENED_OK;
}

scened_status row_graft(const node_row *row, scene_image *stored, graft *into) {
    assert(stored->nodes.count == 0);
    scened_status status = read_row(row, stored);
    if (status == SCENED_OK)
        status = graft_add_row(into, &stored->nodes.items[0]);
    else
        into->scene->error = stored->scratch->error;
    image_clear(stored);
    return status;
}

// ---- Patches ------------------------------------------------------------------------------------

enum {
    MAX_PATCHED_PROPS = 1024,
};

/// The pose follows it, and then the props.
typedef struct __attribute__((packed)) patch_head {
    uint64_t id, revision;
    uint16_t props_size; ///< 0 if they have not changed.
} patch_head;

bool patch_write(buffer *out, const node_storage *nodes, slot node, bool with_props) {
    const part *props = with_props ? part_of(nodes, node, PART_PROPS) : NULL;
    const char *text = props ? part_text(props, 0) : with_props ? "{}" : "";
    size_t size = strnlen(text, MAX_PATCHED_PROPS + 1);
    if (size > MAX_PATCHED_PROPS)
        return false;
    patch_head head = {node_id(nodes, node), node_revision(nodes, node), (uint16_t)size};
    buffer_append(out, &head, sizeof head);
    char *at = buffer_reserve(out, MAX_POSE_SIZE);
    if (at)
        buffer_commit(out, pose_write(at, node_local(nodes, node), node_detail(nodes, node),
                                      part_of(nodes, node, PART_MATRIX)));
    buffer_append(out, text, size);
    return true;
}

static patch_head head_of(const char *record) {
    patch_head head;
    memcpy(&head, record, sizeof head);
    return head;
}

size_t patch_size(const char *record) {
    return sizeof(patch_head) + pose_size(record + sizeof(patch_head)) + head_of(record).props_size;
}

/// NULL if memory ran out.
static id_map *places_in(patch_list *list, int64_t scene) {
    if (!id_map_get(&list->maps_by_scene, (uint64_t)scene) &&
        !(ARRAY_PUSH(list->places, (id_map){0}) &&
          id_map_set(&list->maps_by_scene, (uint64_t)scene, (uint32_t)list->places.count)))
        return NULL;
    return &list->places.items[id_map_get(&list->maps_by_scene, (uint64_t)scene) - 1];
}

static patched keep_value(patch_list *list, uint64_t stamp, const char *bytes, size_t size) {
    patched kept = {stamp, list->values.size};
    buffer_append(&list->values, bytes, size);
    return kept;
}

static scened_status read_record(patch_list *list, id_map *places, int64_t scene, uint64_t stamp,
                                 const char *record, scened_error *error) {
    patch_head head = head_of(record);
    const char *pose = record + sizeof head, *props = pose + pose_size(pose);
    uint32_t place = id_map_get(places, head.id);
    if (!place) {
        patch newest = {.scene = scene, .id = head.id, .revision = head.revision};
        newest.pose = keep_value(list, stamp, pose, pose_size(pose));
        if (!ARRAY_PUSH(list->latest, newest) ||
            !id_map_set(places, head.id, place = (uint32_t)list->latest.count))
            return FAIL_MEMORY(error);
    }
    patch *known = &list->latest.items[place - 1];
    if (!head.props_size || known->props.stamp)
        return SCENED_OK;
    if (memchr(props, '\0', head.props_size))
        return FAIL_DAMAGED(error, "the props of a patch cannot be read");
    known->props = keep_value(list, stamp, props, head.props_size);
    buffer_append_char(&list->values, '\0');
    return SCENED_OK;
}

scened_status patch_list_add(patch_list *list, int64_t scene, uint64_t stamp, const char *records,
                             size_t size, scened_error *error) {
    id_map *places = places_in(list, scene);
    if (!places)
        return FAIL_MEMORY(error);
    for (size_t used; size > 0; size -= used, records += used) {
        if (size <= sizeof(patch_head) || (used = patch_size(records)) > size)
            return FAIL_DAMAGED(error, "a list of patches is cut short");
        TRY(read_record(list, places, scene, stamp, records, error));
    }
    return list->values.failed ? FAIL_MEMORY(error) : SCENED_OK;
}

static int compare_patches(const void *left, const void *right) {
    const patch *a = left, *b = right;
    if (a->scene != b->scene)
        return a->scene < b->scene ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void forget_places(patch_list *list) {
    while (list->places.count > 0)
        id_map_free(&list->places.items[--list->places.count]);
}

void patch_list_sort(patch_list *list) {
    forget_places(list);
    if (list->latest.count > 0)
        qsort(list->latest.items, list->latest.count, sizeof(patch), compare_patches);
}

void patch_list_apply(const patch_list *list, int64_t scene, uint64_t stamp, node_row *row) {
    assert(list->places.count == 0);
    if (list->latest.count == 0)
        return;
    const patch *newer = bsearch(&(patch){.scene = scene, .id = row->id}, list->latest.items,
                                 list->latest.count, sizeof(patch), compare_patches);
    if (newer && newer->props.stamp > stamp)
        row->texts[ROW_PROPS] = list->values.data + newer->props.at;
    if (newer && newer->pose.stamp > stamp) {
        row->pose = list->values.data + newer->pose.at;
        row->pose_size = pose_size(row->pose);
        row->revision = newer->revision;
    }
}

void patch_list_free(patch_list *list) {
    forget_places(list);
    free(list->places.items);
    id_map_free(&list->maps_by_scene);
    free(list->latest.items);
    buffer_free(&list->values);
    *list = (patch_list){0};
}
