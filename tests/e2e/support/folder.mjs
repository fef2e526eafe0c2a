// A daemon with an assets folder of its own.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import { startScene } from './daemon.mjs';

/**
 * Serves a folder of `{name: contents}`. Names that begin with "../" lie beside it. `flags` is a
 * list, or a function that is given `inFolder` and gives one.
 */
export async function serveFolder(t, files, flags = []) {
  const top = fs.mkdtempSync(path.join(os.tmpdir(), 'scened-'));
  const inFolder = (name) => path.join(top, 'assets', name);
  for (const [name, contents] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(inFolder(name)), { recursive: true });
    fs.writeFileSync(inFolder(name), contents);
  }
  const more = Array.isArray(flags) ? flags : flags(inFolder);
  try {
    return { ...(await startScene(t, ['--assets', inFolder(''), ...more])), inFolder };
  } finally {
    // Hooks run in order, so the daemon has stopped by then.
    t.after(() => fs.rmSync(top, { recursive: true }));
  }
}
