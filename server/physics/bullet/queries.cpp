// Rays and probes. Bullet's own rays find convex shapes by iteration, to about a millimetre and
// with a rough normal, so they are worked out here in closed form.
#include "server/physics/bullet/parts.h"

#include <BulletCollision/CollisionShapes/btTriangleShape.h>
#include <BulletCollision/NarrowPhaseCollision/btGjkEpaPenetrationDepthSolver.h>
#include <BulletCollision/NarrowPhaseCollision/btGjkPairDetector.h>
#include <BulletCollision/NarrowPhaseCollision/btPointCollector.h>
#include <BulletCollision/NarrowPhaseCollision/btRaycastCallback.h>
#include <cmath>

namespace {

/// A ray in a body's own space, and the nearest hit on it so far.
struct local_ray {
    btVector3 from, along;
    double fraction;
    btVector3 normal{0, 0, 0}; ///< Of any length. Zero until there is a hit.

    void offer(double at, const btVector3 &facing) {
        if (at >= 0 && at <= fraction) {
            fraction = at;
            normal = facing;
        }
    }
};

/// Where `from + t * along` comes within `radius` of the origin, or -1.
double entry_into_ball(const btVector3 &from, const btVector3 &along, double radius) {
    double length2 = along.length2();
    if (length2 == 0)
        return -1;
    // Going by way of the nearest point keeps a long ray exact.
    double nearest = -from.dot(along) / length2;
    double depth2 = radius * radius - (from + along * nearest).length2();
    return depth2 < 0 ? -1 : nearest - std::sqrt(depth2 / length2);
}

/// A sphere is a capsule whose `half_length` is 0.
void cast_at_capsule(local_ray &ray, double radius, double half_length) {
    btVector3 on_axis(0, btClamped(ray.from.y(), -half_length, half_length), 0);
    if (ray.from.distance2(on_axis) < radius * radius)
        return;
    const btVector3 level(1, 0, 1);
    double at = entry_into_ball(ray.from * level, ray.along * level, radius);
    if (std::fabs(ray.from.y() + ray.along.y() * at) < half_length)
        ray.offer(at, (ray.from + ray.along * at) * level);
    for (double end : {-half_length, half_length}) {
        btVector3 from = ray.from - btVector3(0, end, 0);
        at = entry_into_ball(from, ray.along, radius);
        ray.offer(at, from + ray.along * at);
    }
}

void cast_at_faces(local_ray &ray, const std::vector<half_space> &faces) {
    double entry = -1, exit = BT_LARGE_FLOAT;
    btVector3 normal(0, 0, 0);
    for (const half_space &face : faces) {
        double height = face.normal.dot(ray.from) - face.offset, rate = face.normal.dot(ray.along);
        if (rate == 0 && height > 0)
            return;
        if (rate > 0) {
            exit = std::min(exit, -height / rate);
        } else if (rate < 0 && -height / rate > entry) {
            entry = -height / rate;
            normal = face.normal;
        }
    }
    if (entry <= exit)
        ray.offer(entry, normal);
}

void cast_at_piece(local_ray &ray, const btCompoundShape &compound, int index) {
    struct collector final : btTriangleRaycastCallback {
        using btTriangleRaycastCallback::btTriangleRaycastCallback;
        btScalar reportHit(const btVector3 &facing, btScalar fraction, int, int) override {
            normal = facing;
            return fraction;
        }
        btVector3 normal{0, 0, 0};
    };
    const btTransform &place = compound.getChildTransform(index);
    const btCollisionShape *piece = compound.getChildShape(index);
    const btVector3 &scale = piece->getLocalScaling();
    btVector3 from = place.invXform(ray.from) / scale;
    btVector3 to = place.invXform(ray.from + ray.along) / scale;
    collector hits(from, to);
    hits.m_hitFraction = ray.fraction;
    static_cast<indexed_mesh *>(piece->getUserPointer())->tree->performRaycast(&hits, from, to);
    if (!hits.normal.isZero())
        ray.offer(hits.m_hitFraction, place.getBasis() * (hits.normal / scale));
}

/// Turns a function of a leaf into what Bullet's trees of boxes call.
template <typename Visit> struct leaf_visitor final : btDbvt::ICollide {
    explicit leaf_visitor(Visit given) : visit(given) {
    }
    using btDbvt::ICollide::Process;
    void Process(const btDbvtNode *leaf) override {
        visit(*leaf);
    }
    Visit visit;
};

/// Replaces `hit` if the body is hit no later than `fraction`, which it then lowers.
void cast_at_body(const engine_body &body, const btVector3 &from, const btVector3 &to,
                  double &fraction, scened_hit &hit) {
    const btTransform &place = body.getWorldTransform();
    local_ray ray = {place.invXform(from), (to - from) * place.getBasis(), fraction};
    const btCollisionShape *shape = body.getCollisionShape();
    if (shape->isCompound()) {
        const auto &compound = *static_cast<const btCompoundShape *>(shape);
        leaf_visitor each(
            [&](const btDbvtNode &leaf) { cast_at_piece(ray, compound, leaf.dataAsInt); });
        btDbvt::rayTest(compound.getDynamicAabbTree()->m_root, ray.from, ray.from + ray.along,
                        each);
    } else if (!body.form->faces.empty()) {
        cast_at_faces(ray, body.form->faces);
    } else {
        bool is_capsule = shape->getShapeType() == CAPSULE_SHAPE_PROXYTYPE;
        cast_at_capsule(ray, body.form->inner_radius,
                        is_capsule ? static_cast<const btCapsuleShape *>(shape)->getHalfHeight()
                                   : 0);
    }
    // Of two at the same distance, the older node wins, however the tree of boxes is arranged.
    if (ray.normal.isZero() || (hit.node && ray.fraction == fraction && hit.node < body.node))
        return;
    fraction = ray.fraction;
    hit = {body.node, from_bullet(from + (to - from) * fraction),
           from_bullet(place.getBasis() * ray.normal.normalized()), from.distance(to) * fraction};
}

/// One call of engine_probe().
struct probe final : btTriangleCallback {
    void report(const btVector3 &point, const btVector3 &normal, double gap) {
        contact.point = from_bullet(point);
        contact.normal = from_bullet(normal);
        contact.gap = gap;
        visit(owner, &contact);
    }

