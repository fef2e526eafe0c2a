import { DoubleSide, Mesh, PlaneGeometry, ShaderMaterial, Vector2, type Vector3 } from 'three';

const VERTEX = `
  uniform float reach;
  varying vec2 offset;
  void main() {
    offset = position.xz * reach;
    gl_Position = projectionMatrix * modelViewMatrix * vec4(position, 1.0);
  }`;

// Lengths are in cells. The finest lines fade as they crowd together.
const FRAGMENT = `
  uniform float reach, crowding;
  uniform vec2 phase, origin;
  varying vec2 offset;
  float lines(vec2 at) {
    vec2 pixels = abs(fract(at - 0.5) - 0.5) / fwidth(at);
    return 1.0 - min(min(pixels.x, pixels.y), 1.0);
  }
  void main() {
    vec2 at = offset + phase;
    float strength = max(lines(at) * 0.13 * (1.0 - crowding), lines(at / 10.0) * mix(0.22, 0.13, crowding));
    vec4 color = vec4(0.6, 0.68, 0.85, strength);
    vec2 axes = 1.0 - min(abs(offset - origin) / fwidth(offset), 1.0);
    color = mix(color, vec4(1.0, 0.48, 0.53, 0.55), axes.y);
    color = mix(color, vec4(0.43, 0.63, 1.0, 0.55), axes.x);
    gl_FragColor = vec4(color.rgb, color.a * (1.0 - smoothstep(0.1, 1.0, length(offset) / reach)));
  }`;

/** The ground plane, with cells of a power of ten that suits the distance. */
export class Grid {
  readonly #uniforms = {
    reach: { value: 1 },
    crowding: { value: 0 },
    phase: { value: new Vector2() },
    origin: { value: new Vector2() },
  };
  readonly object = new Mesh(
    new PlaneGeometry(2, 2, 8, 8).rotateX(-Math.PI / 2),
    new ShaderMaterial({
      uniforms: this.#uniforms,
      vertexShader: VERTEX,
      fragmentShader: FRAGMENT,
      side: DoubleSide,
      forceSinglePass: true,
      transparent: true,
      depthWrite: false,
      polygonOffset: true, // A floor at the same height wins.
      polygonOffsetFactor: 2,
      polygonOffsetUnits: 2,
    }),
  );

  constructor() {
    this.object.renderOrder = -1;
  }

  follow({ x, z }: Vector3, distance: number): void {
    const level = Math.log10(distance / 5);
    const cell = 10 ** Math.floor(level);
    const reach = distance * 1.3;
    this.object.position.set(x, 0, z);
    this.object.scale.setScalar(reach);
    this.#uniforms.reach.value = reach / cell;
    this.#uniforms.crowding.value = level - Math.floor(level);
    this.#uniforms.phase.value.set((x / cell) % 10, (z / cell) % 10);
    this.#uniforms.origin.value.set(-x / cell, -z / cell);
  }
}
