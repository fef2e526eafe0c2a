// Gives nodes the content of the files that their props name.
//
// A load keeps its file as it reads it. But any write to the props can name one too: an `add`, a
// script, a program that embeds the server, or a row that an earlier version stored. Each stage
// therefore has a reader that notes such nodes, and *pins* their files before the next reply, tick
// or frame. That write is no edit, so it raises no revision and no lock stops it.
#ifndef SERVER_SERVICE_PINS_H
#define SERVER_SERVICE_PINS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct stage stage;
typedef struct pins pins;

/// NULL if memory ran out.
pins *pins_create(stage *host);

/// It comes before the scene is destroyed. NULL is ignored.
void pins_destroy(pins *self);

/// Pins what it can at once, and has the rest read by a worker. Gives 0, or a number to wait for
/// with pins_are_done(). Inside a callback or a batch it does nothing.
uint64_t pins_settle(pins *self);

/// If they are not, the stage's members are woken when more are.
bool pins_are_done(pins *self, uint64_t wanted);

/// Comes with each tick. It lets go of old files, and looks for those that were missing.
void pins_tick(pins *self);

/// Whether its scene may sleep.
bool pins_are_idle(const pins *self);

/// For a start: pins the files of all the nodes, and blocks meanwhile. True if any had no content.
bool pins_adopt_scene(pins *self);

#endif
