// Brings loaded models up to date with their files. The user always sees a dry run first.
import type { ReimportReply, ReplicaNode } from '../../src/index.js';
import { holdsFile } from '../../src/three/joints.js';
import type { Context } from '../context.js';
import { allOrNone } from '../editing/edits.js';
import { sourceOf } from '../prefabs/links.js';
import { element } from '../ui/dom.js';
import { describe, quoted } from '../ui/format.js';
import { ask, countedList } from '../ui/forms.js';

type Conflict = ReimportReply['conflicts'][number];

const REASONS: Record<Conflict['reason'], string> = {
  edited: 'changed on both sides',
  removedInFile: 'gone from the file, but worked on here',
  removedHere: 'changed in the file, but deleted here',
  ambiguous: 'no longer to be told from other objects in the file',
};

function explain({ path, reason, fields }: Conflict): string {
  return `${path}: ${fields?.length ? `${fields.join(', ')} ` : ''}${REASONS[reason]}`;
}

/** The loaded models that these nodes are, or are parts of. An instance gets its news from its source. */
export function modelsAround({ replica }: Context, nodes: readonly ReplicaNode[]): ReplicaNode[] {
  const found = nodes.flatMap((node) => {
    let at: ReplicaNode | null | undefined = node;
    while (at && !holdsFile(at)) at = 'gltfNode' in at.props ? at.parent : null;
    while (at && sourceOf(at)) at = replica.get(sourceOf(at) ?? 0);
    return at ?? [];
  });
  return [...new Set(found)];
}

/** All the loaded models in the scene that came from a file. */
export function modelsFrom({ replica }: Context, file: string): ReplicaNode[] {
  return [...replica.walk()].filter(
    (node) => holdsFile(node) && node.props.asset === file && !sourceOf(node),
  );
}

/** The path of a file of that name from which a model was loaded. That of a selected one wins. */
export function fileInSceneCalled(context: Context, name: string): string | undefined {
  const models = [...modelsAround(context, context.selection.nodes), ...context.replica.walk()];
  return models
    .filter(holdsFile)
    .map(({ props }) => props.asset as string)
    .find((path) => `/${path.normalize()}`.endsWith(`/${name.normalize()}`));
}

/** `replaced` are the paths that would get new content. */
export function askToReplace(context: Context, path: string, replaced: string[]) {
  const words = [
    `${describe(modelsFrom(context, path))} came from ${quoted(path)}, and this file differs from that.`,
    'Replacing changes the file on the server for good. Models keep what they show until they ' +
      'are reimported, and you will see what that changes first.',
  ];
  const lines = words.map((it) => element('p', {}, it));
  const list = countedList('Files to replace', replaced.length > 1 ? replaced : []);
  return ask('A newer file', [...lines, list], [
    'Add as a new model',
    'Replace and reimport',
  ] as const);
}

function report(runs: ReimportReply[]): HTMLElement[] {
  const all = (list: 'added' | 'removed' | 'changed') => runs.flatMap((run) => run[list]);
  const conflicts = runs.flatMap((run) => run.conflicts.map(explain));
  return [
    countedList('Conflicts, where the work done here stays', conflicts, 'warning'),
    countedList('Removed', all('removed'), 'bad'),
    countedList('Added', all('added'), 'good'),
    countedList('Changed', all('changed')),
    countedList(
      'Warnings',
      runs.flatMap(({ warnings }) => warnings ?? []),
      'warning',
    ),
  ];
}

/** One step of undo. Gives whether the models were reimported. */
export async function reimport(context: Context, models: ReplicaNode[]): Promise<boolean> {
  const { client, edits, notices } = context;
  const what = describe(models);
  const runs = await edits.run(`Reimport ${what}`, () =>
    Promise.all(models.map(({ id }) => client.reimport({ node: id, dryRun: true }))),
  );
  if (!runs) return false;
  const lists = report(runs);
  const files = [...new Set(models.map(({ props }) => quoted(props.asset as string)))].join(', ');
  const summary = lists.every(({ hidden }) => hidden)
    ? `No node of ${what} would change. Its materials and clips may.`
    : `This is what ${files} would do to ${what}. Nothing has changed yet.`;
  if (!(await ask('Reimport', [element('p', {}, summary), ...lists], ['Reimport']))) return false;
  const isDone = await edits.run(`Reimport ${what}`, (step) =>
    allOrNone(client, step, async () => {
      for (const { id } of models) await client.reimport({ node: id, ...step });
      return true;
    }),
  );
  if (isDone) notices.flash(`Reimported ${what}.`);
  return isDone ?? false;
}
