// How a character walks, jumps and rides.
//
// The mover is a pure function: a state, an input and the shapes nearby go in, and the next state
// and the contacts come out. It knows no scene and no engine, allocates nothing, and gives the same
// bits for the same arguments, so a client can run it to predict what the server will do.
//
// A tick is mover_carry() and then mover_walk(). Call the first for all characters before the
// second for any, so that those on one platform move together.
#ifndef COLLISION_MOVER_H
#define COLLISION_MOVER_H

#include "collision/query.h"

typedef struct mover_settings {
    scened_id id;       ///< Its own. It picks the way out of a crowd on one spot.
    const shape *shape; ///< Convex. It never turns, and Y is up.
    double step_height, slope_limit;
} mover_settings;

enum {
    MAX_PINS = 4,
};

/// A driven obstacle that has squeezed the character against something else. The character stays
/// on its side of it, however far the obstacle goes on.
typedef struct mover_pin {
    scened_id obstacle; ///< Or SCENED_NO_NODE.
    scened_vec3 normal; ///< In the obstacle's space.
} mover_pin;

/// Starts as zeros with a position.
typedef struct mover_state {
    scened_vec3 position;
    scened_vec3 velocity; ///< From gravity, jumps and shoves. To jump, set its y on the ground.
    scened_vec3 carry;    ///< The velocity of the ground, which a jump keeps.
    scened_id ground;     ///< Or SCENED_NO_NODE.
    scened_vec3 ground_point, ground_normal;
    rigid_pose ground_pose; ///< Where the ground was when `ground_point` was right.
    mover_pin pins[MAX_PINS];
} mover_state;

typedef struct mover_input {
    double delta;
    scened_vec3 gravity;
    scened_vec3 walk; ///< A level velocity.
} mover_input;

/// What a player asks of a character in one tick.
typedef struct mover_stick {
    double x, z; ///< A length of 1 or more is full speed.
    bool jump;
    double facing; ///< About Y, or NaN to leave it. The mover itself has no use for it.
} mover_stick;

typedef enum obstacle_kind {
    OBSTACLE_FIXED,
    OBSTACLE_DRIVEN,    ///< It pushes the character.
    OBSTACLE_LOOSE,     ///< It stops the character, but gives way to what pushes the character.
    OBSTACLE_CHARACTER, ///< It stops the character, and the two drift apart if they overlap.
} obstacle_kind;

typedef struct obstacle {
    scened_id id; ///< Several may share one, if they have the same pose and motion.
    obstacle_kind kind;
    const shape *shape;
    rigid_pose pose;     ///< At the end of the tick.
    rigid_motion motion; ///< By which a driven one got there.
    scened_box bounds;   ///< Around all of that way.
    uint64_t serial;     ///< It tells this one from all others, and from its own earlier shapes.
} obstacle;

typedef struct obstacle_list {
    const obstacle *items;
    size_t count;
    scened_box region; ///< It lists all that is in here, and the character does not go beyond.
} obstacle_list;

/// How the character met one obstacle.
typedef struct mover_contact {
    separation nearest; ///< Its gap is infinite if they are more than MOVER_CONTACT_GAP apart.
    bool was_hit;       ///< Whether it ran into the obstacle. The gap is then 0.
    bool was_passed;    ///< Whether it is another character, too deep inside to stop this one.
} mover_contact;

#define MOVER_CONTACT_GAP 0.03

/// How far the ground, or the speed that a jump has kept from it, takes the character in this tick.
/// `ground_pose` is where its ground is now, or NULL if that has gone or does not carry it.
scened_vec3 mover_ride(mover_state *state, const rigid_pose *ground_pose, double delta);

/// The box in which mover_carry() needs the obstacles, once it has been grown by the next call.
scened_box mover_carry_reach(const mover_settings *settings, const mover_state *state,
                             scened_vec3 ride);

/// The farthest that the obstacles can push a character inside their region.
double mover_longest_push(obstacle_list nearby, double delta);

/// Takes the character along by `ride`, while driven obstacles push it.
void mover_carry(const mover_settings *settings, mover_state *state, scened_vec3 ride, double delta,
                 obstacle_list nearby);

/// Makes it jump if the stick says so and it can, and gives the velocity at which it walks.
scened_vec3 mover_steer(mover_state *state, const mover_stick *stick, double speed,
                        double jump_speed);

/// The box that holds every obstacle that mover_walk() may need.
scened_box mover_reach(const mover_settings *settings, const mover_state *state,
                       const mover_input *input);

/// Walks, falls and slides. It fills one contact for each obstacle, and gives the velocity that
/// the character tried to have.
scened_vec3 mover_walk(const mover_settings *settings, mover_state *state, const mover_input *input,
                       obstacle_list nearby, mover_contact *contacts);

/// Ends a tick that began at `start`. A move too small to matter is taken back, so that a character
/// comes to rest. Gives whether it has moved.
bool mover_settle(mover_state *state, scened_vec3 start);

/// For a character that stood somewhere, and was then put `shift` away from there. It still has a
/// ground if that was a move along the floor.
void mover_find_ground(const mover_settings *settings, mover_state *state, scened_vec3 shift,
                       obstacle_list nearby);

#endif
