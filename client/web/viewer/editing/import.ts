// Brings files into the scene: from the server's assets, or from the user's machine by way of them.
import {
  type AssetInfo,
  type Client,
  type NodeId,
  type Requests,
  ScenedError,
} from '../../src/index.js';
import { messageOf } from '../../src/support/error.js';
import { isObject, parseExactly } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { askToReplace, fileInSceneCalled, modelsFrom, reimport } from '../files/reimport.js';
import { element } from '../ui/dom.js';
import { listed, quoted } from '../ui/format.js';
import { allOrNone, type Step } from './edits.js';
import {
  type Companion,
  IMAGE,
  type Item,
  itemsAmong,
  MODEL,
  normalizePath,
  type Offer,
  offersIn,
} from './offers.js';
import { freeName, positionAt, type Site } from './operations.js';

export const IMPORTED_TYPES = '.glb,.gltf,.bin,.json,.png,.jpg,.jpeg,.webp,.avif,.gif,.bmp,.ktx2';

const MAX_NAMES_TRIED = 100;
/** Half the height of a sprite, so that it stands on the floor. */
const SPRITE_CLEARANCE = 0.5;

const baseOf = (path: string) => path.slice(path.lastIndexOf('/') + 1);
const stemOf = (path: string) => baseOf(path).replace(/(\.scene)?\.[^.]*$/i, '');

/** `source` is a file in the assets, or a scene document. */
async function place(
  context: Context,
  source: Requests['load'],
  stem: string,
  site: Site,
  step: Step,
): Promise<{ node: NodeId; warnings?: string[] }> {
  const { client } = context;
  const fields = { name: freeName(context, site, stem), parent: site.parent?.id, ...step };
  if (source.file && IMAGE.test(source.file)) {
    const [props, position] = [{ image: source.file }, positionAt(site, SPRITE_CLEARANCE)];
    return client.add({ type: 'sprite', props, position, ...fields });
  }
  const { node, warnings } = await client.load({ ...source, ...fields });
  const { position } = site;
  const move = () => client.setTransform({ node, position, teleport: true, ...step });
  if (position) await allOrNone(client, step, move);
  return { node, warnings };
}

function describeWarnings(name: string, warnings: string[] = []): string[] {
  return warnings.map((warning) => `${quoted(name)} was added with a warning: ${warning}.`);
}

export async function addAsset(context: Context, { file }: AssetInfo, site: Site): Promise<void> {
  const added = await context.edits.run(`Add ${quoted(baseOf(file))}`, (step) =>
    place(context, { file }, stemOf(file), site, step),
  );
  if (!added) return;
  context.selection.selectIds([added.node]);
  if (added.warnings) context.notices.complain(describeWarnings(baseOf(file), added.warnings));
}

// ---- From the user's machine

async function readJson(file: File): Promise<object> {
  const value: unknown = await file.text().then(parseExactly).catch(String);
  if (isObject(value)) return value;
  throw new Error('it does not hold a JSON object');
}

const namesOf = (companions: Companion[]) => listed(companions.map(({ path }) => baseOf(path)));

/** The files that came for a model, by their paths from it. It can do without its images. */
function filesFor(companions: Companion[]): Map<string, File> {
  const unclear = companions.filter(({ candidates }) => candidates.length > 1);
  if (unclear.length)
    throw new Error(`it needs ${namesOf(unclear)}, and several files could be that`);
  const missing = companions.filter(({ candidates }) => !candidates.length);
  if (missing.some(({ isImage }) => !isImage)) {
    throw new Error(`it needs ${namesOf(missing)}, so bring them together`);
  }
  return new Map(
    companions.flatMap(({ path, candidates }) =>
      candidates.map(({ file }) => [path, file] as const),
    ),
  );
}

async function compare(client: Client, path: string, file: File) {
  const url = client.assetUrl(path);
  const headers = client.assetHeaders;
  const head = await fetch(url, { method: 'HEAD', headers });
  if (!head.ok) return 'missing';
  if (Number(head.headers.get('content-length')) !== file.size) return 'different';
  const [theirs, ours] = await Promise.all(
    [await fetch(url, { headers }), file].map(async (it) => new Uint8Array(await it.arrayBuffer())),
  );
  return ours.every((byte, i) => byte === theirs[i]) ? 'same' : 'different';
}

type Upload = [path: string, file: File];

async function send({ client, notices }: Context, [path, file]: Upload, replace?: boolean) {
  const topic = `upload ${path}`;
  const onProgress = (sent: number) =>
    notices.set(topic, `Uploading ${quoted(file.name)}… ${Math.floor((100 * sent) / file.size)}%`);
  try {
    await client.uploadFile(path, file, { onProgress, replace });
  } finally {
    notices.set(topic, undefined);
  }
}

/** Uploads those that are not there already. False if another file has one of the paths. */
async function store(context: Context, files: Upload[]): Promise<boolean> {
  const states = await Promise.all(files.map((it) => compare(context.client, ...it)));
  if (states.includes('different')) return false;
  try {
    for (const each of files.filter((_, i) => states[i] === 'missing')) await send(context, each);
  } catch (error) {
    if (error instanceof ScenedError && error.code === 'conflict') return false;
    throw error;
  }
  return true;
}

