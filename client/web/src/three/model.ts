// The meshes and skins of a glTF file. Its nodes and clips are the server's business.
import {
  type BufferAttribute,
  type Line,
  LoaderUtils,
  LoadingManager,
  Matrix4,
  type Mesh,
  type Object3D,
  type Points,
  Quaternion,
  Texture,
  Vector3,
} from 'three';
import { GLTFLoader, type GLTFParser } from 'three/addons/loaders/GLTFLoader.js';

import { messageOf } from '../support/error.js';
import { download, DownloadError } from './files.js';

/** One primitive of a glTF mesh. */
export type Primitive = Mesh | Line | Points;

export interface Skin {
  /** Indices of glTF nodes. */
  joints: number[];
  inverses: Matrix4[];
}

/** What a glTF node says about how its mesh is drawn. */
export interface MeshUse {
  mesh?: number;
  weights?: number[];
  /** From EXT_mesh_gpu_instancing. */
  copies?: Matrix4[];
}

interface NodeJson extends MeshUse {
  extensions?: { EXT_mesh_gpu_instancing?: { attributes?: Record<string, number> } };
}

interface ModelJson {
  buffers?: { uri?: unknown }[];
  images?: { uri?: unknown }[];
  meshes?: unknown[];
  skins?: { joints: number[]; inverseBindMatrices?: number }[];
  nodes?: NodeJson[];
}

async function readAccessor(parser: GLTFParser, index: number | undefined) {
  if (index === undefined) return undefined;
  return (await parser.getDependency('accessor', index)) as BufferAttribute;
}

async function readMesh(parser: GLTFParser, index: number): Promise<Primitive[] | string> {
  try {
    const mesh = (await parser.getDependency('mesh', index)) as Object3D;
    return ('geometry' in mesh ? [mesh] : mesh.children) as Primitive[];
  } catch (error) {
    return messageOf(error).replace(/^THREE\.\w+: /, '');
  }
}

async function readSkin(parser: GLTFParser, joints: number[], accessor?: number): Promise<Skin> {
  const matrices = await readAccessor(parser, accessor);
  const inverses = joints.map((_, i) =>
    matrices && i < matrices.count ? new Matrix4().fromArray(matrices.array, i * 16) : new Matrix4(),
  );
  return { joints, inverses };
}

async function readCopies(parser: GLTFParser, node: NodeJson): Promise<void> {
  const attributes = node.extensions?.EXT_mesh_gpu_instancing?.attributes ?? {};
  const [moves, turns, scales] = await Promise.all(
    ['TRANSLATION', 'ROTATION', 'SCALE'].map((name) => readAccessor(parser, attributes[name])),
  );
  const count = Math.min(...[moves, turns, scales].map((each) => each?.count ?? Infinity));
  if (count === Infinity) return;
  node.copies = Array.from({ length: count }, (_, i) =>
    new Matrix4().compose(
      moves ? new Vector3().fromBufferAttribute(moves, i) : new Vector3(),
      turns ? new Quaternion().fromBufferAttribute(turns, i) : new Quaternion(),
      scales ? new Vector3().fromBufferAttribute(scales, i) : new Vector3(1, 1, 1),
    ),
  );
}

/**
 * Fetches the files that a model names on its own server, and points it at the copies. The loader
 * would send the headers to every host, and for some kinds of image to none. Gives the URL that
 * each copy stands for, and those that the server does not have. One that fails is left for the
 * loader to report.
 */
async function fetchCompanions(json: ModelJson, base: URL, headers: HeadersInit | undefined) {
  const [copies, absent] = [new Map<string, string>(), new Set<string>()];
  const fetchOne = async (entry: { uri?: unknown }) => {
    const { uri } = entry;
    if (typeof uri !== 'string' || uri.startsWith('data:')) return;
    const url = new URL(uri, base);
    if (url.origin !== base.origin) return;
    try {
      const copy = URL.createObjectURL((await download(url.href, headers)).body);
      copies.set((entry.uri = copy), uri);
    } catch (error) {
      if (error instanceof DownloadError && [403, 404].includes(error.status ?? 0)) {
        absent.add(url.href);
      }
    }
  };
  await Promise.allSettled([json.buffers ?? [], json.images ?? []].flat().map(fetchOne));
  return { copies, absent };
}

/** Asked for each request, since a client's token can change. */
type HeaderSource = () => Record<string, string> | undefined;

export class Model {
  /** For a mesh that could not be read, the reason. */
  meshes: (Primitive[] | string)[] = [];
  /** Undefined for one that could not be read. */
  skins: (Skin | undefined)[] = [];
  nodes: MeshUse[] = [];
  /** Images and buffers that it names, and that could not be loaded. */
  readonly missing: string[] = [];
  isPartial = false;

  static async load(
    url: string,
    headers: HeaderSource,
    setUp?: (loader: GLTFLoader) => void,
  ): Promise<Model> {
    const response = await download(url, headers());
    const model = new Model();
    const folder = LoaderUtils.extractUrlBase(url);
    const base = new URL(response.url || url);
    let [copies, absent] = [new Map<string, string>(), new Set<string>()];
    const manager = new LoadingManager(undefined, undefined, (source) => {
      const failed = copies.get(source) ?? source;
      model.missing.push(failed.startsWith('blob:') ? 'an image' : failed.replace(folder, ''));
      const { protocol, host, href } = new URL(source, base);
      model.isPartial ||= protocol === base.protocol && host === base.host && !absent.has(href);
    });
    const loader = new GLTFLoader(manager).register((parser) => ({
      name: 'scened_meshes_only',
      async beforeRoot() {
        Object.assign(parser.json as object, { scenes: [], animations: [], cameras: [] });
        ({ copies, absent } = await fetchCompanions(parser.json as ModelJson, base, headers()));
      },
    }));
    setUp?.(loader);

    try {
      const { parser } = await loader.parseAsync(await response.body.arrayBuffer(), folder);
      await model.#read(parser);
    } finally {
      for (const copy of copies.keys()) URL.revokeObjectURL(copy);
    }
    return model;
  }

  async #read(parser: GLTFParser): Promise<void> {
    const { meshes = [], skins = [], nodes = [] } = parser.json as ModelJson;
    [this.meshes, this.skins] = await Promise.all([
      Promise.all(meshes.map((_, index) => readMesh(parser, index))),
      Promise.all(
        skins.map((skin) =>
          readSkin(parser, skin.joints, skin.inverseBindMatrices).catch(() => undefined),
        ),
      ),
      // As on the server, a broken part spoils only what uses it.
      Promise.allSettled(
        nodes.filter((node) => node.extensions).map((node) => readCopies(parser, node)),
      ),
    ]);
    this.nodes = nodes;
  }

  dispose(): void {
    for (const primitive of this.meshes.flat()) {
      if (typeof primitive === 'string') continue;
      primitive.geometry.dispose();
      for (const material of [primitive.material].flat()) {
        for (const value of Object.values(material)) if (value instanceof Texture) value.dispose();
        material.dispose();
      }
    }
  }
}
