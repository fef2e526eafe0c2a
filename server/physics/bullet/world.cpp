#include "server/physics/bullet/broadphase.h"
#include "server/physics/bullet/parts.h"

#include <BulletCollision/CollisionDispatch/btSimulationIslandManager.h>
#include <algorithm>
#include <cmath>
#include <utility>

namespace {

/// Stacks wobble at longer steps, so a slow tick is taken in parts.
constexpr double LONGEST_STEP = 1.0 / 59, MOST_STEPS = 16;
constexpr double SLEEP_SPEED = 0.03, SLEEP_TIME = 0.5;
constexpr double LEAST_LEAN = 0.01; ///< Of a normal, upwards, for a contact to bear weight.
constexpr double SLOWEST_BOUNCE = 0.5;
constexpr double SOLVED_SPEED = 1e-4; ///< The error at which the solver stops.
/// Bullet's own pools start at 6 MB a world. Past the pool, it uses the heap.
constexpr int POOL_SIZE = 32;
/// More than Bullet takes: to double its lists, for each body and pair; and to solve a new pair.
constexpr size_t BYTES_PER_ENTRY = 256, BYTES_PER_CONTACT = 6 << 10;

bool are_dynamic(const engine_body &a, const engine_body &b) {
    return a.is(SCENED_BODY_DYNAMIC) && b.is(SCENED_BODY_DYNAMIC);
}

bool is_area_and_visitor(const engine_body &area, const engine_body &visitor) {
    return area.is(SCENED_BODY_AREA) && !visitor.is(SCENED_BODY_AREA) &&
           !visitor.is(SCENED_BODY_STATIC);
}

struct pair_filter final : btOverlapFilterCallback {
    bool needBroadphaseCollision(btBroadphaseProxy *first,
                                 btBroadphaseProxy *second) const override {
        const engine_body &a = body_of(first), &b = body_of(second);
        if (!a.meets(b))
            return false;
        if (are_dynamic(a, b))
            return a.neighbours < MAX_BODY_NEIGHBOURS || b.neighbours < MAX_BODY_NEIGHBOURS;
        return a.is(SCENED_BODY_DYNAMIC) || b.is(SCENED_BODY_DYNAMIC) ||
               is_area_and_visitor(a, b) || is_area_and_visitor(b, a);
    }
};

struct neighbour_counter final : btOverlappingPairCallback {
    static void count(btBroadphaseProxy *first, btBroadphaseProxy *second, int change) {
        if (are_dynamic(body_of(first), body_of(second))) {
            body_of(first).neighbours += change;
            body_of(second).neighbours += change;
        }
    }
    btBroadphasePair *addOverlappingPair(btBroadphaseProxy *a, btBroadphaseProxy *b) override {
        count(a, b, 1);
        return nullptr;
    }
    void *removeOverlappingPair(btBroadphaseProxy *a, btBroadphaseProxy *b,
                                btDispatcher *) override {
        count(a, b, -1);
        return nullptr;
    }
    void removeOverlappingPairsContainingProxy(btBroadphaseProxy *, btDispatcher *) override {
    }
};

/// Bullet would search every pair for each body that leaves. world::purge() does so once for all.
struct pair_cache final : btHashedOverlappingPairCache {
    void cleanProxyFromPairs(btBroadphaseProxy *, btDispatcher *) override {
    }
    void removeOverlappingPairsContainingProxy(btBroadphaseProxy *, btDispatcher *) override {
    }
};

/// The broad phase pads its boxes, and drops old pairs only now and then.
void collide_if_near(btBroadphasePair &pair, btCollisionDispatcher &dispatcher,
                     const btDispatcherInfo &info) {
    const btBroadphaseProxy &a = *pair.m_pProxy0, &b = *pair.m_pProxy1;
    if (TestAabbAgainstAabb2(a.m_aabbMin, a.m_aabbMax, b.m_aabbMin, b.m_aabbMax)) {
        btCollisionDispatcher::defaultNearCallback(pair, dispatcher, info);
    } else if (pair.m_algorithm) {
        pair.m_algorithm->~btCollisionAlgorithm();
        dispatcher.freeCollisionAlgorithm(pair.m_algorithm);
        pair.m_algorithm = nullptr;
    }
}

btVector3 limit_speed(const btVector3 &velocity) {
    double speed = velocity.length();
    return speed > MAX_BODY_SPEED ? velocity * (MAX_BODY_SPEED / speed) : velocity;
}

btDefaultCollisionConstructionInfo small_pools() {
    btDefaultCollisionConstructionInfo info;
    info.m_defaultMaxPersistentManifoldPoolSize = POOL_SIZE;
    info.m_defaultMaxCollisionAlgorithmPoolSize = POOL_SIZE;
    return info;
}

/// What a world is made of. As a base class, it is built first and destroyed last.
struct world_parts {
    btDefaultCollisionConfiguration configuration{small_pools()};
    btCollisionDispatcher dispatcher{&configuration};
    pair_filter filter;
    neighbour_counter counter;
    pair_cache pairs;
    balanced_broadphase broadphase{&pairs};
    btSequentialImpulseConstraintSolver solver;
};

} // namespace

