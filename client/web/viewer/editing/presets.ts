import type { NewNode } from '../../src/index.js';
import type { IconName } from '../ui/icons.js';

export interface Preset {
  title: string;
  icon: IconName;
  fields: NewNode;
  /** How far its origin goes from the surface that it is put on. */
  clearance: number;
}

const QUARTER_TURN = Math.PI / 2;

function preset(
  title: string,
  type: IconName,
  clearance: number,
  props?: object,
  euler?: number[],
): Preset {
  return {
    title,
    icon: type,
    clearance,
    fields: { name: title.toLowerCase(), type, props, euler },
  };
}

const shape = (title: string, clearance = 0.5, euler?: number[]) =>
  preset(title, 'mesh', clearance, { shape: title.toLowerCase(), color: '#b8c0d0' }, euler);

const light = (title: string, kind: string, intensity: number, euler?: number[]) =>
  preset(title, 'light', 2, { kind, color: '#ffffff', intensity }, euler);

/** What the Add menu offers, in groups. Each has the props that one is likely to change next. */
export const PRESETS: Preset[][] = [
  [preset('Node', 'node', 0)],
  [
    shape('Box'),
    shape('Sphere'),
    shape('Cylinder'),
    shape('Cone'),
    // In the very plane of a floor, the two would flicker.
    shape('Plane', 0.01, [-QUARTER_TURN, 0, 0]),
    preset('Sprite', 'sprite', 0.5, { color: '#ffffff', size: [1, 1] }),
  ],
  [
    light('Point light', 'point', 10),
    light('Spot light', 'spot', 20, [-QUARTER_TURN, 0, 0]),
    light('Sun', 'directional', 2, [-1, 0.5, 0]),
    preset('Camera', 'camera', 1.6, { fov: 0.873, near: 0.1, far: 2000 }),
  ],
];
