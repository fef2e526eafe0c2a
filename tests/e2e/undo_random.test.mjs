// Undo and redo under seeded random edits: alone, in turns, and between clients that collide.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { Editor } from './support/editor.mjs';
import { connectEditor, snapshot } from './support/history.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { times } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const stepCount = async (client) => (await client.call('history')).undo.length;

for (const seed of seeds(2)) {
  test(`undo and redo pass through every earlier scene exactly (seed ${seed})`, async (t) => {
    const { daemon, client: other } = await startScene(t);
    const random = new Random(seed);
    const options = { size: 60, isWild: true };
    await other.add(new Editor(other, random, options).subtreeFields(20));
    const client = await connectEditor(daemon);
    const editor = new Editor(client, random, options);
    const fields = ['behaviors', 'revision'];
    const watchers = [
      await daemon.subscribe({ fields }),
      await daemon.subscribe({ encoding: 'binary', near: { position: [0, 0, 0], radius: 9 } }),
    ];

    // `scenes[n]` is the scene with n steps to undo.
    const scenes = [await snapshot(client)];
    editor.adopt(scenes[0].nodes);
    let at = 0;
    const travel = async (to) => {
      while (at !== to) {
        await client.call(to < at ? 'undo' : 'redo');
        at += Math.sign(to - at);
        assert.deepEqual(await snapshot(client), scenes[at], `at step ${at}`);
        if (random.chance(0.2)) await assertInSync(random.pick(watchers));
      }
      editor.adopt(scenes[at].nodes);
    };

    let gesture;
    const request = client.request.bind(client);
    for (let round = 0; round < rounds(250); round++) {
      if (random.chance(0.3)) gesture = random.chance(0.4) ? `drag ${round}` : undefined;
      client.request = (message) =>
        request(message.cmd === 'tree' ? message : { ...message, gesture });
      let edited = false;
      editor.onEdit = () => (edited = true);
      await editor.edit();
      client.request = request;
      if (!edited) continue;
      at = await stepCount(client);
      scenes.splice(at, Infinity, await snapshot(client));
      if (random.chance(0.05)) await travel(Math.max(0, at - random.below(6)));
    }

    await travel(scenes.length - 1);
    assert.ok(at > rounds(250) / 5, `only ${at} steps were made`);
    await travel(0);
    await client.refused({ cmd: 'undo' }, 'not_found');
    await travel(scenes.length - 1);
    await client.refused({ cmd: 'redo' }, 'not_found');
  });
}

/**
 * The rules of undo between clients, on a plain tree. It keeps a log of every edit and searches it,
 * where the daemon keeps stamps. An undo strikes its edit out, and a redo lets it stand again.
 */
class Model {
  nodes = new Map([[1, { parent: null, values: {} }]]);
  #log = [];

  subtree(top) {
    const ids = [top];
    for (const id of ids) for (const [child, node] of this.nodes) if (node.parent === id) ids.push(child);
    return ids;
  }

  /** Makes a new edit for `who`, and gives the step that takes it back. */
  edit(who, change) {
    const entry = { who, node: change.id, what: change.field ?? change.kind, stands: false };
    this.#log.push(entry);
    return this.play({ ...change, entry, base: this.#latestOther(entry), buried: [] });
  }

  /** Gives the opposite step. */
  play(step) {
    const { kind, id, entry } = step;
    // An undo also overwrites what later steps, which were dropped, have written to its field.
    const buried = entry.stands
      ? this.#standing(entry).filter((each) => this.#isLater(each, entry))
      : step.buried;
    for (const each of [entry, ...buried]) each.stands = !each.stands;
    if (kind === 'write') {
      const { values } = this.nodes.get(id);
      const value = values[step.field];
      values[step.field] = step.value;
      return { ...step, value, buried };
    }
    if (kind === 'create') {
      for (const [each, node] of step.nodes) this.nodes.set(each, structuredClone(node));
      return { ...step, kind: 'remove' };
    }
    const nodes = this.subtree(id).map((each) => [each, this.nodes.get(each)]);
    for (const [each] of nodes) this.nodes.delete(each);
    return { ...step, kind: 'create', nodes };
  }

  conflicts({ kind, id, nodes, entry, base }) {
    if (!this.nodes.has(kind === 'create' ? nodes[0][1].parent : id)) return true;
    if (kind === 'write') return this.#latestOther(entry) !== base;
    const doomed = kind === 'remove' ? this.subtree(id) : [];
    return this.#log.some(
      (each) => each.stands && each.who !== entry.who && doomed.includes(each.node) && this.#isLater(each, entry),
    );
  }

  #isLater(a, b) {
    return this.#log.indexOf(a) > this.#log.indexOf(b);
  }

  #standing({ node, what }) {
    return this.#log.filter((each) => each.stands && each.node === node && each.what === what);
  }

  #latestOther(entry) {
    return this.#standing(entry).findLast(({ who }) => who !== entry.who);
  }
}

/** For each field: a command that writes a number to it, and how to read that number back. */
const FIELDS = {
  name: [(n) => ({ cmd: 'set', name: `${n}` }), (node) => node.name, ''],
  layer: [(n) => ({ cmd: 'set', layer: n }), (node) => node.layer, null],
  a: [(n) => ({ cmd: 'set', props: { a: n } }), (node) => node.props.a, undefined],
  b: [(n) => ({ cmd: 'set', props: { b: n } }), (node) => node.props.b, undefined],
  position: [(n) => ({ cmd: 'setTransform', position: [n, 0] }), (node) => node.position[0], 0],
  scale: [(n) => ({ cmd: 'setTransform', scale: n }), (node) => node.scale[0], 1],
};

