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
import { download } from './files.js';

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
    matrices ? new Matrix4().fromArray(matrices.array, i * 16) : new Matrix4(),
  );
  return { joints, inverses };
}

async function readCopies(parser: GLTFParser, node: NodeJson): Promise<void> {
  const attributes = node.extensions?.EXT_mesh_gpu_instancing?.attributes ?? {};
  const [moves, turns, scales] = await Promise.all(
    ['TRANSLATION', 'ROTATION', 'SCALE'].map((name) => readAccessor(parser, attributes[name])),
  );
  const count = (moves ?? turns ?? scales)?.count;
  if (count === undefined) return;
  node.copies = Array.from({ length: count }, (_, i) =>
    new Matrix4().compose(
      moves ? new Vector3().fromBufferAttribute(moves, i) : new Vector3(),
      turns ? new Quaternion().fromBufferAttribute(turns, i) : new Quaternion(),
      scales ? new Vector3().fromBufferAttribute(scales, i) : new Vector3(1, 1, 1),
    ),
  );
}

export class Model {
  /** For a mesh that could not be read, the reason. */
  meshes: (Primitive[] | string)[] = [];
  skins: Skin[] = [];
  nodes: MeshUse[] = [];
  /** Images and buffers that it names, and that could not be loaded. */
  readonly missing: string[] = [];
  readonly #url: string;
  readonly #version: string | null;

  private constructor(url: string, version: string | null) {
    this.#url = url;
    this.#version = version;
  }

  static async load(url: string, setUp?: (loader: GLTFLoader) => void): Promise<Model> {
    const response = await download(url);
    const model = new Model(url, response.headers.get('ETag'));
    const folder = LoaderUtils.extractUrlBase(url);
    const manager = new LoadingManager(undefined, undefined, (failed) => {
      model.missing.push(failed.startsWith('blob:') ? 'an image' : failed.replace(folder, ''));
    });
    const loader = new GLTFLoader(manager).register((parser) => ({
      name: 'scened_meshes_only',
      beforeRoot() {
        Object.assign(parser.json as object, { scenes: [], animations: [], cameras: [] });
        return null;
      },
    }));
    setUp?.(loader);

    const { parser } = await loader.parseAsync(await response.arrayBuffer(), folder);
    const { meshes = [], skins = [], nodes = [] } = parser.json as ModelJson;
    [model.meshes, model.skins] = await Promise.all([
      Promise.all(meshes.map((_, index) => readMesh(parser, index))),
      Promise.all(skins.map((skin) => readSkin(parser, skin.joints, skin.inverseBindMatrices))),
      ...nodes.filter((node) => node.extensions).map((node) => readCopies(parser, node)),
    ]);
    model.nodes = nodes;
    return model;
  }

  async isCurrent(): Promise<boolean> {
    const { ok, headers } = await fetch(this.#url, { method: 'HEAD' });
    return !ok || (headers.get('ETag') === this.#version && !this.missing.length);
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
