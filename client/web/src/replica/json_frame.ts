// Decodes a JSON frame. Keys that it does not know are passed over.
import type { Json, JsonObject } from '../commands/types.js';
import { isFiniteList, isObject, isWhole, malformed } from '../support/json.js';
import type { Copy } from './copy.js';

export function decodeJsonFrame(copy: Copy, frame: JsonObject): void {
  const { event, seq, tick, time } = frame;
  if (event !== 'frame') malformed('it is not an object with an event');
  if (!isWhole(seq) || !isWhole(tick)) malformed('seq and tick must be whole numbers');
  if (typeof time !== 'number') malformed('time is not a number');
  const [reset, paused, more] = ['reset', 'paused', 'more'].map((key) => flag(frame, key));
  copy.begin({ seq, tick, time, reset, paused, more });

  for (const entry of list(frame, 'added')) {
    if (!isObject(entry)) malformed('an entry of added is not an object');
    const { node, parent = null, order = 0 } = entry;
    copy.add(node, parent, order, entry);
  }
  for (const entry of list(frame, 'changed')) {
    if (!isObject(entry)) malformed('an entry of changed is not an object');
    copy.change(copy.named(entry.node), entry);
  }
  for (const how of ['removed', 'left'] as const) {
    for (const id of list(frame, how)) copy.drop(copy.named(id), how);
  }
  for (const space of ['world', 'local'] as const) {
    if (space in frame) copy.useSpace(space);
    for (const entry of list(frame, space)) readTransform(copy, entry);
  }
  for (const id of list(frame, 'teleported')) copy.teleport(copy.named(id));
  if ('camera' in frame) copy.useCamera(frame.camera);
}

function flag(frame: JsonObject, key: string): boolean {
  const { [key]: value = false } = frame;
  return typeof value === 'boolean' ? value : malformed(`${key} is not a boolean`);
}

function list(frame: JsonObject, key: string): Json[] {
  const { [key]: value = [] } = frame;
  return Array.isArray(value) ? value : malformed(`${key} is not a list`);
}

function readTransform(copy: Copy, entry: Json): void {
  if (!isFiniteList(entry, 13)) malformed('a transform is not an id and 12 finite numbers');
  const pose = copy.beginPose(copy.named(entry[0]));
  for (let column = 0; column < 4; column++) {
    for (let row = 0; row < 3; row++) pose[4 * column + row] = entry[1 + 3 * column + row];
  }
}