async function assertAgrees(client, model) {
  const seen = await client.tree();
  assert.equal(seen.length, model.nodes.size);
  for (const node of seen) {
    const { parent, values } = model.nodes.get(node.node);
    assert.equal(node.parent, parent);
    for (const [field, [, read, byDefault]] of Object.entries(FIELDS)) {
      assert.equal(`${read(node)}`, `${values[field] ?? byDefault}`, `${field} of ${node.node}`);
    }
  }
}

for (const seed of seeds(3)) {
  test(`two clients undo their own steps, and collide as stated (seed ${seed})`, async (t) => {
    const { daemon } = await startScene(t);
    const random = new Random(seed);
    const model = new Model();
    const clients = await Promise.all(times(2, () => connectEditor(daemon)));
    const people = clients.map((client) => ({ client, undo: [], redo: [] }));
    const outcomes = new Set();

    for (let round = 0; round < rounds(800); round++) {
      const who = random.pick(people);
      const id = random.pick([...model.nodes.keys()]);
      const add = model.nodes.size < 6 ? 3 : 0;
      const cmd = random.weighted({ write: 6, add, remove: id === 1 ? 0 : 1, undo: 7, redo: 5 });
      if (cmd === 'undo' || cmd === 'redo') {
        const step = who[cmd].pop();
        const code = step ? (model.conflicts(step) ? 'conflict' : undefined) : 'not_found';
        const { error } = await who.client.request({ cmd });
        assert.equal(error?.code, code, `round ${round}: ${JSON.stringify({ cmd, kind: step?.kind, id: step?.id, error })}`);
        if (!code) who[cmd === 'undo' ? 'redo' : 'undo'].push(model.play(step));
        outcomes.add(`${step?.kind} ${code}`);
      } else {
        let change = { kind: 'remove', id };
        if (cmd === 'write') {
          change = { kind: cmd, id, field: random.pick(Object.keys(FIELDS)), value: 2 + random.below(2) };
          const { cmd: name, ...fields } = FIELDS[change.field][0](change.value);
          await who.client.call(name, { node: id, ...fields });
        } else if (cmd === 'add') {
          const node = await who.client.add({ parent: id });
          change = { kind: 'create', id: node, nodes: [[node, { parent: id, values: {} }]] };
        } else {
          await who.client.call('remove', { node: id });
        }
        who.undo.push(model.edit(who, change));
        who.redo = [];
      }
      await assertAgrees(who.client, model);
    }
    for (const kind of ['write', 'create', 'remove']) {
      assert.ok(outcomes.has(`${kind} undefined`), `no ${kind} was played back`);
    }
    assert.ok(outcomes.has('write conflict') && outcomes.has('remove conflict'));
  });
}

for (const seed of seeds(2)) {
  test(`three who took turns at any edit can go back and forth in turn (seed ${seed})`, async (t) => {
    const { daemon, client: witness } = await startScene(t);
    const random = new Random(seed);
    const clients = await Promise.all(times(3, () => connectEditor(daemon)));
    const editors = clients.map((client) => new Editor(client, random, { size: 12, isWild: true }));

    // `authors[n]` took the scene from `scenes[n]` to the next.
    const [scenes, authors] = [[await snapshot(witness)], []];
    let at = 0;
    const travel = async (to) => {
      while (at !== to) {
        await (to < at ? authors[--at].call('undo') : authors[at++].call('redo'));
        assert.deepEqual(await snapshot(witness), scenes[at], `at step ${at}`);
      }
    };
    for (let round = 0; round < rounds(150); round++) {
      const editor = random.pick(editors);
      const steps = await stepCount(editor.client);
      editor.adopt(scenes[at].nodes);
      await editor.edit();
      if ((await stepCount(editor.client)) === steps) continue;
      authors.splice(at, Infinity, editor.client);
      scenes.splice(++at, Infinity, await snapshot(witness));
      if (random.chance(0.1)) await travel(Math.max(0, at - random.below(6)));
    }
    const end = at;
    assert.ok(end > rounds(150) / 5, `only ${end} steps were made`);
    await travel(0);
    await travel(end);
  });
}

for (const seed of seeds(2)) {
  test(`a refused undo changes nothing, whatever two clients did (seed ${seed})`, async (t) => {
    const { daemon } = await startScene(t);
    const random = new Random(seed);
    const clients = await Promise.all(times(2, () => connectEditor(daemon)));
    const editors = clients.map((client) => new Editor(client, random, { size: 12, isWild: true }));
    const watcher = await daemon.subscribe({ space: 'local' });
    let refusals = 0;
    for (let round = 0; round < rounds(400); round++) {
      const editor = random.pick(editors);
      const before = await snapshot(editor.client);
      editor.adopt(before.nodes);
      if (random.chance(0.5)) {
        await editor.edit();
        continue;
      }
      const [there, back] = random.chance(0.7) ? ['undo', 'redo'] : ['redo', 'undo'];
      const { error } = await editor.client.request({ cmd: there });
      if (error) assert.match(error.code, /^(conflict|not_found)$/);
      refusals += error?.code === 'conflict';
      const isTakenBack = !error && random.chance(0.3);
      if (isTakenBack) await editor.client.call(back);
      if (error || isTakenBack) assert.deepEqual(await snapshot(editor.client), before);
      if (random.chance(0.2)) await assertInSync(watcher);
    }
    assert.ok(refusals > 0);
  });
}
