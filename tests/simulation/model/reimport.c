// `reimport`, between the two editions of the rig. Their one node has another number in each, so
// its prop "gltfNode" tells which content it has. The second also gives it the prop "a".
#include "tests/simulation/model/call.h"

static int edition_named(const char *file) {
    return strcmp(file, first_assets[2].name) == 0;
}

static bool is_joint_of(const node *each, int edition) {
    return each->values[PROP_GLTF_NODE] && each->values[PROP_GLTF_NODE]->valuedouble == edition;
}

static bool holds(const node *each, int edition) {
    return each->values[PROP_ASSET] && edition_named(node_text(each, PROP_ASSET)) == edition;
}

/// Whether a node that is under `top` is also under another that has `field`.
static bool is_nested(tree *all, const node *inner, const node *top, field which) {
    for (inner = tree_parent(all, inner); inner != top; inner = tree_parent(all, inner))
        if (inner->values[which])
            return true;
    return false;
}

static bool has_other_load(tree *all, const node *top, int edition) {
    NODES_EACH(each, all)
    if (each != top && holds(each, edition) && !each->link.source &&
        !(tree_is_under(all, each, top->id) && is_nested(all, each, top, PROP_ASSET)))
        return true;
    return false;
}

static bool has_own_name(const node *joint) {
    return strcmp(node_text(joint, NAME), "b") == 0;
}

/// The node that follows the file, or with `for_clip` the one that the top's clip moves. Or NULL.
static node *find_joint(tree *all, const node *top, int edition, bool for_clip) {
    node *found = NULL;
    int best = 0;
    NODES_EACH(each, all) {
        bool is_inside = tree_is_under(all, each, top->id);
        if (!is_joint_of(each, edition) || (each->link.source && !for_clip) ||
            (is_inside ? is_nested(all, each, top, PROP_ASSET)
                       : for_clip || has_other_load(all, top, edition)) ||
            (for_clip && (each->values[ANIMATION] || is_nested(all, each, top, ANIMATION))))
            continue;
        int rating =
            1 + 4 * is_inside + 2 * has_own_name(each) + (!for_clip && each->parent == top->id);
        if (rating > best || (rating == best && each->id < found->id)) {
            best = rating;
            found = each;
        }
    }
    return found;
}

static bool is_same_value(const cJSON *a, const cJSON *b) {
    return a == b || cJSON_Compare(a, b, true);
}

static void expect_lengths(call *self, size_t changed, size_t conflicts) {
    CHECK(length_of(member(self->reply, "changed")) == changed &&
              length_of(member(self->reply, "conflicts")) == conflicts &&
              length_of(member(self->reply, "added")) + length_of(member(self->reply, "removed")) ==
                  0,
          "%zu nodes should have changed, with %zu conflicts", changed, conflicts);
}

static void merge(call *self, node *top, int last) {
    node *joint = find_joint(self->tree, top, last, false);
    const cJSON *one = keep_json("1"), *old = last ? one : NULL, *next = last ? NULL : one;
    bool takes_prop = joint && is_same_value(joint->values[FIRST_PROP], old);
    if (self->reply)
        expect_lengths(self, takes_prop,
                       !joint || !(takes_prop || is_same_value(joint->values[FIRST_PROP], next)));
    if (flag_or(self->request, "dryRun", false))
        return;

    bool is_posed =
        joint && (joint->values[ANIMATION] ||
                  (top->values[ANIMATION] && find_joint(self->tree, top, last, true) == joint));
    self->edit->has_writes = true;
    will_write(self, top, BIT(PROP_ASSET));
    top->values[PROP_ASSET] = keep_value(member(self->request, "file"));
    if (joint) {
        will_write(self, joint,
                   BIT(PROP_GLTF_NODE) | (takes_prop ? BIT(FIRST_PROP) : 0) |
                       (is_posed ? BIT(POSITION) : 0));
        joint->values[PROP_GLTF_NODE] = keep_json(last ? "0" : "1");
        joint->values[FIRST_PROP] = takes_prop ? next : joint->values[FIRST_PROP];
        joint->local.position = is_posed ? UNKNOWN_VECTOR : joint->local.position;
    }
    // Each player is written again, and poses its nodes.
    if (top->values[ANIMATION])
        will_write(self, top, BIT(ANIMATION));
    if (joint && joint->values[ANIMATION])
        will_write(self, joint, BIT(ANIMATION));
    spread(self, true);
    id_list sources = {0};
    CHECK(ARRAY_PUSH(sources, top->id) && (!joint || ARRAY_PUSH(sources, joint->id)),
          "out of memory");
    rewrite_own_clips(self, &sources);
    free(sources.items);
}

void do_reimport(call *self) {
    node *top = named_node(self, self->request, "node", 0);
    if (!top ||
        refuse_if(self, !top->values[PROP_ASSET] || top->link.source, SCENED_INVALID_ARGUMENT))
        return;
    const char *own = node_text(top, PROP_ASSET), *file = text_or(self->request, "file", own);
    if (strncmp(file, "rig", strlen("rig")) != 0)
        refuse_if(self, true,
                  strstr(file, "..")      ? SCENED_FORBIDDEN
                  : strstr(file, ".json") ? SCENED_INVALID_ARGUMENT
                                          : SCENED_NOT_FOUND);
    else if (strcmp(file, own) != 0)
        merge(self, top, edition_named(own));
    else if (!is_refused(self))
        expect_lengths(self, 0, 0);
}
