// Decodes a binary or packed frame, as docs/formats.md describes it.
import type { JsonObject } from '../commands/types.js';
import { decodeText, malformed, parseObject } from '../support/json.js';
import { PACKED, QuantizedPose } from './binary_pose.js';
import { BitReader } from './bit_reader.js';
import { ByteReader } from './byte_reader.js';
import type { Copy } from './copy.js';
import { NO_KEYS, type Node } from './node.js';

/** The first byte, which UTF-8 never has. */
export const FRAME_MARKER = 0xff;
/** The marker and the length. */
export const FRAME_PREFIX_SIZE = 5;

const FLAG = { reset: 1, paused: 2, more: 4, local: 8, packed: 16 };
const SECTION = {
  precision: 1,
  added: 2,
  changed: 3,
  removed: 4,
  left: 5,
  transforms: 6,
  teleported: 7,
  camera: 8,
};

export function decodeBinaryFrame(copy: Copy, bytes: Uint8Array): void {
  const input = new ByteReader(bytes.subarray(1));
  const length = input.u32();
  if (length !== input.remaining) {
    malformed(`its length is ${length}, but ${input.remaining} bytes follow`);
  }
  const flags = input.u8();
  copy.begin({
    reset: (flags & FLAG.reset) !== 0,
    paused: (flags & FLAG.paused) !== 0,
    more: (flags & FLAG.more) !== 0,
    seq: input.varint(),
    tick: input.varint(),
    time: input.f64(),
  });
  copy.useSpace(flags & FLAG.local ? 'local' : 'world');

  for (let previous = 0; input.remaining > 0;) {
    const tag = input.u8();
    const section = new ByteReader(input.take(input.u32()));
    if (tag <= previous) malformed(`section ${tag} is out of order`);
    if (tag === SECTION.transforms && flags & FLAG.packed) readPacked(copy, new BitReader(section));
    else readSection(copy, tag, section);
    previous = tag;
  }
  if (copy.precision === 0) malformed('no precision was sent');
}

function readSection(copy: Copy, tag: number, input: ByteReader): void {
  if (tag === SECTION.precision) {
    copy.precision = input.f64();
    if (input.remaining || copy.precision <= 0)
      malformed('the precision is not one number above 0');
  } else if (tag === SECTION.camera) {
    copy.useCamera(input.varint());
    if (input.remaining) malformed('the camera is not one id');
  } else if (tag < SECTION.camera) {
    for (let id = 0; input.remaining > 0;) {
      id += input.signed();
      readRecord(copy, tag, id, input);
    }
  }
}

function readRecord(copy: Copy, tag: number, id: number, input: ByteReader): void {
  if (tag === SECTION.added) return copy.add(id, input.varint(), input.signed(), readFields(copy, input));
  const node = copy.named(id);
  switch (tag) {
    case SECTION.transforms:
      return quantizedOf(node).decode(input, copy.precision, copy.beginPose(node));
    case SECTION.changed:
      return copy.change(node, readFields(copy, input));
    case SECTION.teleported:
      return copy.teleport(node);
    default:
      return copy.drop(node, tag === SECTION.left ? 'left' : 'removed');
  }
}

function readPacked(copy: Copy, input: BitReader): void {
  // The stride, which is the guess for the next gap, is the last gap that came twice in a row.
  for (let id = 0, lastGap = 0, stride = 1; !input.isAtEnd;) {
    const isUsual = input.bits(1);
    const gap = isUsual ? stride : stride + input.signedCode(0);
    const kind = isUsual ? PACKED.predicted : input.bits(2);
    if (gap === lastGap) stride = gap;
    lastGap = gap;
    id += gap;
    const node = copy.named(id);
    quantizedOf(node).decodePacked(input, kind, copy.precision, copy.beginPose(node));
  }
}

function quantizedOf(node: Node): QuantizedPose {
  if (node.hasPose && !node.quantized) malformed('the encoding changes without a reset');
  return (node.quantized ??= new QuantizedPose());
}

function readFields(copy: Copy, input: ByteReader): Readonly<JsonObject> {
  const size = input.varint();
  return size ? parseObject(decodeText(input.take(size)), copy.bigints) : NO_KEYS;
}
