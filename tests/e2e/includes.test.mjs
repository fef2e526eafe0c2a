// The check that scripts/lint runs on the order of includes.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';

import { newFolder } from './support/storage.mjs';

const CHECK = fileURLToPath(new URL('../../scripts/check_includes.py', import.meta.url));

for (const [file, header, fault] of [
  ['server/service/a.c', '"server/store/store.h"', null],
  ['server/scene/a.c', '"server/scene/secret.h"', null],
  ['server/store/a.h', '"server/service/stage.h"', /a\.h:2: server\/service\/stage\.h is above server\/store/],
  ['protocol/support/a.c', '<protocol/lines.h>', /is above/],
  ['server/store/a.c', '"server/store/../net/server.h"', /not a path from the project's root/],
  ['server/store/a.c', '"store.h"', /not a path from the project's root/],
  ['client/replica/a.c', '"server/base/job.h"', /out of reach/],
  ['server/stream/a.c', '"server/scene/secret.h"', /private to server\/scene/],
  ['server/stream/a.c', '"server/scene/nodes.h" // nodes->ids[node]', /arrays of nodes are private/],
  ['server/web/a.c', '<uv.h>', /only for server\/net/],
  ['server/novel/a.c', '<stdio.h>', /in no layer/],
]) {
  test(`${file} ${fault ? 'may not' : 'may'} include ${header}`, () => {
    const cwd = newFolder();
    fs.mkdirSync(path.join(cwd, path.dirname(file)), { recursive: true });
    fs.writeFileSync(path.join(cwd, file), `// A file.\n#include ${header}\n`);
    const { status, stdout } = spawnSync(CHECK, { cwd, encoding: 'utf8' });
    assert.equal(status, fault ? 1 : 0);
    assert.match(stdout, fault ?? /^includes: 1 files\n$/);
  });
}
