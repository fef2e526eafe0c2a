// Bullet's trees of boxes, kept in balance. Left to itself, Bullet turns bodies that come in order,
// as the tiles of a level do, into a list, and the time for each grows with their number.
#ifndef SERVER_PHYSICS_BULLET_BROADPHASE_H
#define SERVER_PHYSICS_BULLET_BROADPHASE_H

#include <BulletCollision/BroadphaseCollision/btDbvtBroadphase.h>

struct balanced_broadphase final : btDbvtBroadphase {
    using btDbvtBroadphase::btDbvtBroadphase;

    btBroadphaseProxy *createProxy(const btVector3 &min, const btVector3 &max, int shape_type,
                                   void *owner, int group, int mask,
                                   btDispatcher *dispatcher) override;
    void setAabb(btBroadphaseProxy *proxy, const btVector3 &min, const btVector3 &max,
                 btDispatcher *dispatcher) override;
    void calculateOverlappingPairs(btDispatcher *dispatcher) override;
};

/// Call it for a leaf that has just been put into a tree.
void balance_above(const btDbvtNode *leaf);

#endif
