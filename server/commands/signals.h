// Signals on their way to clients. Each follows the frame with the edits that came before it.
//
// A signal may be emitted in the middle of a tick, when no frame can be made. So it waits in a
// queue for each client until signals_flush() has asked for that frame, and the frame has gone.
#ifndef SERVER_COMMANDS_SIGNALS_H
#define SERVER_COMMANDS_SIGNALS_H

#include "server/commands/call.h"
#include "server/scene/notices.h"

/// Has the signals of a stage's scene sent to its clients.
void signals_connect(service *shared, stage *host);

/// Asks for the frames that new signals wait for, and sends the signals that need wait no longer.
void signals_flush(service *shared);

/// For when a client is owed no frame any more. It does not call into the stream.
void signals_on_settled(service *shared, client *listener);

/// Empties the queue of a client whose subscription ends: into its connection, if that goes on.
void signals_end(client *listener, bool is_connected);

/// The caller as the sender of a signal or an event. Behaviors hear it later, outside the time that
/// the caller is held to, so a viewer or a player pays in advance.
notice_sender call_sender(const call *self);

/// Counts what it paid towards its rate of commands.
void call_charge_sender(call *self, const notice_sender *from);

#endif
