#include "server/web/media_types.h"

#include "protocol/support/error.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *extension, *type;
    bool needs_trust;
} media_types[] = {
    {".html", "text/html; charset=utf-8", true},
    {".js", "text/javascript; charset=utf-8", true},
    {".css", "text/css; charset=utf-8", true},
    {".wasm", "application/wasm", false},
    {".json", "application/json", false},
    {".txt", PLAIN_TEXT, false},
    {".gltf", "model/gltf+json", false},
    {".glb", "model/gltf-binary", false},
    {".png", "image/png", false},
    {".jpg", "image/jpeg", false},
    {".jpeg", "image/jpeg", false},
    {".gif", "image/gif", false},
    {".webp", "image/webp", false},
    {".avif", "image/avif", false},
    {".bmp", "image/bmp", false},
    {".svg", "image/svg+xml", false},
    {".ktx2", "image/ktx2", false},
    {".mp3", "audio/mpeg", false},
    {".ogg", "audio/ogg", false},
    {".wav", "audio/wav", false},
    {".mp4", "video/mp4", false},
    {".webm", "video/webm", false},
    {".woff2", "font/woff2", false},
};

const char *media_type_of(const char *name, bool is_trusted) {
    const char *extension = strrchr(name, '.');
    for (size_t i = 0; extension && i < COUNT_OF(media_types); i++)
        if (strcasecmp(extension, media_types[i].extension) == 0)
            return is_trusted || !media_types[i].needs_trust ? media_types[i].type : PLAIN_TEXT;
    return "application/octet-stream";
}
