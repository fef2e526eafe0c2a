// What a server must answer, by docs/ alone. It hears each request together with its reply, and
// takes from the reply only what the server is free to choose, such as ids and tokens.
#ifndef TESTS_SIMULATION_MODEL_MODEL_H
#define TESTS_SIMULATION_MODEL_MODEL_H

#include "tests/simulation/model/tree.h"

#include <scened/server.h>

enum {
    SCENE_COUNT = 4,
    MAX_SCENES = 3,
    MAX_NAME = 12,
    MAX_BATCH = 7,
    TICK_RATE = 8,
    HELLO_TIMEOUT = 10,
    RESUME_TIME = 3600,
    MAX_WAITING = 64,
    VACANT_TIME = 60,
    UPLOAD_COUNT = 6,
    UPLOAD_SIZE = 6,
    EVERY_SCENE = 0xFF,
    NO_SUCH_NODE = 999999999,
};

/// The server's flags, which each seed draws anew.
typedef struct setup {
    bool has_tokens, has_data, has_bodies, has_audiences;
    bool has_prefabs; ///< Each request then ends its turn, so that the next id is always known.
    bool is_fragile;  ///< It often crashes just after an edit.
    bool is_crowded;  ///< Everyone subscribes, and most in the same way.
    bool is_bulky;    ///< Props are large enough to split frames, and to leave subscribers behind.
    bool has_automatic_versions;
    scened_role guests;
    uint32_t max_nodes, max_depth, max_history;
} setup;

typedef struct queued_input {
    scened_id target;
    const cJSON *event;
} queued_input;

/// An entry of `changes`.
typedef struct logged {
    uint64_t client;
    const char *name, *command, *label;
    size_t edits;
    bool may_be_short; ///< A crash may have lost the count of its last edits.
} logged;
/// A scene as it was at one moment.
typedef struct snapshot {
    uint64_t number, client; ///< For a version, as is the next.
    const char *name;
    uint64_t tick;
    scened_id last_id;
    bool is_paused;
    tree tree;
    unsigned ages[MAX_NODES]; ///< Of its scripts, in the order of the tree's nodes.
} snapshot;

typedef struct scene {
    const char *name;
    uint64_t born; ///< 0 if it does not exist.
    uint64_t tick;
    scened_id last_id;
    scened_id next_id; ///< The server's, when it was last compared.
    const deed *edits;
    uint64_t revision_floor; ///< Each crash raises it.
    bool is_paused, admits_guests;
    bool was_addressed; ///< Since it was last compared with the server's.
    bool is_published;  ///< Subscribers without a rate are owed all of it.
    size_t reserved;    ///< The nodes of a load that is under way, which count against the limit.
    ARRAY(queued_input) inputs;
    ARRAY(scened_id) perished; ///< The nodes that scripts have removed.
    uint32_t restored_at;      ///< When a version was last restored.
    ARRAY(logged) log;
    bool may_have_stream; ///< So its log may have fewer entries.
    tree tree;
    ARRAY(snapshot *) versions;
    uint64_t last_version;

    bool is_temporary;
    double vacant_since;
    const struct scene *original; ///< Of a temporary copy.
    uint64_t original_born;
    bool is_past, does_original_admit_guests;
} scene;

typedef enum manner {
    DIRECT,
    ECHO, ///< Made in an instance, because its source has changed.
    VERBATIM,
} manner;

/// One write of an edit, with what it replaced.
typedef struct change {
    uint32_t fields;
    uint32_t unsure; ///< More fields, which count if the node had a matrix.
    manner manner;
    uint32_t edit;
    node old;
    scened_id old_camera, previous, next;
    bool has_open_place;
    tree *subtree; ///< That was removed or created, or that its behaviors can move.
} change;

typedef ARRAY(change) change_list;

typedef struct step {
    change_list changes;
    const char *command, *label, *gesture;
    uint32_t first_edit;
} step;

typedef ARRAY(step) step_list;

typedef struct history {
    uint32_t author; ///< 0 if there is none.
    step_list undo, redo;
    step_list shelved; ///< What a `cancel` would bring back to redo.
} history;

