#include "server/commands/table.h"

#include "protocol/suggest.h"

static bool readable_member(size_t field, type_member *made) {
    if (field >= FIELD_COUNT)
        return false;
    const field_row *row = &field_table[field];
    *made =
        (type_member){row->name, row->type, row->summary, field == FIELD_NODE, KEY_OF_FIELD(field)};
    return true;
}

static bool settable_member(size_t field, type_member *made) {
    if (!readable_member(field, made))
        return false;
    if (!field_table[field].is_settable)
        made->name = NULL;
    return true;
}

// clang-format off
const value_type request_id_type = {KIND_EITHER, .item = &type_number, .other = &type_text};
const value_type role_type = {KIND_CHOICE, "Role", .choices = role_names + 1};
static const value_type space_type = {CHOICES("world", "local"), .name = "Space"};

static const value_type envelope = {MEMBERS(
    OPTIONAL(ID, &request_id_type, NULL),
    OPTIONAL(CMD, &type_text, NULL),
    OPTIONAL(QUIET, &type_bool, NULL))};

const value_type node_fields_type = {KIND_OBJECT, "NodeFields", "What `add` and `set` write.", .member_at = settable_member};

const value_type transform_fields_type = {.name = "TransformFields", .summary = "The parts of a node's transform.", MEMBERS(
    OPTIONAL(POSITION, &type_vector, "The origin. Two numbers put z at 0."),
    OPTIONAL(ROTATION, &type_quat, "A quaternion, which is normalised. It wins over `euler`."),
    OPTIONAL(EULER, &type_vec3, "Angles in radians, in XYZ order."),
    OPTIONAL(SCALE, &type_scale, "Two numbers leave z at 1. Zero and negative scales are allowed."),
    OPTIONAL(MATRIX, &type_matrix, "A column-major affine matrix, in place of the four fields above."))};

static const value_type step_fields = {.name = "StepFields", .summary = "How an edit goes into this connection's history.", MEMBERS(
    OPTIONAL(GESTURE, &type_text, "Edits in a row with the same gesture are one step of undo."),
    OPTIONAL(LABEL, &type_text, "What `history` calls this step. Default: the command."))};

static const value_type revision_fields = {.name = "RevisionFields", .summary = "Guards an edit against those of others.", MEMBERS(
    OPTIONAL(IF_REVISION, &type_count, "Refuse with `conflict` unless `node` has this revision."))};

const value_type new_node_type = {.name = "NewNode", .summary = "A node for `add` to make, with its subtree.", MEMBERS(
    OPTIONAL(INDEX, &type_count, "Its place among its siblings. Default: last."),
    OPTIONAL(AS, &type_text, "In a batch, lets later commands call the node `$` and this name."),
    OPTIONAL(CHILDREN, LIST_OF(&new_node_type), "Nodes to add under it, each with these fields but no `parent`."),
    ALL_OF(&node_fields_type),
    ALL_OF(&transform_fields_type))};

const value_type near_type = {.name = "Near", .summary = "It has either `node` or `position`.", MEMBERS(
    OPTIONAL(NODE, &type_node, "The node to measure from."),
    OPTIONAL(POSITION, &type_vector, "The point to measure from."),
    REQUIRED(RADIUS, &type_number, "How far to look."),
    OPTIONAL(GROUP, &type_text, "The nodes to measure to. Default: the children of `under`."))};

const value_type patch_type = {.name = "Patch", .summary = "One change inside `props` or `behaviors`.", MEMBERS(
    REQUIRED(PATH, &type_texts, "`props` or `behaviors`, and then the keys that lead to the value."),
    REQUIRED(VALUE, &type_any, "Null deletes the key."))};

static const value_type node_info_type = {KIND_OBJECT, "NodeInfo", "What `get` and `tree` tell of a node.", .member_at = readable_member};

static const value_type field_names_type = {KIND_LIST, .checked_as = &type_texts,
    .item = TYPE(KIND_CHOICE, "NodeField", "The name of a field of `NodeInfo`.", .item = &node_info_type)};

static const value_type event_names_type = {KIND_LIST, .checked_as = &type_texts,
    .item = TYPE(CHOICES("joined", "disconnected", "presence", "input", "lock"), .name = "EventName")};

static const value_type packed_ids_type = {KIND_EITHER, .words = "a base64 string or a list of ids",
    .item = &type_base64, .other = TYPE(KIND_LIST, .item = &type_node_id, .checked_as = &type_list)};

static const value_type mask_type = {KIND_LIST, .item = TYPE(KIND_WHOLE, .most = 31), .checked_as = &type_list};

static const value_type exclusions_type = {KIND_LIST, .item = &type_node, .checked_as = &type_list};

static const value_type input_type = {MEMBERS(HAS("type", &type_text, NULL)), .item = &type_any};

const value_type batch_command_type = {KIND_OBJECT, .name = "BatchCommand", .summary = "The request of a command that fits in a batch."};
const value_type batch_result_type = {KIND_OBJECT, .name = "BatchResult", .summary = "The reply of such a command."};

