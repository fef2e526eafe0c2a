// Reads a node's fields from a frame. Null puts any of them back to its default.
import type { Box, Json, JsonObject, ProcessMode } from '../commands/types.js';
import { ScenedError } from '../support/error.js';
import { isFiniteList, isObject, isWhole, malformed } from '../support/json.js';
import { NO_ITEMS, NO_KEYS, type Node } from './node.js';
import type { Turn } from './turn.js';

const MAX_EXTRA_FIELDS = 256;
const MODES: readonly ProcessMode[] = ['inherit', 'pausable', 'whenPaused', 'always', 'disabled'];

const isText = (value: Json): value is string => typeof value === 'string';
const isFlag = (value: Json): value is boolean => typeof value === 'boolean';
const isLayer = (value: Json): value is number => isWhole(value, 256);
const isBox = (value: Json): value is Box => isFiniteList(value, 6);
const isTexts = (value: Json): value is string[] => Array.isArray(value) && value.every(isText);

/** Makes a new object, because renderers compare props by identity. Its keys are sorted. */
function mergeProps(props: Readonly<JsonObject>, changes: Readonly<JsonObject>): JsonObject {
  const entries = Object.entries({ ...props, ...changes }).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function readFields(node: Node, fields: Readonly<JsonObject>, turn: Turn): void {
  const read = <Value extends Json>(key: string, is: (value: Json) => value is Value) => {
    const value = fields[key];
    if (value === null) return null;
    return is(value) ? value : malformed(`a wrong value in "${key}" of node ${node.id}`);
  };

  for (const key of Object.keys(fields)) {
    switch (key) {
      case 'node':
      case 'parent':
      case 'order':
      case 'isVisible':
      case 'effectiveLayer':
        break;
      case 'name':
        node.name = read(key, isText) ?? '';
        break;
      case 'type':
        node.type = read(key, isText) ?? 'node';
        break;
      case 'visible':
        node.visible = read(key, isFlag) ?? true;
        turn.noteInheritance(node);
        break;
      case 'layer':
        node.layer = read(key, isLayer);
        turn.noteInheritance(node);
        break;
      case 'processMode': {
        // A mode from a later version reads as "inherit".
        const name = read(key, isText);
        node.processMode = MODES.find((mode) => mode === name) ?? 'inherit';
        break;
      }
      case 'groups':
        node.groups = read(key, isTexts) ?? NO_ITEMS;
        break;
      case 'props':
        node.props = read(key, isObject) ?? NO_KEYS;
        break;
      case 'propKeys':
        node.props = mergeProps(node.props, read(key, isObject) ?? NO_KEYS);
        break;
      case 'content':
        node.content = read(key, isText);
        break;
      case 'bounds':
        node.bounds = read(key, isBox);
        break;
      default:
        node.fields = { ...node.fields, [key]: fields[key] };
        if (Object.keys(node.fields).length > MAX_EXTRA_FIELDS) {
          throw new ScenedError(
            'limit',
            `node ${node.id} has over ${MAX_EXTRA_FIELDS} more fields`,
          );
        }
    }
  }
}