    /// Most contacts are with the middle of a floor or a wall, which takes no search.
    bool measure_face(const btBoxShape &box) {
        btVector3 centre = other_place.invXform(own_place.getOrigin());
        btVector3 half = box.getHalfExtentsWithMargin();
        int axis = (centre.absolute() - half).maxAxis();
        double side = centre[axis] < 0 ? -1 : 1;
        btVector3 normal = other_place.getBasis().getColumn(axis) * side;
        btVector3 tip =
            own_place(shape->localGetSupportVertexNonVirtual(-normal * own_place.getBasis()));
        btVector3 beyond = other_place.invXform(tip).absolute() - half;
        double gap = other_place.invXform(tip)[axis] * side - half[axis];
        if (gap < 0 || beyond[(axis + 1) % 3] > 0 || beyond[(axis + 2) % 3] > 0)
            return false;
        report(tip - normal * gap, normal, gap);
        return true;
    }

    void measure(const btConvexShape &other) {
        if (!shape->isPolyhedral() && other.getShapeType() == BOX_SHAPE_PROXYTYPE &&
            measure_face(static_cast<const btBoxShape &>(other)))
            return;
        btVoronoiSimplexSolver simplex;
        btGjkEpaPenetrationDepthSolver depth;
        btGjkPairDetector detector(shape, &other, &simplex, &depth);
        btGjkPairDetector::ClosestPointInput input;
        input.m_transformA = own_place;
        input.m_transformB = other_place;
        btPointCollector nearest;
        detector.getClosestPoints(input, nearest, nullptr);
        if (nearest.m_hasResult)
            report(nearest.m_pointInWorld, nearest.m_normalOnBInWorld, nearest.m_distance);
    }

