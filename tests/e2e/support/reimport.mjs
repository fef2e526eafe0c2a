// Levels that are written as nested lists, and a daemon that reimports them.
import { addQuads, physicsOf, strip } from './bodies.mjs';
import { Gltf, startWithFiles } from './gltf.mjs';

/**
 * A file with a node for each of `objects`: glTF's own fields, but `children` are objects too, and
 * `height` gives it a mesh, which is a 2 by 4 plate at that height. As in Blender, children are
 * numbered first. `indexOf` gives the number of an object by its name.
 */
export function fileOf(objects) {
  const file = new Gltf({ nodes: [] });
  const meshes = new Map();
  const add = ({ height, meshName, children, ...fields }) => {
    if (height !== undefined && !meshes.has(height)) {
      meshes.set(height, addQuads(file, strip([[-1, height], [1, height]])));
      file.json.meshes.at(-1).name = meshName;
    }
    return file.add('nodes', { ...fields, mesh: meshes.get(height), children: children?.map(add) });
  };
  objects.forEach(add);
  file.indexOf = (name) => file.json.nodes.findIndex((node) => node.name === name);
  return file;
}

export const at = (x, y = 0, z = 0) => ({ translation: [x, y, z] });
export const SOLID = { body: { kind: 'static', shape: { mesh: true } } };

/** The height, to a millimetre, of what a ray hits from above. Undefined if it misses. */
export async function groundAt(client, x, z = 0) {
  const hit = await physicsOf(client).cast([x, 99, z], [x, -99, z]);
  return hit ? Math.round(hit.point[1] * 1000) / 1000 + 0 : undefined;
}

export const NOTHING = { ok: true, added: [], removed: [], changed: [], conflicts: [] };

/** Loads `first` as /level, for a client that keeps a history. */
export async function startLevel(t, first, flags) {
  const started = await startWithFiles(t, flags);
  const { client, write } = started;
  const save = (next, name = 'level.glb') => write(name, Array.isArray(next) ? fileOf(next) : next);
  await client.call('hello', { history: true });
  const { node: top } = await client.call('load', { file: save(first) });
  const reimport = (next, fields) => {
    save(next, fields?.file);
    return client.call('reimport', { node: top, ...fields });
  };
  const idOf = async (path) => (await client.get(path)).node;
  return { ...started, top, save, reimport, idOf };
}

/** A subtree without what differs between two that were made in different ways. */
export async function outline(client, node) {
  const fields = ['name', 'type', 'visible', 'props', 'content', 'bounds', 'matrix', 'children'];
  const nodes = await client.tree({ node, fields });
  return nodes.map((each, i) => ({ ...each, node: i, name: i && each.name, children: each.children.length }));
}

/** All of a scene that undo must bring back. */
export async function snapshot(client) {
  return (await client.tree()).map((each) => ({ ...each, revision: 0 }));
}