static const value_type revision_member = {MEMBERS(
    MAY_HAVE("revision", &type_count, "The node's new revision, on a connection with `history`."))};

static const value_type edit_reply = {.name = "EditReply", MEMBERS(
    ALL_OF(&revision_member))};

static const value_type node_reply = {.name = "NodeReply", MEMBERS(
    HAS("node", &type_node_id, "The new node."),
    ALL_OF(&revision_member))};

static const value_type node_list_reply = {.name = "NodeListReply", MEMBERS(
    HAS("nodes", &type_node_ids, NULL))};

static const value_type undo_reply = {.name = "UndoReply", MEMBERS(
    HAS("label", &type_text, "That of the step."))};

static const value_type token_reply = {.name = "TokenReply", MEMBERS(
    HAS("token", &type_text, NULL),
    HAS("client", &type_client, NULL))};

static const value_type field_help_type = {MEMBERS(
    HAS("name", &type_text, NULL),
    HAS("type", &type_text, "In words."),
    HAS("required", &type_bool, NULL),
    HAS("summary", &type_text, NULL))};

static const value_type command_help_type = {MEMBERS(
    HAS("name", &type_text, NULL),
    HAS("subject", &type_text, NULL),
    HAS("summary", &type_text, NULL),
    HAS("reply", OR_NULL(&type_text), "In words."),
    HAS("role", &role_type, "The least that may send it."),
    HAS("inBatch", &type_bool, NULL),
    HAS("fields", LIST_OF(&field_help_type), NULL))};

static const value_type spread_type = {.name = "Spread", .summary = "In seconds.", MEMBERS(
    HAS("mean", &type_number, NULL),
    HAS("p99", &type_number, NULL),
    HAS("max", &type_number, NULL))};

static const value_type timing_type = {MEMBERS(
    HAS("ticks", &type_count, NULL),
    HAS("tickTime", &spread_type, NULL),
    HAS("lateness", &spread_type, NULL))};

static const value_type subscriber_type = {MEMBERS(
    HAS("client", &type_client, NULL),
    HAS("name", &type_text, NULL),
    HAS("bytesSent", &type_count, NULL),
    HAS("bytesPerSecond", &type_count, NULL),
    HAS("queuedBytes", &type_count, NULL),
    HAS("lag", &type_count, NULL))};

static const value_type asset_type = {.name = "AssetInfo", MEMBERS(
    HAS("file", &type_text, "Its path from the folder, as `load` takes it."),
    HAS("kind", ONE_OF("model", "buffer", "image", "scene", "other"), NULL),
    HAS("size", &type_count, NULL),
    HAS("modified", &type_number, "In seconds since 1970."))};

static const value_type hit_type = {.name = "Hit", .summary = "Where a ray met a body, in the world.", MEMBERS(
    HAS("node", &type_node_id, NULL),
    HAS("point", &type_vec3, NULL),
    HAS("normal", &type_vec3, NULL),
    HAS("distance", &type_number, NULL))};

static const value_type body_info_type = {.name = "BodyInfo", MEMBERS(
    HAS("kind", TYPE(CHOICES("dynamic", "static", "kinematic", "character", "area"), .name = "BodyKind"), NULL),
    HAS("active", &type_bool, NULL),
    HAS("problem", OR_NULL(&type_text), "What keeps it from being active."),
    HAS("sleeping", &type_bool, NULL),
    HAS("velocity", &type_vec3, NULL),
    HAS("angularVelocity", &type_vec3, NULL),
    HAS("grounded", &type_bool, NULL),
    HAS("ground", OR_NULL(&type_node_id), "What a character stands on."),
    HAS("groundNormal", OR_NULL(&type_vec3), NULL),
    HAS("touching", &type_node_ids, NULL))};

static const value_type body_reply = {.name = "BodyReply", MEMBERS(
    ALL_OF(&body_info_type))};

static const value_type history_step_type = {.name = "HistoryStep", .summary = "What one `undo` or `redo` would play.", MEMBERS(
    HAS("label", &type_text, NULL),
    HAS("cmd", &type_text, NULL),
    HAS("node", OR_NULL(&type_node_id), NULL))};

static const value_type lock_type = {.name = "Lock", MEMBERS(
    HAS("node", &type_node_id, NULL),
    HAS("client", &type_client, NULL))};

static const value_type peer_type = {.name = "Peer", .summary = "A client, as others see it.", MEMBERS(
    HAS("client", &type_client, NULL),
    HAS("name", &type_text, NULL),
    HAS("state", OR_NULL(&type_object), "From its last `setPresence`. The server does not check its form."))};

static const value_type scene_details_type = {MEMBERS(
    HAS("scene", &type_text, NULL),
    HAS("clients", &type_count, NULL),
    HAS("paused", &type_bool, NULL),
    MAY_HAVE("guests", &type_bool, "With `--guests`."))};

