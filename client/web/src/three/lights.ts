// The scene's lights, and the studio lights that stand in while it has none.
import {
  AmbientLight,
  type Box3,
  DirectionalLight,
  Group,
  type Light,
  PointLight,
  SpotLight,
  Vector3,
} from 'three';

import type { ReplicaNode } from '../replica/types.js';
import type { PropReader } from './props.js';
import { type Blueprint, setMatrix, type Visual, worldOf } from './visual.js';

/** Each light takes room in every shader, and WebGL promises little. The first ones shine. */
export const MAX_LIGHTS = 32;

/** How much light makes a white surface white, and how much more than that counts as glare. */
const FULL_LIGHT = Math.PI;
const GLARE = 10 * FULL_LIGHT;

const KINDS = ['point', 'spot', 'directional', 'ambient'] as const;

function aimed(light: SpotLight | DirectionalLight): Light {
  light.target.position.set(0, 0, -1);
  return light.add(light.target);
}

function makeLight(props: PropReader): Light {
  const kind = props.oneOf('kind', KINDS) ?? 'point';
  const color = props.color('color');
  const intensity = props.number('intensity') ?? 1;
  if (kind === 'ambient') return new AmbientLight(color, intensity);
  if (kind === 'directional') return aimed(new DirectionalLight(color, intensity));
  const range = props.number('range') ?? 0;
  if (kind === 'point') return new PointLight(color, intensity, range);
  const outer = Math.min(props.number('outerConeAngle') || Math.PI / 4, Math.PI / 2);
  const inner = Math.min(props.number('innerConeAngle') ?? 0, outer);
  return aimed(new SpotLight(color, intensity, range, outer, 1 - inner / outer));
}

function makeStudio(): Group {
  const key = new DirectionalLight(0xfff4e5, 1.9);
  key.position.set(2, 5, 3.5);
  const back = new DirectionalLight(0xbcd2ff, 0.6);
  back.position.set(-4, 1.5, -3);
  return new Group().add(key, back);
}

interface Lamp {
  node: ReplicaNode;
  light: Light;
  intensity: number;
  /** It came from a glTF file, so its intensity is in lux or candela. */
  isPhysical: boolean;
}

export class Lights {
  readonly #own = new Group();
  readonly #studio = makeStudio();
  readonly group = new Group().add(this.#own, this.#studio);
  readonly #lamps = new Set<Lamp>();
  #isArranged = false;
  #prefersStudio = false;

  get count(): number {
    return this.#lamps.size;
  }

  get isStudio(): boolean {
    return this.#prefersStudio || !this.#lamps.size;
  }

  set prefersStudio(value: boolean) {
    this.#prefersStudio = value;
    this.#isArranged = false;
  }

  build({ node, props }: Blueprint): Visual[] {
    const light = makeLight(props);
    const lamp = { node, light, intensity: light.intensity, isPhysical: props.has('gltfNode') };
    const place = () => setMatrix(light, worldOf(node));
    const dispose = () => {
      this.#lamps.delete(lamp);
      this.#isArranged = false;
      light.dispose();
    };
    this.#lamps.add(lamp);
    this.#isArranged = false;
    place();
    return [{ place, dispose }];
  }

  /** Call this when files have arrived, since the exposure depends on the size of the scene. */
  rearrange(): void {
    this.#isArranged = false;
  }

  /** Chooses the lights that shine and how brightly, if need be, and says whether it did. */
  arrange(sceneBounds: () => Box3): boolean {
    if (this.#isArranged) return false;
    this.#isArranged = true;
    this.#studio.visible = this.isStudio;
    this.#own.clear();
    if (this.isStudio) return true;

    const lamps = [...this.#lamps].sort((a, b) => a.node.id - b.node.id).slice(0, MAX_LIGHTS);
    this.#own.add(...lamps.map((lamp) => lamp.light));
    const physical = lamps.filter((lamp) => lamp.isPhysical);
    const exposure = physical.length ? exposureFor(physical, sceneBounds()) : 1;
    for (const lamp of physical) lamp.light.intensity = lamp.intensity * exposure;
    return true;
  }
}

/** Blender writes a lamp as some 50,000 candela. As a camera would, stop down for such light. */
function exposureFor(lamps: Lamp[], scene: Box3): number {
  const center = scene.getCenter(new Vector3());
  const radius = scene.getSize(new Vector3()).length() / 2 || 1;
  let total = 0;
  for (const { light, intensity } of lamps) {
    const distance = center.distanceTo(new Vector3().setFromMatrixPosition(light.matrix));
    const fades = light instanceof PointLight || light instanceof SpotLight;
    total += fades ? intensity / Math.max(distance, radius / 2) ** 2 : intensity;
  }
  return total > GLARE ? FULL_LIGHT / total : 1;
}
