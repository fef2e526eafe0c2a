// Random edits, watched by several subscribers with random options that stall and start afresh.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { Editor, GROUPS, REACH } from './support/editor.mjs';
import { originOf } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { idsOf, times } from './support/scenes.mjs';
import { assertMatches, readScene } from './support/view.mjs';

const TICK_RATE = 60;

/** What the edits of one round did, as far as frames must tell it. */
class History {
  tick = 0;

  #absences = new Map(); // Id to its latest {from, to}: ticks at which it went and came back.
  #wentThisRound = new Set();
  #teleports = [];
  #rearranged = new Set();

  constructor(editor) {
    this.editor = editor;
    editor.onEdit = (command) => this.#record(command);
  }

  startRound() {
    this.startTick = this.tick;
    this.#wentThisRound.clear();
    this.#teleports = [];
    this.#rearranged.clear();
  }

  #record({ cmd, node, teleport }) {
    if (teleport && this.editor.isInScene(node)) this.#teleports.push(node);
    if (!['remove', 'detach', 'reparent'].includes(cmd)) return;
    this.#rearranged.add(node);
    const isInScene = this.editor.isInScene(node);
    for (const id of this.editor.subtree(node)) {
      const absence = this.#absences.get(id);
      const wasInScene = absence?.to !== Infinity;
      if (isInScene && !wasInScene) absence.to = this.tick;
      if (!isInScene && wasInScene) this.#absences.set(id, { from: this.tick, to: Infinity });
      if (!isInScene) this.#wentThisRound.add(id);
    }
  }

  checkDepartures({ tick, removed = [], left = [] }) {
    for (const id of removed) {
      assert.ok(this.#wentThisRound.has(id), `node ${id} is "removed", but was in the scene`);
    }
    for (const id of left) {
      const { from, to } = this.#absences.get(id) ?? {};
      assert.ok(!(from < tick && tick < to), `node ${id} "left" at ${tick}, but went at ${from}`);
    }
  }

  /** Nodes that were surely carried along by a teleport, and never left the scene. */
  teleported() {
    const { editor } = this;
    const stayedUnder = (top) => (id) => {
      const path = editor.ancestry(id);
      return !path.slice(0, path.indexOf(top)).some((each) => this.#rearranged.has(each));
    };
    return this.#teleports
      .filter((top) => editor.isInScene(top) && !this.#wentThisRound.has(top))
      .flatMap((top) => editor.subtree(top).filter(stayedUnder(top)));
  }
}

function randomOptions(random, editor, filterChance) {
  const maybe = (chance, make) => (random.chance(chance) ? make() : undefined);
  const encoding = random.pick(['json', 'binary', 'packed']);
  const center = () =>
    random.chance(0.6) ? { node: editor.pickInScene() } : { position: random.vector(REACH) };
  return {
    encoding,
    precision: encoding !== 'json' ? random.pick([undefined, undefined, 0.05, 1e-5]) : undefined,
    space: random.pick(['world', 'world', 'local']),
    rate: maybe(0.4, () => random.pick([30, 20, 7, 0.5])),
    propKeys: maybe(0.5, () => true),
    fields: maybe(0.2, () => ['behaviors']),
    under: maybe(filterChance, () => random.pick(editor.ancestry(editor.pickInScene()))),
    without: maybe(filterChance, () => random.some(GROUPS)),
    visibleOnly: maybe(filterChance, () => true),
    near: maybe(filterChance, () => ({
      ...center(),
      radius: random.between(0.5, 4) * REACH,
      group: maybe(0.6, () => random.pick(GROUPS)),
    })),
  };
}

/** One subscriber, and what it takes to judge it. */
class Watcher {
  isStalled = false;
  lastCenter;

  constructor(daemon) {
    this.daemon = daemon;
  }

  /** A new connection has small kernel buffers, so that a stall reaches the daemon soon. */
  async subscribe(options, { isNewConnection, isStalled }) {
    if (isNewConnection || !this.client) {
      if (this.client?.breach) throw this.client.breach;
      this.client?.destroy();
      this.client = await this.daemon.connect();
    }
    this.client.readOn();
    await this.client.subscribe(options);
    this.options = options;
    this.lastCenter = undefined;
    this.setStalled(isStalled);
  }

  setStalled(isStalled) {
    this.isStalled = isStalled;
    if (isStalled) this.client.stopReading();
    else this.client.readOn();
  }

  /** Lets one more part of a split frame through. */
  async sip() {
    const { replica } = this.client;
    const last = replica.last;
    if (!this.isStalled || replica.isWhole) return;
    this.client.readOn();
    await this.client.until(() => replica.last !== last);
    this.client.stopReading();
  }

  async catchUp() {
    this.setStalled(false);
    this.frames = await this.client.sync();
  }

  check(scene, history) {
    const { replica } = this.client;
    assertMatches(replica, scene, { lastCenter: this.lastCenter });
    for (const frame of this.frames) history.checkDepartures(frame);

    const excused = new Set(
      this.frames.flatMap((f) => [...idsOf(f.added), ...(f.teleported ?? [])]),
    );
    for (const id of history.teleported().filter((each) => replica.nodes.has(each))) {
      assert.ok(excused.has(id), `${JSON.stringify(this.options)} missed the teleport of ${id}`);
    }

    // Beyond its rate: the first frame, the one for `sync`, and one that was owed from before.
    const interval = Math.ceil(TICK_RATE / (this.options.rate ?? Infinity));
    const most = Math.ceil((history.tick - history.startTick) / interval) + 3;
    const count = this.frames.filter((frame) => !frame.more).length;
    assert.ok(interval < 2 || count <= most, `${count} frames at rate ${this.options.rate}`);
  }
}

async function play(t, seed, { size, roundCount, filterChance, padding }) {
  const { daemon, client } = await startScene(t);
  const random = new Random(seed);
  const editor = new Editor(client, random, { size: 1.3 * size, isWild: true });
  const history = new History(editor);
  const watchers = times(6, () => new Watcher(daemon));
  const seen = { left: 0, removed: 0, teleported: 0, framesAcrossTicks: 0 };

  const resubscribe = (watcher) => {
    // Equal options make subscribers share their frames.
    const { options } = random.pick(watchers);
    const named = [options?.under, options?.near?.node].filter(Boolean);
    const canShare = options && random.chance(0.4) && named.every((id) => editor.isInScene(id));
    const how = { isNewConnection: random.chance(0.6), isStalled: random.chance(0.5) };
    return watcher.subscribe(canShare ? options : randomOptions(random, editor, filterChance), how);
  };
  const actions = {
    edit: () => editor.edit(),
    step: async () => {
      history.tick = (await client.call('step', { ticks: 1 + random.below(3) })).tick;
    },
    publish: () => client.call('sync'),
    pause: () => client.call('pause', { paused: random.chance(0.3) }),
    stall: () => random.pick(watchers).setStalled(random.chance(0.7)),
    sip: () => random.pick(watchers).sip(),
    resubscribe: () => resubscribe(random.pick(watchers)),
  };
  const weights = { edit: 60, step: 15, publish: 3, pause: 1, stall: 4, sip: 8, resubscribe: 4 };

  let scene;
  for (let round = 0; round < rounds(roundCount); round++) {
    history.startRound();
    await removeOneFocus(random, editor, watchers, scene);
    const missing = size - editor.subtree(1).length;
    if (missing > size / 4) {
      await editor.send({ cmd: 'add', parent: 1, ...editor.subtreeFields(missing, padding) });
    }
    for (const watcher of watchers) if (!watcher.client) await resubscribe(watcher);
    for (let i = 0; i < 60; i++) await actions[random.weighted(weights)]();

    for (const watcher of watchers) await watcher.catchUp();
    scene = await readScene(client);
    for (const watcher of watchers) {
      watcher.check(scene, history);
      for (const [i, frame] of watcher.frames.entries()) {
        for (const key of ['left', 'removed', 'teleported']) seen[key] += key in frame;
        seen.framesAcrossTicks += Boolean(frame.more && watcher.frames[i + 1].tick > frame.tick);
      }
    }
  }

  for (const { options, client: subscriber } of watchers) {
    if (![options.under ?? 1, options.near?.node ?? 1].every((id) => scene.nodes.has(id))) continue;
    await subscriber.subscribe(options);
    await subscriber.untilWhole();
    assertMatches(subscriber.replica, scene, { isFresh: true });
  }
  t.diagnostic(`frames seen: ${JSON.stringify(seen)}`);
  return seen;
}

/** Just after a sync is the one moment at which the last position of `near.node` is certain. */
async function removeOneFocus(random, editor, watchers, scene) {
  const { options } = random.pick(watchers);
  const node = options?.near?.node;
  if (node === 1 || !scene?.nodes.has(node) || !random.chance(0.3)) return;
  await editor.send({ cmd: 'remove', node });
  for (const watcher of watchers.filter((each) => each.options.near?.node === node)) {
    watcher.lastCenter = originOf(scene.nodes.get(node).world);
  }
}

for (const seed of seeds(3)) {
  test(`replicas of a small, busy scene equal their views, seed ${seed}`, async (t) => {
    const seen = await play(t, seed, { size: 60, roundCount: 30, filterChance: 0.4 });
    assert.ok(seen.left && seen.removed && seen.teleported, 'the run tried too little');
  });
}

for (const seed of seeds(1)) {
  test(`replicas stay exact when split frames race with edits, seed ${seed}`, async (t) => {
    const padding = { props: { text: 'x'.repeat(700) } };
    const seen = await play(t, seed, { size: 3000, roundCount: 8, filterChance: 0.2, padding });
    assert.ok(seen.framesAcrossTicks, 'no frame was in flight across a tick');
  });
}
