// The model does no dynamics. It knows which nodes physics may move, who may steer them, and what
// a ray must and must not hit. Every body in the simulation is a sphere of radius 1.
#include "tests/simulation/model/call.h"

static bool is_kind(const node *owner, const char *kind) {
    return says(owner->values[BODY], "kind", kind);
}

void move_bodies(tree *all) {
    NODES_EACH(each, all) {
        if (!(is_kind(each, "dynamic") || is_kind(each, "character")) ||
            !tree_is_under(all, each, SCENED_ROOT))
            continue;
        pose_forget(&each->local);
        each->local.position = UNKNOWN_VECTOR;
    }
}

static node *node_with_body(call *self) {
    node *owner = named_node(self, self->request, "node", 0);
    return refuse_if(self, !owner || !owner->values[BODY], SCENED_NOT_FOUND), owner;
}

static bool is_placed(call *self, const node *owner) {
    return owner && owner->values[BODY] && tree_is_under(self->tree, owner, SCENED_ROOT);
}

void do_get_body(call *self) {
    const node *owner = node_with_body(self);
    if (is_refused(self) || !self->reply)
        return;
    expect_value(self->reply, "kind", member(owner->values[BODY], "kind"));
    const cJSON *each;
    cJSON_ArrayForEach (each, member(self->reply, "touching")) {
        const node *other = tree_find(self->tree, (scened_id)each->valuedouble);
        // Bodies leave when their batch ends.
        CHECK(self->is_in_batch || (is_placed(self, owner) && is_placed(self, other)),
              "it touches node %g, and one of the two has no body in the scene", each->valuedouble);
    }
}

void do_colliders(call *self) {
    if (is_refused(self) || !self->reply)
        return;
    const cJSON *each;
    cJSON_ArrayForEach (each, member(self->reply, "colliders")) {
        const node *owner = tree_find(self->tree, (scened_id)number_or(each, "node", 0));
        CHECK(is_placed(self, owner), "a listed node has no body in the scene");
        expect_value(each, "kind", member(owner->values[BODY], "kind"));
    }
}

static void steer(call *self, bool is_for_dynamic, bool is_for_character) {
    const node *owner = node_with_body(self);
    if (!owner)
        return;
    check_locks_above(self, owner);
    refuse_if(self,
              owner->values[BODY] && !(is_for_dynamic && is_kind(owner, "dynamic")) &&
                  !(is_for_character && is_kind(owner, "character")),
              SCENED_INVALID_ARGUMENT);
}

void do_push_body(call *self) {
    steer(self, true, true);
}

void do_turn_body(call *self) {
    steer(self, true, false);
}

void do_walk(call *self) {
    steer(self, false, true);
}

static const node *owned_node(call *self) {
    const node *named = named_node(self, self->request, "node", 0);
    check_owner(self, named, false);
    return named;
}

/// The model does not follow who predicts what.
void do_drive(call *self) {
    const node *steered = owned_node(self);
    refuse_if(self, !steered || !steered->values[WALKER], SCENED_NOT_FOUND);
    may_refuse(self, SCENED_CONFLICT);
    if (steered && !is_kind(steered, "character"))
        may_refuse(self, SCENED_INVALID_ARGUMENT);
    if (is_refused(self) || !self->reply)
        return;
    double ahead = number_or(self->reply, "received", 0) - number_or(self->reply, "applied", 0);
    CHECK(ahead <= 256 && number_or(self->reply, "waiting", 0) <= ahead, "too many inputs wait");
}

void do_start_prediction(call *self) {
    const node *steered = owned_node(self);
    refuse_if(self, !steered || !steered->values[WALKER], SCENED_NOT_FOUND);
    is_refused(self);
}

void do_stop_prediction(call *self) {
    owned_node(self);
    is_refused(self);
}

static bool can_be_hit(call *self, const node *owner) {
    return is_placed(self, owner) && !is_kind(owner, "area") &&
           tree_shows(self->tree, owner, onlooker_of(self->sender));
}

/// The simulation's rays and sweeps go straight down. A sweep stops no later than its ray.
void do_raycast(call *self) {
    if (is_refused(self) || !self->reply)
        return;
    const cJSON *hit = member(self->reply, "hit");
    CHECK(cJSON_IsNull(hit) ||
              can_be_hit(self, tree_find(self->tree, (scened_id)number_or(hit, "node", 0))),
          "the ray hit what it cannot");
    scened_vec3 from = vector_of(self->request, "from", (scened_vec3){0});
    scened_vec3 to = vector_of(self->request, "to", (scened_vec3){0});
    NODES_EACH(each, self->tree) {
        if (!can_be_hit(self, each))
            continue;
        placement world = tree_world(self->tree, each);
        scened_vec3 at = world.matrix.origin;
        bool is_in_the_way = world.size < 4 && fabs(basis_determinant(&world.matrix.axes)) > 0.9 &&
                             hypot(at.x - from.x, at.z - from.z) < 0.3 && at.y < from.y - 5 &&
                             at.y > to.y;
        CHECK(!is_in_the_way || number_or(hit, "distance", INFINITY) <= from.y - at.y,
              "the ray passed through node %" PRIu64 " at %.17g, %.17g, %.17g", each->id, at.x,
              at.y, at.z);
    }
}

/// The simulation's overlaps are balls around the origin.
void do_overlap(call *self) {
    if (is_refused(self) || !self->reply)
        return;
    const cJSON *found = member(self->reply, "nodes"), *item;
    double last = 0, radius = number_or(member(self->request, "shape"), "sphere", 0);
    cJSON_ArrayForEach (item, found) {
        CHECK(item->valuedouble > last, "the overlap is not in order of id");
        last = item->valuedouble;
        CHECK(can_be_hit(self, tree_find(self->tree, (scened_id)last)),
              "the overlap found what it cannot");
    }
    NODES_EACH(each, self->tree) {
        if (!can_be_hit(self, each))
            continue;
        placement world = tree_world(self->tree, each);
        bool is_missing = world.size < 4 && fabs(basis_determinant(&world.matrix.axes)) > 0.9 &&
                          vec3_length(world.matrix.origin) < radius;
        cJSON_ArrayForEach (item, found)
            is_missing &= (scened_id)item->valuedouble != each->id;
        CHECK(!is_missing, "the overlap left out node %" PRIu64, each->id);
    }
}
