// One Lua script and what it must do, and signals.
#include "tests/simulation/model/call.h"

#include <stdio.h>

const char critter_script[] = "local Critter = {}\n"
                              "function Critter.onPhysicsProcess(node)\n"
                              "  node.state.age = (node.state.age or 0) + 1\n"
                              "  node:setProp('age', node.state.age)\n"
                              "end\n"
                              "function Critter.onInput(node, event)\n"
                              "  if event.type == 'breed' then\n"
                              "    pcall(node.add, node, {name = 'young'})\n"
                              "  elseif event.type == 'flee' then\n"
                              "    pcall(node.detach, node)\n"
                              "  elseif event.type == 'die' then\n"
                              "    pcall(node.remove, node)\n"
                              "  end\n"
                              "  return true\n"
                              "end\n"
                              "return Critter\n";

void critter_attach(node *owner) {
    owner->critter = model.ages.count;
    CHECK(ARRAY_PUSH(model.ages, 0), "out of memory");
}

static bool is_awake(scene *self, const node *owner) {
    return owner->values[CRITTER] && tree_is_processed(&self->tree, owner, self->is_paused);
}

/// Children first.
static node *first_awake(scene *self, node *top) {
    node_list children = tree_children(&self->tree, top->id, SEES_ALL);
    node *found = NULL;
    for (size_t i = 0; i < children.count && !found; i++)
        found = first_awake(self, children.items[i]);
    return found || !is_awake(self, top) ? found : top;
}

static void perish(scene *self, node *top) {
    node_list doomed = tree_walk(&self->tree, top, SEES_ALL);
    for (size_t i = 0; i < doomed.count; i++) {
        const node *each = doomed.items[i];
        if (each->holder)
            announce_lock(each->holder, each->id, false);
        CHECK(ARRAY_PUSH(self->perished, each->id), "out of memory");
    }
    tree_remove(&self->tree, top->id);
    end_loose_links(&self->tree);
}

bool has_perished(const scene *self, scened_id id) {
    for (size_t i = 0; i < self->perished.count; i++)
        if (self->perished.items[i] == id)
            return true;
    return false;
}

void forget_perishing(scene *self, scened_id id) {
    for (size_t i = self->perished.count; i-- > 0;)
        if (self->perished.items[i] == id)
            self->perished.items[i] = self->perished.items[--self->perished.count];
}

static void take_input(scene *self, const queued_input *input) {
    tree *all = &self->tree;
    node *top = tree_find(all, input->target), *taker = top ? first_awake(self, top) : NULL;
    model.has_scripted_structure |= taker && !says(input->event, "type", "key");
    if (taker && says(input->event, "type", "flee"))
        taker->parent = 0;
    if (taker && says(input->event, "type", "die") && taker->id != SCENED_ROOT)
        perish(self, taker);
    // Its real id is learnt at the end of the turn.
    if (taker && says(input->event, "type", "breed") &&
        all->count + self->reserved < model.setup.max_nodes &&
        tree_depth(all, taker) < model.setup.max_depth)
        tree_add(all, NO_SUCH_NODE + ++model.moment, taker->id, MAX_NODES)->values[NAME] =
            keep_json("\"young\"");
}

void critters_tick(scene *self) {
    for (size_t i = 0; i < self->inputs.count; i++)
        take_input(self, &self->inputs.items[i]);
    self->inputs.count = 0;
    NODES_EACH(each, &self->tree) {
        if (!is_awake(self, each))
            continue;
        char age[16];
        (void)snprintf(age, sizeof age, "%u", ++model.ages.items[each->critter]);
        each->values[PROP_AGE] = keep_json(age);
    }
}

static bool is_addressed(const connection *receiver, const cJSON *to) {
    if (!cJSON_IsArray(to))
        return to ? (double)receiver->client == to->valuedouble : !!receiver->subscription;
    const cJSON *each = to->child;
    while (each && each->valuedouble != (double)receiver->client)
        each = each->next;
    return each;
}

static void expect_absent(call *self, const cJSON *to) {
    cJSON *absent = cJSON_CreateArray();
    for (const cJSON *id = to->child; id; id = id->next) {
        bool is_here = false;
        CONNECTIONS_EACH(each)
        is_here |= each->scene == self->scene && is_addressed(each, id);
        if (!is_here)
            cJSON_AddItemToArray(absent, cJSON_CreateNumber(id->valuedouble));
    }
    expect_value(self->reply, "absent", absent);
    cJSON_Delete(absent);
}

void do_emit(call *self) {
    const cJSON *to = member(self->request, "to");
    const char *name = text_or(self->request, "name", "");
    char signal[128], copy[128] = "";
    (void)snprintf(signal, sizeof signal, "\"name\":\"%s\",\"data\":%g,\"from\":%" PRIu64, name,
                   number_or(self->request, "data", 0), self->sender->client);
    size_t count = 0;
    CONNECTIONS_EACH(each) {
        if (each->scene != self->scene || !is_addressed(each, to))
            continue;
        expect_event(each, "{\"event\":\"signal\",%s}", signal);
        count++;
    }
    if (refuse_if(self, cJSON_IsNumber(to) && !count, SCENED_NOT_FOUND) ||
        self->sender->role < SCENED_ROLE_EDITOR)
        return;
    if (cJSON_IsArray(to) && self->reply)
        expect_absent(self, to);
    if (self->scene->original)
        (void)snprintf(copy, sizeof copy, ",\"copyOf\":\"%s\"", self->scene->original->name);
    CONNECTIONS_EACH(each) {
        if (lists_text(each->listened, name) && !each->dismissal && is_open_to(self->scene, each))
            expect_event(each, "{\"event\":\"sceneSignal\",%s,\"scene\":\"%s\"%s}", signal,
                         self->scene->name, copy);
    }
}

void do_listen(call *self) {
    if (!is_refused(self))
        self->sender->listened = keep_value(member(self->request, "signals"));
}
