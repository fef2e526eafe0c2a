#include "server/physics/bullet/broadphase.h"
#include "server/physics/bullet/parts.h"

#include <BulletCollision/CollisionDispatch/btCollisionObjectWrapper.h>
#include <BulletCollision/CollisionShapes/btTriangleShape.h>
#include <LinearMath/btConvexHullComputer.h>
#include <algorithm>
#include <cmath>
#include <meshoptimizer.h>

namespace {

/// Bullet rounds convex shapes by a margin, which lies inside a box but outside a hull.
constexpr double BOX_MARGIN = 0.02, HULL_MARGIN = 0.002;
constexpr double FLAT_COSINE = 0.999;
constexpr double EDGE_WIDTH = 0.005;
/// More than Bullet takes.
constexpr size_t BYTES_PER_TRIANGLE = 128, BYTES_PER_PIECE = 1024;
constexpr size_t MOST_GATHERED_POINTS = 1 << 16; ///< For a hull, before they are thinned.

using point_list = std::vector<btVector3>;

btVector3 vertex_at(const std::vector<float> &positions, size_t index) {
    return {positions[3 * index], positions[3 * index + 1], positions[3 * index + 2]};
}

/// One of `count` directions that are spread evenly, starting with the six along the axes.
btVector3 spread_direction(int index, int count) {
    const int axes = 6;
    btVector3 direction(0, 0, 0);
    if (index < axes) {
        direction[index / 2] = index % 2 ? 1 : -1;
        return direction;
    }
    const double golden_angle = SIMD_PI * (3 - std::sqrt(5.0));
    double y = 1 - 2 * (index - axes + 0.5) / (count - axes), radius = std::sqrt(1 - y * y);
    return {radius * std::cos(golden_angle * index), y, radius * std::sin(golden_angle * index)};
}

/// Keeps the points that stick out the most, if there are too many.
point_list outermost(point_list points) {
    if (points.size() <= MAX_HULL_POINTS)
        return points;
    btVector3 min = points[0], max = points[0];
    for (const btVector3 &point : points) {
        min.setMin(point);
        max.setMax(point);
    }
    btVector3 size = max - min;
    size.setMax(btVector3(1, 1, 1) * (size.length() * 1e-9 + 1e-30));
    point_list kept;
    for (int i = 0; i < MAX_HULL_POINTS; i++) {
        double reach;
        btVector3 direction = spread_direction(i, MAX_HULL_POINTS) / size;
        long best = direction.maxDot(points.data(), static_cast<long>(points.size()), reach);
        kept.push_back(points[static_cast<size_t>(best)]);
    }
    return kept;
}

void find_flat_edges(indexed_mesh &mesh) {
    // Each triangle becomes six indices: every corner, and then the far corner across its edge.
    std::vector<uint32_t> around(2 * mesh.indices.size());
    meshopt_generateAdjacencyIndexBuffer(around.data(), mesh.indices.data(), mesh.indices.size(),
                                         mesh.positions.data(), mesh.positions.size() / 3,
                                         3 * sizeof(float));
    mesh.flat_edges.resize(mesh.indices.size() / 3);
    for (size_t triangle = 0; triangle < mesh.flat_edges.size(); triangle++) {
        auto corner = [&](size_t i) {
            return vertex_at(mesh.positions, around[6 * triangle + i % 6]);
        };
        for (size_t edge = 0; edge < 3; edge++) {
            btVector3 start = corner(2 * edge), along = corner(2 * edge + 2) - start;
            btVector3 own = along.cross(corner(2 * edge + 4) - start);
            btVector3 next = (corner(2 * edge + 1) - start).cross(along);
            if (own.dot(next) > FLAT_COSINE * own.length() * next.length())
                mesh.flat_edges[triangle] |= static_cast<uint8_t>(1 << edge);
        }
    }
}

void index_triangles(indexed_mesh &mesh) {
    btIndexedMesh part;
    part.m_numTriangles = static_cast<int>(mesh.indices.size() / 3);
    part.m_triangleIndexBase = reinterpret_cast<const unsigned char *>(mesh.indices.data());
    part.m_triangleIndexStride = 3 * sizeof(uint32_t);
    part.m_numVertices = static_cast<int>(mesh.positions.size() / 3);
    part.m_vertexBase = reinterpret_cast<const unsigned char *>(mesh.positions.data());
    part.m_vertexStride = 3 * sizeof(float);
    part.m_vertexType = PHY_FLOAT;
    mesh.view.addIndexedMesh(part);
    mesh.tree = std::make_unique<btBvhTriangleMeshShape>(&mesh.view, true);
}

/// `build` fills in a solid, and says whether it could.
template <typename Build> engine_shape *make_shape(Build build) {
    return or_null([&]() -> engine_shape * {
        auto made = std::make_shared<solid>();
        return build(*made) ? new engine_shape{made} : nullptr;
    });
}

/// Calls `visit` with the corners of each triangle in a fan over one face.
template <typename Visit>
void each_triangle(const btConvexHullComputer &hull, int face, Visit visit) {
    const btConvexHullComputer::Edge *first = &hull.edges[hull.faces[face]];
    const btVector3 &hub = hull.vertices[first->getSourceVertex()];
    for (const auto *edge = first->getNextEdgeOfFace();
         edge->getTargetVertex() != first->getSourceVertex(); edge = edge->getNextEdgeOfFace())
        visit(hub, hull.vertices[edge->getSourceVertex()], hull.vertices[edge->getTargetVertex()]);
}

/// False if it has no volume.
bool find_centre(const btConvexHullComputer &hull, btVector3 &centre) {
    double volume = 0;
    btVector3 sum(0, 0, 0);
    for (int face = 0; face < hull.faces.size(); face++)
        each_triangle(hull, face, [&](const btVector3 &a, const btVector3 &b, const btVector3 &c) {
            const btVector3 &tip = hull.vertices[0];
            double share = std::fabs((a - tip).triple(b - tip, c - tip));
            volume += share;
            sum += (a + b + c + tip) * (share / 4);
        });
    centre = sum / std::max(volume, SIMD_EPSILON);
    return volume > SIMD_EPSILON;
}

bool build_hull(solid &made, const point_list &points, btVector3 &centre) {
    btConvexHullComputer hull;
    hull.compute(points[0].m_floats, sizeof(btVector3), static_cast<int>(points.size()), 0, 0);
    if (!find_centre(hull, centre))
        return false;
    // The computer rounds its vertices to a grid, so faces are pushed out to the true points.
    made.inner_radius = BT_LARGE_FLOAT;
    auto shape = std::make_unique<btConvexHullShape>();
    auto true_point = [&](const btVector3 &vertex) {
        return points[static_cast<size_t>(
            hull.original_vertex_index[static_cast<int>(&vertex - &hull.vertices[0])])];
    };
    for (int face = 0; face < hull.faces.size(); face++) {
        btVector3 normal(0, 0, 0), corner(0, 0, 0);
        each_triangle(hull, face, [&](const btVector3 &a, const btVector3 &b, const btVector3 &c) {
            corner = true_point(a);
            normal += (true_point(b) - corner).cross(true_point(c) - corner);
        });
        if (normal.length2() == 0)
            continue;
        normal /= normal.dot(corner - centre) < 0 ? -normal.length() : normal.length();
        double reach;
        normal.maxDot(points.data(), static_cast<long>(points.size()), reach);
        made.faces.push_back({normal, reach - normal.dot(centre)});
        made.inner_radius = std::min(made.inner_radius, made.faces.back().offset);
    }
    for (int i = 0; i < hull.vertices.size(); i++)
        shape->addPoint(true_point(hull.vertices[i]) - centre, false);
    shape->setMargin(HULL_MARGIN);
    shape->recalcLocalAabb();
    made.shape = std::move(shape);
    return made.inner_radius >= MIN_BODY_SIZE / 4;
}

} // namespace

