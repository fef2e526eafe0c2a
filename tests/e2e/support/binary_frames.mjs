// Turns binary and packed frames into their JSON form, by docs/formats.md alone.
import assert from 'node:assert/strict';

const FLAGS = { reset: 1, paused: 2, more: 4, local: 8, packed: 16 };

const toSigned = (value) => (value % 2 ? -(value + 1) / 2 : value / 2);

class Reader {
  #at = 0;

  constructor(bytes) {
    this.bytes = bytes;
  }

  get isAtEnd() {
    return this.#at === this.bytes.length;
  }

  take(size) {
    assert.ok(this.#at + size <= this.bytes.length, 'a binary frame is cut short');
    this.#at += size;
    return this.bytes.subarray(this.#at - size, this.#at);
  }

  u8 = () => this.take(1).readUInt8();
  i8 = () => this.take(1).readInt8();
  i16 = () => this.take(2).readInt16LE();
  u32 = () => this.take(4).readUInt32LE();
  f32 = () => this.take(4).readFloatLE();
  f64 = () => this.take(8).readDoubleLE();

  varint = () => {
    let value = 0;
    for (let i = 0; i < 10; i++) {
      const byte = this.u8();
      value += (byte & 127) * 128 ** i;
      assert.ok(value < 2 ** 53, 'a varint is too large for a double');
      if (byte < 128) return value;
    }
    assert.fail('a varint is longer than 10 bytes');
  };

  signed = () => toSigned(this.varint());

  fields(forbiddenKeys) {
    const text = this.take(this.varint()).toString();
    const fields = text ? JSON.parse(text) : {};
    for (const key of forbiddenKeys) assert.ok(!(key in fields), `"${key}" is among the fields`);
    return fields;
  }

  /** Reads to the end: each time an id, and then whatever `readRest` takes. */
  entries(readRest = (id) => id) {
    const entries = [];
    for (let id = 0; !this.isAtEnd;) entries.push(readRest((id += this.signed())));
    return entries;
  }
}

const times = (count, read) => Array.from({ length: count }, read);

class Bits {
  #left = []; // Of the last byte.

  constructor(reader) {
    this.reader = reader;
  }

  get isAtEnd() {
    return this.reader.isAtEnd && !this.#left.includes(1);
  }

  bit() {
    if (this.#left.length === 0) {
      const byte = this.reader.u8();
      this.#left = times(8, (_, i) => (byte >> i) & 1);
    }
    return this.#left.shift();
  }

  bits(count) {
    return times(count, (_, i) => this.bit() * 2 ** i).reduce((sum, part) => sum + part, 0);
  }

  code(order) {
    let size = order;
    while (!this.bit()) size++;
    assert.ok(size <= 52, 'a code is too long');
    return 2 ** size - 2 ** order + this.bits(size);
  }

  pad() {
    assert.ok(!this.#left.splice(0).includes(1), 'padding has a one');
    return this.reader;
  }
}

function readTrend(bits) {
  return { speeds: times(3, () => toSigned(bits.code(3))), level: bits.code(3) };
}

/** Gives the numbers that follow `numbers`. */
function follow(bits, trend, numbers) {
  const misses = times(3, () => bits.code(Math.max(0, Math.floor((trend.level - 3) / 6))));
  trend.level = Math.floor(trend.level / 2);
  for (const miss of misses) trend.level += miss && miss.toString(2).length;
  trend.speeds = trend.speeds.map((speed, i) => speed + toSigned(misses[i]));
  assert.ok(trend.speeds.every((speed) => speed >= -(2 ** 20) && speed < 2 ** 20));
  return numbers.map((number, i) => number + trend.speeds[i]);
}

function changeLeftOut(rotation, trend, leftOut) {
  const complete = (parts) => {
    const rest = parts.reduce((sum, part) => sum - part ** 2, 2 * 812 ** 2);
    const root = Math.floor(Math.sqrt(Math.max(0, rest)));
    return [...parts.slice(0, rotation.leftOut), root, ...parts.slice(rotation.leftOut)];
  };
  const now = complete(rotation.parts);
  const before = complete(rotation.parts.map((part, i) => part - trend.speeds[i]));
  const restate = (four) =>
    four.map((part) => (now[leftOut] < 0 ? -part : part)).filter((_, i) => i !== leftOut);
  trend.speeds = restate(now.map((part, i) => part - before[i]));
  Object.assign(rotation, { parts: restate(now), leftOut });
}

export class BinaryDecoder {
  precision = null;
  isPacked = false;
  #poses = new Map();

  /** Decodes all that follows a message's length. */
  decode(bytes) {
    const reader = new Reader(bytes);
    const flags = reader.u8();
    const frame = {
      event: 'frame',
      seq: reader.varint(),
      tick: reader.varint(),
      time: reader.f64(),
    };
    frame.paused = Boolean(flags & FLAGS.paused);
    this.isPacked = Boolean(flags & FLAGS.packed);
    if (flags & FLAGS.more) frame.more = true;
    if (flags & FLAGS.reset) {
      frame.reset = true;
      this.precision = null;
      this.#poses.clear();
    }
    for (let lastTag = 0; !reader.isAtEnd;) {
      const tag = reader.u8();
      assert.ok(tag > lastTag, `section ${tag} follows section ${lastTag}`);
      lastTag = tag;
      const section = new Reader(reader.take(reader.u32()));
      this.#readSection(tag, section, frame, flags & FLAGS.local ? 'local' : 'world');
      assert.ok(section.isAtEnd, `section ${tag} has bytes left over`);
    }
    assert.ok(this.precision > 0, 'no precision came with the reset');
    return frame;
  }

  #readSection(tag, reader, frame, space) {
    const forget = (id) => (this.#poses.delete(id), id);
    switch (tag) {
      case 1:
        assert.ok(frame.reset, 'a precision came without a reset');
        this.precision = reader.f64();
        break;
      case 2:
        frame.added = reader.entries((node) => ({
          node,
          parent: reader.varint() || null,
          order: reader.signed(),
          ...reader.fields(['node', 'parent', 'order']),
        }));
        break;
      case 3:
        frame.changed = reader.entries((node) => ({ node, ...reader.fields(['node']) }));
        break;
      case 4:
        frame.removed = reader.entries(forget);
        break;
      case 5:
        frame.left = reader.entries(forget);
        break;
      case 6:
        frame[space] = this.isPacked
          ? this.#readPacked(new Bits(reader))
          : reader.entries((id) => [id, ...this.#readTransform(reader, id)]);
        break;
      case 7:
        frame.teleported = reader.entries();
        break;
      case 8:
        frame.camera = reader.varint() || null;
        break;
      default:
        reader.take(reader.bytes.length);
    }
  }

  #readPacked(bits) {
    const entries = [];
    for (let [id, lastGap, stride] = [0, 0, 1]; !bits.isAtEnd;) {
      const [gap, kind] = bits.bit() ? [stride, 0] : [stride + toSigned(bits.code(0)), bits.bits(2)];
      if (gap === lastGap) stride = gap;
      [id, lastGap] = [id + gap, gap];
      const numbers = kind === 3 ? this.#readWhole(bits, id) : this.#readPredicted(bits, id, kind);
      entries.push([id, ...numbers]);
    }
    return entries;
  }

  #readWhole(bits, id) {
    const isMoving = bits.bit();
    const trends = times(2, () => (isMoving ? readTrend(bits) : { speeds: [0, 0, 0], level: 0 }));
    const numbers = this.#readTransform(bits.pad(), id);
    this.#poses.get(id).trends = trends;
    return numbers;
  }

  #readPredicted(bits, id, kind) {
    const pose = this.#poses.get(id);
    assert.ok(pose?.steps && !pose.axes, `node ${id} has nothing to be predicted from`);
    const { rotation, trends } = pose;
    if (kind > 0) changeLeftOut(rotation, trends[1], bits.bits(2));
    pose.steps = follow(bits, trends[0], pose.steps);
    rotation.parts = follow(bits, trends[1], rotation.parts);
    assert.ok(rotation.parts.every((part) => Math.abs(part) <= 812));
    if (kind === 2) {
      const form = bits.bits(2);
      assert.ok(form > 0, `node ${id} has no new scale`);
      pose.scale = readScale(bits.pad(), form);
    }
    pose.origin = pose.steps.map((steps) => steps * this.precision);
    return [...axesOf(quaternionOf(rotation), pose.scale), ...pose.origin];
  }

  #readTransform(reader, id) {
    const pose = this.#poses.get(id) ?? {};
    this.#poses.set(id, pose);
    const head = reader.u8();
    const [rotationForm, scaleForm] = [(head >> 3) & 7, head >> 6];
    this.#readPosition(reader, head & 7, pose, id);
    if (rotationForm === 1) {
      assert.equal(scaleForm, 0, `node ${id} has both axes and a scale`);
      pose.axes = times(9, reader.f32);
    } else {
      if (rotationForm) pose.rotation = readRotation(reader, rotationForm);
      if (scaleForm) pose.scale = readScale(reader, scaleForm);
      if (rotationForm && scaleForm) pose.axes = null;
      // The documented result would be the old axes, which an encoder cannot have meant.
      assert.ok(!pose.axes || !(rotationForm || scaleForm), `node ${id} has half a pose over axes`);
    }
    const isComplete = pose.origin && (pose.axes || (pose.rotation && pose.scale));
    assert.ok(isComplete, `the first transform of node ${id} leaves something out`);
    return [...(pose.axes ?? axesOf(quaternionOf(pose.rotation), pose.scale)), ...pose.origin];
  }

  #readPosition(reader, form, pose, id) {
    assert.ok(form <= 5, `node ${id} has position form ${form}`);
    if (form === 0) return;
    if (form === 5) {
      Object.assign(pose, { origin: times(3, reader.f64), steps: null });
      return;
    }
    if (form === 4) {
      pose.steps = times(3, reader.signed);
    } else {
      assert.ok(pose.steps, `node ${id} has a position delta with nothing to add it to`);
      const delta =
        form === 2 ? tenBitFields(reader.u32()) : times(3, form === 1 ? reader.i8 : reader.i16);
      pose.steps = pose.steps.map((steps, i) => steps + delta[i]);
    }
    pose.origin = pose.steps.map((steps) => steps * this.precision);
  }
}

