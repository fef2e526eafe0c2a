// Holds every reply and event that a test client receives to the schema that `help` gives.
import assert from 'node:assert/strict';

import Ajv from 'ajv/dist/2020.js';

import { Client } from './client.mjs';
import { Program } from './programs.mjs';

async function askForHelp() {
  const server = new Program('scened', ['--listen', '127.0.0.1:0']);
  try {
    const [, port] = await server.printed(/listening on \S+:(\d+)\n/);
    const client = await Client.connect(Number(port));
    return await client.call('help', { schema: true }).finally(() => client.destroy());
  } finally {
    server.child.kill();
    await server.closed;
  }
}

export const help = await askForHelp();

const ajv = new Ajv({ strict: true, validateSchema: false }).addSchema(help.schema, 'scened');

/** What is wrong with a value as a definition of the schema, or null. */
export function faultOf(definition, value) {
  const validate = ajv.getSchema(`scened#/$defs/${definition}`);
  if (!validate) return `the schema has no ${definition}`;
  return validate(value) ? null : `${definition}: ${JSON.stringify(validate.errors)}`;
}

/** The server took the request, so the schema must allow that too. */
function faultOfSuccess(request, reply) {
  const results = request.cmd === 'batch' ? request.commands : [];
  return (
    faultOf(`${request.cmd}Request`, request) ??
    faultOf(`${request.cmd}Reply`, reply) ??
    results.map((each, i) => faultOf(`${each.cmd}Reply`, reply.results[i])).find(Boolean)
  );
}

function parse(line) {
  try {
    return JSON.parse(line) ?? {};
  } catch {
    return {};
  }
}

/** Watches one connection. Replies come in the order of the requests, which tells what each is. */
export class Conversation {
  #partial = [];
  #asked = []; // The requests that are sure of a reply.
  #answered = 0;
  #quiet = 0; // Requests that get a reply only if they fail.
  #doubt = 0; // The failures that may have been theirs, by which #answered may be too high.

  sent(bytes) {
    this.#partial.push(Buffer.from(bytes));
    if (!this.#partial.at(-1).includes(10)) return;
    const text = Buffer.concat(this.#partial.splice(0));
    const end = text.lastIndexOf(10) + 1;
    for (const line of text.toString('utf8', 0, end).split('\n')) this.#note(line);
    this.#partial.push(text.subarray(end));
  }

  #note(line) {
    if (!line.trim()) return;
    const request = parse(line.trim());
    if (request.quiet === true) this.#quiet++;
    else this.#asked.push(request);
  }

  received(message) {
    const fault = 'event' in message ? faultOf(`${message.event}Event`, message) : this.#faultOfReply(message);
    if (fault) assert.fail(`${fault} in ${JSON.stringify(message).slice(0, 1000)}`);
  }

  #faultOfReply(reply) {
    const first = this.#answered++ - this.#doubt;
    if (!reply.ok) {
      if (this.#doubt < this.#quiet) this.#doubt++;
      else delete this.#asked[first];
      return faultOf('Failure', reply);
    }
    // A last line needs no end.
    if (first === this.#asked.length) this.#note(String(Buffer.concat(this.#partial.splice(0))));
    if (first >= this.#asked.length) {
      // The test has written to the socket itself, so this may answer anything.
      this.#answered--;
      return help.commands.some(({ name }) => !faultOf(`${name}Reply`, reply)) ? null : 'no reply';
    }
    const faults = this.#asked.slice(first, this.#answered).map((each) => faultOfSuccess(each, reply));
    delete this.#asked[first];
    return faults.every(Boolean) ? faults[0] : null;
  }
}
