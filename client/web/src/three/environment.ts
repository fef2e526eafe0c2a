// Metal shows only what it reflects, so lights alone would leave it black.
import {
  DataTexture,
  DataUtils,
  EquirectangularReflectionMapping,
  HalfFloatType,
  LinearFilter,
  RGBAFormat,
} from 'three';

const WIDTH = 64;
const HEIGHT = 32;

/** The brightness of a studio at a height from -1 to 1 and a bearing: a floor, a sky and softboxes. */
function brightness(height: number, bearing: number): number {
  const softbox =
    Math.max(0, Math.sin(3 * bearing)) ** 4 * Math.exp(-(((height - 0.5) / 0.2) ** 2));
  return 0.42 + 0.24 * Math.tanh(4 * height) + 2 * softbox;
}

export function makeEnvironment(): DataTexture {
  const texels = Uint16Array.from({ length: WIDTH * HEIGHT * 4 }, (_, i) => {
    const height = (2 * (Math.floor(i / 4 / WIDTH) + 0.5)) / HEIGHT - 1;
    const bearing = (2 * Math.PI * (Math.floor(i / 4) % WIDTH)) / WIDTH;
    return DataUtils.toHalfFloat(i % 4 === 3 ? 1 : brightness(height, bearing));
  });
  const texture = new DataTexture(texels, WIDTH, HEIGHT, RGBAFormat, HalfFloatType);
  texture.mapping = EquirectangularReflectionMapping;
  texture.magFilter = texture.minFilter = LinearFilter;
  texture.needsUpdate = true;
  return texture;
}