/// Only dynamic bodies are in Bullet's list of those that move. The others sleep, except for the
/// one step after they were stirred, so a pair is looked at only when something in it has changed.
struct engine final : world_parts, btDiscreteDynamicsWorld {
    engine() : btDiscreteDynamicsWorld(&dispatcher, &broadphase, &solver, &configuration) {
        btOverlappingPairCache &cache = pairs;
        cache.setOverlapFilterCallback(&filter);
        cache.setInternalGhostPairCallback(&counter);
        // Pushing overlaps apart must not add speed, or bounces would gain height.
        getSolverInfo().m_splitImpulsePenetrationThreshold = 0;
        getSolverInfo().m_restitutionVelocityThreshold = SLOWEST_BOUNCE;
        // With less, tall stacks sway and never come to rest.
        getSolverInfo().m_warmstartingFactor = 1;
        // Each island is solved alone, so that a calm one can stop after a round or two.
        getSolverInfo().m_minimumSolverBatchSize = 1;
        getSolverInfo().m_leastSquaresResidualThreshold = SOLVED_SPEED * SOLVED_SPEED;
        dispatcher.setNearCallback(collide_if_near);
    }

    ~engine() override {
        for (int i = 0; i < m_collisionObjects.size(); i++)
            remove(*static_cast<engine_body *>(m_collisionObjects[i]));
        purge();
    }

    engine_body &dynamic_at(int index) {
        return *static_cast<engine_body *>(m_nonStaticRigidBodies[index]);
    }

    void wake(engine_body &body) {
        if (body.is_frozen) {
            body.thawed_state = body.traits.can_sleep ? ACTIVE_TAG : DISABLE_DEACTIVATION;
            body.setDeactivationTime(0);
            return;
        }
        if (!body.is(SCENED_BODY_DYNAMIC) && !body.isActive())
            stirred.push_back(&body);
        body.activate(true);
        is_still = false;
    }

    /// For a body that is put somewhere, or taken from there. A character wakes only what it holds
    /// up, and what it pushes: those that walk through a field of crates would keep it all awake.
    void wake_around(const engine_body &body) {
        if (body.is(SCENED_BODY_AREA))
            return;
        const btBroadphaseProxy *box = body.getBroadphaseHandle();
        each_body_in(this, box->m_aabbMin, box->m_aabbMax, [&](engine_body &other) {
            if (!other.is(SCENED_BODY_DYNAMIC) || !other.meets(body))
                return;
            if (!body.is(SCENED_BODY_CHARACTER) || std::exchange(other.lies_on_character, false))
                wake(other);
        });
    }

    void weigh(engine_body &body, double mass) {
        btVector3 inertia(0, 0, 0);
        if (mass > 0)
            body.getCollisionShape()->calculateLocalInertia(mass, inertia);
        body.setMassProps(mass, inertia);
        body.updateInertiaTensor();
        body.setGravity(m_gravity * body.traits.gravity_scale);
    }

