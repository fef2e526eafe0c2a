import { NearestFilter, SRGBColorSpace, Texture, type Vector2 } from 'three';

import { download } from './files.js';

/** An image this small is pixel art, which smoothing would ruin. */
const MAX_PIXEL_ART = 64;

/** An image for sprites and shapes. Its colors are multiplied by alpha, so edges have no fringe. */
export class Picture {
  readonly texture: Texture;
  /** Width over height. */
  readonly aspect: number;
  readonly #image: HTMLImageElement;

  static async load(url: string): Promise<Picture> {
    const image = new Image();
    image.src = URL.createObjectURL(await (await download(url)).blob());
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
    this.texture.colorSpace = SRGBColorSpace;
    this.texture.premultiplyAlpha = true;
    if (Math.max(image.width, image.height) <= MAX_PIXEL_ART)
      this.texture.magFilter = NearestFilter;
    this.texture.needsUpdate = true;
  }

  /** Whether the picture is all but transparent at a point, so that a click goes through it. */
  isClearAt(uv: Vector2): boolean {
    const { width, height } = this.#image;
    const pixel = new OffscreenCanvas(1, 1).getContext('2d');
    if (!pixel) return false;
    pixel.drawImage(this.#image, -Math.floor(uv.x * width), -Math.floor((1 - uv.y) * height));
    return pixel.getImageData(0, 0, 1, 1).data[3] < 64;
  }

  dispose(): void {
    this.texture.dispose();
    URL.revokeObjectURL(this.#image.src);
  }
}
