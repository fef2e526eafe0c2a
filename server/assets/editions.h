// An *edition* is a glTF file as it was exported once. This reads the two that a reimport goes
// between, and works out which node of the one is which of the other. Any thread may do that.
#ifndef SERVER_ASSETS_EDITIONS_H
#define SERVER_ASSETS_EDITIONS_H

#include "server/assets/assets.h"

/// One for each node of an edition's image. It names others by their indices there, or GLTF_NONE.
typedef struct edition_node {
    uint32_t parent;
    uint32_t end;         ///< The first after its descendants, which follow it.
    uint32_t number;      ///< Its prop "gltfNode".
    uint32_t counterpart; ///< The same object in the other edition.
    bool is_ambiguous;    ///< Several there were alike enough to be that.

    // Hashes of its mesh, which are 0 if it has none. The last is 0 too if that has no name.
    uint64_t triangles, materials, mesh_name;
} edition_node;

typedef ARRAY(uint32_t) joint_list;

/// Starts as {0}.
typedef struct edition {
    scene_image image; ///< What `load` would make of it.
    edition_node *nodes;
    uint32_t count;
    id_map by_number; ///< The index of each node but the top.
    ARRAY(joint_list) skins;
    cached_file *clips;
    size_t broken_meshes;
    scened_error first_fault; ///< Of those.
} edition;

/// `scene` is as for gltf_import().
scened_status edition_read(edition *self, const source *from, size_t scene,
                           const scened_scene_options *limits, scened_error *error);

/// Frees for well under a millisecond. True once all is freed.
bool edition_free_some(edition *self);

/// The scene of `next` that stands for the `scene` of `last`. Each is as for gltf_import().
size_t edition_follow_scene(const source *last, size_t scene, const source *next);

/// Gives the nodes of both their counterparts. False if memory ran out.
bool editions_match(edition *last, edition *next);

static inline blob *edition_content(const edition *self) {
    return content_blob(self->image.nodes.items[0].parts[PART_CONTENT]);
}

static inline const char *edition_name(const edition *self, uint32_t node) {
    const part *name = self->image.nodes.items[node].parts[PART_NAME];
    return name ? part_text(name, 0) : "";
}

#define EDITION_CHILD_EACH(child, of, parent)                                                      \
    for (uint32_t child = (parent) + 1; (child) < (of)->nodes[parent].end;                         \
         (child) = (of)->nodes[child].end)

#endif
