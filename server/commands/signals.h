// Signals on their way to clients. Each follows the frame with the edits that came before it.
//
// A signal may be emitted in the middle of a tick, when no frame can be made. So it waits in a
// queue for each client until signals_flush() has settled which frame that is, and it has gone. For
// the server and for trusted clients, a frame is made at once. What a player causes waits for the
// receiver's next regular one, so that no player can raise another's rate.
#ifndef SERVER_COMMANDS_SIGNALS_H
#define SERVER_COMMANDS_SIGNALS_H

#include "server/commands/call.h"

/// Has the signals of a stage's scene sent to its clients, and players charged for its callbacks.
void signals_connect(service *shared, stage *host);

/// Finds the frames that new signals wait for, and sends the signals that need wait no longer.
void signals_flush(service *shared);

// For the calls of a client's frame_sink that have these names. Neither calls into the stream.
void signals_on_settled(service *shared, client *listener);
void signals_on_caught_up(service *shared, client *listener);

/// For a client whose subscription has been replaced, and for one that leaves its scene.
void signals_on_subscribed(client *listener);
void signals_end(client *listener);

#endif