const command hello_commands[] = {
    {"hello", run_hello, VIEWER, ANYWHERE | MESSAGES_OTHERS,
     "Names this client and describes the server.",
     TAKES(OPTIONAL(NAME, &type_text, "Shown to others in `clients` and `status`."),
           OPTIONAL(HISTORY, &type_bool, "Keep this connection's edits for `undo`, and add `revision` to their replies."),
           OPTIONAL(HEARTBEAT, &type_bool, "Push a `heartbeat` event each second in which nothing else is sent."),
           OPTIONAL(TOKEN, &type_text, "Needed if the server has `--tokens`, and ignored if it has neither that nor `--guests`."),
           OPTIONAL(SCENE, &type_text, "Go to this scene, as `use` does.")),
     REPLIES(HAS("protocol", &type_count, NULL),
             HAS("version", &type_text, NULL),
             HAS("epoch", &type_text, "Ids from another epoch mean nothing."),
             HAS("client", &type_client, "This client's id."),
             HAS("role", &role_type, NULL),
             HAS("scene", OR_NULL(&type_text), "Null if its token is not for `main` and it has named no other."),
             MAY_HAVE("sceneSerial", &type_count, "As for `use`."),
             MAY_HAVE("guest", &type_bool, "True for a guest."),
             MAY_HAVE("token", &type_text, "For a new guest, to come back with."))},
    {0},
};

const command about_commands[] = {
    {"help", run_help, VIEWER, ANYWHERE,
     "Describes the commands.",
     TAKES(OPTIONAL(COMMAND, &type_text, "Describe only this one."),
           OPTIONAL(SCHEMA, &type_bool, "Also give `schema`.")),
     REPLIES(HAS("commands", LIST_OF(&command_help_type), NULL),
             MAY_HAVE("schema", &type_object, "A JSON Schema whose `$defs` have `NAMERequest` and `NAMEReply` for each command, and `NAMEEvent` for each event."))},

    {"status", run_status, VIEWER, 0,
     "Reports on the clock, the scene and the clients.",
     TAKES(OPTIONAL(DETAIL, &type_bool, "Also give `timing` and `subscribers`.")),
     REPLIES(HAS("tick", &type_count, NULL),
             HAS("time", &type_number, NULL),
             HAS("paused", &type_bool, NULL),
             HAS("clock", ONE_OF("real", "manual"), NULL),
             HAS("tickRate", &type_number, NULL),
             HAS("frameRate", &type_number, NULL),
             HAS("lateTicks", &type_count, NULL),
             HAS("droppedTicks", &type_count, NULL),
             HAS("camera", OR_NULL(&type_node_id), NULL),
             HAS("nodes", &type_count, NULL),
             HAS("clients", &type_count, NULL),
             HAS("scene", &type_text, NULL),
             MAY_HAVE("storage", ONE_OF("ok", "failing"), "With `--data`: while it is failing, edits get `io_error`."),
             MAY_HAVE("timing", &timing_type, "With `detail`."),
             MAY_HAVE("subscribers", LIST_OF(&subscriber_type), "With `detail`."))},
    {0},
};

