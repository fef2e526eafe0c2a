import { type Material, NearestFilter, Texture, type Vector2 } from 'three';

import { download } from './files.js';

/** An image this small is pixel art, which smoothing would ruin. */
const MAX_PIXEL_ART = 64;

/** A click goes through whatever is less opaque than this. */
export const LEAST_PICKED_ALPHA = 0.25;

// Texels are filtered as a browser would: in sRGB, and multiplied by their alpha. Anything else
// leaves a light or a dark fringe along each edge.
const READ_TEXEL = `
  vec4 texel = texture2D(map, vMapUv);
  diffuseColor *= sRGBTransferEOTF(vec4(texel.rgb / max(texel.a, 1e-4), texel.a));`;

/** An image for sprites and shapes. */
export class Picture {
  readonly texture: Texture;
  /** Width over height. */
  readonly aspect: number;
  readonly #image: HTMLImageElement;

  static async load(url: string, headers?: HeadersInit): Promise<Picture> {
    const image = new Image();
    image.src = URL.createObjectURL((await download(url, headers)).body);
    try {
      await image.decode();
    } catch {
      URL.revokeObjectURL(image.src);
      throw new Error('it is not an image that this browser can read');
    }
    return new Picture(image);
  }

  private constructor(image: HTMLImageElement) {
    this.#image = image;
    this.aspect = image.width / image.height;
    this.texture = new Texture(image);
    this.texture.anisotropy = 4;
    this.texture.premultiplyAlpha = true;
    if (Math.max(image.width, image.height) <= MAX_PIXEL_ART)
      this.texture.magFilter = NearestFilter;
    this.texture.needsUpdate = true;
  }

  applyTo(material: Material & { map: Texture | null }): void {
    material.map = this.texture;
    material.onBeforeCompile = (shader) => {
      shader.fragmentShader = shader.fragmentShader.replace('#include <map_fragment>', READ_TEXEL);
    };
  }

  /** Whether the picture is all but transparent at a point, so that a click goes through it. */
  isClearAt(uv: Vector2): boolean {
    const { width, height } = this.#image;
    const pixel = new OffscreenCanvas(1, 1).getContext('2d');
    if (!pixel) return false;
    pixel.drawImage(
      this.#image,
      -Math.floor(uv.x * width),
      -Math.floor((1 - uv.y) * height),
      width,
      height,
    );
    return pixel.getImageData(0, 0, 1, 1).data[3] < 255 * LEAST_PICKED_ALPHA;
  }

  dispose(): void {
    this.texture.dispose();
    URL.revokeObjectURL(this.#image.src);
  }
}