    void add(engine_body &body) {
        if (body.is(SCENED_BODY_DYNAMIC))
            m_nonStaticRigidBodies.push_back(&body);
        addCollisionObject(&body, btBroadphaseProxy::DefaultFilter, btBroadphaseProxy::AllFilter);
        updateSingleAabb(&body);
        if (!body.is(SCENED_BODY_DYNAMIC))
            wake_around(body);
        wake(body);
    }

    void remove(engine_body &body) {
        if (!body.is_removed)
            removed.push_back(&body);
        body.is_removed = true;
        is_still = false;
    }

    void purge() {
        struct sweeper final : btOverlapCallback {
            bool processOverlap(btBroadphasePair &pair) override {
                engine_body &a = body_of(pair.m_pProxy0), &b = body_of(pair.m_pProxy1);
                engine_body &left = a.is_removed ? b : a, &gone = a.is_removed ? a : b;
                if (gone.is_removed && left.is(SCENED_BODY_DYNAMIC) && !gone.is(SCENED_BODY_AREA))
                    world->wake(left);
                return gone.is_removed;
            }
            engine *world = nullptr;
        } sweep;
        if (removed.size() == 0)
            return;
        sweep.world = this;
        pairs.processAllOverlappingPairs(&sweep, &dispatcher);
        drop_removed(m_nonStaticRigidBodies);
        drop_removed(stirred);
        for (int i = 0; i < removed.size(); i++) {
            btCollisionWorld::removeCollisionObject(removed[i]); // NOLINT(*-parent-virtual-call)
            delete removed[i];
        }
        removed.clear();
    }

    template <typename Body> static void drop_removed(btAlignedObjectArray<Body *> &list) {
        int kept = 0;
        for (int i = 0; i < list.size(); i++)
            if (!static_cast<engine_body *>(list[i])->is_removed)
                list[kept++] = list[i];
        list.resize(kept);
    }

    void change_gravity(const btVector3 &gravity) {
        m_gravity = gravity;
        for (int i = 0; i < m_nonStaticRigidBodies.size(); i++) {
            dynamic_at(i).setGravity(gravity * dynamic_at(i).traits.gravity_scale);
            wake(dynamic_at(i));
        }
    }

    /// Boxes are updated after each move, so that queries between steps find bodies where they are.
    void updateAabbs() override {
    }

    /// Bullet would also predict the pose of every body, asleep or not, which nothing here reads.
    void predictUnconstraintMotion(btScalar delta) override {
        for (int i = 0; i < m_nonStaticRigidBodies.size(); i++)
            if (dynamic_at(i).isActive())
                dynamic_at(i).applyDamping(delta);
    }

    /// They would swallow bounces. Fast bodies are still stopped at what they would pass through.
    void createPredictiveContacts(btScalar) override {
    }

    /// Bullet would also join bodies that are merely near, and one would keep a whole field awake.
    void calculateSimulationIslands() override {
        m_islandManager->updateActivationState(this, &dispatcher);
        btUnionFind &islands = m_islandManager->getUnionFind();
        islands.reset(islands.getNumElements());
        for (int i = 0; i < dispatcher.getNumManifolds(); i++) {
            const btPersistentManifold &manifold = *dispatcher.getManifoldByIndexInternal(i);
            const btCollisionObject &a = *manifold.getBody0(), &b = *manifold.getBody1();
            if (manifold.getNumContacts() && a.mergesSimulationIslands() &&
                b.mergesSimulationIslands())
                islands.unite(a.getIslandTag(), b.getIslandTag());
        }
        m_islandManager->storeIslandActivationState(this);
    }

