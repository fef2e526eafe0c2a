// scene.spawn: an `add` whose top starts as a file's nodes, or as an instance of a prefab.
//
// A script needs its node at once, and a run must not depend on the speed of a disk, so a file is
// read within the callback. Its image then stays as a *stencil*, from which each later spawn is one
// graft. The stamps of its files are checked each time, so a stencil never changes the result. An
// image shares its parts with the nodes, which is why each scene has stencils of its own.
#include "server/commands/request.h"
#include "server/scripts/api/api.h"

#include <unistd.h>

enum {
    MAX_SPAWNED_FILE = 16 << 20, ///< The budget cannot interrupt a read, so this bounds it.
    MAX_STENCILS = 256,
    MAX_STENCIL_BYTES = 64 << 20,
};

typedef struct stencil {
    scene_image image;
    file_stamps stamps;
    size_t size;
    char file[];
} stencil;

static void stencil_free(stencil *self) {
    image_free(&self->image);
    file_stamps_free(&self->stamps);
    free(self);
}

/// The runtime lists its stencils in the order of their last use.
static stencil *take_at(script_runtime *runtime, size_t index) {
    stencil **items = runtime->stencils.items, *taken = items[index];
    size_t later = --runtime->stencils.count - index;
    memmove(items + index, items + index + 1, later * sizeof(stencil *));
    return taken;
}

/// Takes a file's stencil off the list. NULL if it has none that is still true.
static stencil *take_fresh(script_runtime *runtime, const char *file) {
    for (size_t i = runtime->stencils.count; i-- > 0;) {
        if (strcmp(runtime->stencils.items[i]->file, file) != 0)
            continue;
        stencil *found = take_at(runtime, i);
        if (file_stamps_hold(&found->stamps, runtime->shared->assets))
            return found;
        stencil_free(found);
        break;
    }
    return NULL;
}

static void make_room(script_runtime *runtime, size_t size) {
    for (size_t i = 0; i < runtime->stencils.count; i++)
        size += runtime->stencils.items[i]->size;
    while (runtime->stencils.count > 0 &&
           (runtime->stencils.count >= MAX_STENCILS || size > MAX_STENCIL_BYTES)) {
        stencil *oldest = take_at(runtime, 0);
        size -= oldest->size;
        stencil_free(oldest);
    }
}

/// It opens the file, and takes no stamp, so as to tell nothing of one that is out of bounds.
static scened_status check_size(const service *shared, const char *file, scened_error *error) {
    asset_file opened;
    TRY(asset_folder_open(shared->assets, file, &opened, error));
    close(opened.descriptor);
    if (opened.size <= MAX_SPAWNED_FILE)
        return SCENED_OK;
    return FAIL(error, SCENED_LIMIT,
                "\"%.200s\" is larger than %d bytes: \"load\" it once, and spawn that node", file,
                MAX_SPAWNED_FILE);
}

static scened_status read_stencil(script_runtime *runtime, const char *file, stencil **made,
                                  scened_error *error) {
    TRY(check_size(runtime->shared, file, error));
    stencil *self = calloc(1, sizeof *self + strlen(file) + 1);
    if (!self)
        return FAIL_MEMORY(error);
    memcpy(self->file, file, strlen(file) + 1);
    scened_status status = load_image(runtime->shared, file, &self->image, &self->stamps, error);
    if (status != SCENED_OK) {
        stencil_free(self);
        return status;
    }
    self->size = image_size(&self->image);
    make_room(runtime, self->size);
    *made = self;
    return SCENED_OK;
}

/// It lasts until the next call.
static const scene_image *check_file(lua_State *lua, const char *file) {
    script_runtime *runtime = runtime_of(lua);
    budget_check(lua);
    if (!ARRAY_RESERVE(runtime->stencils, 1))
        raise_out_of_memory(lua);
    scened_error error;
    stencil *found = take_fresh(runtime, file);
    if (!found && read_stencil(runtime, file, &found, &error) != SCENED_OK)
        luaL_error(lua, "spawn: %s", error.message);
    runtime->stencils.items[runtime->stencils.count++] = found;
    return &found->image;
}

int spawn(lua_State *lua) {
    check_scene(lua);
    if (object_at(lua, 1, FIXTURE_NODE))
        return run_edit(lua, "add", 2, "instanceOf", check_node(lua, 1));
    luaL_argexpected(lua, lua_type(lua, 1) == LUA_TSTRING, 1, "file name or node");
    return run_spawn(lua, 2, check_file(lua, check_text(lua, 1)));
}

void spawn_forget_all(script_runtime *runtime) {
    for (size_t i = 0; i < runtime->stencils.count; i++)
        stencil_free(runtime->stencils.items[i]);
    ARRAY_CLEAR(runtime->stencils, 0);
}
