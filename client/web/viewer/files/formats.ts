// Turns what `export` replies into the bytes of a file, as `scenectl save` does.
import type { Json, JsonObject } from '../../src/index.js';
import { isObject, stringify } from '../../src/support/json.js';

/** In levels. Past it, a chain's file would grow as the square of its length. */
const MAX_INDENT = 32;

function lineOf(item: Json): string {
  const depth = isObject(item) && typeof item.depth === 'number' ? item.depth : 0;
  return `\n    ${'  '.repeat(Math.min(depth, MAX_INDENT))}${stringify(item)}`;
}

/** Each node gets a line, indented as the tree is, so that a diff shows whole nodes. */
export function sceneFile(document: JsonObject): Blob {
  const members = Object.entries(document).map(([key, value]) => {
    const isList = Array.isArray(value) && isObject(value[0]);
    return `\n  ${stringify(key)}: ${isList ? `[${value.map(lineOf).join(',')}\n  ]` : stringify(value)}`;
  });
  return new Blob([`{${members.join(',')}\n}\n`], { type: 'application/json' });
}

function chunkOf(type: string, contents: Blob, padding: string): Blob {
  const padded = new Blob([contents, padding.repeat(-contents.size & 3)]);
  return new Blob([Uint32Array.of(padded.size), type, padded]);
}

/** Moves the document's one buffer out of its data URI and into a chunk. */
export async function glbFile(document: JsonObject): Promise<Blob> {
  const [{ uri, ...buffer } = {}] = (document.buffers ?? []) as JsonObject[];
  const hasBuffer = typeof uri === 'string';
  const text = stringify(hasBuffer ? { ...document, buffers: [buffer] } : document);
  const chunks = new Blob([
    chunkOf('JSON', new Blob([text]), ' '),
    hasBuffer ? chunkOf('BIN\0', await (await fetch(uri)).blob(), '\0') : '',
  ]);
  const HEADER_SIZE = 12;
  return new Blob(['glTF', Uint32Array.of(2, HEADER_SIZE + chunks.size), chunks], {
    type: 'model/gltf-binary',
  });
}
