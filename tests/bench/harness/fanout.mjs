// The sides of the F workloads: a server each, and a drain that plays its subscribers.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { decodeRows, defineWorld } from '../peers/colyseus_state.mjs';
import { BINARY_TOLERANCE, oneSubscriber, replay, subscribeLine } from './encode.mjs';

const [JOIN_ROOM, ROOM_STATE, ROOM_STATE_PATCH] = [10, 14, 15];

export const base64 = (bytes) => Buffer.from(bytes).toString('base64');

export async function startDrain(lab, port) {
  const file = lab.temporaryPath();
  return Object.assign(await lab.program('drain', port, file), { file });
}

/** A server that skipped frames would look cheap, so every subscriber must get its bytes. */
async function drainedSide(server, drain, decode) {
  let before = await drain.ask('settle', 500);
  let ticks = 0;
  return {
    pid: server.pid,
    async run(first, count) {
      const { cpu } = await server.run(first, count);
      const after = await drain.ask('settle', 30);
      const bytes = (after.least - before.least) / count;
      before = after;
      ticks += count;
      return { cpu, bytes };
    },
    async result() {
      const { least, most } = await drain.ask('settle', 300);
      if (least < 0.95 * most) throw new Error(`subscribers got from ${least} to ${most} bytes`);
      return decode(ticks);
    },
  };
}

async function scened(lab, subscribers, encoding) {
  const server = await lab.program('fanout');
  const drain = await startDrain(lab, server.ready.port);
  await drain.ask('join', subscribers, base64(`${subscribeLine({ encoding })}\n`));
  return drainedSide(server, drain, (ticks) => replay(lab, drain.file, ticks));
}

async function bare(lab, subscribers, encoding) {
  const encoder = await oneSubscriber({ encoding })(lab);
  await encoder.run(1, 100); // Until the predictions have settled.
  const { bytes } = await encoder.run(101, 10);
  const server = await lab.program('fanout_bare', Math.round(bytes));
  const drain = await startDrain(lab, server.ready.port);
  await drain.ask('read', subscribers);
  return drainedSide(server, drain);
}

function upgradeRequest(path, port) {
  const headers = [
    `Host: 127.0.0.1:${port}`,
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Sec-WebSocket-Version: 13',
    `Sec-WebSocket-Key: ${base64(randomBytes(16))}`,
  ];
  return `GET ${path} HTTP/1.1\r\n${headers.join('\r\n')}\r\n\r\n`;
}

/** The messages in a kept WebSocket stream. Colyseus neither splits nor compresses them. */
function* webSocketMessages(stream) {
  for (let at = stream.indexOf('\r\n\r\n') + 4; at < stream.length; ) {
    let [size, header] = [stream[at + 1], 2];
    if (size === 126) [size, header] = [stream.readUInt16BE(at + 2), 4];
    else if (size === 127) [size, header] = [Number(stream.readBigUInt64BE(at + 2)), 10];
    yield stream.subarray(at + header, (at += header + size));
  }
}

async function colyseus(lab, subscribers) {
  const server = await lab.peer('colyseus_server');
  const drain = await startDrain(lab, server.ready.port);
  for (let i = 0; i < subscribers; i++) {
    await drain.ask('read', 1, base64(upgradeRequest(await server.ask('seat'), server.ready.port)));
  }
  await drain.ask('settle', 500);
  // A client confirms the join with one byte, here in a binary message with a mask of zeros.
  await drain.ask('send', 0, base64([0x82, 0x81, 0, 0, 0, 0, JOIN_ROOM]));
  return drainedSide(server, drain, () => {
    const patches = [...webSocketMessages(readFileSync(drain.file))]
      .filter(([code]) => code === ROOM_STATE || code === ROOM_STATE_PATCH)
      .map((message) => message.subarray(1));
    return decodeRows(defineWorld(), patches);
  });
}

export function fanout(subscribers, { faster, withinBare, packedFaster }) {
  const what = `A tick, whole server, ${subscribers} subscribers`;
  const size = { key: 'bytes', unit: 'bytes', peer: 'Colyseus' };
  return {
    ticks: 30,
    tolerance: BINARY_TOLERANCE,
    sides: {
      scened: (lab) => scened(lab, subscribers, 'binary'),
      bare: (lab) => bare(lab, subscribers, 'binary'),
      packed: (lab) => scened(lab, subscribers, 'packed'),
      'bare-packed': (lab) => bare(lab, subscribers, 'packed'),
      Colyseus: (lab) => colyseus(lab, subscribers),
    },
    agree: [['scened', 'packed', 'Colyseus']],
    figures: [
      { what, peer: 'Colyseus', faster },
      { what, peer: 'bare', within: withinBare },
      { what: 'Bytes a subscriber a tick', ...size },
      { what: `${what}, packed`, side: 'packed', peer: 'Colyseus', faster: packedFaster },
      { what: `${what}, packed`, side: 'packed', peer: 'bare-packed' },
      { what: 'Bytes a subscriber a tick, packed', ...size, side: 'packed' },
    ],
  };
}
