// A scened_query, made ready to be tried on many nodes: all at once, or a slice at a time.
#ifndef SERVER_SCENE_SEARCH_H
#define SERVER_SCENE_SEARCH_H

#include "server/scene/scene.h"

enum {
    MAX_PATTERN = 255, ///< Characters.
    MAX_SEARCHED_PROPS = 256,
    PATTERN_WORDS = (MAX_PATTERN + 1) / 64,
};

/// A bit for each place in a pattern, which is a count of its characters other than `*`.
typedef struct place_set {
    uint64_t words[PATTERN_WORDS];
} place_set;

typedef struct name_pattern name_pattern;

/// Starts as {0}. End with search_free(), whatever happens.
typedef struct node_search {
    scened_scene *scene;
    scened_id top; ///< SCENED_NO_NODE for the tops of detached subtrees.
    uint64_t seen_by;
    const char *name, *type, *group, *behavior; ///< Each may be NULL.
    char *kept_texts;                           ///< Behind those, after search_keep_texts().
    name_pattern *pattern;
    buffer props; ///< Each key, and then its value as sorted JSON. All end with a NUL.
    bool has_box, has_ball;
    scened_box box;
    scened_vec3 center;
    double radius;

    size_t work;       ///< Grows by about one for each nanosecond that trying nodes has taken.
    bool lacks_memory; ///< So a node may have been passed over.
} node_search;

/// A failure leaves its cause in the scene's error.
scened_status search_begin(node_search *self, scened_scene *scene, const scened_query *query);

/// Lets it outlast the texts of its query. False if memory ran out.
bool search_keep_texts(node_search *self);

void search_free(node_search *self);

// The nodes to try, depth first, until NO_SLOT. They are those that `seen_by` can see.
slot search_first(const node_search *self);
slot search_next(const node_search *self, slot node);

bool search_matches(node_search *self, slot node);

/// Whether a node is still one to try, now that the scene may have been edited.
bool search_covers(node_search *self, slot node);

#endif
