// Every key that a request can hold. A command finds its arguments by these, with no search.
#ifndef SERVER_COMMANDS_KEYS_H
#define SERVER_COMMANDS_KEYS_H

#define EACH_KEY(X)                                                                                \
    X(KEY_AFTER, "after")                                                                          \
    X(KEY_ANGLE, "angle")                                                                          \
    X(KEY_AREAS, "areas")                                                                          \
    X(KEY_AS, "as")                                                                                \
    X(KEY_AXIS, "axis")                                                                            \
    X(KEY_BY, "by")                                                                                \
    X(KEY_CAMERA, "camera")                                                                        \
    X(KEY_CHILDREN, "children")                                                                    \
    X(KEY_CLIENT, "client")                                                                        \
    X(KEY_CMD, "cmd")                                                                              \
    X(KEY_COMMAND, "command")                                                                      \
    X(KEY_COMMANDS, "commands")                                                                    \
    X(KEY_DATA, "data")                                                                            \
    X(KEY_DEPTH, "depth")                                                                          \
    X(KEY_DETACHED, "detached")                                                                    \
    X(KEY_DETAIL, "detail")                                                                        \
    X(KEY_DOCUMENT, "document")                                                                    \
    X(KEY_ENCODING, "encoding")                                                                    \
    X(KEY_EPOCH, "epoch")                                                                          \
    X(KEY_EULER, "euler")                                                                          \
    X(KEY_EVENT, "event")                                                                          \
    X(KEY_EVENTS, "events")                                                                        \
    X(KEY_EXCLUDE, "exclude")                                                                      \
    X(KEY_EXPIRES_IN, "expiresIn")                                                                 \
    X(KEY_FIELDS, "fields")                                                                        \
    X(KEY_FILE, "file")                                                                            \
    X(KEY_FIRST, "first")                                                                          \
    X(KEY_FORMAT, "format")                                                                        \
    X(KEY_FROM, "from")                                                                            \
    X(KEY_GESTURE, "gesture")                                                                      \
    X(KEY_GLTF_SCENE, "gltfScene")                                                                 \
    X(KEY_GROUP, "group")                                                                          \
    X(KEY_GUESTS, "guests")                                                                        \
    X(KEY_HEAP, "heap")                                                                            \
    X(KEY_HEARTBEAT, "heartbeat")                                                                  \
    X(KEY_HISTORY, "history")                                                                      \
    X(KEY_ID, "id")                                                                                \
    X(KEY_IF_REVISION, "ifRevision")                                                               \
    X(KEY_IMPULSE, "impulse")                                                                      \
    X(KEY_INDEX, "index")                                                                          \
    X(KEY_KEEP, "keep")                                                                            \
    X(KEY_LABEL, "label")                                                                          \
    X(KEY_LIMIT, "limit")                                                                          \
    X(KEY_MASK, "mask")                                                                            \
    X(KEY_MATRIX, "matrix")                                                                        \
    X(KEY_MESSAGE, "message")                                                                      \
    X(KEY_NAME, "name")                                                                            \
    X(KEY_NEAR, "near")                                                                            \
    X(KEY_NEXT_NODE, "nextNode")                                                                   \
    X(KEY_NODE, "node")                                                                            \
    X(KEY_NODES, "nodes")                                                                          \
    X(KEY_OFFSET, "offset")                                                                        \
    X(KEY_PARENT, "parent")                                                                        \
    X(KEY_PATCH, "patch")                                                                          \
    X(KEY_PATH, "path")                                                                            \
    X(KEY_PAUSED, "paused")                                                                        \
    X(KEY_POINT, "point")                                                                          \
    X(KEY_POSITION, "position")                                                                    \
    X(KEY_POSITIONS, "positions")                                                                  \
    X(KEY_PRECISION, "precision")                                                                  \
    X(KEY_QUIET, "quiet")                                                                          \
    X(KEY_RADIUS, "radius")                                                                        \
    X(KEY_RATE, "rate")                                                                            \
    X(KEY_ROLE, "role")                                                                            \
    X(KEY_ROTATION, "rotation")                                                                    \
    X(KEY_ROTATIONS, "rotations")                                                                  \
    X(KEY_SCALE, "scale")                                                                          \
    X(KEY_SCENE, "scene")                                                                          \
    X(KEY_SCENES, "scenes")                                                                        \
    X(KEY_SCHEMA, "schema")                                                                        \
    X(KEY_SIZE, "size")                                                                            \
    X(KEY_SPACE, "space")                                                                          \
    X(KEY_SPEED, "speed")                                                                          \
    X(KEY_STATE, "state")                                                                          \
    X(KEY_TARGET, "target")                                                                        \
    X(KEY_TELEPORT, "teleport")                                                                    \
    X(KEY_TICK, "tick")                                                                            \
    X(KEY_TICKS, "ticks")                                                                          \
    X(KEY_TO, "to")                                                                                \
    X(KEY_TOKEN, "token")                                                                          \
    X(KEY_TYPE, "type")                                                                            \
    X(KEY_UNDER, "under")                                                                          \
    X(KEY_UP, "up")                                                                                \
    X(KEY_VALUE, "value")                                                                          \
    X(KEY_VELOCITY, "velocity")                                                                    \
    X(KEY_VERSION, "version")                                                                      \
    X(KEY_VISIBLE_ONLY, "visibleOnly")                                                             \
    X(KEY_WHOLE, "whole")                                                                          \
    X(KEY_WITHOUT, "without")

#define KEY_CONSTANT(constant, name) constant,

typedef enum request_key {
    KEY_NONE,
    EACH_KEY(KEY_CONSTANT) KEY_COUNT,
} request_key;

/// Arrays and not pointers, so that the address of a name is a constant.
extern const char key_names[KEY_COUNT][24];

#endif
