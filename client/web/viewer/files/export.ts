// Saves the scene or the selection as a file on the user's machine.
import type { ReplicaNode } from '../../src/index.js';
import type { Context } from '../context.js';
import { element } from '../ui/dom.js';
import { describe, formatBytes, quoted } from '../ui/format.js';
import { ask, countedList, optionGroup } from '../ui/forms.js';
import { glbFile, sceneFile } from './formats.js';

/** The browser reads a download some time after the click. */
const DOWNLOAD_SECONDS = 60;

const FORMATS = {
  '.glb': { format: 'gltf', pack: glbFile, detail: 'With meshes and materials, for Blender' },
  '.scene.json': { format: 'scene', pack: sceneFile, detail: 'With every field, for scened' },
} as const;

type Ending = keyof typeof FORMATS;

function download(name: string, contents: Blob): void {
  const href = URL.createObjectURL(contents);
  element('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_SECONDS * 1000);
}

/** Without `tops`, it is the whole scene. */
async function save(context: Context, tops: ReplicaNode[], ending: Ending): Promise<void> {
  const { client, edits, notices } = context;
  const { format, pack } = FORMATS[ending];
  const name = ((tops.length === 1 && tops[0].name) || client.server.scene) + ending;
  const ids = tops.map(({ id }) => id);
  const which = ids.length > 1 ? { nodes: ids } : { node: ids.at(0) };
  notices.set('export', `Exporting ${quoted(name)}…`);
  const made = await edits.run(`Export ${quoted(name)}`, async () => {
    const { document, warnings = [] } = await client.export({ ...which, format });
    return { file: await pack(document), warnings };
  });
  notices.set('export', undefined);
  if (!made) return;
  download(name, made.file);
  const outcome = `Exported ${quoted(name)}, ${formatBytes(made.file.size)}.`;
  if (!made.warnings.length) return notices.flash(outcome);
  const summary = element('p', {}, `${outcome} Some things could not go into the file.`);
  await ask('Export', [summary, countedList('Warnings', made.warnings, 'warning')], []);
}

/** Asks what to export and in which format, and then does it. */
export async function showExport(context: Context): Promise<void> {
  const { tops } = context.selection;
  const selected = tops.length ? describe(tops) : 'Nothing is selected';
  const parts = [
    { value: 'scene', title: 'Whole scene', detail: quoted(context.client.server.scene ?? '') },
    { value: 'selection', title: 'Selection', detail: selected, isDisabled: !tops.length },
  ];
  const formats = Object.entries(FORMATS).map(([value, { detail }]) => ({
    value,
    title: value,
    detail,
  }));
  const form = element(
    'form',
    {},
    optionGroup('What', parts, tops.length ? 'selection' : 'scene'),
    optionGroup('Format', formats, '.glb'),
  );
  if (!(await ask('Export', [form], ['Export']))) return;
  const chosen = new FormData(form);
  await save(context, chosen.get('What') === 'scene' ? [] : tops, chosen.get('Format') as Ending);
}
