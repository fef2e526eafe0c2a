#include "server/commands/permission.h"

#include <inttypes.h>

static scened_status refuse_outsider(call *self) {
    if (self->client->has_lost_scene)
        return FAIL(&self->error, SCENED_NOT_FOUND,
                    "this connection's scene was dropped: \"use\" another");
    return FAIL(&self->error, SCENED_FORBIDDEN,
                "this token is not for the scene \"" MAIN_SCENE_NAME
                "\": \"use\" one that \"scenes\" lists");
}

scened_status permission_check(call *self, const command *chosen) {
    const grant *rights = self->client->rights;
    if (!rights)
        return SCENED_OK; // Only `hello` gets this far without them.
    scened_role least = chosen->traits & OWNER_MAY_MOVE ? SCENED_ROLE_PLAYER : chosen->role;
    if (!chosen->role || rights->role < least)
        return FAIL(&self->error, SCENED_FORBIDDEN, "\"%s\" is not for the role %s", chosen->name,
                    role_names[rights->role]);
    if (chosen->traits & WHOLE_SERVER && rights->scenes)
        return FAIL(&self->error, SCENED_FORBIDDEN, "\"%s\" needs a token for every scene",
                    chosen->name);
    return client_is_inside(self->client) || chosen->traits & (ANYWHERE | WHOLE_SERVER)
               ? SCENED_OK
               : refuse_outsider(self);
}

static scened_status check_owner(call *self, scened_id node, bool needs_moves) {
    scened_node_info info;
    if (!scened_can_see(self->scene, node, call_onlooker(self)) ||
        scened_get_info(self->scene, node, &info) != SCENED_OK)
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is no node %" PRIu64, node);
    if (info.owner != self->client->id)
        return FAIL(&self->error, SCENED_FORBIDDEN, "this client does not own node %" PRIu64, node);
    if (needs_moves && !info.owner_moves)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "node %" PRIu64 " does not have \"ownerMoves\": send it \"input\"", node);
    return SCENED_OK;
}

scened_status permission_check_move(call *self, scened_id node) {
    return check_owner(self, node, true);
}

scened_status permission_check_fields(call *self, const command *chosen, const arguments *args) {
    if (!(chosen->traits & (OWNER_MAY_MOVE | OWNER_ONLY)) || client_is_trusted(self->client))
        return SCENED_OK;
    if (args->at[KEY_SCALE] || args->at[KEY_MATRIX] || argument_bool(args, KEY_TELEPORT, false))
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "a player cannot send \"scale\", \"matrix\" or \"teleport\"");
    if (args->at[KEY_NODES])
        return SCENED_OK; // Its handler checks each, once it has decoded them.
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_ROOT, &node));
    return check_owner(self, node, chosen->traits & OWNER_MAY_MOVE);
}
