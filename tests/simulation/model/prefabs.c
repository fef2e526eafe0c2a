// Commands for instances.
#include "tests/simulation/model/call.h"

void do_revert(call *self) {
    refuse_if(self, named_node(self, self->request, "node", 0), SCENED_INVALID_ARGUMENT);
}

void do_unlink(call *self) {
    refuse_if(self, named_node(self, self->request, "node", 0), SCENED_INVALID_ARGUMENT);
}
