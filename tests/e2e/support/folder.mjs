// A daemon with an assets folder of its own.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

import { startScene } from './daemon.mjs';

/** Serves a folder of `{name: contents}`. Names that begin with "../" lie beside it. */
export async function serveFolder(t, files, flags = []) {
  const top = fs.mkdtempSync(path.join(os.tmpdir(), 'scened-'));
  t.after(() => fs.rmSync(top, { recursive: true }));
  const inFolder = (name) => path.join(top, 'assets', name);
  for (const [name, contents] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(inFolder(name)), { recursive: true });
    fs.writeFileSync(inFolder(name), contents);
  }
  return { ...(await startScene(t, ['--assets', inFolder(''), ...flags])), inFolder };
}
