#include "server/stream/options.h"

#include "server/scene/state.h"

#include <stdlib.h>

#define MIN_PRECISION 1e-9
#define MAX_PRECISION 1e9

static const field_set own_fields =
    FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_NAME) | FIELD_BIT(FIELD_TYPE) |
    FIELD_BIT(FIELD_VISIBLE) | FIELD_BIT(FIELD_LAYER) | FIELD_BIT(FIELD_PROCESS_MODE) |
    FIELD_BIT(FIELD_GROUPS) | FIELD_BIT(FIELD_PROPS) | FIELD_BIT(FIELD_BOUNDS);
static const field_set inherited_fields =
    FIELD_BIT(FIELD_IS_VISIBLE) | FIELD_BIT(FIELD_EFFECTIVE_LAYER);

stream_options stream_default_options(void) {
    return (stream_options){.rate = INFINITY, .under = SCENED_ROOT, .precision = 0.001};
}

static scened_status check_node(scened_scene *scene, scened_id id, scened_error *error) {
    slot node;
    if (find_to_edit(scene, id, &node) == SCENED_OK)
        return SCENED_OK;
    return FAIL(error, SCENED_NOT_FOUND, "%s", scene->error.message);
}

static scened_status check_group(scened_scene *scene, const char *group, scened_error *error) {
    scened_status status = scene_check_text(scene, "a group's name", group);
    return status == SCENED_OK ? status : FAIL(error, status, "%s", scene->error.message);
}

static scened_status check_near(const stream_options *options, scened_scene *scene,
                                scened_error *error) {
    if (!(options->near.radius >= 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"radius\" must not be negative");
    if (options->near.group)
        TRY(check_group(scene, options->near.group, error));
    return options->near.node ? check_node(scene, options->near.node, error) : SCENED_OK;
}

scened_status stream_options_check(const stream_options *options, scened_scene *scene,
                                   scened_error *error) {
    if (!(options->rate > 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"rate\" must be above 0");
    if (!(options->precision >= MIN_PRECISION && options->precision <= MAX_PRECISION))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"precision\" must be from 1e-9 to 1e9");
    if (options->fields & (FIELD_BIT(FIELD_PATH) | FIELD_BIT(FIELD_CHILDREN)))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"fields\": frames do not carry \"path\" or \"children\", which follow from "
                    "each node's \"name\", \"parent\" and \"order\"");
    if (options->without_count > STREAM_MAX_WITHOUT)
        return FAIL(error, SCENED_LIMIT, "\"without\" has %zu groups, and the limit is %d",
                    options->without_count, STREAM_MAX_WITHOUT);
    for (size_t i = 0; i < options->without_count; i++)
        if (check_group(scene, options->without[i], error) != SCENED_OK)
            return error_add_context(error, "\"without\"");
    if (options->near.is_set && check_near(options, scene, error) != SCENED_OK)
        return error_add_context(error, "\"near\"");
    if (check_node(scene, options->under, error) != SCENED_OK)
        return error_add_context(error, "\"under\"");
    return SCENED_OK;
}

static const char *keep_text(char **room, const char *text) {
    char *kept = *room;
    *room = stpcpy(kept, text) + 1;
    return kept;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

stream_options *stream_options_copy(const stream_options *options) {
    const char *group = options->near.is_set ? options->near.group : NULL;
    size_t count = options->without_count, text_size = group ? strlen(group) + 1 : 0;
    for (size_t i = 0; i < count; i++)
        text_size += strlen(options->without[i]) + 1;
    stream_options *copy = malloc(sizeof *copy + count * sizeof(char *) + text_size);
    if (!copy)
        return NULL;
    *copy = *options;
    const char **without = (const char **)(copy + 1);
    char *room = (char *)(without + count);
    for (size_t i = 0; i < count; i++)
        without[i] = keep_text(&room, options->without[i]);
    qsort(without, count, sizeof *without, compare_texts);
    copy->without = without;
    copy->near.group = group ? keep_text(&room, group) : NULL;

    if (!copy->near.is_set)
        memset(&copy->near, 0, sizeof copy->near);
    if (!copy->is_binary)
        copy->precision = 0;
    copy->fields |= own_fields | (copy->is_local ? 0 : inherited_fields);
    copy->fields &= ~FIELD_BIT(FIELD_NODE);
    return copy;
}

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool stream_options_select_alike(const stream_options *a, const stream_options *b) {
    if (a->near.node != b->near.node || a->under != b->under || a->fields != b->fields ||
        a->visible_only != b->visible_only || a->without_count != b->without_count ||
        a->near.is_set != b->near.is_set || a->near.radius != b->near.radius ||
        !vec3_equal(a->near.position, b->near.position) || !same_text(a->near.group, b->near.group))
        return false;
    for (size_t i = 0; i < a->without_count; i++)
        if (!same_text(a->without[i], b->without[i]))
            return false;
    return true;
}
