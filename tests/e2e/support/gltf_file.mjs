// Making glTF files.

const COMPONENTS = new Map([
  [Int8Array, 5120],
  [Uint8Array, 5121],
  [Int16Array, 5122],
  [Uint16Array, 5123],
  [Uint32Array, 5125],
  [Float32Array, 5126],
]);
const TYPES = { 1: 'SCALAR', 2: 'VEC2', 3: 'VEC3', 4: 'VEC4', 16: 'MAT4' };

/** A picture of one white pixel. */
export const PNG = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==',
  'base64',
);

export const dataUri = (bytes, type = 'application/octet-stream') =>
  `data:${type};base64,${bytes.toString('base64')}`;

const padded = (bytes, fill = 0) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & 3, fill)]);
const bytesOf = (Type, numbers) => Buffer.from(Type.from(numbers).buffer);

/** A glTF file in the making. Its scene holds every node without a parent, unless `json` says. */
export class Gltf {
  binary = Buffer.alloc(0);

  constructor(json = {}) {
    this.json = { asset: { version: '2.0' }, ...json };
  }

  /** Appends to a section, and gives the index. */
  add(section, item) {
    return (this.json[section] ??= []).push(item) - 1;
  }

  view(bytes, fields) {
    const byteOffset = this.binary.length;
    this.binary = padded(Buffer.concat([this.binary, bytes]));
    return this.add('bufferViews', { buffer: 0, byteOffset, byteLength: bytes.length, ...fields });
  }

  /** `rows` are numbers or lists. With `gap`, that many bytes of junk come before each. */
  accessor(rows, { Type = Float32Array, gap = 0, ...fields } = {}) {
    const elements = rows.map((row) => bytesOf(Type, [row].flat()));
    const spaced = elements.map((bytes) => padded(Buffer.concat([Buffer.alloc(gap, 99), bytes])));
    return this.add('accessors', {
      bufferView: gap
        ? this.view(Buffer.concat(spaced), { byteStride: spaced[0].length })
        : this.view(Buffer.concat(elements)),
      byteOffset: gap,
      componentType: COMPONENTS.get(Type),
      type: TYPES[[rows[0]].flat().length],
      count: rows.length,
      ...fields,
    });
  }

  /** The `sparse` of an accessor of floats. `changes` are rows by their index. */
  sparse(changes) {
    return {
      count: Object.keys(changes).length,
      indices: {
        bufferView: this.view(bytesOf(Uint16Array, Object.keys(changes))),
        componentType: 5123,
      },
      values: { bufferView: this.view(bytesOf(Float32Array, Object.values(changes).flat())) },
    };
  }

  /** An accessor of positions, with their range. */
  points(rows, options) {
    const range = (pick) => [0, 1, 2].map((axis) => pick(...rows.map((row) => row[axis])));
    return this.accessor(rows, { min: range(Math.min), max: range(Math.max), ...options });
  }

  /** A mesh of one triangle that reaches `size` along each axis. */
  triangle(size = 1, { attributes, ...primitive } = {}) {
    const POSITION = this.points([
      [size, 0, 0],
      [0, size, 0],
      [0, 0, size],
    ]);
    return this.add('meshes', {
      primitives: [{ attributes: { POSITION, ...attributes }, ...primitive }],
    });
  }

  /** A mesh of triangles in Draco's form. `draco` is the encoder module of the package draco3d. */
  dracoMesh(draco, rows, indices) {
    const [builder, mesh] = [new draco.MeshBuilder(), new draco.Mesh()];
    builder.AddFacesToMesh(mesh, indices.length / 3, Uint32Array.from(indices));
    const positions = Float32Array.from(rows.flat());
    const POSITION = builder.AddFloatAttribute(mesh, draco.POSITION, rows.length, 3, positions);
    const packed = new draco.DracoInt8Array();
    const length = new draco.Encoder().EncodeMeshToDracoBuffer(mesh, packed);
    const bufferView = this.view(Buffer.from(Array.from({ length }, (_, i) => packed.GetValue(i))));
    const unstored = { bufferView: undefined, byteOffset: undefined };
    this.json.extensionsUsed = this.json.extensionsRequired = ['KHR_draco_mesh_compression'];
    const primitive = {
      attributes: { POSITION: this.points(rows, unstored) },
      indices: this.accessor(indices, { Type: Uint16Array, ...unstored }),
      extensions: { KHR_draco_mesh_compression: { bufferView, attributes: { POSITION } } },
    };
    return this.add('meshes', { primitives: [primitive] });
  }

  /** `values` of a track are rows, or an accessor. */
  clip(name, tracks) {
    return this.add('animations', {
      name,
      channels: tracks.map(({ node, path }, sampler) => ({ sampler, target: { node, path } })),
      samplers: tracks.map(({ times, values, interpolation }) => ({
        input: this.accessor(times, { min: [times[0]], max: [times.at(-1)] }),
        output: Array.isArray(values) ? this.accessor(values) : values,
        interpolation,
      })),
    });
  }

  /** With the buffer inside, or at `uri`, or with null in a .glb. */
  document(uri = dataUri(this.binary)) {
    const { nodes = [] } = this.json;
    const children = new Set(nodes.flatMap((node) => node?.children ?? []));
    const tops = [...nodes.keys()].filter((index) => !children.has(index));
    const buffers = this.binary.length
      ? [{ byteLength: this.binary.length, uri: uri ?? undefined }]
      : undefined;
    return JSON.parse(JSON.stringify({ scenes: [{ nodes: tops }], buffers, ...this.json }));
  }

  glb() {
    const chunk = (type, bytes) => [bytesOf(Uint32Array, [bytes.length]), Buffer.from(type), bytes];
    const chunks = Buffer.concat([
      ...chunk('JSON', padded(Buffer.from(JSON.stringify(this.document(null))), ' ')),
      ...(this.binary.length ? chunk('BIN\0', this.binary) : []),
    ]);
    return Buffer.concat([
      Buffer.from('glTF'),
      bytesOf(Uint32Array, [2, 12 + chunks.length]),
      chunks,
    ]);
  }
}

/** Nodes `n0`, `n1` and so on, in a random tree whose parents come in any order. */
export function randomNodes(random, count) {
  const nodes = Array.from({ length: count }, (_, i) => ({
    name: `n${i}`,
    translation: random.vector(5),
    rotation: random.quaternion(),
    scale: [0, 1, 2].map(() => random.between(0.5, 1.5) * random.pick([1, 1, -1])),
  }));
  const order = [...nodes.keys()].map((i) => [random.fraction(), i]).sort(([a], [b]) => a - b);
  order.forEach(([, index], place) => {
    if (place > 0 && random.chance(0.8))
      (nodes[order[random.below(place)][1]].children ??= []).push(index);
  });
  return nodes;
}