typedef struct undo_session {
    const char *secret;
    uint64_t client;
    struct connection *user; ///< Or NULL.
    double expires;          ///< Without one.
    history waiting[SCENE_COUNT];
    uint64_t born[SCENE_COUNT]; ///< Of the scenes that those wait in.
} undo_session;

typedef struct connection {
    bool is_open;
    uint64_t client;
    scened_role role; ///< None until it is let in.
    unsigned scenes;  ///< A bit for each that it may use.
    scene *scene;
    uint64_t entered; ///< When it came into that.
    double opened;
    bool is_guest, has_token, has_lost_scene, wants_history;
    const char *name;
    const cJSON *presence;
    history steps;
    undo_session *session;
    const char *logged_gesture; ///< That of its open entry in the scene's log,
    size_t logged_at;           ///< which has this index.
    size_t edit_count;          ///< Since it came into its scene.
    const cJSON *subscription;  ///< Its request.
    const cJSON *listened;      ///< The names that it gave to `listen`.
    scened_id under, followed;
    bool is_synced;      ///< Its last request brought its replica up to date.
    bool is_interrupted; ///< Others have had turns in the middle of its command.
    size_t ticks_taken;  ///< Of that, if it is a `step`.
    const char *dismissal;
    int upload;            ///< The file that it has sent half of, or -1.
    ARRAY(cJSON *) events; ///< That it must be sent.
} connection;

typedef enum token_origin {
    FROM_FILE,
    CREATED,
    GUEST
} token_origin;

typedef struct token {
    const char *text;
    uint64_t client;
    scened_role role;
    unsigned scenes;
    token_origin origin;
    double expires;
    bool has_ended;
} token;

extern struct model {
    setup setup;
    double now;
    uint32_t moment; ///< Counts what happens, to tell what came first.
    const char *epoch;
    uint64_t last_client;
    scene scenes[SCENE_COUNT];
    connection connections[MAX_CONNECTIONS];
    ARRAY(token) tokens;
    ARRAY(undo_session *) sessions;
    ARRAY(deed *) deeds;
    ARRAY(unsigned) ages; ///< A script's state outlives its node, since undo may bring that back.
    unsigned uploaded, backed_up; ///< A bit for each file.
    bool has_unsaved_ticks;
    bool has_scripted_structure; ///< A script has added, detached or removed a node.
    bool has_just_edited;        ///< The last request changed what is stored.
    bool is_disk_failing;
    const cJSON *exported; ///< The last scene document, to be loaded again.
} model;

#define CONNECTIONS_EACH(each)                                                                     \
    for (connection * (each) = model.connections; (each) < model.connections + MAX_CONNECTIONS;    \
         (each)++)

extern const char *const role_words[];
extern const token file_tokens[8];

typedef struct asset {
    const char *name, *content;
} asset;

extern const asset first_assets[3];
extern const char critter_script[];

void model_begin(setup chosen);
void model_end(void);

/// Call it with no connection open.
void model_restart(bool has_crashed);

void model_connect(connection *self, uint64_t client);
void model_disconnect(connection *self);
void model_pass_time(double seconds);
void model_tick(scene *self);

/// `request` is NULL for a line that is not JSON, and `reply` for a quiet request that got none.
void model_hear(connection *sender, const cJSON *request, const cJSON *reply);

/// Prints how often each command succeeded and failed. False if one did neither, or with
/// `needs_both` only one of the two.
bool model_report(bool needs_both);

/// Fails unless `object` has just those props or behaviors of the node.
void expect_keys(const cJSON *object, const node *read, field first, field end);

/// Fails unless `object` has the fields of that link.
void expect_link(const cJSON *object, scened_id id, prefab wanted);

/// Fails unless each node is like its source, but for overrides and what behaviors may have done.
void check_instances(tree *all);

void expect_revision(const cJSON *object, const node *read);

bool is_guarded(void);
bool keeps_history(const connection *self);
uint64_t onlooker_of(const connection *self);

#endif
