// The spatial index behind `near`: a hashed uniform grid over the origins of one set of nodes.
// Subscribers that ask about the same nodes with a similar radius share one.
//
// Each cell of space hashes to a bucket, which lists the points in it, so a search reads the few
// buckets around its ball. Each bucket also chains the points that moved into or within it in the
// last change set, and a ball that stood still needs to look at only those.
#include "server/stream/view.h"

#include <search.h>

enum {
    // The limits on the grids that editors and admins have made, past which they get no new one.
    MAX_GRIDS = 4096,
    MAX_GRID_MEMBERS = 16 << 20,
    /// With this many grids over the same nodes, a viewer or a player gets the one that fits best.
    /// So each causes one grid at most, and all of them together index a node only a few times.
    MAX_SHARED_SIZES = 4,

    MEMBERS_PER_BUCKET = 4,
    MIN_BUCKETS = 64,
    /// A cell is at least one radius wide, so a ball touches three of them each way, and rounding
    /// can add one at each end.
    MAX_SPAN = 5,
    MAX_CELLS = MAX_SPAN * MAX_SPAN * MAX_SPAN,
};

typedef struct grid_point {
    scened_vec3 origin;
    scened_id id;
} grid_point;

/// The grids over one set of nodes.
typedef struct grid_family {
    const char *group; ///< The set is the members of this group,
    scened_id parent;  ///< or else this node's children. With a group it is SCENED_NO_NODE.
    struct grid_list *list;
    LIST_HEAD(, grid) grids;
} grid_family;

/// Cells with the same hash share a bucket, which is harmless: every point is measured anyway.
typedef struct grid_bucket {
    ARRAY(grid_point) points;
    uint32_t last_mover; ///< Counts from 1.
} grid_bucket;

typedef struct grid_mover {
    grid_point point;
    uint32_t bucket, previous;
} grid_mover;

// ---- Cells -------------------------------------------------------------------------------------

static int64_t cell_of(const grid *index, double coordinate) {
    const double limit = 0x1p52;
    double cell = clamp_finite(coordinate) * index->cells_per_unit;
    cell = max_of(min_of(cell, limit), -limit);
    int64_t whole = (int64_t)cell;
    return whole - (cell < (double)whole);
}

static uint32_t bucket_of_cell(const grid *index, int64_t x, int64_t y, int64_t z) {
    uint64_t hash = (uint64_t)x * 0x9E3779B97F4A7C15 + (uint64_t)y * 0xC2B2AE3D27D4EB4F +
                    (uint64_t)z * 0x165667B19E3779F9;
    return (uint32_t)(hash >> 32 & (index->bucket_count - 1));
}

static uint32_t bucket_at(const grid *index, scened_vec3 point) {
    return bucket_of_cell(index, cell_of(index, point.x), cell_of(index, point.y),
                          cell_of(index, point.z));
}

static size_t buckets_around(const grid *index, const sphere *ball, uint32_t buckets[MAX_CELLS]) {
    const double centre[3] = {ball->centre.x, ball->centre.y, ball->centre.z};
    int64_t low[3], high[3];
    for (int i = 0; i < 3; i++) {
        low[i] = cell_of(index, centre[i] - ball->radius);
        high[i] = cell_of(index, centre[i] + ball->radius);
        high[i] = high[i] < low[i] + MAX_SPAN ? high[i] : low[i] + MAX_SPAN - 1;
    }
    size_t count = 0;
    for (int64_t x = low[0]; x <= high[0]; x++)
        for (int64_t y = low[1]; y <= high[1]; y++)
            for (int64_t z = low[2]; z <= high[2]; z++)
                buckets[count++] = bucket_of_cell(index, x, y, z);
    return count;
}

// ---- Members -----------------------------------------------------------------------------------

static void insert_point(grid *index, grid_point point) {
    uint32_t number = bucket_at(index, point.origin);
    grid_bucket *bucket = &index->buckets[number];
    index->failed |= !ARRAY_PUSH(bucket->points, point) ||
                     !id_map_set(&index->bucket_of, point.id, number + 1) ||
                     !id_map_set(&index->place_of, point.id, (uint32_t)bucket->points.count);
}

static void remove_point(grid *index, scened_id id) {
    grid_bucket *bucket = &index->buckets[id_map_get(&index->bucket_of, id) - 1];
    uint32_t place = id_map_get(&index->place_of, id);
    grid_point last = bucket->points.items[--bucket->points.count];
    bucket->points.items[place - 1] = last;
    id_map_set(&index->place_of, last.id, place);
    // Otherwise a crowd that roams would leave room for itself in every bucket.
    if (bucket->points.count == 0) {
        free(bucket->points.items);
        memset(&bucket->points, 0, sizeof bucket->points);
    }
}

static void free_buckets(grid_bucket *buckets, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(buckets[i].points.items);
    free(buckets);
}

