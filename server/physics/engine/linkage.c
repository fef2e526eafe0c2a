// The bodies of an island that have joints, as one system of equations that is solved exactly.
//
// Rounds of impulses cannot carry a heavy load up a light chain. So each direction that a joint
// holds is added to the bodies' mass matrix with a weight far above any mass, and the sum is
// factored as L·Lᵀ. An impulse then moves all the bodies at once, and only as their joints allow.
//
// A body has at most one joint of its own, so there is always one with no more than two neighbours
// to eliminate next. Those that are eliminated in one round are never neighbours, which keeps the
// way from any body to the last one logarithmic. An impulse p touches only the bodies on that way:
// its *row* is L⁻¹p, and the rows are summed until linkage_apply() turns them into velocities.
#include "server/physics/engine/state.h"

#include <float.h>
#include <stdlib.h>

#define NO_MEMBER UINT32_MAX
#define LOCK_WEIGHT 100 ///< Of a body's locked axis, as a multiple of that of a joint.

/// A linear part, and then an angular one.
typedef struct vector6 {
    double at[6];
} vector6;

typedef struct matrix6 {
    vector6 rows[6];
} matrix6;

struct linkage_member {
    engine_body *body;
    matrix6 block;       ///< On the diagonal. Once it is eliminated, its lower triangle is of L.
    matrix6 coupling[2]; ///< The blocks of Lᵀ that lead to its `uppers`.
    uint32_t uppers[2];  ///< Its neighbours when it was eliminated, the next to go first.
    uint32_t upper_count;
    uint32_t rank;   ///< Its turn to be eliminated, or NO_MEMBER.
    vector6 sum;     ///< Of the rows that have been pushed.
    vector6 pending; ///< An impulse on its way up. Otherwise zero.

    // In one round of elimination.
    uint32_t degree, edges[2];
    bool must_wait;
};

/// A block off the diagonal, with the rows of the first end and the columns of the second.
struct linkage_edge {
    uint32_t ends[2];
    matrix6 block;
};

struct linkage_term {
    uint32_t member;
    vector6 value;
};

// ---- Blocks ------------------------------------------------------------------------------------

static vector6 vector_of(scened_vec3 linear, scened_vec3 angular) {
    return (vector6){{linear.x, linear.y, linear.z, angular.x, angular.y, angular.z}};
}

static inline double dot(const vector6 *a, const vector6 *b) {
    return (a->at[0] * b->at[0] + a->at[2] * b->at[2] + a->at[4] * b->at[4]) +
           (a->at[1] * b->at[1] + a->at[3] * b->at[3] + a->at[5] * b->at[5]);
}

static inline void add_scaled(vector6 *restrict sum, const vector6 *restrict more, double factor) {
    for (int i = 0; i < 6; i++)
        sum->at[i] += more->at[i] * factor;
}

/// Adds a·bᵀ, times a factor.
static void add_product(matrix6 *sum, const vector6 *a, const vector6 *b, double factor) {
    for (int i = 0; i < 6; i++)
        add_scaled(&sum->rows[i], b, a->at[i] * factor);
}

/// Subtracts aᵀ·b.
static void subtract_overlap(matrix6 *sum, const matrix6 *a, const matrix6 *b) {
    for (int i = 0; i < 6; i++)
        add_product(sum, &a->rows[i], &b->rows[i], -1);
}

/// Cholesky's method, in place. The diagonal is left inverted.
static void factor_block(matrix6 *block) {
    for (int i = 0; i < 6; i++) {
        double *row = block->rows[i].at;
        // Rounding can swallow a mass that is tiny beside the weights.
        double least = 1e-14 * fabs(row[i]) + DBL_MIN;
        for (int j = 0; j <= i; j++) {
            const double *above = block->rows[j].at;
            for (int k = 0; k < j; k++)
                row[j] -= row[k] * above[k];
            row[j] = j < i ? row[j] * above[j] : 1 / sqrt(max_of(row[j], least));
        }
    }
}