engine_mesh *engine_mesh_create(const float *positions, size_t vertex_count,
                                const uint32_t *indices, size_t triangle_count) {
    return or_null([&]() -> engine_mesh * {
        auto mesh = std::make_shared<indexed_mesh>();
        mesh->positions.assign(positions, positions + 3 * vertex_count);
        mesh->indices.assign(indices, indices + 3 * triangle_count);
        std::vector<bool> is_taken(vertex_count);
        point_list corners;
        for (uint32_t index : mesh->indices) {
            if (!is_taken[index])
                corners.push_back(vertex_at(mesh->positions, index));
            is_taken[index] = true;
        }
        mesh->outline = outermost(std::move(corners));
        find_flat_edges(*mesh);
        if (!has_room_for(triangle_count * BYTES_PER_TRIANGLE))
            return nullptr;
        index_triangles(*mesh);
        return new engine_mesh{mesh};
    });
}

void engine_mesh_release(engine_mesh *mesh) {
    delete mesh;
}

scened_box engine_mesh_bounds(const engine_mesh *mesh) {
    const btBvhTriangleMeshShape &tree = *mesh->shared->tree;
    return {from_bullet(tree.getLocalAabbMin()), from_bullet(tree.getLocalAabbMax())};
}

engine_shape *engine_box(scened_vec3 size) {
    return make_shape([&](solid &made) {
        btVector3 half = to_bullet(size) / 2;
        made.inner_radius = half[half.minAxis()];
        made.shape = std::make_unique<btBoxShape>(half);
        made.shape->setMargin(std::min(BOX_MARGIN, made.inner_radius / 10));
        const int sides = 6;
        made.faces.reserve(sides);
        for (int side = 0; side < sides; side++)
            made.faces.push_back({spread_direction(side, sides), half[side / 2]});
        return true;
    });
}

