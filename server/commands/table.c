#include "server/commands/table.h"

#include "protocol/suggest.h"
#include "server/commands/scene_file.h"

// clang-format off
#define OPTIONAL(name, type, text) {.key = KEY_##name, .kind = KIND_##type, .summary = (text)}
#define REQUIRED(name, type, text) {.key = KEY_##name, .kind = KIND_##type, .summary = (text), .is_required = true}
#define NULLABLE(name, type, text) {.key = KEY_##name, .kind = KIND_##type, .summary = (text), .is_nullable = true}
#define CHOICE(name, text, ...) {.key = KEY_##name, .kind = KIND_CHOICE, .summary = (text), .choices = (const char *const[]){__VA_ARGS__, NULL}}
#define LIST(...) (const parameter[]){__VA_ARGS__, {0}}
#define VIEWER SCENED_ROLE_VIEWER
#define PLAYER SCENED_ROLE_PLAYER
#define EDITOR SCENED_ROLE_EDITOR
#define ADMIN SCENED_ROLE_ADMIN
#define TAKES(...) {{request_fields, __VA_ARGS__}}

static const parameter request_fields[] = {
    OPTIONAL(ID, REQUEST_ID, "Comes back in the reply."),
    REQUIRED(CMD, TEXT, "The command."),
    OPTIONAL(QUIET, BOOL, "Send no reply if the command succeeds."),
    {0},
};

static const parameter node_fields[] = {
    OPTIONAL(NAME, TEXT, "Any text. It need not be unique."),
    OPTIONAL(TYPE, TEXT, "Any text. Renderers know `mesh`, `sprite`, `camera` and `light`."),
    OPTIONAL(VISIBLE, BOOL, "False hides the node and its subtree."),
    NULLABLE(LAYER, LAYER, "The draw layer. Null takes the parent's."),
    {.key = KEY_PROCESS_MODE, .kind = KIND_CHOICE, .choices = process_mode_names,
     .summary = "When the node's behaviors run."},
    OPTIONAL(GROUPS, TEXTS, "Replaces the node's groups."),
    OPTIONAL(PROPS, OBJECT, "Your own data, merged by top-level key. Null deletes a key."),
    OPTIONAL(BEHAVIORS, OBJECT, "Parameters by behavior name, merged by name. Null takes one away."),
    NULLABLE(BOUNDS, BOX, "The box that the node fills, in its own space."),
    NULLABLE(OWNER, CLIENT, "The player that may send it `input`."),
    OPTIONAL(OWNER_MOVES, BOOL, "Whether its owner may also move and turn it."),
    NULLABLE(AUDIENCE, CLIENTS, "The only viewers and players that can see its subtree. Null is all."),
    {0},
};

static const parameter transform_fields[] = {
    OPTIONAL(POSITION, VECTOR, "The origin. Two numbers put z at 0."),
    OPTIONAL(ROTATION, QUATERNION, "A quaternion, which is normalised. It wins over `euler`."),
    OPTIONAL(EULER, ANGLES, "Angles in radians, in XYZ order."),
    OPTIONAL(SCALE, SCALE, "Two numbers leave z at 1. Zero and negative scales are allowed."),
    OPTIONAL(MATRIX, MATRIX, "A column-major affine matrix, in place of the four fields above."),
    {0},
};

static const parameter new_node_fields[] = {
    OPTIONAL(INDEX, COUNT, "Its place among its siblings. Default: last."),
    OPTIONAL(AS, TEXT, "In a batch, lets later commands call the node `$` and this name."),
    OPTIONAL(CHILDREN, LIST, "Nodes to add under it, each with these fields but no `parent`."),
    {0},
};

static const parameter step_fields[] = {
    OPTIONAL(GESTURE, TEXT, "Edits in a row with the same gesture are one step of undo."),
    OPTIONAL(LABEL, TEXT, "What `history` calls this step. Default: the command."),
    {0},
};

static const parameter revision_fields[] = {
    OPTIONAL(IF_REVISION, COUNT, "Refuse with `conflict` unless `node` has this revision."),
    {0},
};

