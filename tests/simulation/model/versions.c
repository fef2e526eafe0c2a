// Versions, and copies of scenes. The model keeps a whole tree for each version that a reply has
// named, and knows nothing of the other automatic ones.
#include "tests/simulation/model/call.h"

static void take_snapshot(const scene *from, snapshot *into) {
    into->tick = from->tick;
    into->last_id = from->last_id;
    into->is_paused = from->is_paused;
    tree_copy(&into->tree, &from->tree);
    NODES_EACH(each, &into->tree) {
        into->ages[each - into->tree.nodes] =
            each->values[CRITTER] ? model.ages.items[each->critter] : 0;
        each->holder = NULL;
        each->stirred = NULL;
        memset(each->deeds, 0, sizeof each->deeds);
    }
}

/// Gives each script a state of its own.
static void unpack(const snapshot *from, tree *into) {
    tree_copy(into, &from->tree);
    NODES_EACH(each, into) {
        if (!each->values[CRITTER])
            continue;
        critter_attach(each);
        model.ages.items[each->critter] = from->ages[each - into->nodes];
    }
}

// ---- The list ----------------------------------------------------------------------------------

void versions_forget(scene *self) {
    for (size_t i = 0; i < self->versions.count; i++)
        free(self->versions.items[i]);
    self->versions.count = self->last_version = 0;
}

static void keep_version(call *self, const char *key, const char *name) {
    snapshot *made = malloc(sizeof *made);
    CHECK(made && ARRAY_PUSH(self->scene->versions, made), "out of memory");
    take_snapshot(self->scene, made);
    made->name = name;
    made->client = self->sender->client;
    made->number = (uint64_t)number_or(self->reply, key, 0);
    CHECK(made->number > self->scene->last_version, "the version's number is not new");
    self->scene->last_version = made->number;
}

/// NULL, with a refusal, if there is none.
static snapshot **named_version(call *self, const scene *owner) {
    for (size_t i = 0; i < owner->versions.count; i++) {
        snapshot **each = &owner->versions.items[i];
        if ((double)(*each)->number != number_or(self->request, "version", 0))
            continue;
        bool may_be_thinned = !(*each)->name && owner->last_version - (*each)->number >= 20;
        if (may_be_thinned || (!(*each)->name && model.setup.has_automatic_versions))
            may_refuse(self, SCENED_NOT_FOUND);
        return each;
    }
    refuse_if(self, true, SCENED_NOT_FOUND);
    return NULL;
}

void do_save_version(call *self) {
    const cJSON *name = keep_value(member(self->request, "name"));
    refuse_if(self, !*name->valuestring, SCENED_INVALID_ARGUMENT);
    refuse_if(self, strlen(name->valuestring) > MAX_NAME, SCENED_LIMIT);
    if (!is_refused(self))
        keep_version(self, "version", name->valuestring);
}

void do_delete_version(call *self) {
    snapshot **found = named_version(self, self->scene);
    if (is_refused(self))
        return;
    free(*found);
    *found = self->scene->versions.items[--self->scene->versions.count];
}

void do_versions(call *self) {
    if (is_refused(self))
        return;
    size_t named = 0;
    for (size_t i = 0; i < self->scene->versions.count; i++)
        named += self->scene->versions.items[i]->name != NULL;
    double later = INFINITY;
    const cJSON *each;
    cJSON_ArrayForEach (each, member(self->reply, "versions")) {
        double number = number_or(each, "version", 0);
        CHECK(number < later, "the versions are out of order");
        later = number;
        const snapshot *known = NULL;
        for (size_t i = 0; i < self->scene->versions.count; i++)
            if ((double)self->scene->versions.items[i]->number == number)
                known = self->scene->versions.items[i];
        CHECK(known || model.setup.has_automatic_versions, "version %g should not be there",
              number);
        expect_value(each, "name", known && known->name ? member(each, "name") : keep_json("null"));
        if (!known)
            continue;
        if (known->name)
            expect_text(each, "name", known->name);
        expect_number(each, "client", known->client);
        expect_number(each, "nodes", known->tree.count);
        named -= known->name != NULL;
    }
    CHECK(named == 0, "a named version is missing");
}

// ---- Going back --------------------------------------------------------------------------------

static bool has_other_values(const node *a, const node *b) {
    for (field which = 0; which < VALUE_COUNT; which++) {
        const cJSON *left = node_value(a, which), *right = node_value(b, which);
        if (left != right && !cJSON_Compare(left, right, true))
            return true;
    }
    return a->parent != b->parent;
}

/// The server is free to choose which siblings it moves, and whether scripts need new instances.
static void check_locks(call *self, tree *past) {
    NODES_EACH(each, self->tree) {
        const node *then = tree_find(past, each->id);
        if (!then || has_other_values(each, then))
            check_locks_above(self, each);
        if (each->holder && each->holder != self->sender)
            may_refuse(self, SCENED_CONFLICT);
    }
}

static void carry_over(call *self, node *restored) {
    const node *now = tree_find(self->tree, restored->id);
    restored->has_open_revision = true;
    if (!now) {
        restored->revision++;
        forget_perishing(self->scene, restored->id);
        return;
    }
    restored->revision = now->revision + has_other_values(now, restored);
    restored->holder = now->holder;
    restored->stirred = now->stirred;
    memcpy(restored->deeds, now->deeds, sizeof now->deeds);
    if (now->values[CRITTER] && restored->values[CRITTER] &&
        model.ages.items[now->critter] == model.ages.items[restored->critter])
        restored->critter = now->critter;
}

/// Its sender keeps no history, since the model does not know which writes an undo would take back.
void do_restore_version(call *self) {
    static tree restored;
    snapshot **found = named_version(self, self->scene);
    if (!found)
        return;
    snapshot *past = *found;
    check_locks(self, &past->tree);
    if (past->tree.count + self->scene->reserved > model.setup.max_nodes)
        may_refuse(self, SCENED_LIMIT);
    if (is_refused(self))
        return;
    keep_version(self, "saved", NULL);
    self->scene->restored_at = model.moment;
    unpack(past, &restored);
    NODES_EACH(each, &restored) {
        carry_over(self, each);
        may_write(self, each, UINT32_MAX);
    }
    tree_copy(self->tree, &restored);
}

// ---- Copies ------------------------------------------------------------------------------------

const snapshot *snapshot_to_copy(call *self, const scene *original) {
    static snapshot present;
    if (!member(self->request, "version")) {
        take_snapshot(original, &present);
        return &present;
    }
    snapshot **found = named_version(self, original);
    return found ? *found : NULL;
}

void open_copy(scene *made, const snapshot *from) {
    unpack(from, &made->tree);
    made->tick = from->tick;
    made->last_id = from->last_id;
    made->is_paused = from->is_paused;
}
