// Finds and runs the built programs. SCENED_BIN names their folder.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

export const repository = fileURLToPath(new URL('../../..', import.meta.url));
export const binFolder = path.resolve(process.env.SCENED_BIN ?? path.join(repository, 'build/bin'));

// Only a hung program lives this long. Killing it turns the hang into a failure.
const LIFETIME_MS = 120_000;
const SANITIZER_REPORT = /Sanitizer|runtime error:/;

/** A running program. `name` is a file in SCENED_BIN, or an absolute path. */
export class Program extends EventEmitter {
  stdout = '';
  stderr = '';
  hasEnded = false;

  constructor(name, args = [], { lifetimeMs = LIFETIME_MS, ...spawnOptions } = {}) {
    super();
    this.child = spawn(path.resolve(binFolder, name), args.map(String), spawnOptions);
    const watchdog = setTimeout(() => this.child.kill('SIGKILL'), lifetimeMs).unref();
    for (const stream of ['stdout', 'stderr']) {
      this.child[stream].setEncoding('utf8').on('data', (text) => {
        this[stream] += text;
        this.emit('progress');
      });
    }
    this.child.on('error', (error) => (this.stderr += error.message));
    this.child.stdin.on('error', () => {}); // It may exit without reading its input.
    this.closed = new Promise((resolve) => {
      this.child.on('close', (code, signal) => {
        clearTimeout(watchdog);
        this.hasEnded = true;
        this.emit('progress');
        resolve({ code, signal });
      });
    });
  }

  /** Waits until the output matches, and gives the match. */
  async printed(pattern, stream = 'stdout') {
    while (!pattern.test(this[stream])) {
      assert.ok(
        !this.hasEnded,
        `it ended without printing ${pattern}\n${this.stdout}${this.stderr}`,
      );
      await once(this, 'progress');
    }
    return this[stream].match(pattern);
  }

  /** Waits for the end, and gives {code, signal, stdout, stderr}. A sanitizer report throws. */
  async ended() {
    const status = await this.closed;
    assert.ok(!SANITIZER_REPORT.test(this.stderr), this.stderr);
    return { ...status, stdout: this.stdout, stderr: this.stderr };
  }
}

/** Runs a program to its end, with `input` on its standard input. */
export function run(name, args = [], { input = '', ...spawnOptions } = {}) {
  const program = new Program(name, args, spawnOptions);
  program.child.stdin.end(input);
  return program.ended();
}