const signature child_signature = {{new_node_fields, node_fields, transform_fields}};

const signature near_signature = {{LIST(
    OPTIONAL(NODE, NODE, "The node to measure from."),
    OPTIONAL(POSITION, VECTOR, "The point to measure from."),
    REQUIRED(RADIUS, NUMBER, "How far to look."),
    OPTIONAL(GROUP, TEXT, "The nodes to measure to."))}};

const signature patch_signature = {{LIST(
    REQUIRED(PATH, TEXTS, "`props` or `behaviors`, and then the keys that lead to the value."),
    {.key = KEY_VALUE, .kind = KIND_ANY, .is_required = true, .is_nullable = true,
     .summary = "Null deletes the key."})}};

const signature scene_file_signature = {{LIST(
    CHOICE(FORMAT, "Tells it from other JSON.", SCENE_FILE_FORMAT),
    REQUIRED(VERSION, COUNT, "Of the format."),
    OPTIONAL(EPOCH, TEXT, "That of the server which gave out its client ids."),
    OPTIONAL(WHOLE, BOOL, "The first node is the root of a scene."),
    OPTIONAL(PAUSED, BOOL, "That scene is paused."),
    OPTIONAL(NEXT_NODE, COUNT, "That scene has given out no id from here on."),
    REQUIRED(NODES, LIST, "Depth first."),
    OPTIONAL(DETACHED, LIST, "That scene's detached subtrees, each depth first."))}};

const signature saved_node_signature = {{
    LIST(REQUIRED(DEPTH, COUNT, "How far it is below its top."),
         OPTIONAL(NODE, COUNT, "Its id in a whole scene."),
         OPTIONAL(CAMERA, BOOL, "It is the active camera of a whole scene.")), node_fields, transform_fields}};