    void processTriangle(btVector3 *corners, int, int) override {
        if (TestTriangleAgainstAabb2(corners, piece_min, piece_max)) {
            btTriangleShape triangle(corners[0], corners[1], corners[2]);
            triangle.setMargin(0);
            measure(triangle);
        }
    }

    void meet(const engine_body &other) {
        contact.other = other.node;
        other_place = other.getWorldTransform();
        if (other.getCollisionShape()->isConvex()) {
            measure(*static_cast<const btConvexShape *>(other.getCollisionShape()));
            return;
        }
        const auto &compound = *static_cast<const btCompoundShape *>(other.getCollisionShape());
        leaf_visitor each([&](const btDbvtNode &leaf) {
            other_place = other.getWorldTransform() * compound.getChildTransform(leaf.dataAsInt);
            btTransformAabb(min, max, 0, other_place.inverse(), piece_min, piece_max);
            static_cast<const btConcaveShape *>(compound.getChildShape(leaf.dataAsInt))
                ->processAllTriangles(this, piece_min, piece_max);
        });
        btVector3 low, high;
        btTransformAabb(min, max, 0, other_place.inverse(), low, high);
        const btDbvt &tree = *compound.getDynamicAabbTree();
        tree.collideTV(tree.m_root, btDbvtVolume::FromMM(low, high), each);
    }

    const btConvexShape *shape = nullptr;
    btTransform own_place, other_place;
    btVector3 min, max, piece_min, piece_max;
    engine_contact contact = {};
    void (*visit)(void *owner, const engine_contact *contact) = nullptr;
    void *owner = nullptr;
};

} // namespace

scened_hit engine_raycast(engine *self, const scened_ray *ray) {
    btVector3 from = to_bullet(ray->from), to = to_bullet(ray->to);
    scened_hit nearest = {};
    double fraction = 1;
    leaf_visitor each([&](const btDbvtNode &leaf) {
        const engine_body &body = body_of(static_cast<const btDbvtProxy *>(leaf.data));
        if (!body.is_removed && (body.traits.layers & ray->mask) &&
            (ray->hits_areas || !body.is(SCENED_BODY_AREA)) &&
            ray->filter(ray->user_data, body.node))
            cast_at_body(body, from, to, fraction, nearest);
    });
    for (const btDbvt &tree : broadphase_of(self).m_sets)
        btDbvt::rayTest(tree.m_root, from, to, each);
    return nearest;
}

scened_hit engine_raycast_body(const engine_body *body, scened_vec3 from, scened_vec3 to) {
    scened_hit hit = {};
    double fraction = 1;
    cast_at_body(*body, to_bullet(from), to_bullet(to), fraction, hit);
    return hit;
}

size_t engine_count_around(engine *self, scened_vec3 point) {
    size_t count = 0;
    each_body_in(self, to_bullet(point), to_bullet(point), [&](engine_body &) { count++; });
    return count;
}

void engine_probe(engine *self, const engine_body *body, scened_vec3 from, scened_vec3 motion,
                  double reach, void (*visit)(void *owner, const engine_contact *contact),
                  void *owner) {
    probe search;
    search.shape = static_cast<const btConvexShape *>(body->getCollisionShape());
    search.own_place = btTransform(body->getWorldTransform().getBasis(), to_bullet(from));
    search.contact.node = body->node;
    search.visit = visit;
    search.owner = owner;
    search.shape->getAabb(search.own_place, search.min, search.max);
    search.min.setMin(search.min + to_bullet(motion));
    search.max.setMax(search.max + to_bullet(motion));
    search.min -= btVector3(reach, reach, reach);
    search.max += btVector3(reach, reach, reach);
    each_body_in(self, search.min, search.max, [&](const engine_body &other) {
        if (&other != body && !other.is(SCENED_BODY_AREA) && body->meets(other))
            search.meet(other);
    });
}