static void solve_lower(const matrix6 *lower, vector6 *v) {
    for (int i = 0; i < 6; i++) {
        for (int j = 0; j < i; j++)
            v->at[i] -= lower->rows[i].at[j] * v->at[j];
        v->at[i] *= lower->rows[i].at[i];
    }
}

static void solve_lower_block(const matrix6 *lower, matrix6 *block) {
    for (int i = 0; i < 6; i++) {
        for (int j = 0; j < i; j++)
            add_scaled(&block->rows[i], &block->rows[j], -lower->rows[i].at[j]);
        for (int j = 0; j < 6; j++)
            block->rows[i].at[j] *= lower->rows[i].at[i];
    }
}

static void solve_upper(const matrix6 *lower, vector6 *v) {
    for (int i = 5; i >= 0; i--) {
        for (int j = i + 1; j < 6; j++)
            v->at[i] -= lower->rows[j].at[i] * v->at[j];
        v->at[i] *= lower->rows[i].at[i];
    }
}

// ---- Building the matrix -----------------------------------------------------------------------

static linkage_member *member_of(const linkage *self, const engine_body *body) {
    assert(is_joined(body) && self->members.items[body->member].body == body);
    return &self->members.items[body->member];
}

/// The impulse that one end gets from an impulse of 1 along a direction.
static vector6 share_of(const push_line *line, int side) {
    return side == 0 ? vector_of(line->direction, line->lever[0])
                     : vector_of(vec3_negate(line->direction), vec3_negate(line->lever[1]));
}

bool linkage_reserve(linkage *self, size_t body_count) {
    self->members.count = self->edges.count = self->order.count = 0;
    return ARRAY_RESERVE(self->members, body_count) && ARRAY_RESERVE(self->edges, body_count) &&
           ARRAY_RESERVE(self->order, body_count);
}

void linkage_clear(linkage *self) {
    self->members.count = self->edges.count = self->order.count = self->terms.count = 0;
}

void linkage_add_body(linkage *self, engine_body *body) {
    assert(self->members.count < self->members.capacity);
    body->member = (uint32_t)self->members.count++;
    linkage_member *added = &self->members.items[body->member];
    *added = (linkage_member){.body = body, .rank = NO_MEMBER};
    const engine_traits *traits = &body->traits;
    basis inertia = inertia_in_world(body);
    const scened_vec3 columns[] = {inertia.x, inertia.y, inertia.z};
    vector6 freedom = vector_of(traits->linear_freedom, traits->angular_freedom);
    double size = shape_outer_radius(body->shape), lock = LOCK_WEIGHT * self->weight;
    for (int i = 0; i < 3; i++) {
        vector6 *linear = &added->block.rows[i], *angular = &added->block.rows[3 + i];
        linear->at[i] = freedom.at[i] ? traits->mass : lock;
        *angular = vector_of(vec3_all(0), vec3_scale(columns[i], traits->mass));
        angular->at[3 + i] += freedom.at[3 + i] ? 0 : lock * size * size;
    }
}

void linkage_add_inertia(linkage *self, const engine_body *body, scened_vec3 axis, double inertia) {
    vector6 turn = vector_of(vec3_all(0), axis);
    add_product(&member_of(self, body)->block, &turn, &turn, inertia);
}

void linkage_hold(linkage *self, engine_body *const ends[2], const push_line *lines, size_t count) {
    linkage_edge *edge = NULL;
    if (is_joined(ends[0]) && is_joined(ends[1])) {
        assert(self->edges.count < self->edges.capacity);
        edge = &self->edges.items[self->edges.count++];
        *edge = (linkage_edge){.ends = {ends[0]->member, ends[1]->member}};
    }
    for (size_t i = 0; i < count; i++) {
        const vector6 shares[] = {share_of(&lines[i], 0), share_of(&lines[i], 1)};
        for (int side = 0; side < 2; side++)
            if (is_joined(ends[side]))
                add_product(&member_of(self, ends[side])->block, &shares[side], &shares[side],
                            self->weight);
        if (edge)
            add_product(&edge->block, &shares[0], &shares[1], self->weight);
    }
}

// ---- Factoring it ------------------------------------------------------------------------------

