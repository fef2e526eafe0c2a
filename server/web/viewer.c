#include "server/web/viewer.h"

#include "server/web/media_types.h"

/// Models hold their images as blob: and data: URLs, and their decoders are wasm in blob: workers.
#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; "                 \
    "font-src 'self'; img-src 'self' blob: data:; connect-src 'self' blob: data:; "                \
    "worker-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

#define PAGE "index.html"

void viewer_serve(exchange *self, const char *rest) {
    const char *name = *rest ? rest : PAGE;
    const viewer_file *file = viewer_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    // A worker obeys the policy of its own script, and the texture transcoder's needs eval().
    const char *policy = strcmp(name, PAGE) == 0 ? PAGE_POLICY : NULL;
    if (!file->name && !*rest)
        response_refuse(self, HTTP_NOT_FOUND,
                        "the viewer was left out of this build: it needs -DSCENED_VIEWER=ON");
    else if (!file->name)
        response_refuse(self, HTTP_NOT_FOUND, "there is nothing at /%.200s", rest);
    else if (response_offer_file(self, media_type_of(name, true), file->size, file->version,
                                 policy))
        outbox_add_constant(&self->peer->output, file->bytes, file->size);
}
