// Data folders, and daemons on them that a test may kill or give a faulty disk.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import { Daemon } from './daemon.mjs';
import { repository } from './programs.mjs';

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'scened-storage-'));
process.on('exit', () => fs.rmSync(scratch, { recursive: true }));

export const newFolder = () => fs.mkdtempSync(path.join(scratch, 'folder-'));

/** A new data folder that holds a copy of a database file. */
export function folderFrom(file) {
  const data = newFolder();
  fs.copyFileSync(file, path.join(data, 'scened.db'));
  return data;
}

export function copyOf(data) {
  const copy = newFolder();
  fs.cpSync(data, copy, { recursive: true });
  return copy;
}

export const sqlite = (file, text) => execFileSync('sqlite3', [file, text], { encoding: 'utf8' }).trim();

export const fixtureFile = (...names) => path.join(repository, 'tests/fixtures', ...names);

/** The flags of the daemon that made a sample of the stored format. */
export const fixtureFlags = (fixture) => [
  ...['--scripts', fixtureFile(fixture, 'scripts'), '--assets', fixtureFile(fixture, 'assets')],
  ...['--tokens', fixtureFile(fixture, 'tokens.txt'), '--guests', 'viewer'],
];

/** Sends those of a sample's commands that need none of its flags. */
export async function runFixture(client, fixture) {
  const text = fs.readFileSync(fixtureFile(fixture, 'commands.jsonl'), 'utf8');
  for (const line of text.trim().split('\n')) assert.ok((await client.request(line)).ok, line);
}

/** Like startScene(). The daemon's `crash()` kills it, and excuses it from ending cleanly. */
export async function startStored(t, data, flags = [], spawnOptions = {}) {
  let isExcused = false;
  const owner = { after: (stop) => t.after(() => isExcused || stop()) };
  const clock = flags.includes('--clock') ? [] : ['--clock', 'manual'];
  const args = ['--listen', '127.0.0.1:0', '--data', data, ...clock, ...flags];
  const daemon = await Daemon.start(owner, 'scened', args, spawnOptions);
  daemon.crash = (signal = 'SIGKILL') => {
    isExcused = true;
    daemon.child.kill(signal);
    return daemon.ended();
  };
  return { daemon, client: await daemon.connect() };
}

/** The same, with a `disk` that takes the faults in faulty_disk.c. */
export async function startOnFaultyDisk(t, data, flags) {
  const library = path.join(scratch, 'faulty_disk.so');
  const source = path.join(repository, 'tests/e2e/support/faulty_disk.c');
  const options = ['-shared', '-fPIC', '-D_GNU_SOURCE', '-o', library];
  if (!fs.existsSync(library)) execFileSync('cc', [...options, source]);
  const faults = newFolder();
  const disk = {
    set: (fault) => fs.writeFileSync(path.join(faults, fault), ''),
    clear: (fault) => fs.rmSync(path.join(faults, fault), { force: true }),
    /** Once the daemon is dead, takes back what it wrote to the receipt and did not sync. */
    cutPower: () => fs.copyFileSync(path.join(faults, 'synced'), path.join(data, 'scened.receipt')),
  };
  t.after(() => fs.readdirSync(faults).forEach(disk.clear));
  const env = {
    ...process.env,
    LD_PRELOAD: library,
    DISK_FAULTS: faults,
    ASAN_OPTIONS: `${process.env.ASAN_OPTIONS ?? ''}:verify_asan_link_order=0`,
  };
  return { ...(await startStored(t, data, flags, { env })), disk };
}

/** All that a restart must bring back. */
export async function portrait(client) {
  const { tick, paused, camera } = await client.call('status');
  const detached = (await client.call('find', { detached: true })).nodes;
  const trees = await Promise.all([1, ...detached].map((node) => client.tree({ node })));
  return { tick, paused, camera, nodes: trees.flat() };
}