const command structure_commands[] = {
    {"add", run_add, EDITOR, NODE_EDIT,
     "Adds a node, or a whole subtree.",
     TAKES(OPTIONAL(PARENT, OR_NULL(&type_node), "Where to put it. Default: the root."),
           ALL_OF(&new_node_type),
           ALL_OF(&step_fields)),
     .reply = &node_reply},

    {"remove", run_remove, EDITOR, NODE_EDIT,
     "Destroys a node and its subtree.",
     TAKES(REQUIRED(NODE, &type_node, "The node to destroy."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields))},

    {"detach", run_detach, EDITOR, NODE_EDIT,
     "Takes a subtree out of the scene and keeps it, until `reparent` brings it back.",
     TAKES(REQUIRED(NODE, &type_node, "The top of the subtree."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"reparent", run_reparent, EDITOR, NODE_EDIT,
     "Moves a node to another parent, or to another place among its siblings.",
     TAKES(REQUIRED(NODE, &type_node, "The node to move. It may be detached."),
           OPTIONAL(PARENT, OR_NULL(&type_node), "Null is the root. With `index`, leave it out to keep the parent."),
           OPTIONAL(INDEX, &type_count, "Its place afterwards. Default, and past the end: last."),
           OPTIONAL(KEEP, ONE_OF("local", "world"), "The transform that stays as it is. Default: `local`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"duplicate", run_duplicate, EDITOR, NODE_EDIT,
     "Copies a subtree, and puts the copy last under its parent.",
     TAKES(REQUIRED(NODE, &type_node, "The top of the subtree."),
           OPTIONAL(PARENT, OR_NULL(&type_node), "Null is the root. Default: the parent of the original."),
           OPTIONAL(NAME, &type_text, "Default: the name of the original."),
           OPTIONAL(AS, &type_text, "In a batch, lets later commands call the copy `$` and this name."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &node_reply},
    {0},
};

const command field_commands[] = {
    {"set", run_set, EDITOR, NODE_EDIT,
     "Sets fields of a node other than its transform.",
     TAKES(REQUIRED(NODE, &type_node, "The node to change."),
           OPTIONAL(PATCH, LIST_OF(&patch_type), "Changes inside `props` or `behaviors` that leave the rest."),
           ALL_OF(&node_fields_type),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"setCamera", run_set_camera, EDITOR, NODE_EDIT,
     "Picks the node that renderers look through.",
     TAKES(REQUIRED(NODE, OR_NULL(&type_node), "Null means none."),
           ALL_OF(&step_fields))},
    {0},
};

const command batch_commands[] = {
    {"batch", run_batch, VIEWER, AS_ONE_EDIT,
     "Runs several commands, all or none, between two frames. After a failure, `error.index` says which it was.",
     TAKES(REQUIRED(COMMANDS, LIST_OF(&batch_command_type), "Commands that read or edit nodes."),
           ALL_OF(&step_fields)),
     REPLIES(HAS("results", LIST_OF(&batch_result_type), "One reply for each command."))},
    {0},
};

static const value_type poses_request = {.name = "Poses", MEMBERS(
    REQUIRED(NODES, &packed_ids_type, "The ids. Packed, each is a little-endian f64."),
    OPTIONAL(POSITIONS, &type_base64, "Three little-endian f64 a node: x, y, z."),
    OPTIONAL(ROTATIONS, &type_base64, "Four little-endian f32 a node: x, y, z, w."),
    OPTIONAL(TELEPORT, &type_bool, "Tell renderers not to interpolate these moves."),
    ALL_OF(&step_fields))};

const command transform_commands[] = {
    {"setTransform", run_set_transform, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets parts of a node's transform, and leaves the rest.",
     TAKES(REQUIRED(NODE, &type_node, "The node to place."),
           ALL_OF(&transform_fields_type),
           OPTIONAL(SPACE, ONE_OF("local", "world"), "Default: `local`, which `scale` needs."),
           OPTIONAL(TELEPORT, &type_bool, "Tell renderers not to interpolate this move."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"setPoses", run_set_poses, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets the local positions and rotations of many nodes, all or none.",
     .request = &poses_request},

    {"translate", run_translate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Moves a node by an offset.",
     TAKES(REQUIRED(NODE, &type_node, "The node to move."),
           REQUIRED(BY, &type_vector, "The offset."),
           OPTIONAL(SPACE, ONE_OF("parent", "local", "world"), "Default: `parent`. `local` follows the node's own rotation."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"rotate", run_rotate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Turns a node about its own origin.",
     TAKES(REQUIRED(NODE, &type_node, "The node to turn."),
           REQUIRED(AXIS, &type_axis, "A vector may have any length but zero."),
           REQUIRED(ANGLE, &type_number, "In radians."),
           OPTIONAL(SPACE, ONE_OF("local", "parent", "world"), "Where the axis lies. Default: `local`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},

    {"lookAt", run_look_at, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Aims a node's -Z axis at a point.",
     TAKES(REQUIRED(NODE, &type_node, "The node to aim."),
           REQUIRED(TARGET, &type_vector, "A point in the world, other than the node's origin."),
           OPTIONAL(UP, &type_vector, "Where its Y axis leans. Default: `[0,1,0]`."),
           ALL_OF(&revision_fields), ALL_OF(&step_fields)),
     .reply = &edit_reply},
    {0},
};

const command query_commands[] = {
    {"get", run_get, VIEWER, FITS_BATCH,
     "Reads one node.",
     TAKES(REQUIRED(NODE, &type_node, "The node to read."),
           OPTIONAL(FIELDS, &field_names_type, "Give only these, and `node`.")),
     REPLIES(ALL_OF(&node_info_type))},

    {"tree", run_tree, VIEWER, FITS_BATCH,
     "Reads a subtree as it is at one moment.",
     TAKES(OPTIONAL(NODE, &type_node, "The top of the subtree. Default: the root."),
           OPTIONAL(DEPTH, &type_count, "How many levels to go down. 0 is the top alone."),
           OPTIONAL(FIELDS, &field_names_type, "Give only these, and `node`."),
           OPTIONAL(LIMIT, &type_count, "The most nodes to give, at least 1."),
           OPTIONAL(AFTER, &type_node, "Start with the node after this one.")),
     REPLIES(HAS("nodes", LIST_OF(&node_info_type), "Depth first."),
             MAY_HAVE("more", &type_bool, "True if `limit` cut the list."))},

    {"find", run_find, VIEWER, FITS_BATCH,
     "Finds the nodes that match every field given, depth first.",
     TAKES(OPTIONAL(UNDER, &type_node, "Search its descendants. Default: the root."),
           OPTIONAL(NAME, &type_text, "The exact name."),
           OPTIONAL(TYPE, &type_text, "The exact type."),
           OPTIONAL(GROUP, &type_text, "A group that the node is in."),
           OPTIONAL(FIRST, &type_bool, "Stop at the first match."),
           OPTIONAL(DETACHED, &type_bool, "Search the tops of detached subtrees instead.")),
     .reply = &node_list_reply},

    {"drawOrder", run_draw_order, VIEWER, FITS_BATCH,
     "Lists the visible nodes in the order to paint them: by layer, then depth, then tree order.",
     .reply = &node_list_reply},
    {0},
};

static const value_type subscribe_request = {.name = "SubscribeOptions", MEMBERS(
    OPTIONAL(RATE, &type_number, "The most frames for each second of scene time."),
    OPTIONAL(UNDER, &type_node, "Only this subtree and its ancestors."),
    OPTIONAL(WITHOUT, &type_texts, "Leave out the subtrees of nodes in these groups."),
    OPTIONAL(VISIBLE_ONLY, &type_bool, "Leave out hidden subtrees."),
    OPTIONAL(NEAR, &near_type, "Leave out what is far away."),
    OPTIONAL(SPACE, &space_type, "The transforms to send. Default: `world`."),
    OPTIONAL(ENCODING, ONE_OF("json", "binary"), "Default: `json`."),
    OPTIONAL(PRECISION, &type_number, "The step of positions in binary frames. Default: 0.001."),
    OPTIONAL(FIELDS, &type_texts, "More node fields to carry, such as `behaviors`."),
    OPTIONAL(EVENTS, &event_names_type, "Also push these."))};

const command stream_commands[] = {
    {"subscribe", run_subscribe, VIEWER, 0,
     "Starts a stream of frames, or starts it afresh with other options.",
     .request = &subscribe_request},

    {"unsubscribe", run_unsubscribe, VIEWER, 0,
     .summary = "Ends the stream. No frame follows the reply."},

    {"sync", run_sync, VIEWER, 0,
     .summary = "Sends what is pending at once, whatever the rate. The reply follows that frame."},
    {0},
};

const command playback_commands[] = {
    {"pause", run_pause, EDITOR, EDITS,
     "Pauses the scene. Ticks go on, and `processMode` decides whose behaviors run.",
     TAKES(OPTIONAL(PAUSED, &type_bool, "Default: true."))},

    {"resume", run_resume, EDITOR, EDITS,
     .summary = "Ends a pause."},

    {"step", run_step, ADMIN, 0,
     "Runs ticks of the manual clock, each with its process pass and its frame.",
     TAKES(OPTIONAL(TICKS, &type_count, "How many, up to a billion. Default: 1.")),
     REPLIES(HAS("tick", &type_count, "The reply follows this client's frames."))},
    {0},
};

const command signal_commands[] = {
    {"input", run_input, PLAYER, OWNER_ONLY | MESSAGES_OTHERS | AWAITS_TICK,
     "Queues an event for the behaviors in a subtree, which get it before the next tick.",
     TAKES(OPTIONAL(NODE, &type_node, "The top of the subtree. Default: the root."),
           REQUIRED(EVENT, &input_type, "Any object with a string `type`. Up to 64 KiB, or 16 KiB from a player.")),
     REPLIES(HAS("tick", &type_count, "Frames from this tick on show its effects."))},

    {"emit", run_emit, PLAYER, MESSAGES_OTHERS | AWAITS_TICK,
     "Sends a `signal` event to the subscribers and the behaviors, after their pending frames.",
     TAKES(REQUIRED(NAME, &type_text, "What kind of signal it is."),
           OPTIONAL(DATA, &type_any, "Up to 1 MiB, or 16 KiB from a player."),
           OPTIONAL(TO, OR_NULL(&type_count), "A client in this scene, subscribed or not, to send it to alone."))},
    {0},
};

const command body_commands[] = {
    {"raycast", run_raycast, VIEWER, FITS_BATCH,
     "Finds the nearest body between two points in the world.",
     TAKES(REQUIRED(FROM, &type_vector, "Where the ray starts."),
           REQUIRED(TO, &type_vector, "Where it ends."),
           OPTIONAL(MASK, &mask_type, "The collision layers to hit, from 0 to 31. Default: all."),
           OPTIONAL(EXCLUDE, &exclusions_type, "Nodes whose subtrees it passes through."),
           OPTIONAL(AREAS, &type_bool, "Also hit areas.")),
     REPLIES(HAS("hit", OR_NULL(&hit_type), NULL))},

    {"getBody", run_get_body, EDITOR, FITS_BATCH,
     "Reads the state of a node's body.",
     TAKES(REQUIRED(NODE, &type_node, "A node with a body.")),
     .reply = &body_reply},

    {"setVelocity", run_set_velocity, EDITOR, 0,
     "Sets how fast a body moves.",
     TAKES(REQUIRED(NODE, &type_node, "A dynamic body or a character."),
           REQUIRED(VELOCITY, &type_vector, "In the world, in metres a second."))},

    {"setAngularVelocity", run_set_angular_velocity, EDITOR, 0,
     "Sets how fast a body turns.",
     TAKES(REQUIRED(NODE, &type_node, "A dynamic body."),
           REQUIRED(VELOCITY, &type_vector, "An axis in the world, times radians a second."))},

    {"applyImpulse", run_apply_impulse, EDITOR, 0,
     "Gives a body a push.",
     TAKES(REQUIRED(NODE, &type_node, "A dynamic body or a character."),
           REQUIRED(IMPULSE, &type_vector, "In the world. The velocity changes by this over the mass."),
           OPTIONAL(POINT, &type_vector, "Where it acts, in the world. Default: the centre of mass."))},

    {"applyAngularImpulse", run_apply_angular_impulse, EDITOR, 0,
     "Gives a body a twist.",
     TAKES(REQUIRED(NODE, &type_node, "A dynamic body."),
           REQUIRED(IMPULSE, &type_vector, "About an axis in the world."))},

    {"walk", run_walk, EDITOR, 0,
     "Makes a character walk until it is told otherwise.",
     TAKES(REQUIRED(NODE, &type_node, "A character."),
           REQUIRED(VELOCITY, &type_vector, "In the world. Its y is ignored."))},

    {"jump", run_jump, EDITOR, 0,
     "Makes a character jump, if it is on the ground.",
     TAKES(REQUIRED(NODE, &type_node, "A character."),
           REQUIRED(SPEED, &type_number, "Upwards, in metres a second.")),
     REPLIES(HAS("jumped", &type_bool, "False if it was not on the ground."))},
    {0},
};

const command load_commands[] = {
    {"load", run_load, EDITOR, EDITS,
     "Adds the nodes of a glTF or scene file, all or none. Ticks and other clients go on meanwhile.",
     TAKES(OPTIONAL(FILE, &type_text, "A `.gltf`, `.glb` or `.scene.json` in the `--assets` folder."),
           OPTIONAL(DOCUMENT, &type_object, "What `export` gave, in place of `file`."),
           OPTIONAL(PARENT, OR_NULL(&type_node), "Where to put it. Default: the root."),
           OPTIONAL(NAME, &type_text, "Default: the name that was saved, or else the file's."),
           OPTIONAL(GLTF_SCENE, &type_count, "Which scene of a glTF file. Default: the one that it prefers."),
           ALL_OF(&step_fields)),
     REPLIES(HAS("node", &type_node_id, "A new node that holds the file's scene."),
             ALL_OF(&revision_member),
             MAY_HAVE("warnings", &type_texts, "The faults that were forgiven, and what was left out."))},
    {0},
};

const command export_commands[] = {
    {"export", run_export, EDITOR, 0,
     "Writes a subtree or the whole scene, as it is at one moment, as a document that `load` takes.",
     TAKES(OPTIONAL(NODE, &type_node, "The top of the subtree. Default: the root."),
           OPTIONAL(FORMAT, ONE_OF("scene", "gltf"), "`scene`, the default, keeps every field. `gltf` carries the meshes along."),
           OPTIONAL(STATE, &type_bool, "With a whole scene, also keep the tick, scripts' state and timers, and bodies' speeds.")),
     REPLIES(HAS("document", &type_object, NULL),
             MAY_HAVE("warnings", &type_texts, "What a glTF document had to leave out."))},
    {0},
};

const command asset_commands[] = {
    {"assets", run_assets, EDITOR, ANYWHERE,
     "Lists the files in the `--assets` folder and its subfolders.",
     TAKES(OPTIONAL(UNDER, &type_text, "Only this subfolder."),
           OPTIONAL(LIMIT, &type_count, "The most files to give, at least 1."),
           OPTIONAL(AFTER, &type_text, "Start with the file after this one.")),
     REPLIES(HAS("files", LIST_OF(&asset_type), "By name."),
             MAY_HAVE("more", &type_bool, "True if `limit` cut the list."),
             HAS("maxUpload", &type_count, "The most bytes that an uploaded file may have, or 0 without `--allow-upload`."))},
    {0},
};

const command upload_commands[] = {
    {"upload", run_upload, EDITOR, ANYWHERE,
     "Puts a model or an image into the `--assets` folder, in one part or several. It needs `--allow-upload`.",
     TAKES(REQUIRED(FILE, &type_text, "Its path from the folder. One that exists is `conflict`."),
           REQUIRED(DATA, &type_base64, "The bytes of this part."),
           OPTIONAL(SIZE, &type_count, "Of the whole file. Default: that of the first part."),
           OPTIONAL(OFFSET, &type_count, "Where this part goes, which is where the last one ended. Default: 0, which begins a file.")),
     REPLIES(HAS("received", &type_count, "The bytes so far."),
             HAS("done", &type_bool, "Whether the file is now there."))},
    {0},
};

const command editing_commands[] = {
    {"undo", run_undo, EDITOR, EDITS,
     "Takes back this connection's last step. It needs `history` in `hello`.",
     .reply = &undo_reply},

    {"redo", run_redo, EDITOR, EDITS,
     "Does the last undone step again.",
     .reply = &undo_reply},

    {"history", run_history, EDITOR, 0,
     "Lists this connection's steps.",
     TAKES(OPTIONAL(LIMIT, &type_count, "The most steps to give of each.")),
     REPLIES(HAS("undo", LIST_OF(&history_step_type), "The next step first."),
             HAS("redo", LIST_OF(&history_step_type), "The next step first."))},

    {"lock", run_lock, EDITOR, 0,
     "Keeps other connections from editing a subtree.",
     TAKES(REQUIRED(NODE, &type_node, "The top of the subtree."))},

    {"unlock", run_unlock, EDITOR, 0,
     "Ends the lock on a node, if it has one.",
     TAKES(REQUIRED(NODE, &type_node, "The node that was locked."))},

    {"locks", run_locks, EDITOR, 0,
     "Lists the scene's locks.",
     REPLIES(HAS("locks", LIST_OF(&lock_type), NULL))},
    {0},
};

const command presence_commands[] = {
    {"clients", run_clients, EDITOR, 0,
     "Lists who is connected to the scene.",
     REPLIES(HAS("clients", LIST_OF(&peer_type), "This client too."))},

    {"setPresence", run_set_presence, EDITOR, 0,
     "Shows others a state of this client's own, such as its selection, for as long as it stays.",
     TAKES(REQUIRED(STATE, OR_NULL(&type_object), "Replaces the last one."))},
    {0},
};

const command scene_commands[] = {
    {"scenes", run_scenes, VIEWER, ANYWHERE,
     "Lists the scenes that this client may use.",
     TAKES(OPTIONAL(DETAIL, &type_bool, "Also give `details`.")),
     REPLIES(HAS("scenes", &type_texts, "Oldest first."),
             MAY_HAVE("details", LIST_OF(&scene_details_type), "With `detail`."))},

    {"use", run_use, VIEWER, ANYWHERE | MESSAGES_OTHERS,
     "Goes to a scene. That ends the subscription, the locks, the history and the presence.",
     TAKES(REQUIRED(SCENE, &type_text, "Its name.")),
     REPLIES(MAY_HAVE("sceneSerial", &type_count, "For any scene but `main`, to tell scenes of one name apart."))},

    {"createScene", run_create_scene, ADMIN, EDITS | ANYWHERE,
     "Makes a scene with a tree and a clock of its own.",
     TAKES(REQUIRED(SCENE, &type_text, "Any text that no other scene has."),
           OPTIONAL(GUESTS, &type_bool, "Whether guests may see and enter it. Default: false."),
           OPTIONAL(FILE, &type_text, "Start with this under the root, as `load` would put it."),
           OPTIONAL(DOCUMENT, &type_object, "What `export` gave, in place of `file`.")),
     REPLIES(MAY_HAVE("node", &type_node_id, "The node that holds the file, or the root for a whole scene that was saved."),
             MAY_HAVE("warnings", &type_texts, "As for `load`."))},

    {"setScene", run_set_scene, ADMIN, EDITS | ANYWHERE,
     "Opens a scene to guests, or closes it to them and puts out those who are inside.",
     TAKES(REQUIRED(SCENE, &type_text, "Its name."),
           OPTIONAL(GUESTS, &type_bool, "Whether guests may see and enter it. They always may enter `main`."))},

    {"dropScene", run_drop_scene, ADMIN, EDITS | ANYWHERE,
     "Destroys a scene, with what is stored of it.",
     TAKES(REQUIRED(SCENE, &type_text, "Any but `main`."))},
    {0},
};

const command token_commands[] = {
    {"createToken", run_create_token, ADMIN, EDITS | ANYWHERE,
     "Makes a token, with a client id of its own.",
     TAKES(REQUIRED(ROLE, &role_type, "What its holder may do."),
           OPTIONAL(SCENES, &type_texts, "Where. They need not exist yet. Default: everywhere."),
           OPTIONAL(EXPIRES_IN, &type_number, "The seconds that it lasts. Default: for ever.")),
     .reply = &token_reply},

    {"revokeToken", run_revoke_token, ADMIN, EDITS | ANYWHERE,
     "Ends a created token or a guest's, and its connections.",
     TAKES(OPTIONAL(TOKEN, &type_text, "The token."),
           OPTIONAL(CLIENT, &type_client, "Its client id, in place of `token`."))},

    {"kick", run_kick, ADMIN, ANYWHERE,
     "Closes a client's connections. Its token stays valid.",
     TAKES(REQUIRED(CLIENT, &type_client, "The client."),
           OPTIONAL(MESSAGE, &type_text, "For its `closing` event.")),
     REPLIES(HAS("connections", &type_count, "How many were closed."))},
    {0},
};

const command backup_commands[] = {
    {"backup", run_backup, ADMIN, WHOLE_SERVER,
     "Copies what `--data` holds into its folder `backups`, while edits go on.",
     TAKES(OPTIONAL(NAME, &type_text, "Letters, digits, `-`, `_` and `.`. Default: the time in UTC.")),
     REPLIES(HAS("file", &type_text, "Its path within the `--data` folder."),
             HAS("bytes", &type_count, NULL))},
    {0},
};

const command_subject command_table[] = {
    {"Connection", {hello_commands, about_commands}},
    {"Nodes", {structure_commands, field_commands, batch_commands}},
    {"Transforms", {transform_commands}},
    {"Queries", {query_commands}},
    {"Streams", {stream_commands}},
    {"Time and input", {playback_commands, signal_commands}},
    {"Bodies", {body_commands}},
    {"Files", {load_commands, export_commands, asset_commands, upload_commands}},
    {"Editing together", {editing_commands, presence_commands}},
    {"Scenes", {scene_commands}},
    {"Administration", {token_commands, backup_commands}},
    {0},
};

// ---- Events ------------------------------------------------------------------------------------

static const value_type frame_entry_type = {.name = "FrameEntry", MEMBERS(
    ALL_OF(&node_info_type),
    MAY_HAVE("order", &type_number, "Siblings sort by it."))};

static const value_type frame_transforms_type = {KIND_LIST, .item = TYPE(KIND_LIST, .item = &type_number, .least = 13, .most = 13)};

const value_type *const event_table[] = {
    TYPE(.name = "FrameEvent", .summary = "What has changed in the scene, for a subscriber whose encoding is `json`.", MEMBERS(
        HAS("event", ONE_OF("frame"), NULL),
        HAS("seq", &type_count, NULL),
        HAS("tick", &type_count, NULL),
        HAS("time", &type_number, NULL),
        HAS("paused", &type_bool, NULL),
        MAY_HAVE("reset", &type_bool, NULL),
        MAY_HAVE("added", LIST_OF(&frame_entry_type), NULL),
        MAY_HAVE("changed", LIST_OF(&frame_entry_type), NULL),
        MAY_HAVE("removed", &type_node_ids, NULL),
        MAY_HAVE("left", &type_node_ids, NULL),
        MAY_HAVE("world", &frame_transforms_type, NULL),
        MAY_HAVE("local", &frame_transforms_type, NULL),
        MAY_HAVE("teleported", &type_node_ids, NULL),
        MAY_HAVE("camera", OR_NULL(&type_node_id), NULL),
        MAY_HAVE("more", &type_bool, NULL))),
    TYPE(.name = "PeerEvent", .summary = "Another client has come, has gone, or has a new name or state.", MEMBERS(
        HAS("event", ONE_OF("joined", "disconnected", "presence"), NULL),
        ALL_OF(&peer_type))),
    TYPE(.name = "LockEvent", .summary = "A lock was taken or has ended.", MEMBERS(
        HAS("event", ONE_OF("lock"), NULL),
        HAS("client", &type_client, "Its holder."),
        HAS("node", &type_node_id, NULL),
        HAS("locked", &type_bool, NULL))),
    TYPE(.name = "SceneInputEvent", .summary = "A client has sent `input`.", MEMBERS(
        HAS("event", ONE_OF("input"), NULL),
        HAS("client", &type_client, NULL),
        HAS("node", &type_node_id, NULL),
        HAS("data", &input_type, NULL))),
    TYPE(.name = "SignalEvent", .summary = "From `emit`. It follows the frame that shows what had happened by then.", MEMBERS(
        HAS("event", ONE_OF("signal"), NULL),
        HAS("name", &type_text, NULL),
        HAS("data", &type_any, "The server does not check its form."),
        HAS("from", OR_NULL(&type_client), "Null if a behavior sent it."))),
    TYPE(.name = "SceneDroppedEvent", .summary = "This client's scene is gone.", MEMBERS(
        HAS("event", ONE_OF("sceneDropped"), NULL),
        HAS("scene", &type_text, NULL))),
    TYPE(.name = "ClosingEvent", .summary = "The server is about to close this connection.", MEMBERS(
        HAS("event", ONE_OF("closing"), NULL),
        HAS("reason", &type_text, "Such as `stopping`, `timeout`, `kicked`, `revoked`, `expired` or `changed`."),
        MAY_HAVE("message", &type_text, NULL))),
    TYPE(.name = "MissedEvent", .summary = "This client read too slowly, so messages from a player who floods were left out.", MEMBERS(
        HAS("event", ONE_OF("missed"), NULL),
        HAS("count", &type_count, NULL))),
    TYPE(.name = "HeartbeatEvent", .summary = "The server is there. A client asks for it in `hello`.", MEMBERS(
        HAS("event", ONE_OF("heartbeat"), NULL))),
    NULL,
};
// clang-format on

const command *command_named(const char *name) {
    COMMANDS_EACH (each)
        if (each->name[0] == name[0] && strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

scened_status command_find(const char *name, const command **found, scened_error *error) {
    if ((*found = command_named(name)))
        return SCENED_OK;
    suggestion guess = {.typed = name};
    COMMANDS_EACH (each)
        suggestion_consider(&guess, each->name);
    return suggestion_fail(&guess, error, SCENED_UNKNOWN_COMMAND, "command", "\"help\" lists them");
}

scened_status command_read(const command *chosen, const cJSON *request, arguments *args,
                           scened_error *error) {
    value_type whole = {MEMBERS(ALL_OF(&envelope), ALL_OF(chosen->request))};
    return arguments_read(args, request, &whole, error);
}
