// What a client may do: its role, and the scenes in which it has it.
#ifndef SERVER_ACCESS_GRANT_H
#define SERVER_ACCESS_GRANT_H

#include <scened/server.h>

/// It is one block from malloc().
typedef struct grant {
    scened_role role;
    bool is_guest; ///< Anyone can get it, since it comes from --guests.
    size_t scene_count;
    const char **scenes; ///< Sorted. NULL for every scene.
} grant;

/// In the order of scened_role, and ending with NULL. The first is not one that can be given.
extern const char *const role_names[];

/// SCENED_ROLE_NONE if there is no such role.
scened_role role_from_name(const char *name);

/// Copies `scenes`, which is NULL for every scene. NULL if memory ran out.
grant *grant_create(scened_role role, const char *const *scenes, size_t count);
grant *grant_copy(const grant *original);

/// A role in every scene. It is not to be freed.
const grant *grant_everywhere(scened_role role);

/// The same for a guest.
const grant *grant_for_guests(scened_role role);

bool grant_has_scene(const grant *self, const char *scene);
scened_status grant_check_scene(const grant *self, const char *scene, scened_error *error);

/// Whether `self` has every scene that `other` has.
bool grant_covers(const grant *self, const grant *other);

static inline bool grant_equal(const grant *a, const grant *b) {
    return a->role == b->role && grant_covers(a, b) && grant_covers(b, a);
}

#endif