function tenBitFields(word) {
  return [0, 10, 20].map((shift) => ((word >> shift) & 1023) - 512);
}

function readRotation(reader, form) {
  assert.ok(form >= 4, `rotation form ${form}`);
  const word = reader.u32();
  assert.ok(word < 1625 ** 3, 'a rotation has a digit over 1624');
  const parts = times(3, (_, i) => (Math.floor(word / 1625 ** i) % 1625) - 812);
  return { parts, leftOut: form - 4 };
}

function quaternionOf({ parts, leftOut }) {
  const components = parts.map((part) => part / (812 * Math.SQRT2));
  components.splice(leftOut, 0, Math.sqrt(Math.max(0, 1 - Math.hypot(...components) ** 2)));
  return components;
}

function readScale(reader, form) {
  if (form === 3) return times(3, reader.f32);
  return Array(3).fill(form === 2 ? reader.f32() : 1);
}

function axesOf([x, y, z, w], scale) {
  return [
    [1 - 2 * (y * y + z * z), 2 * (x * y + z * w), 2 * (x * z - y * w)],
    [2 * (x * y - z * w), 1 - 2 * (x * x + z * z), 2 * (y * z + x * w)],
    [2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)],
  ].flatMap((column, i) => column.map((value) => value * scale[i]));
}
