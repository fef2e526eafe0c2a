#include "server/physics/bullet/broadphase.h"

#include <utility>

namespace {

double girth(const btDbvtVolume &box) {
    btVector3 size = box.Lengths();
    return size.x() + size.y() + size.z();
}

btDbvtVolume box_around(const btDbvtNode *a, const btDbvtNode *b) {
    btDbvtVolume both;
    Merge(a->volume, b->volume, both);
    return both;
}

/// Swaps a child of `top` with a child of its sibling, if that makes the sibling's box smaller.
void rotate(btDbvtNode *top) {
    double best_gain = 0;
    btDbvtNode **upper = nullptr, **lower = nullptr;
    for (int side = 0; side < 2; side++) {
        btDbvtNode *inner = top->childs[1 - side];
        for (int leaving = 0; leaving < 2 && inner->isinternal(); leaving++) {
            double gain = girth(inner->volume) -
                          girth(box_around(top->childs[side], inner->childs[1 - leaving]));
            if (gain > best_gain) {
                best_gain = gain;
                upper = &top->childs[side];
                lower = &inner->childs[leaving];
            }
        }
    }
    if (!upper)
        return;
    btDbvtNode *inner = (*lower)->parent;
    std::swap((*upper)->parent, (*lower)->parent);
    std::swap(*upper, *lower);
    inner->volume = box_around(inner->childs[0], inner->childs[1]);
}

} // namespace

void balance_above(const btDbvtNode *leaf) {
    for (btDbvtNode *node = leaf->parent; node; node = node->parent)
        rotate(node);
}

btBroadphaseProxy *balanced_broadphase::createProxy(const btVector3 &min, const btVector3 &max,
                                                    int shape_type, void *owner, int group,
                                                    int mask, btDispatcher *dispatcher) {
    btBroadphaseProxy *made =
        btDbvtBroadphase::createProxy(min, max, shape_type, owner, group, mask, dispatcher);
    balance_above(static_cast<btDbvtProxy *>(made)->leaf);
    return made;
}

void balanced_broadphase::setAabb(btBroadphaseProxy *proxy, const btVector3 &min,
                                  const btVector3 &max, btDispatcher *dispatcher) {
    const auto &own = *static_cast<btDbvtProxy *>(proxy);
    bool stays_put =
        own.stage != STAGECOUNT && own.leaf->volume.Contain(btDbvtVolume::FromMM(min, max));
    btDbvtBroadphase::setAabb(proxy, min, max, dispatcher);
    if (!stays_put)
        balance_above(own.leaf);
}

/// Bullet is about to move the boxes that have stood still to its second tree, with no call between
/// one and the next. This moves them first.
void balanced_broadphase::calculateOverlappingPairs(btDispatcher *dispatcher) {
    btDbvtProxy *&still = m_stageRoots[(m_stageCurrent + 1) % STAGECOUNT];
    btDbvtProxy *&fixed = m_stageRoots[STAGECOUNT];
    while (btDbvtProxy *each = still) {
        still = each->links[1];
        each->links[0] = nullptr;
        each->links[1] = fixed;
        if (fixed)
            fixed->links[0] = each;
        fixed = each;
        each->stage = STAGECOUNT;
        m_sets[DYNAMIC_SET].remove(each->leaf);
        each->leaf =
            m_sets[FIXED_SET].insert(btDbvtVolume::FromMM(each->m_aabbMin, each->m_aabbMax), each);
        balance_above(each->leaf);
        m_needcleanup = true;
    }
    btDbvtBroadphase::calculateOverlappingPairs(dispatcher);
}
