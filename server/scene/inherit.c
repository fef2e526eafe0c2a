#include "server/scene/inherit.h"

static uint32_t inherited_flags(const node_storage *nodes, slot node) {
    static const uint32_t runs_in_mode[] = {
        [SCENED_PROCESS_PAUSABLE] = NODE_RUNS_UNPAUSED,
        [SCENED_PROCESS_WHEN_PAUSED] = NODE_RUNS_PAUSED,
        [SCENED_PROCESS_ALWAYS] = NODE_RUNS_UNPAUSED | NODE_RUNS_PAUSED,
        [SCENED_PROCESS_DISABLED] = 0,
    };
    const uint32_t runs = NODE_RUNS_UNPAUSED | NODE_RUNS_PAUSED;
    uint32_t own = nodes->locals[node].flags;
    uint32_t flags = node == ROOT_SLOT ? NODE_IN_SCENE | NODE_RUNS_UNPAUSED
                                       : nodes->locals[nodes->links[node].parent].flags;
    if (own & NODE_OWN_HIDDEN)
        flags |= NODE_HIDDEN;
    if (own & NODE_OWN_LAYER)
        flags = (flags & ~(uint32_t)NODE_LAYER) | (own & NODE_LAYER);
    if (own & NODE_MODE)
        flags = (flags & ~runs) | runs_in_mode[node_process_mode(nodes, node)];
    if ((own & NODE_DYING) || !(flags & NODE_IN_SCENE))
        flags &= ~(runs | NODE_IN_SCENE);
    return flags & NODE_INHERITED;
}

void inherit_refresh(node_storage *nodes, slot top) {
    mark_disturbed(nodes, top);
    for (slot node = top; node;) {
        slot parent = nodes->links[node].parent;
        uint32_t depth = parent ? nodes->records[parent].depth + 1 : 0;
        uint32_t flags = inherited_flags(nodes, node);
        // A new layer is written straight into the top's flags, so those prove nothing.
        if (node != top && depth == nodes->records[node].depth &&
            flags == (nodes->locals[node].flags & NODE_INHERITED)) {
            node = walk_past(nodes->links, top, node);
            continue;
        }
        nodes->records[node].depth = depth;
        put_flags(nodes, node, NODE_INHERITED, flags);
        mark_touched(nodes, node);
        node = walk_parents_first(nodes->links, top, node);
    }
}