/// Moves an edge's block into the member that is being eliminated.
static void take_edge(linkage_member *member, uint32_t index, linkage_edge *edge) {
    bool is_first = edge->ends[0] == index;
    uint32_t upper = edge->ends[is_first];
    // The last two bodies of a ring have two edges between them.
    if (member->upper_count == 0 || member->uppers[0] != upper)
        member->uppers[member->upper_count++] = upper;
    matrix6 *coupling = &member->coupling[member->upper_count - 1];
    for (int i = 0; i < 6; i++)
        for (int j = 0; j < 6; j++)
            coupling->rows[i].at[j] += edge->block.rows[is_first ? i : j].at[is_first ? j : i];
    edge->ends[0] = edge->ends[1] = NO_MEMBER;
}

static void eliminate(linkage *self, uint32_t index) {
    linkage_member *member = &self->members.items[index];
    member->rank = (uint32_t)self->order.count;
    self->order.items[self->order.count++] = index;
    for (uint32_t i = 0; i < member->degree; i++)
        take_edge(member, index, &self->edges.items[member->edges[i]]);
    factor_block(&member->block);
    for (uint32_t i = 0; i < member->upper_count; i++) {
        linkage_member *upper = &self->members.items[member->uppers[i]];
        solve_lower_block(&member->block, &member->coupling[i]);
        subtract_overlap(&upper->block, &member->coupling[i], &member->coupling[i]);
        upper->must_wait = true;
    }
    if (member->upper_count < 2)
        return;
    linkage_edge *bypass = &self->edges.items[member->edges[0]];
    *bypass = (linkage_edge){.ends = {member->uppers[0], member->uppers[1]}};
    subtract_overlap(&bypass->block, &member->coupling[0], &member->coupling[1]);
}

static void count_edges(linkage *self) {
    linkage_member *members = self->members.items;
    for (size_t i = 0; i < self->members.count; i++) {
        members[i].degree = 0;
        members[i].must_wait = members[i].rank != NO_MEMBER;
    }
    for (uint32_t i = 0; i < self->edges.count; i++) {
        const uint32_t *ends = self->edges.items[i].ends;
        for (int side = 0; side < 2 && ends[side] != NO_MEMBER; side++) {
            linkage_member *end = &members[ends[side]];
            if (end->degree < 2)
                end->edges[end->degree] = i;
            end->degree++;
        }
    }
}

void linkage_factor(linkage *self) {
    linkage_member *members = self->members.items;
    while (self->order.count < self->members.count) {
        count_edges(self);
        // Loose ends go first, since they leave no edge behind.
        for (uint32_t most = 1; most <= 2; most++)
            for (uint32_t i = 0; i < self->members.count; i++)
                if (!members[i].must_wait && members[i].rank == NO_MEMBER &&
                    members[i].degree <= most)
                    eliminate(self, i);
    }
    for (linkage_member *each = members; each < members + self->members.count; each++) {
        if (each->upper_count < 2 || members[each->uppers[0]].rank < members[each->uppers[1]].rank)
            continue;
        linkage_member was = *each;
        for (int i = 0; i < 2; i++) {
            each->uppers[i] = was.uppers[!i];
            each->coupling[i] = was.coupling[!i];
        }
    }
}

// ---- Impulses ----------------------------------------------------------------------------------

/// Gives a member's part of L⁻¹ times the pending impulses, and passes the rest up.
static vector6 pass_up(linkage *self, linkage_member *member) {
    vector6 part = member->pending;
    member->pending = (vector6){0};
    solve_lower(&member->block, &part);
    for (uint32_t i = 0; i < member->upper_count; i++)
        for (int j = 0; j < 6; j++)
            add_scaled(&self->members.items[member->uppers[i]].pending,
                       &member->coupling[i].rows[j], -part.at[j]);
    return part;
}

void linkage_strike(linkage *self, engine_body *const ends[2], const push_line *line,
                    double impulse) {
    for (int side = 0; side < 2; side++) {
        vector6 share = share_of(line, side);
        if (is_joined(ends[side]))
            add_scaled(&member_of(self, ends[side])->pending, &share, impulse);
    }
    self->is_struck = true;
}

