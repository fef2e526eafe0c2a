// Kills the daemon again and again while several clients edit and one watches.
import assert from 'node:assert/strict';
import test from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';

import { Random, rounds, seeds } from './support/random.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const EDITORS = 3;
const KEPT_CHILDREN = 5;

/** Works under a node of its own, in numbered batches. The number of the last tells the rest. */
class Editor {
  sent = 0;
  acknowledged = 0;
  #ids = new Map(); // By batch, the child that its reply named.

  constructor(name) {
    this.name = name;
  }

  setUp(client) {
    const children = [{ name: 'marker' }, { name: 'list' }];
    return client.add({ name: this.name, props: { batch: 0 }, children });
  }

  #commands(batch, run) {
    const home = `/${this.name}`;
    const oldest = { cmd: 'remove', node: `${home}/list/${batch - KEPT_CHILDREN}` };
    return [
      { cmd: 'add', parent: `${home}/list`, index: 0, name: `${batch}`, props: { run } },
      { cmd: 'setTransform', node: `${home}/marker`, position: [batch, 0, 0] },
      ...(batch > KEPT_CHILDREN ? [oldest] : []),
      { cmd: 'set', node: home, props: { batch } },
    ];
  }

  /** Edits until the connection is lost. */
  async edit(client, run) {
    for (;;) {
      const batch = ++this.sent;
      const request = { cmd: 'batch', commands: this.#commands(batch, run) };
      const reply = await client.request(request).catch(() => null);
      if (!reply) return;
      assert.ok(reply.ok, JSON.stringify(reply));
      this.acknowledged = batch;
      this.#ids.set(batch, reply.results[0].node);
    }
  }

  async check(client) {
    const [home, marker, , ...children] = await client.tree({ node: `/${this.name}` });
    const { batch } = home.props;
    assert.ok(batch >= this.acknowledged, `batch ${this.acknowledged} is lost`);
    assert.ok(batch <= this.sent);
    assert.equal(marker.position[0], batch);
    assert.deepEqual(
      children.map((child) => Number(child.name)),
      Array.from({ length: Math.min(batch, KEPT_CHILDREN) }, (_, i) => batch - i),
    );
    for (const { name, node } of children) assert.equal(node, this.#ids.get(Number(name)) ?? node);
    const lost = this.sent - batch;
    this.sent = this.acknowledged = batch;
    return lost;
  }
}

for (const seed of seeds(1)) {
  test(`SIGKILL loses no acknowledged edit, halves no batch, reuses no id (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const data = newFolder();
    const editors = Array.from({ length: EDITORS }, (_, i) => new Editor(`editor${i}`));
    const seen = new Map(); // What each id stood for in a frame.
    const kills = rounds(100);
    let lost = 0;

    for (let run = 0; ; run++) {
      const flags = ['--clock', 'real', '--frame-rate', '1000'];
      const { daemon, client } = await startStored(t, data, flags);
      if (run === 0) await client.add({ behaviors: { spin: {} } });
      for (const editor of editors) {
        if (run === 0) await editor.setUp(client);
        lost += await editor.check(client);
      }
      if (run === kills) break;

      const watcher = await daemon.subscribe();
      const clients = await Promise.all(editors.map(() => daemon.connect()));
      const work = editors.flatMap((editor, i) =>
        Array.from({ length: 1 + random.below(8) }, () => editor.edit(clients[i], run)),
      );
      await delay(random.between(0, 60));
      await daemon.crash();
      await Promise.all([...work, watcher.untilClosed()]);

      for (const { node, parent, name, props } of watcher.frames.flatMap((f) => f.added ?? [])) {
        const meaning = `${parent}/${name} from run ${props?.run}`;
        assert.equal(meaning, seen.get(node) ?? meaning, `id ${node} was given out twice`);
        seen.set(node, meaning);
      }
    }
    assert.ok(editors.every((editor) => editor.acknowledged > 0));
    assert.ok(lost > 0, 'no kill came while an edit was on its way');
    t.diagnostic(`${editors[0].acknowledged} batches an editor, ${seen.size} ids seen`);
  });
}
