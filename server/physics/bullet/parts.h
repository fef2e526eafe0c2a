// What the handles of engine.h stand for in Bullet.
#ifndef SERVER_PHYSICS_BULLET_PARTS_H
#define SERVER_PHYSICS_BULLET_PARTS_H

#include "server/physics/engine.h"
#include "server/physics/ranges.h"

#include <btBulletDynamicsCommon.h>
#include <memory>
#include <new>
#include <sys/mman.h>
#include <vector>

inline btVector3 to_bullet(scened_vec3 v) {
    return {v.x, v.y, v.z};
}

inline btTransform to_bullet(rigid_pose pose) {
    scened_quat q = pose.rotation;
    return btTransform(btQuaternion(q.x, q.y, q.z, q.w), to_bullet(pose.position));
}

inline scened_vec3 from_bullet(const btVector3 &v) {
    return {v.x(), v.y(), v.z()};
}

/// Keeps a lack of memory from unwinding into C.
template <typename Make> auto or_null(Make make) -> decltype(make()) {
    try {
        return make();
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

/// Bullet uses what it allocates unchecked, so ask before it grows by up to `size` bytes.
inline bool has_room_for(size_t size) {
    const size_t spare = 4 << 20;
    void *room = mmap(nullptr, size + spare, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, size + spare) == 0;
}

struct indexed_mesh {
    std::vector<float> positions;
    std::vector<uint32_t> indices;
    /// For each triangle, bit n says that the surface goes on flat past the edge from corner n.
    std::vector<uint8_t> flat_edges;
    std::vector<btVector3> outline; ///< Enough points for its hull.
    btTriangleIndexVertexArray view;
    std::unique_ptr<btBvhTriangleMeshShape> tree;
};

struct engine_mesh {
    std::shared_ptr<indexed_mesh> shared;
};

/// The points p with normal . p <= offset.
struct half_space {
    btVector3 normal;
    double offset;
};

struct solid {
    std::vector<std::shared_ptr<indexed_mesh>> meshes;
    std::vector<std::unique_ptr<btScaledBvhTriangleMeshShape>> pieces;
    std::unique_ptr<btCollisionShape> shape; ///< Convex, or a compound of the pieces.
    std::vector<half_space> faces;           ///< Of a box or a hull.
    double inner_radius = 0;                 ///< Of a sphere about its origin that fits inside.
};

struct engine_shape {
    std::shared_ptr<solid> shared;
};

struct engine_body final : btRigidBody {
    engine_body(scened_id id, const engine_traits &given, std::shared_ptr<solid> shape)
        : btRigidBody(0, nullptr, shape->shape.get()), node(id), traits(given),
          form(std::move(shape)) {
    }

    bool is(scened_body_kind kind) const {
        return traits.kind == kind;
    }

    bool meets(const engine_body &other) const {
        return (traits.layers & other.traits.mask) && (other.traits.layers & traits.mask) &&
               !is_removed && !other.is_removed;
    }

    scened_id node;
    engine_traits traits;
    std::shared_ptr<solid> form;
    int neighbours = 0; ///< The dynamic bodies that it is paired with.
    bool is_removed = false;
    mutable bool lies_on_character = false;
    bool has_moved = false; ///< In this step.

    bool is_frozen = false;
    int thawed_state = ACTIVE_TAG; ///< Its activation state, once it is no longer frozen.
    rigid_motion thawed_motion = {};
};

inline engine_body &body_of(const btBroadphaseProxy *proxy) {
    return *static_cast<engine_body *>(static_cast<btCollisionObject *>(proxy->m_clientObject));
}

btDbvtBroadphase &broadphase_of(engine *self);

/// Calls `visit` with each body whose bounding box meets the given one.
template <typename Visit>
void each_body_in(engine *self, const btVector3 &min, const btVector3 &max, Visit visit) {
    struct visitor final : btBroadphaseAabbCallback {
        explicit visitor(Visit &given) : visit(given) {
        }
        bool process(const btBroadphaseProxy *proxy) override {
            if (!body_of(proxy).is_removed &&
                TestAabbAgainstAabb2(min, max, proxy->m_aabbMin, proxy->m_aabbMax))
                visit(body_of(proxy));
            return true;
        }
        Visit &visit;
        btVector3 min, max;
    } each(visit);
    each.min = min;
    each.max = max;
    broadphase_of(self).aabbTest(min, max, each);
}

/// Bullet's hook for new contact points. It keeps what slides over a flat mesh from catching on the
/// edges between its triangles.
bool smooth_inner_edge(btManifoldPoint &point, const btCollisionObjectWrapper *mover, int, int,
                       const btCollisionObjectWrapper *surface, int, int triangle);

#endif