const command command_table[] = {
    {"hello", run_hello, VIEWER, ANYWHERE | MESSAGES_OTHERS,
     "Names this client and describes the server.",
     "`protocol`, `version`, `epoch`, and this client's id as `client`, its `role` and its `scene`. "
     "A guest also gets `guest`, and at first a `token` to come back with. `sceneSerial` is as for `use`.",
     TAKES(LIST(OPTIONAL(NAME, TEXT, "Shown to others in `clients` and `status`."),
                OPTIONAL(HISTORY, BOOL, "Keep this connection's edits for `undo`, and add `revision` to their replies."),
                OPTIONAL(HEARTBEAT, BOOL, "Push a `heartbeat` event each second in which nothing else is sent."),
                OPTIONAL(TOKEN, TEXT, "Needed if the server has `--tokens`, and ignored if it has neither that nor `--guests`."),
                OPTIONAL(SCENE, TEXT, "Go to this scene, as `use` does.")))},

    {"help", run_help, VIEWER, ANYWHERE,
     "Describes the commands.",
     "`commands`: each one's `name`, `summary`, `reply`, `role`, `inBatch` and `fields`. A field has "
     "`name`, `type`, `required` and `summary`.",
     TAKES(LIST(OPTIONAL(COMMAND, TEXT, "Describe only this one.")))},

    {"status", run_status, VIEWER, 0,
     "Reports on the clock, the scene and the clients.",
     "`tick`, `time`, `paused`, `clock`, `tickRate`, `frameRate`, `lateTicks`, `droppedTicks`, "
     "`camera`, `scene`, and the counts `nodes` and `clients`. With `--data`, also `storage`.",
     TAKES(LIST(OPTIONAL(DETAIL, BOOL, "Also give `timing` and `subscribers`.")))},

    {"add", run_add, EDITOR, NODE_EDIT,
     "Adds a node, or a whole subtree.",
     "`node`: its id.",
     TAKES(LIST(NULLABLE(PARENT, NODE, "Where to put it. Default: the root.")),
           new_node_fields, node_fields, transform_fields,
           step_fields)},

    {"remove", run_remove, EDITOR, NODE_EDIT,
     "Destroys a node and its subtree.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to destroy.")),
           revision_fields, step_fields)},

    {"detach", run_detach, EDITOR, NODE_EDIT,
     "Takes a subtree out of the scene and keeps it, until `reparent` brings it back.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The top of the subtree.")),
           revision_fields, step_fields)},

    {"reparent", run_reparent, EDITOR, NODE_EDIT,
     "Moves a node to another parent, or to another place among its siblings.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to move. It may be detached."),
                NULLABLE(PARENT, NODE, "Null is the root. With `index`, leave it out to keep the parent."),
                OPTIONAL(INDEX, COUNT, "Its place afterwards. Default, and past the end: last."),
                CHOICE(KEEP, "The transform that stays as it is. Default: `local`.", "local", "world")),
           revision_fields, step_fields)},

    {"duplicate", run_duplicate, EDITOR, NODE_EDIT,
     "Copies a subtree, and puts the copy last under its parent.",
     "`node`: the id of the copy.",
     TAKES(LIST(REQUIRED(NODE, NODE, "The top of the subtree."),
                NULLABLE(PARENT, NODE, "Null is the root. Default: the parent of the original."),
                OPTIONAL(NAME, TEXT, "Default: the name of the original."),
                OPTIONAL(AS, TEXT, "In a batch, lets later commands call the copy `$` and this name.")),
           revision_fields, step_fields)},

    {"setTransform", run_set_transform, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets parts of a node's transform, and leaves the rest.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to place.")),
           transform_fields,
           LIST(CHOICE(SPACE, "Default: `local`, which `scale` needs.", "local", "world"),
                OPTIONAL(TELEPORT, BOOL, "Tell renderers not to interpolate this move.")),
           revision_fields, step_fields)},

    {"setPoses", run_set_poses, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Sets the local positions and rotations of many nodes, all or none.", NULL,
     TAKES(LIST(REQUIRED(NODES, PACKED_IDS, "The ids. Packed, each is a little-endian f64."),
                OPTIONAL(POSITIONS, PACKED, "Three little-endian f64 a node: x, y, z."),
                OPTIONAL(ROTATIONS, PACKED, "Four little-endian f32 a node: x, y, z, w."),
                OPTIONAL(TELEPORT, BOOL, "Tell renderers not to interpolate these moves.")),
           step_fields)},

    {"translate", run_translate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Moves a node by an offset.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to move."),
                REQUIRED(BY, VECTOR, "The offset."),
                CHOICE(SPACE, "Default: `parent`. `local` follows the node's own rotation.", "parent", "local", "world")),
           revision_fields, step_fields)},

    {"rotate", run_rotate, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Turns a node about its own origin.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to turn."),
                REQUIRED(AXIS, AXIS, "A vector may have any length but zero."),
                REQUIRED(ANGLE, NUMBER, "In radians."),
                CHOICE(SPACE, "Where the axis lies. Default: `local`.", "local", "parent", "world")),
           revision_fields, step_fields)},

    {"lookAt", run_look_at, EDITOR, NODE_EDIT | OWNER_MAY_MOVE,
     "Aims a node's -Z axis at a point.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to aim."),
                REQUIRED(TARGET, VECTOR, "A point in the world, other than the node's origin."),
                OPTIONAL(UP, VECTOR, "Where its Y axis leans. Default: `[0,1,0]`.")),
           revision_fields, step_fields)},

    {"set", run_set, EDITOR, NODE_EDIT,
     "Sets fields of a node other than its transform.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to change."),
                OPTIONAL(PATCH, LIST, "Changes inside `props` or `behaviors` that leave the rest, each a `path` and a `value`.")),
           node_fields, revision_fields, step_fields)},

    {"get", run_get, VIEWER, FITS_BATCH,
     "Reads one node.",
     "`node`, `parent`, `path`, `children`, every node and transform field, `world`, `revision` and `errors`.",
     TAKES(LIST(REQUIRED(NODE, NODE, "The node to read."),
                OPTIONAL(FIELDS, TEXTS, "Give only these, and `node`.")))},

    {"tree", run_tree, VIEWER, FITS_BATCH,
     "Reads a subtree as it is at one moment.",
     "`nodes`: what `get` gives for each, depth first. `more` is true if `limit` cut the list.",
     TAKES(LIST(OPTIONAL(NODE, NODE, "The top of the subtree. Default: the root."),
                OPTIONAL(DEPTH, COUNT, "How many levels to go down. 0 is the top alone."),
                OPTIONAL(FIELDS, TEXTS, "Give only these, and `node`."),
                OPTIONAL(LIMIT, COUNT, "The most nodes to give, at least 1."),
                OPTIONAL(AFTER, NODE, "Start with the node after this one.")))},

    {"find", run_find, VIEWER, FITS_BATCH,
     "Finds the nodes that match every field given.",
     "`nodes`: their ids, depth first.",
     TAKES(LIST(OPTIONAL(UNDER, NODE, "Search its descendants. Default: the root."),
                OPTIONAL(NAME, TEXT, "The exact name."),
                OPTIONAL(TYPE, TEXT, "The exact type."),
                OPTIONAL(GROUP, TEXT, "A group that the node is in."),
                OPTIONAL(FIRST, BOOL, "Stop at the first match."),
                OPTIONAL(DETACHED, BOOL, "Search the tops of detached subtrees instead.")))},

    {"drawOrder", run_draw_order, VIEWER, FITS_BATCH,
     "Lists the visible nodes in the order to paint them.",
     "`nodes`: their ids, by layer, then depth, then tree order.",
     TAKES(NULL)},

    {"setCamera", run_set_camera, EDITOR, NODE_EDIT,
     "Picks the node that renderers look through.", NULL,
     TAKES(LIST({.key = KEY_NODE, .kind = KIND_NODE, .is_required = true, .is_nullable = true,
                 .summary = "Null means none."}),
           step_fields)},

    {"load", run_load, EDITOR, EDITS,
     "Adds the nodes of a glTF or scene file, all or none. Ticks and other clients go on meanwhile.",
     "`node`: a new node that holds the file's scene, and `warnings` if a fault was forgiven or something was left out.",
     TAKES(LIST(OPTIONAL(FILE, TEXT, "A `.gltf`, `.glb` or `.scene.json` in the `--assets` folder."),
                OPTIONAL(DOCUMENT, OBJECT, "What `export` gave, in place of `file`."),
                NULLABLE(PARENT, NODE, "Where to put it. Default: the root."),
                OPTIONAL(NAME, TEXT, "Default: the name that was saved, or else the file's."),
                OPTIONAL(GLTF_SCENE, COUNT, "Which scene of a glTF file. Default: the one that it prefers.")),
           step_fields)},

    {"export", run_export, EDITOR, 0,
     "Writes a subtree or the whole scene, as it is at one moment, as a document that `load` takes.",
     "`document`, and `warnings` if a glTF document had to leave something out.",
     TAKES(LIST(OPTIONAL(NODE, NODE, "The top of the subtree. Default: the root."),
                CHOICE(FORMAT, "`scene`, the default, keeps every field. `gltf` carries the meshes along.", "scene", "gltf")))},

    {"assets", run_assets, EDITOR, ANYWHERE,
     "Lists the files in the `--assets` folder and its subfolders.",
     "`files`: each one's `file`, `kind`, `size` and `modified`, by name. `more` is true if `limit` cut the list. "
     "`maxUpload`: the most bytes that an uploaded file may have, which is 0 without `--allow-upload`.",
     TAKES(LIST(OPTIONAL(UNDER, TEXT, "Only this subfolder."),
                OPTIONAL(LIMIT, COUNT, "The most files to give, at least 1."),
                OPTIONAL(AFTER, TEXT, "Start with the file after this one.")))},

    {"upload", run_upload, EDITOR, ANYWHERE,
     "Puts a model or an image into the `--assets` folder, in one part or several. It needs `--allow-upload`.",
     "`received`: the bytes so far, and `done`: whether the file is now there.",
     TAKES(LIST(REQUIRED(FILE, TEXT, "Its path from the folder. One that exists is `conflict`."),
                REQUIRED(DATA, PACKED, "The bytes of this part."),
                OPTIONAL(SIZE, COUNT, "Of the whole file. Default: that of the first part."),
                OPTIONAL(OFFSET, COUNT, "Where this part goes, which is where the last one ended. Default: 0, which begins a file.")))},

    {"pause", run_pause, EDITOR, EDITS,
     "Pauses the scene. Ticks go on, and `processMode` decides whose behaviors run.", NULL,
     TAKES(LIST(OPTIONAL(PAUSED, BOOL, "Default: true.")))},

    {"resume", run_resume, EDITOR, EDITS,
     "Ends a pause.", NULL,
     TAKES(NULL)},

    {"step", run_step, ADMIN, 0,
     "Runs ticks of the manual clock, each with its process pass and its frame.",
     "`tick`. It follows this client's frames.",
     TAKES(LIST(OPTIONAL(TICKS, COUNT, "How many, up to a billion. Default: 1.")))},

    {"input", run_input, PLAYER, OWNER_ONLY | MESSAGES_OTHERS | AWAITS_TICK,
     "Queues an event for the behaviors in a subtree, which get it before the next tick.",
     "`tick`: the one at which it applies. Frames from that `tick` on show its effects.",
     TAKES(LIST(OPTIONAL(NODE, NODE, "The top of the subtree. Default: the root."),
                REQUIRED(EVENT, OBJECT, "Any object with a string `type`. Up to 64 KiB, or 16 KiB from a player.")))},

    {"emit", run_emit, PLAYER, MESSAGES_OTHERS | AWAITS_TICK,
     "Sends a `signal` event to the subscribers and the behaviors, after their pending frames.", NULL,
     TAKES(LIST(REQUIRED(NAME, TEXT, "What kind of signal it is."),
                OPTIONAL(DATA, ANY, "Up to 1 MiB, or 16 KiB from a player."),
                NULLABLE(TO, COUNT, "A client in this scene, subscribed or not, to send it to alone.")))},

    {"raycast", run_raycast, VIEWER, FITS_BATCH,
     "Finds the nearest body between two points in the world.",
     "`hit`: null, or its `node`, `point`, `normal` and `distance`.",
     TAKES(LIST(REQUIRED(FROM, VECTOR, "Where the ray starts."),
                REQUIRED(TO, VECTOR, "Where it ends."),
                OPTIONAL(MASK, LIST, "The collision layers to hit, from 0 to 31. Default: all."),
                OPTIONAL(EXCLUDE, LIST, "Nodes whose subtrees it passes through."),
                OPTIONAL(AREAS, BOOL, "Also hit areas.")))},

    {"getBody", run_get_body, EDITOR, FITS_BATCH,
     "Reads the state of a node's body.",
     "`kind`, `active`, `problem`, `sleeping`, `velocity`, `angularVelocity`, `grounded`, `ground`, "
     "`groundNormal` and `touching`.",
     TAKES(LIST(REQUIRED(NODE, NODE, "A node with a body.")))},

    {"setVelocity", run_set_velocity, EDITOR, 0,
     "Sets how fast a body moves.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "A dynamic body or a character."),
                REQUIRED(VELOCITY, VECTOR, "In the world, in metres a second.")))},

    {"setAngularVelocity", run_set_angular_velocity, EDITOR, 0,
     "Sets how fast a body turns.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "A dynamic body."),
                REQUIRED(VELOCITY, VECTOR, "An axis in the world, times radians a second.")))},

    {"applyImpulse", run_apply_impulse, EDITOR, 0,
     "Gives a body a push.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "A dynamic body or a character."),
                REQUIRED(IMPULSE, VECTOR, "In the world. The velocity changes by this over the mass."),
                OPTIONAL(POINT, VECTOR, "Where it acts, in the world. Default: the centre of mass.")))},

    {"applyAngularImpulse", run_apply_angular_impulse, EDITOR, 0,
     "Gives a body a twist.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "A dynamic body."),
                REQUIRED(IMPULSE, VECTOR, "About an axis in the world.")))},

    {"walk", run_walk, EDITOR, 0,
     "Makes a character walk until it is told otherwise.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "A character."),
                REQUIRED(VELOCITY, VECTOR, "In the world. Its y is ignored.")))},

    {"jump", run_jump, EDITOR, 0,
     "Makes a character jump, if it is on the ground.",
     "`jumped`: whether it was.",
     TAKES(LIST(REQUIRED(NODE, NODE, "A character."),
                REQUIRED(SPEED, NUMBER, "Upwards, in metres a second.")))},

    {"batch", run_batch, VIEWER, AS_ONE_EDIT,
     "Runs several commands, all or none, between two frames.",
     "`results`: one reply for each command. After a failure, `error.index` says which it was.",
     TAKES(LIST(REQUIRED(COMMANDS, LIST, "Commands that read or edit nodes.")),
           step_fields)},

    {"undo", run_undo, EDITOR, EDITS,
     "Takes back this connection's last step. It needs `history` in `hello`.",
     "`label`: that of the step.",
     TAKES(NULL)},

    {"redo", run_redo, EDITOR, EDITS,
     "Does the last undone step again.",
     "`label`: that of the step.",
     TAKES(NULL)},

    {"history", run_history, EDITOR, 0,
     "Lists this connection's steps.",
     "`undo` and `redo`, each with its next step first. A step has `label`, `cmd` and `node`.",
     TAKES(LIST(OPTIONAL(LIMIT, COUNT, "The most steps to give of each.")))},

    {"lock", run_lock, EDITOR, 0,
     "Keeps other connections from editing a subtree.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The top of the subtree.")))},

    {"unlock", run_unlock, EDITOR, 0,
     "Ends the lock on a node, if it has one.", NULL,
     TAKES(LIST(REQUIRED(NODE, NODE, "The node that was locked.")))},

    {"locks", run_locks, EDITOR, 0,
     "Lists the scene's locks.",
     "`locks`: the `node` and `client` of each.",
     TAKES(NULL)},

    {"clients", run_clients, EDITOR, 0,
     "Lists who is connected to the scene.",
     "`clients`: each one's `client`, `name` and `state`.",
     TAKES(NULL)},

    {"setPresence", run_set_presence, EDITOR, 0,
     "Shows others a state of this client's own, such as its selection, for as long as it stays.", NULL,
     TAKES(LIST({.key = KEY_STATE, .kind = KIND_OBJECT, .is_required = true, .is_nullable = true,
                 .summary = "Replaces the last one."}))},

    {"backup", run_backup, ADMIN, WHOLE_SERVER,
     "Copies what `--data` holds into its folder `backups`, while edits go on.",
     "`file`, within that folder, and its size in `bytes`.",
     TAKES(LIST(OPTIONAL(NAME, TEXT, "Letters, digits, `-`, `_` and `.`. Default: the time in UTC.")))},

    {"scenes", run_scenes, VIEWER, ANYWHERE,
     "Lists the scenes that this client may use.",
     "`scenes`: their names, oldest first.",
     TAKES(LIST(OPTIONAL(DETAIL, BOOL, "Also give `details`: each one's `scene`, `clients`, `paused` and, with `--guests`, `guests`.")))},

    {"use", run_use, VIEWER, ANYWHERE | MESSAGES_OTHERS,
     "Goes to a scene. That ends the subscription, the locks, the history and the presence.",
     "`sceneSerial`, for any scene but `main`. It tells scenes of one name apart.",
     TAKES(LIST(REQUIRED(SCENE, TEXT, "Its name.")))},

    {"createScene", run_create_scene, ADMIN, EDITS | ANYWHERE,
     "Makes a scene with a tree and a clock of its own.",
     "`node`, if it starts from a file: the node that holds that, or the root for a whole scene that was saved. `warnings` is as for `load`.",
     TAKES(LIST(REQUIRED(SCENE, TEXT, "Any text that no other scene has."),
                OPTIONAL(GUESTS, BOOL, "Whether guests may see and enter it. Default: false."),
                OPTIONAL(FILE, TEXT, "Start with this under the root, as `load` would put it."),
                OPTIONAL(DOCUMENT, OBJECT, "What `export` gave, in place of `file`.")))},

    {"setScene", run_set_scene, ADMIN, EDITS | ANYWHERE,
     "Opens a scene to guests, or closes it to them and puts out those who are inside.", NULL,
     TAKES(LIST(REQUIRED(SCENE, TEXT, "Its name."),
                OPTIONAL(GUESTS, BOOL, "Whether guests may see and enter it. They always may enter `main`.")))},

    {"dropScene", run_drop_scene, ADMIN, EDITS | ANYWHERE,
     "Destroys a scene, with what is stored of it.", NULL,
     TAKES(LIST(REQUIRED(SCENE, TEXT, "Any but `main`.")))},

    {"createToken", run_create_token, ADMIN, EDITS | ANYWHERE,
     "Makes a token, with a client id of its own.",
     "`token` and `client`.",
     TAKES(LIST({.key = KEY_ROLE, .kind = KIND_CHOICE, .choices = role_names + 1, .is_required = true,
                 .summary = "What its holder may do."},
                OPTIONAL(SCENES, TEXTS, "Where. They need not exist yet. Default: everywhere."),
                OPTIONAL(EXPIRES_IN, NUMBER, "The seconds that it lasts. Default: for ever.")))},

    {"revokeToken", run_revoke_token, ADMIN, EDITS | ANYWHERE,
     "Ends a created token or a guest's, and its connections.", NULL,
     TAKES(LIST(OPTIONAL(TOKEN, TEXT, "The token."),
                OPTIONAL(CLIENT, CLIENT, "Its client id, in place of `token`.")))},

    {"kick", run_kick, ADMIN, ANYWHERE,
     "Closes a client's connections. Its token stays valid.",
     "`connections`: how many there were.",
     TAKES(LIST(REQUIRED(CLIENT, CLIENT, "The client."),
                OPTIONAL(MESSAGE, TEXT, "For its `closing` event.")))},

    {"subscribe", run_subscribe, VIEWER, 0,
     "Starts a stream of frames, or starts it afresh with other options.", NULL,
     TAKES(LIST(OPTIONAL(RATE, NUMBER, "The most frames for each second of scene time."),
                OPTIONAL(UNDER, NODE, "Only this subtree and its ancestors."),
                OPTIONAL(WITHOUT, TEXTS, "Leave out the subtrees of nodes in these groups."),
                OPTIONAL(VISIBLE_ONLY, BOOL, "Leave out hidden subtrees."),
                OPTIONAL(NEAR, OBJECT, "Leave out what is far away: `radius`, `node` or `position`, and optionally `group`."),
                CHOICE(SPACE, "The transforms to send. Default: `world`.", "world", "local"),
                CHOICE(ENCODING, "Default: `json`.", "json", "binary"),
                OPTIONAL(PRECISION, NUMBER, "The step of positions in binary frames. Default: 0.001."),
                OPTIONAL(FIELDS, TEXTS, "More node fields to carry, such as `behaviors`."),
                OPTIONAL(EVENTS, TEXTS, "Also push these: `joined`, `disconnected`, `input`, `presence`, `lock`.")))},

    {"unsubscribe", run_unsubscribe, VIEWER, 0,
     "Ends the stream. No frame follows the reply.", NULL,
     TAKES(NULL)},

    {"sync", run_sync, VIEWER, 0,
     "Sends what is pending at once, whatever the rate. The reply follows that frame.", NULL,
     TAKES(NULL)},

    {0},
};
// clang-format on

scened_status command_find(const char *name, const command **found, scened_error *error) {
    for (*found = command_table; (*found)->name; ++*found)
        if ((*found)->name[0] == name[0] && strcmp((*found)->name, name) == 0)
            return SCENED_OK;
    suggestion guess = {.typed = name};
    for (const command *each = command_table; each->name; each++)
        suggestion_consider(&guess, each->name);
    return suggestion_fail(&guess, error, SCENED_UNKNOWN_COMMAND, "command", "\"help\" lists them");
}
