// A studio for surfaces to reflect. Metal shows nothing else, so lights alone would leave it black.
// It is made ready blurred: three.js would take seconds over that on a machine without a GPU.
import { CubeTexture, DataTexture, DataUtils, HalfFloatType, MathUtils, Vector3 } from 'three';

/** The side of a cube's face at each level of blur. three.js never reads the last. */
const SIZES = [32, 16, 8, 4, 2];
const ROUGHEST_LEVEL = SIZES.length - 2;

const SOFTBOXES = [0, 1, 2].map((i) => new Vector3().setFromSphericalCoords(1, 1.05, 2.1 * i));

/** From a place on each face, in WebGL's order, to a direction. */
const FACES: ((u: number, v: number) => [number, number, number])[] = [
  (u, v) => [1, -v, -u],
  (u, v) => [-1, -v, u],
  (u, v) => [u, 1, v],
  (u, v) => [u, -1, -v],
  (u, v) => [u, -v, 1],
  (u, v) => [-u, -v, -1],
];

/** A floor, a sky and softboxes, as a mirror sees them at a `blur` of 0 and a matte surface at 1. */
function brightness(direction: Vector3, blur: number): number {
  let sum = 0.42 + 0.24 * MathUtils.lerp(Math.tanh(4 * direction.y), direction.y, blur);
  const sharpness = 1 / (0.025 + 0.45 * blur ** 3);
  for (const softbox of SOFTBOXES) {
    sum += 0.05 * sharpness * Math.exp(sharpness * (softbox.dot(direction) - 1));
  }
  return sum;
}

function makeCube(size: number, level: number): CubeTexture {
  const across = (texel: number) => (2 * texel + 1) / size - 1;
  const faces = FACES.map((face) => {
    const texels = new Uint16Array(4 * size * size);
    for (let i = 0; i < size * size; i++) {
      const direction = new Vector3(...face(across(i % size), across(Math.floor(i / size))));
      const value = brightness(direction.normalize(), Math.min(level / ROUGHEST_LEVEL, 1));
      texels.fill(DataUtils.toHalfFloat(value), 4 * i, 4 * i + 4);
    }
    return new DataTexture(texels, size, size);
  });
  return new CubeTexture(faces);
}

export function makeEnvironment(): CubeTexture {
  const [texture, ...blurred] = SIZES.map(makeCube);
  texture.type = HalfFloatType;
  texture.mipmaps = blurred;
  texture.generateMipmaps = false;
  texture.isPMREMTexture = true;
  texture.needsUpdate = true;
  return texture;
}