static void grow(grid *index) {
    grid_bucket *old = index->buckets;
    size_t old_count = index->bucket_count, count = old_count ? old_count * 4 : MIN_BUCKETS;
    grid_bucket *buckets = calloc(count, sizeof *buckets);
    if (!buckets) {
        index->failed = true;
        return;
    }
    index->buckets = buckets;
    index->bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        for (size_t k = 0; k < old[i].points.count; k++)
            insert_point(index, old[i].points.items[k]);
    free_buckets(old, old_count);
}

static const field_set membership_fields = FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_GROUPS);

static bool belongs(const grid *index, const node_storage *nodes, slot node) {
    if (node == ROOT_SLOT || !has_flag(nodes, node, NODE_IN_SCENE))
        return false;
    const grid_family *set = index->family;
    return set->group ? node_in_group(nodes, node, set->group)
                      : node_parent_id(nodes, node) == set->parent;
}

static void review(grid *index, const node_storage *nodes, scened_id id) {
    slot node = slot_of(nodes, id);
    bool is_member = id_set_has(&index->members, id);
    if (index->failed || is_member == belongs(index, nodes, node))
        return;
    if (is_member) {
        remove_point(index, id);
        id_set_remove(&index->members, id);
        id_map_remove(&index->bucket_of, id);
        id_map_remove(&index->place_of, id);
        return;
    }
    if (index->members.count >= index->bucket_count * MEMBERS_PER_BUCKET)
        grow(index);
    id_set_add(&index->members, id);
    insert_point(index, (grid_point){node_published_origin(nodes, node), id});
    index->failed |= index->members.failed;
}

static void move(grid *index, grid_point point) {
    uint32_t number = bucket_at(index, point.origin);
    grid_bucket *bucket = &index->buckets[number];
    if (number + 1 == id_map_get(&index->bucket_of, point.id)) {
        bucket->points.items[id_map_get(&index->place_of, point.id) - 1] = point;
    } else {
        remove_point(index, point.id);
        insert_point(index, point);
    }
    index->failed |= !ARRAY_PUSH(index->movers, (grid_mover){point, number, bucket->last_mover});
    bucket->last_mover = (uint32_t)index->movers.count;
}

static int compare_families(const void *left, const void *right) {
    const grid_family *a = left, *b = right;
    if (a->group && b->group)
        return strcmp(a->group, b->group);
    return (a->parent > b->parent) - (a->parent < b->parent);
}

static grid_family *find_family(const grid_list *grids, const char *group, scened_id parent) {
    grid_family wanted = {.group = group, .parent = parent};
    grid_family *const *found = tfind(&wanted, &grids->families, compare_families);
    return found ? *found : NULL;
}

static void offer(const grid_family *set, const node_storage *nodes, scened_id id) {
    for (grid *each = set ? LIST_FIRST(&set->grids) : NULL; each; each = LIST_NEXT(each, in_family))
        review(each, nodes, id);
}

// Each node looks up its grids, so that grids which it has nothing to do with cost nothing.
void grids_admit(grid_list *grids, const node_storage *nodes, const change_summary *news) {
    FIELDS_EACH (change, LIST_EMPTY(&grids->all) ? 0 : membership_fields) {
        ID_EACH (id, &news->changed[change], NULL) {
            slot node = slot_of(nodes, id);
            offer(find_family(grids, NULL, node_parent_id(nodes, node)), nodes, id);
            const part *groups = part_of(nodes, node, PART_GROUPS);
            for (size_t i = 0; i < part_count(groups); i++)
                offer(find_family(grids, part_text(groups, i), SCENED_NO_NODE), nodes, id);
        }
    }
}

void grid_update(grid *index, const node_storage *nodes, const change_summary *news) {
    while (index->movers.count)
        index->buckets[index->movers.items[--index->movers.count].bucket].last_mover = 0;
    FIELDS_EACH (change, membership_fields | FIELD_BIT(CHANGE_REMOVAL))
        ID_EACH (id, &news->changed[change], &index->members)
            review(index, nodes, id);
    id_set_trim(&index->members);
    ID_EACH (id, &news->changed[FIELD_WORLD], &index->members)
        if (!index->failed)
            move(index, (grid_point){node_published_origin(nodes, slot_of(nodes, id)), id});
}

// ---- Searching ---------------------------------------------------------------------------------

static inline void consider(const grid_point *point, const sphere *ball, const id_set *known,
                            id_set *found) {
    if (sphere_holds(ball, point->origin) && !id_set_has(known, point->id))
        id_set_add(found, point->id);
}

/// Whether the ball is wider than the cells were made for, so that every member must be measured.
static bool is_too_wide(const grid *index, const sphere *ball) {
    return ball->radius * index->cells_per_unit > 1;
}

void grid_search(const grid *index, const sphere *ball, const id_set *known, id_set *found) {
    uint32_t buckets[MAX_CELLS];
    bool takes_all = is_too_wide(index, ball);
    for (size_t i = takes_all ? index->bucket_count : buckets_around(index, ball, buckets); i--;) {
        const grid_bucket *bucket = &index->buckets[takes_all ? i : buckets[i]];
        for (size_t k = 0; k < bucket->points.count; k++)
            consider(&bucket->points.items[k], ball, known, found);
    }
}

