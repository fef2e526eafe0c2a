import type { NewNode } from '../../src/index.js';
import type { IconName } from '../ui/icons.js';

export interface Preset {
  title: string;
  icon: IconName;
  fields: NewNode;
}

const QUARTER_TURN = Math.PI / 2;

function preset(title: string, type: IconName, props?: object, euler?: number[]): Preset {
  return { title, icon: type, fields: { name: title.toLowerCase(), type, props, euler } };
}

const shape = (title: string, euler?: number[]) =>
  preset(title, 'mesh', { shape: title.toLowerCase(), color: '#b8c0d0' }, euler);

const light = (title: string, kind: string, intensity: number, euler?: number[]) =>
  preset(title, 'light', { kind, color: '#ffffff', intensity }, euler);

/** What the Add menu offers, in groups. Each has the props that one is likely to change next. */
export const PRESETS: Preset[][] = [
  [preset('Node', 'node')],
  [
    shape('Box'),
    shape('Sphere'),
    shape('Cylinder'),
    shape('Cone'),
    shape('Plane', [-QUARTER_TURN, 0, 0]),
    preset('Sprite', 'sprite', { color: '#ffffff', size: [1, 1] }),
  ],
  [
    light('Point light', 'point', 10),
    light('Spot light', 'spot', 20, [-QUARTER_TURN, 0, 0]),
    light('Sun', 'directional', 2, [-1, 0.5, 0]),
    preset('Camera', 'camera', { fov: 0.873, near: 0.1, far: 2000 }),
  ],
];
