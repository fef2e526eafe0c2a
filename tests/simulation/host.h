// The real server, below its sockets. Its clocks are the model's, and its jobs run on this
// thread when the simulation lets them, so that a seed always tells the same story.
#ifndef TESTS_SIMULATION_HOST_H
#define TESTS_SIMULATION_HOST_H

#include "tests/simulation/model/model.h"

/// Makes a folder for the server's files, and starts it as `model.setup` says.
void host_begin(void);
void host_end(void);

/// After a crash it starts from its files as they are now. No link may be open otherwise.
void host_restart(bool has_crashed, void (*close_links)(void));

/// Does what the loop does between two looks at the sockets.
void host_turn(void);

/// Turns until a client is in the middle of a command, or none has anything to do.
void host_start_command(void);
bool host_is_mid_command(void);

/// While it is broken, every sync fails.
void host_break_disk(bool is_broken);
bool host_cannot_save(void);

scened_link *host_connect(uint64_t *client);

/// NULL if there is none with that name.
scened_scene *host_scene(const char *name);

/// Its nodes, and those for which a load has taken room.
size_t host_room_taken(const char *name);

scened_id host_next_id(const char *name);

/// The fields of a node's link, as `get` gives them. Delete the result.
cJSON *host_link(const char *name, scened_id id);

/// Fails if a scene's stream still holds the pose of a removed node, which no client could tell.
void host_check_baselines(const char *name);

#endif