    /// Sets how each point bounces, and reports the nearest.
    void inspect(btPersistentManifold &manifold, double delta) const {
        const auto &a = *static_cast<const engine_body *>(manifold.getBody0());
        const auto &b = *static_cast<const engine_body *>(manifold.getBody1());
        bool is_awake = a.isActive() || b.isActive();
        double restitution = std::max(a.traits.restitution, b.traits.restitution);
        engine_contact nearest = {};
        nearest.node = a.node;
        nearest.other = b.node;
        nearest.gap = BT_LARGE_FLOAT;
        nearest.is_area = a.is(SCENED_BODY_AREA) || b.is(SCENED_BODY_AREA);
        for (int i = 0; i < manifold.getNumContacts(); i++) {
            btManifoldPoint &point = manifold.getContactPoint(i);
            const btVector3 &at = point.m_positionWorldOnB;
            double speed = point.m_normalWorldOnB.dot(
                b.getVelocityInLocalPoint(at - b.getCenterOfMassPosition()) -
                a.getVelocityInLocalPoint(at - a.getCenterOfMassPosition()));
            // A gap that closes within this step counts as closed, or it would soften the bounce.
            bool closes = !nearest.is_area && point.m_distance1 < speed * delta;
            double gap = closes ? std::min(point.m_distance1, 0.0) : point.m_distance1;
            bool bounces = closes && restitution > 0 && speed > SLOWEST_BOUNCE;
            point.m_combinedRestitution = bounces ? restitution : 0;
            if (bounces)
                point.m_distance1 = gap;
            nearest.speed = std::max(nearest.speed, speed);
            if (gap < nearest.gap) {
                nearest.gap = gap;
                nearest.point = from_bullet(at);
                nearest.normal = from_bullet(point.m_normalWorldOnB);
            }
            // Points are large, and most pairs sleep. For those, one that touches is enough.
            if (!is_awake && gap <= 0)
                break;
        }
        if (nearest.gap > PARTING_GAP)
            return;
        a.lies_on_character |= b.is(SCENED_BODY_CHARACTER) && nearest.normal.y > LEAST_LEAN;
        b.lies_on_character |= a.is(SCENED_BODY_CHARACTER) && nearest.normal.y < -LEAST_LEAN;
        listener->on_contact(listener->owner, &nearest);
    }

    void solveConstraints(btContactSolverInfo &info) override {
        const int count = dispatcher.getNumManifolds(), ahead = 8;
        for (int i = 0; i < count; i++) {
            // Manifolds are large and lie scattered, so this loop would mostly wait for memory.
            const btPersistentManifold &later =
                *dispatcher.getManifoldByIndexInternal(std::min(i + ahead, count - 1));
            const btManifoldPoint &first = later.getContactPoint(0);
            __builtin_prefetch(&later.m_companionIdA);
            __builtin_prefetch(&first.m_positionWorldOnB);
            __builtin_prefetch(&first.m_normalWorldOnB);
            __builtin_prefetch(&first.m_combinedRestitution);
            inspect(*dispatcher.getManifoldByIndexInternal(i), info.m_timeStep);
        }
        btDiscreteDynamicsWorld::solveConstraints(info);
    }

    void integrateTransforms(btScalar delta) override {
        for (int i = 0; i < m_nonStaticRigidBodies.size(); i++) {
            engine_body &body = dynamic_at(i);
            if (!body.isActive())
                continue;
            // Should the solver ever blow up, the damage ends with this body's speed.
            bool is_sane = std::isfinite(body.getLinearVelocity().length2() +
                                         body.getAngularVelocity().length2());
            const btVector3 zero(0, 0, 0);
            body.setLinearVelocity(is_sane ? limit_speed(body.getLinearVelocity()) : zero);
            body.setAngularVelocity(is_sane ? limit_speed(body.getAngularVelocity()) : zero);
        }
        btDiscreteDynamicsWorld::integrateTransforms(delta);
        for (int i = 0; i < m_nonStaticRigidBodies.size(); i++) {
            engine_body &body = dynamic_at(i);
            if (!body.isActive())
                continue;
            body.has_moved = true;
            updateSingleAabb(&body);
            // Bullet's own time to fall asleep is a global.
            if (body.getDeactivationTime() > SLEEP_TIME)
                body.setDeactivationTime(BT_LARGE_FLOAT);
        }
    }

    size_t pair_count() const {
        return static_cast<size_t>(pairs.getNumOverlappingPairs());
    }