void grid_search_movers(const grid *index, const sphere *ball, const id_set *known, id_set *found) {
    if (is_too_wide(index, ball)) {
        for (size_t i = 0; i < index->movers.count; i++)
            consider(&index->movers.items[i].point, ball, known, found);
        return;
    }
    uint32_t buckets[MAX_CELLS];
    for (size_t i = index->movers.count ? buckets_around(index, ball, buckets) : 0; i--;)
        for (uint32_t at = index->buckets[buckets[i]].last_mover; at;
             at = index->movers.items[at - 1].previous)
            consider(&index->movers.items[at - 1].point, ball, known, found);
}

// ---- Sharing -----------------------------------------------------------------------------------

/// Cells are a power of two wide, so that few different grids are needed.
static double cells_per_unit(double radius) {
    int exponent;
    frexp(fmax(radius, 0x1p-20), &exponent);
    return ldexp(1, -exponent);
}

static void fill(grid *index, const node_storage *nodes) {
    grow(index);
    if (index->family->group) {
        SUBTREE_EACH (node, nodes, ROOT_SLOT)
            review(index, nodes, node_id(nodes, node));
    } else {
        CHILD_EACH (child, nodes, slot_of(nodes, index->family->parent))
            review(index, nodes, node_id(nodes, child));
    }
}

/// The grid with these cells. If `may_differ` and the family is full, the one with the smallest
/// cells that are wide enough, or else any. NULL if a new one is to be made.
static grid *pick(const grid_family *set, double cells, bool may_differ) {
    grid *best = NULL, *any = NULL;
    size_t count = 0;
    for (grid *each = set ? LIST_FIRST(&set->grids) : NULL; each;
         each = LIST_NEXT(each, in_family)) {
        if (each->failed)
            continue;
        count++;
        any = each;
        if (each->cells_per_unit <= cells && (!best || each->cells_per_unit > best->cells_per_unit))
            best = each;
    }
    if (may_differ && count >= MAX_SHARED_SIZES)
        return best ? best : any;
    return best && best->cells_per_unit == cells ? best : NULL;
}

static scened_status check_trusted_room(const grid_list *grids, scened_error *error) {
    size_t count = 0, members = 0;
    const grid *index;
    LIST_FOREACH (index, &grids->all, in_list) {
        count += index->is_trusted;
        members += index->is_trusted ? index->members.count : 0;
    }
    if (count < MAX_GRIDS && members < MAX_GRID_MEMBERS)
        return SCENED_OK;
    return FAIL(error, SCENED_LIMIT,
                "\"near\" needs a new index for this group and radius, and the scene is at its "
                "limit of %d indexes or %d indexed nodes",
                MAX_GRIDS, MAX_GRID_MEMBERS);
}

/// NULL if memory ran out.
static grid_family *add_family(grid_list *grids, const char *group, scened_id parent) {
    size_t name_size = group ? strlen(group) + 1 : 0;
    grid_family *set = malloc(sizeof *set + name_size);
    if (!set)
        return NULL;
    *set = (grid_family){.list = grids, .parent = parent};
    if (group)
        set->group = memcpy(set + 1, group, name_size);
    if (tsearch(set, &grids->families, compare_families))
        return set;
    free(set);
    return NULL;
}

scened_status grid_obtain(grid_list *grids, const node_storage *nodes,
                          const stream_options *options, bool is_trusted, grid **found,
                          scened_error *error) {
    const char *group = options->near.group;
    scened_id parent = group ? SCENED_NO_NODE : options->under;
    double cells = cells_per_unit(options->near.radius);
    grid_family *set = find_family(grids, group, parent);
    grid *index = pick(set, cells, !is_trusted);
    if (index) {
        index->holders++;
        *found = index;
        return SCENED_OK;
    }
    if (is_trusted)
        TRY(check_trusted_room(grids, error));
    if (!(index = malloc(sizeof *index)) || (!set && !(set = add_family(grids, group, parent)))) {
        free(index);
        return FAIL_MEMORY(error);
    }
    *index = (grid){.family = set, .holders = 1, .is_trusted = is_trusted, .cells_per_unit = cells};
    LIST_INSERT_HEAD(&grids->all, index, in_list);
    LIST_INSERT_HEAD(&set->grids, index, in_family);
    fill(index, nodes);
    if (index->failed) {
        grid_release(index);
        return FAIL_MEMORY(error);
    }
    *found = index;
    return SCENED_OK;
}

void grid_release(grid *index) {
    if (!index || --index->holders)
        return;
    LIST_REMOVE(index, in_list);
    LIST_REMOVE(index, in_family);
    grid_family *set = index->family;
    if (LIST_EMPTY(&set->grids)) {
        tdelete(set, &set->list->families, compare_families);
        free(set);
    }
    free_buckets(index->buckets, index->bucket_count);
    id_set_free(&index->members);
    id_map_free(&index->bucket_of);
    id_map_free(&index->place_of);
    free(index->movers.items);
    free(index);
}
