// `tree`: draws a subtree. It asks for a page at a time, so that no scene is too large for a reply.
#include "client/scenectl/print.h"
#include "client/scenectl/tool.h"
#include "protocol/support/buffer.h"
#include "protocol/support/error.h"

#include <math.h>
#include <stdlib.h>

enum {
    PAGE_NODES = 16384,
};

typedef struct ancestor {
    double node, last_child;
    bool is_last; ///< Among its siblings.
} ancestor;

typedef struct drawing {
    ARRAY(ancestor) ancestors; ///< Of the next line, from the top.
    cJSON *chosen;             ///< The user's `fields`, or NULL for the usual ones.
    double max_depth;
} drawing;

static const char *const shape_fields[] = {"parent", "children", "name"};

/// Each is shown where it is not at its default.
static const struct {
    const char *key, *otherwise;
} usual_fields[] = {
    {"type", "\"node\""}, {"position", "[0,0,0]"}, {"scale", "[1,1,1]"}, {"visible", "true"},
    {"layer", "null"},    {"groups", "[]"},        {"behaviors", "{}"},
};

static cJSON *fields_to_ask_for(const drawing *tree) {
    cJSON *fields = must(tree->chosen ? cJSON_Duplicate(tree->chosen, true) : cJSON_CreateArray());
    for (size_t i = 0; i < COUNT_OF(shape_fields); i++)
        cJSON_AddItemToArray(fields, must(cJSON_CreateString(shape_fields[i])));
    for (size_t i = 0; !tree->chosen && i < COUNT_OF(usual_fields); i++)
        cJSON_AddItemToArray(fields, must(cJSON_CreateString(usual_fields[i].key)));
    return fields;
}

static void print_fields(const drawing *tree, const cJSON *node) {
    const cJSON *key, *value;
    cJSON_ArrayForEach (key, tree->chosen)
        if ((value = json_get(node, key->valuestring)))
            print_field(value);
    for (size_t i = 0; !tree->chosen && i < COUNT_OF(usual_fields); i++) {
        value = json_get(node, usual_fields[i].key);
        char *text = json_text(value);
        if (value && strcmp(text, usual_fields[i].otherwise) != 0)
            print_field(value);
        free(text);
    }
}

static void draw_node(drawing *tree, const cJSON *node) {
    const ancestor *above = tree->ancestors.items;
    size_t depth = tree->ancestors.count;
    while (depth > 0 && above[depth - 1].node != number_at(node, "parent"))
        depth--;
    ancestor drawn = {.node = number_at(node, "node")};
    drawn.is_last = depth == 0 || above[depth - 1].last_child == drawn.node;
    for (size_t i = 1; i < depth; i++)
        fputs(above[i].is_last ? "    " : "│   ", stdout);
    if (depth > 0)
        fputs(drawn.is_last ? "└── " : "├── ", stdout);

    const char *name = text_at(node, "name");
    print_text(stdout, name[0] ? name : drawn.node == (double)SCENED_ROOT ? "/" : "(unnamed)");
    printf(" #%.0f", drawn.node);
    print_fields(tree, node);
    size_t child_count = 0;
    const cJSON *child;
    cJSON_ArrayForEach (child, json_get(node, "children")) {
        drawn.last_child = child->valuedouble;
        child_count++;
    }
    if (child_count > 0 && (double)depth >= tree->max_depth)
        printf("  (%zu %s)", child_count, child_count == 1 ? "child" : "children");
    putchar('\n');
    tree->ancestors.count = depth;
    must(ARRAY_PUSH(tree->ancestors, drawn) ? tree : NULL);
}

static outcome draw_pages(tool *self, drawing *tree, double wanted) {
    for (double page = PAGE_NODES;;) {
        page = fmin(page, wanted);
        request_set(self->request, "limit", cJSON_CreateNumber(page));
        outcome result = tool_try(self, self->request);
        if (result == REFUSED && scened_client_error(self->client)->code == SCENED_LIMIT &&
            page > 1) {
            page = floor(page / 2);
            continue;
        }
        PROCEED(result == REFUSED ? tool_report_refusal(self) : result);

        const cJSON *node;
        double last = 0;
        cJSON_ArrayForEach (node, json_get(self->reply, "nodes")) {
            draw_node(tree, node);
            last = number_at(node, "node");
        }
        if (!cJSON_IsTrue(json_get(self->reply, "more")))
            return DONE;
        wanted -= page;
        if (wanted <= 0) {
            printf("… and more: after=%.0f goes on\n", last);
            return DONE;
        }
        PROCEED(tool_flush());
        request_set(self->request, "after", cJSON_CreateNumber(last));
    }
}

outcome show_tree(tool *self) {
    cJSON *request = self->request;
    const cJSON *limit = json_get(request, "limit"), *fields = json_get(request, "fields");
    // What is not a limit or a list is for the server to refuse, in its own words.
    if (self->wants_json || (limit && !json_to_uint(limit, JSON_ID_LIMIT, &(uint64_t){0})) ||
        (fields && !cJSON_IsArray(fields)))
        return show_reply(self);
    drawing tree = {
        .chosen = cJSON_DetachItemFromObjectCaseSensitive(request, "fields"),
        .max_depth = json_get(request, "depth") ? number_at(request, "depth") : INFINITY,
    };
    request_set(request, "fields", fields_to_ask_for(&tree));
    outcome result = draw_pages(self, &tree, limit ? limit->valuedouble : INFINITY);
    cJSON_Delete(tree.chosen);
    free(tree.ancestors.items);
    return result;
}