engine_shape *engine_sphere(double radius) {
    return make_shape([&](solid &made) {
        made.inner_radius = radius;
        made.shape = std::make_unique<btSphereShape>(radius);
        return true;
    });
}

engine_shape *engine_capsule(double radius, double height) {
    if (height <= 2 * radius)
        return engine_sphere(radius);
    return make_shape([&](solid &made) {
        made.inner_radius = radius;
        made.shape = std::make_unique<btCapsuleShape>(radius, height - 2 * radius);
        return true;
    });
}

engine_shape *engine_triangles(const engine_piece *pieces, size_t count) {
    return make_shape([&](solid &made) {
        if (!has_room_for(count * BYTES_PER_PIECE))
            return false;
        auto compound = std::make_unique<btCompoundShape>(true, static_cast<int>(count));
        for (const engine_piece *piece = pieces; piece < pieces + count; piece++) {
            made.meshes.push_back(piece->mesh->shared);
            made.pieces.push_back(std::make_unique<btScaledBvhTriangleMeshShape>(
                made.meshes.back()->tree.get(), to_bullet(piece->scale)));
            made.pieces.back()->setUserPointer(made.meshes.back().get());
            compound->addChildShape(to_bullet(piece->pose), made.pieces.back().get());
            balance_above(compound->getChildList()[compound->getNumChildShapes() - 1].m_node);
        }
        made.shape = std::move(compound);
        return true;
    });
}

engine_shape *engine_hull(const engine_piece *pieces, size_t count, scened_vec3 *centre,
                          bool *is_flat) {
    *is_flat = false;
    return make_shape([&](solid &made) {
        point_list points;
        for (const engine_piece *piece = pieces; piece < pieces + count; piece++) {
            btTransform place = to_bullet(piece->pose);
            for (const btVector3 &point : piece->mesh->shared->outline)
                points.push_back(place(point * to_bullet(piece->scale)));
            if (points.size() > MOST_GATHERED_POINTS)
                points = outermost(std::move(points));
        }
        btVector3 middle(0, 0, 0);
        *is_flat = !build_hull(made, outermost(std::move(points)), middle);
        *centre = from_bullet(middle);
        return !*is_flat;
    });
}

void engine_shape_release(engine_shape *shape) {
    delete shape;
}

scened_box engine_shape_bounds(const engine_shape *shape) {
    btVector3 min, max;
    shape->shared->shape->getAabb(btTransform::getIdentity(), min, max);
    return {from_bullet(min), from_bullet(max)};
}

bool smooth_inner_edge(btManifoldPoint &point, const btCollisionObjectWrapper *mover, int, int,
                       const btCollisionObjectWrapper *surface, int, int) {
    if (surface->getCollisionShape()->getShapeType() != TRIANGLE_SHAPE_PROXYTYPE)
        return false;
    const auto *mesh =
        static_cast<const indexed_mesh *>(surface->m_parent->getCollisionShape()->getUserPointer());
    const btVector3 *corners =
        static_cast<const btTriangleShape *>(surface->getCollisionShape())->m_vertices1;
    const btTransform &place = surface->getWorldTransform();
    btVector3 local = place.invXform(point.m_positionWorldOnB);
    for (int edge = 0; edge < 3; edge++) {
        btVector3 along = corners[(edge + 1) % 3] - corners[edge];
        bool is_on_edge =
            along.cross(local - corners[edge]).length() <= EDGE_WIDTH * along.length();
        if (is_on_edge && !(mesh->flat_edges[static_cast<size_t>(surface->m_index)] >> edge & 1))
            return false;
    }
    btVector3 normal = place.getBasis() * (corners[1] - corners[0]).cross(corners[2] - corners[0]);
    btVector3 to_mover = mover->getWorldTransform().getOrigin() - point.m_positionWorldOnB;
    normal /= normal.dot(to_mover) < 0 ? -normal.length() : normal.length();
    point.m_normalWorldOnB = normal;
    point.m_distance1 = normal.dot(point.m_positionWorldOnA - point.m_positionWorldOnB);
    point.m_positionWorldOnB = point.m_positionWorldOnA - normal * point.m_distance1;
    point.m_localPointB =
        surface->getCollisionObject()->getWorldTransform().invXform(point.m_positionWorldOnB);
    return true;
}
