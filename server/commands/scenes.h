// Making, finding and dropping the scenes of a server.
#ifndef SERVER_COMMANDS_SCENES_H
#define SERVER_COMMANDS_SCENES_H

#include "server/commands/table.h"

/// Checks the name and --max-scenes, and makes a stage that is not yet open. Release it in any
/// case.
scened_status scenes_prepare(service *shared, const char *name, stage **made, scened_error *error);

/// Lets clients in, unless another scene has taken its name meanwhile.
scened_status scenes_open(service *shared, stage *made, scened_error *error);

/// Its clients are left in no scene.
scened_status scenes_drop(service *shared, stage *dropped, scened_error *error);

/// Tells nothing about a scene that `rights` lack.
scened_status scenes_find(call *self, const grant *rights, const char *name, stage **found);

#endif