    void step(double delta) {
        purge();
        most_pairs = std::max(most_pairs, pair_count());
        int steps = static_cast<int>(std::min(std::ceil(delta / LONGEST_STEP), MOST_STEPS));
        for (int i = 0; i < steps; i++) {
            applyGravity();
            internalSingleStepSimulation(delta / steps);
            clearForces();
        }
        for (int i = 0; i < stirred.size(); i++) {
            stirred[i]->forceActivationState(ISLAND_SLEEPING);
            stirred[i]->setLinearVelocity({0, 0, 0});
            stirred[i]->setAngularVelocity({0, 0, 0});
        }
        stirred.resize(0);
        is_still = true;
        for (int i = 0; i < m_nonStaticRigidBodies.size(); i++) {
            engine_body &body = dynamic_at(i);
            is_still &= !body.isActive() && !body.has_moved;
            if (body.has_moved)
                listener->on_move(listener->owner, body.node);
            body.has_moved = false;
        }
    }

    btAlignedObjectArray<engine_body *> stirred, removed;
    const engine_listener *listener = nullptr;
    int adds_left = 0;     ///< Before engine_can_add() asks for room again.
    size_t most_pairs = 0; ///< That a step has begun with.
    bool is_still = true;
};

btDbvtBroadphase &broadphase_of(engine *self) {
    return self->broadphase;
}

engine *engine_create(void) {
    // Bullet has one such hook for the process, which only bodies with a flag of ours set off.
    static const bool has_hook = (gContactAddedCallback = smooth_inner_edge);
    (void)has_hook;
    return has_room_for(0) ? or_null([] { return new engine; }) : nullptr;
}

void engine_destroy(engine *self) {
    delete self;
}

static size_t size_of_lists(const engine *self) {
    return (static_cast<size_t>(self->getNumCollisionObjects()) + self->pair_count()) *
           BYTES_PER_ENTRY;
}

bool engine_can_add(engine *self) {
    // Asking for each would take a third of the time of adding it.
    const int bodies_per_answer = 32;
    if (self->adds_left == 0 && !has_room_for(size_of_lists(self)))
        return false;
    self->adds_left = (self->adds_left ? self->adds_left : bodies_per_answer) - 1;
    return true;
}

bool engine_can_step(engine *self) {
    self->purge();
    self->adds_left = 0;
    return self->pair_count() <= self->most_pairs ||
           has_room_for(size_of_lists(self) +
                        (self->pair_count() - self->most_pairs) * BYTES_PER_CONTACT);
}

bool engine_set_gravity(engine *self, scened_vec3 gravity) {
    bool differs = self->getGravity() != to_bullet(gravity);
    if (differs)
        self->change_gravity(to_bullet(gravity));
    return differs;
}

static void make_dynamic(engine *self, engine_body &body) {
    const engine_traits &traits = body.traits;
    body.setLinearFactor(to_bullet(traits.linear_freedom));
    body.setAngularFactor(to_bullet(traits.angular_freedom));
    self->weigh(body, traits.mass);
    // Bullet takes the share that is lost in a second.
    body.setDamping(-std::expm1(-traits.linear_damping), -std::expm1(-traits.angular_damping));
    body.setSleepingThresholds(SLEEP_SPEED, SLEEP_SPEED);
    body.setCcdMotionThreshold(body.form->inner_radius / 2);
    body.setCcdSweptSphereRadius(body.form->inner_radius * 0.9);
    body.forceActivationState(traits.can_sleep ? ACTIVE_TAG : DISABLE_DEACTIVATION);
}

engine_body *engine_add(engine *self, scened_id node, const engine_traits *traits,
                        const engine_shape *shape, rigid_pose pose) {
    auto *body = new engine_body(node, *traits, shape->shared);
    body->setCenterOfMassTransform(to_bullet(pose));
    body->setFriction(std::sqrt(traits->friction)); // Bullet multiplies the two.
    // A character stops itself at other bodies, so to them it is a wall that changes place.
    bool is_wall = body->is(SCENED_BODY_STATIC) || body->is(SCENED_BODY_CHARACTER);
    body->setCollisionFlags(
        (is_wall                         ? btCollisionObject::CF_STATIC_OBJECT
         : body->is(SCENED_BODY_DYNAMIC) ? 0
                                         : btCollisionObject::CF_KINEMATIC_OBJECT) |
        (body->is(SCENED_BODY_AREA) ? btCollisionObject::CF_NO_CONTACT_RESPONSE : 0) |
        (body->form->pieces.empty() ? 0 : btCollisionObject::CF_CUSTOM_MATERIAL_CALLBACK));
    body->forceActivationState(ISLAND_SLEEPING);
    if (body->is(SCENED_BODY_DYNAMIC))
        make_dynamic(self, *body);
    self->add(*body);
    return body;
}