void linkage_twist(linkage *self, const engine_body *body, scened_vec3 impulse) {
    vector6 twist = vector_of(vec3_all(0), impulse);
    add_scaled(&member_of(self, body)->pending, &twist, 1);
    self->is_struck = true;
}

void linkage_apply(linkage *self) {
    linkage_member *members = self->members.items;
    for (size_t i = 0; self->is_struck && i < self->order.count; i++) {
        linkage_member *each = &members[self->order.items[i]];
        vector6 part = pass_up(self, each);
        add_scaled(&each->sum, &part, 1);
    }
    self->is_struck = false;
    for (size_t i = self->order.count; i-- > 0;) {
        linkage_member *each = &members[self->order.items[i]];
        for (uint32_t j = 0; j < each->upper_count; j++)
            for (int k = 0; k < 6; k++)
                each->sum.at[k] -= dot(&each->coupling[j].rows[k], &members[each->uppers[j]].sum);
        solve_upper(&each->block, &each->sum);
    }
    for (linkage_member *each = members; each < members + self->members.count; each++) {
        const double *change = each->sum.at;
        const engine_traits *traits = &each->body->traits;
        rigid_motion *velocity = &each->body->solving.velocity;
        scened_vec3 linear = {change[0], change[1], change[2]};
        scened_vec3 angular = {change[3], change[4], change[5]};
        velocity->linear =
            vec3_add(velocity->linear, vec3_multiply(linear, traits->linear_freedom));
        velocity->angular =
            vec3_add(velocity->angular, vec3_multiply(angular, traits->angular_freedom));
        each->sum = (vector6){0};
    }
}

// ---- Rows --------------------------------------------------------------------------------------

linkage_row linkage_find_row(linkage *self, engine_body *const ends[2], const push_line *line) {
    assert(!self->is_struck);
    linkage_member *members = self->members.items;
    linkage_row row = {.first = (uint32_t)self->terms.count};
    uint32_t ways[] = {NO_MEMBER, NO_MEMBER};
    for (int side = 0; side < 2; side++) {
        if (!is_joined(ends[side]))
            continue;
        ways[side] = ends[side]->member;
        members[ways[side]].pending = share_of(line, side);
    }
    while (ways[0] != NO_MEMBER || ways[1] != NO_MEMBER) {
        int lower = ways[0] == NO_MEMBER ||
                    (ways[1] != NO_MEMBER && members[ways[1]].rank < members[ways[0]].rank);
        uint32_t index = ways[lower];
        linkage_term term = {index, pass_up(self, &members[index])};
        if (ARRAY_PUSH(self->terms, term))
            row.count++;
        else
            self->lacks_memory = true;
        for (int side = 0; side < 2; side++)
            if (ways[side] == index)
                ways[side] = members[index].upper_count ? members[index].uppers[0] : NO_MEMBER;
    }
    return row;
}

double linkage_response(const linkage *self, linkage_row along, linkage_row pushed) {
    assert(along.count == pushed.count || self->lacks_memory);
    double speed = 0;
    for (uint32_t i = 0; i < along.count && i < pushed.count; i++)
        speed += dot(&self->terms.items[along.first + i].value,
                     &self->terms.items[pushed.first + i].value);
    return speed;
}

double linkage_speed(const linkage *self, linkage_row row) {
    double speed = 0;
    for (uint32_t i = 0; i < row.count; i++) {
        const linkage_term *term = &self->terms.items[row.first + i];
        speed += dot(&term->value, &self->members.items[term->member].sum);
    }
    return speed;
}

void linkage_push(linkage *self, linkage_row row, double impulse) {
    for (uint32_t i = 0; i < row.count; i++) {
        const linkage_term *term = &self->terms.items[row.first + i];
        add_scaled(&self->members.items[term->member].sum, &term->value, impulse);
    }
}

void linkage_free(linkage *self) {
    free(self->members.items);
    free(self->edges.items);
    free(self->order.items);
    free(self->terms.items);
}