/** The companions go where a model at `path` looks for them. It goes last, when they are there. */
function uploadsAt(path: string, file: File, companions: Map<string, File>): Upload[] {
  const folder = path.slice(0, -baseOf(path).length);
  const beside = [...companions].map(([to, it]): Upload => [normalizePath(folder + to), it]);
  return [...beside, [path, file]];
}

/** Gives the file's path in the assets. One with companions gets a folder of its own. */
async function upload(context: Context, file: File, companions: Map<string, File>) {
  const stem = stemOf(file.name);
  // It lies deep enough in that folder for each `../` of theirs to stay inside.
  const depth = Math.max(
    0,
    ...[...companions.keys()].map((to) => to.split('/').lastIndexOf('..') + 1),
  );
  for (let number = 1; number <= MAX_NAMES_TRIED; number++) {
    const name = number === 1 ? stem : `${stem} ${number}`;
    const folder = `${name}/${'model/'.repeat(depth)}`;
    const path = companions.size ? folder + file.name : name + file.name.slice(stem.length);
    if (await store(context, uploadsAt(path, file, companions))) return path;
  }
  throw new Error(`the assets have ${MAX_NAMES_TRIED} other files of that name`);
}

async function importItem(context: Context, { file, companions }: Item, site: Site, step: Step) {
  const stem = stemOf(file.name);
  if (/\.json$/i.test(file.name)) {
    return place(context, { document: await readJson(file) }, stem, site, step);
  }
  if (!MODEL.test(file.name) && !IMAGE.test(file.name)) {
    throw new Error('it is not a .glb, a .gltf, a .scene.json or an image');
  }
  const path = await upload(context, file, filesFor(companions));
  const { node, warnings } = await place(context, { file: path }, stem, site, step);
  // An image that did not come may be in the assets already, which only the server knows.
  const missing = companions.filter(({ candidates }) => !candidates.length);
  const advise = (warning: string) => {
    const meant = missing.filter((it) => warning.includes(it.path));
    return meant.length ? `it needs ${namesOf(meant)}, so bring them together` : warning;
  };
  return { node, warnings: warnings?.map(advise) };
}

/**
 * If a model in the scene came from a file of this name with other content, it offers to replace
 * that and reimport. Gives whether the item is still to be added as a new model.
 */
async function offerToReplace(
  context: Context,
  { file, companions }: Item,
  report: (complaint: string) => void,
): Promise<boolean> {
  const path = MODEL.test(file.name) ? fileInSceneCalled(context, file.name) : undefined;
  if (path === undefined) return true;
  const check = async () => {
    const all = uploadsAt(path, file, filesFor(companions));
    const states = await Promise.all(all.map((it) => compare(context.client, ...it)));
    return all.filter((_, i) => states[i] !== 'same');
  };
  // If this fails, so will adding it, which then says why.
  const changed = await check().catch(() => []);
  if (!changed.length) return true;
  const answer = await askToReplace(
    context,
    path,
    changed.map(([to]) => to),
  );
  if (answer !== 'Replace and reimport') return answer !== undefined;
  const replace = async () => {
    for (const each of changed) await send(context, each, true);
    return true;
  };
  if (await context.edits.run(`Replace ${quoted(path)}`, replace, report)) {
    await reimport(context, modelsFrom(context, path));
  }
  return false;
}

/** Each model, scene or image is one step of undo. Undo leaves the file in the assets. */
export async function importFiles(
  context: Context,
  offers: Offer[] | Promise<Offer[]>,
  site: Site,
): Promise<void> {
  const { edits, notices, selection } = context;
  const [added, complaints]: [NodeId[], string[]] = [[], []];
  const report = (...texts: string[]) => {
    complaints.push(...texts);
    notices.complain(complaints);
  };
  report();
  let items: Item[];
  try {
    items = await itemsAmong(await offers);
  } catch (error) {
    return report(`Cannot add that: ${messageOf(error)}.`);
  }
  for (const item of items) {
    const { name } = item.file;
    if (!(await offerToReplace(context, item, report))) continue;
    const add = (step: Step) => importItem(context, item, site, step);
    const done = await edits.run(`Add ${quoted(name)}`, add, report);
    if (done) added.push(done.node);
    report(...describeWarnings(name, done?.warnings));
  }
  if (added.length) selection.selectIds(added);
}

/** Takes the files and folders that are dropped anywhere on the page. */
export function acceptDrops(context: Context, siteAt: (event: MouseEvent) => Site): void {
  const hint = element('div', { class: 'drop-hint', hidden: '' }, 'Drop to add it to the scene');
  document.body.append(hint);
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes('Files');
  addEventListener('dragover', (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    hint.hidden = !context.people.isEditor;
  });
  addEventListener('dragleave', ({ relatedTarget }) => (hint.hidden ||= !relatedTarget));
  addEventListener('drop', (event) => {
    hint.hidden = true;
    if (!event.dataTransfer || !hasFiles(event)) return;
    event.preventDefault();
    void importFiles(context, offersIn(event.dataTransfer), siteAt(event));
  });
}