void engine_remove(engine *self, engine_body *body) {
    self->remove(*body);
    // Without ticks, nothing else would free them.
    const int few = 1024;
    if (self->removed.size() > few + self->getNumCollisionObjects() / 2)
        self->purge();
}

void engine_place(engine *self, engine_body *body, rigid_pose pose) {
    self->wake_around(*body);
    body->setCenterOfMassTransform(to_bullet(pose));
    body->setInterpolationWorldTransform(body->getWorldTransform());
    self->updateSingleAabb(body);
    self->wake_around(*body);
    self->wake(*body);
    self->is_still = false;
}

rigid_pose engine_pose(const engine_body *body) {
    btQuaternion q = body->getOrientation();
    return {from_bullet(body->getCenterOfMassPosition()), {q.x(), q.y(), q.z(), q.w()}};
}

void engine_set_motion(engine *self, engine_body *body, rigid_motion motion) {
    btVector3 linear = limit_speed(to_bullet(motion.linear) * body->getLinearFactor());
    btVector3 angular = limit_speed(to_bullet(motion.angular) * body->getAngularFactor());
    if (body->is_frozen) {
        body->thawed_motion = {from_bullet(linear), from_bullet(angular)};
    } else {
        body->setLinearVelocity(linear);
        body->setAngularVelocity(angular);
    }
    self->wake(*body);
}

rigid_motion engine_motion(const engine_body *body) {
    if (body->is_frozen)
        return body->thawed_motion;
    return {from_bullet(body->getLinearVelocity()), from_bullet(body->getAngularVelocity())};
}

void engine_push(engine *self, engine_body *body, scened_vec3 linear, scened_vec3 angular) {
    btVector3 inertia;
    body->getCollisionShape()->calculateLocalInertia(body->traits.mass, inertia);
    const btMatrix3x3 &axes = body->getWorldTransform().getBasis();
    rigid_motion old = engine_motion(body);
    engine_set_motion(
        self, body,
        {from_bullet(to_bullet(old.linear) + to_bullet(linear) / body->traits.mass),
         from_bullet(to_bullet(old.angular) + axes * (to_bullet(angular) * axes / inertia))});
}

void engine_freeze(engine *self, engine_body *body, bool is_frozen) {
    if (body->is_frozen == is_frozen)
        return;
    if (is_frozen) {
        body->thawed_motion = engine_motion(body);
        body->thawed_state = body->getActivationState();
    }
    rigid_motion motion = is_frozen ? rigid_motion{} : body->thawed_motion;
    body->is_frozen = is_frozen;
    self->weigh(*body, is_frozen ? 0 : body->traits.mass);
    body->setLinearVelocity(to_bullet(motion.linear));
    body->setAngularVelocity(to_bullet(motion.angular));
    body->forceActivationState(is_frozen ? ISLAND_SLEEPING : body->thawed_state);
    self->is_still &= !body->isActive();
}

void engine_put_to_sleep(engine_body *body) {
    body->setActivationState(ISLAND_SLEEPING);
    body->setDeactivationTime(BT_LARGE_FLOAT);
}

bool engine_is_sleeping(const engine_body *body) {
    return (body->is_frozen ? body->thawed_state : body->getActivationState()) == ISLAND_SLEEPING;
}

bool engine_is_still(const engine *self) {
    return self->is_still;
}

void engine_step(engine *self, double delta, const engine_listener *listener) {
    self->listener = listener;
    self->step(delta);
}
