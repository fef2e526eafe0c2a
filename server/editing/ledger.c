#include "server/editing/ledger.h"

#include <search.h>
#include <stdlib.h>

enum {
    WATCHES_PER_PAGE = 64,
};

static node_watch *watch_in(const page *found, scened_id node) {
    return (node_watch *)found->data + node % WATCHES_PER_PAGE;
}

node_watch *ledger_node(const ledger *self, scened_id node) {
    const page *found = pages_find(&self->nodes, node / WATCHES_PER_PAGE);
    return found && watch_in(found, node)->holders ? watch_in(found, node) : NULL;
}

node_watch *ledger_watch_node(ledger *self, scened_id node) {
    page *found =
        pages_obtain(&self->nodes, node / WATCHES_PER_PAGE, WATCHES_PER_PAGE * sizeof(node_watch));
    if (!found)
        return NULL;
    found->use++;
    watch_in(found, node)->holders++;
    return watch_in(found, node);
}

void ledger_release_node(ledger *self, scened_id node) {
    page *found = pages_find(&self->nodes, node / WATCHES_PER_PAGE);
    if (--watch_in(found, node)->holders == 0)
        *watch_in(found, node) = (node_watch){0};
    if (--found->use == 0)
        pages_remove(&self->nodes, found);
    if (ledger_is_empty(self))
        pages_free(&self->nodes);
}

static int compare_fields(const void *left, const void *right) {
    const field_watch *a = left, *b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return a->field != b->field ? (int)a->field - (int)b->field : strcmp(a->key, b->key);
}

field_watch *ledger_field(const ledger *self, scened_id node, aspect field, const char *key) {
    field_watch wanted = {.node = node, .field = field, .key = key};
    field_watch **found = tfind(&wanted, &self->fields, compare_fields);
    return found ? *found : NULL;
}

field_watch *ledger_watch_field(ledger *self, scened_id node, aspect field, const char *key) {
    size_t size = strlen(key) + 1;
    field_watch *made = malloc(sizeof *made + size);
    if (!made)
        return NULL;
    *made = (field_watch){.node = node, .field = field, .key = memcpy(made + 1, key, size)};
    field_watch **stored = tsearch(made, &self->fields, compare_fields);
    if (!stored || *stored != made)
        free(made);
    if (!stored)
        return NULL;
    (*stored)->holders++;
    return *stored;
}

void ledger_release_field(ledger *self, field_watch *watch) {
    if (--watch->holders)
        return;
    tdelete(watch, &self->fields, compare_fields);
    free(watch);
}
