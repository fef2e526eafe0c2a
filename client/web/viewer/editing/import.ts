// Brings files into the scene: from the server's assets, or from the user's machine by way of them.
import {
  type AssetInfo,
  type Client,
  type NodeId,
  type Requests,
  ScenedError,
  type StepFields,
} from '../../src/index.js';
import { isObject, parseExactly } from '../../src/support/json.js';
import type { Context } from '../context.js';
import { element } from '../ui/dom.js';
import { quoted } from '../ui/format.js';
import { freeName, type Site } from './operations.js';

export const IMPORTED_TYPES = '.glb,.gltf,.bin,.json,.png,.jpg,.jpeg,.webp,.avif,.gif,.bmp,.ktx2';

const IMAGE = /\.(png|jpe?g|webp|avif|gif|bmp)$/i;
const MAX_NAMES_TRIED = 100;

const baseOf = (path: string) => path.slice(path.lastIndexOf('/') + 1);
const stemOf = (path: string) => baseOf(path).replace(/(\.scene)?\.[^.]*$/i, '');

/** `source` is a file in the assets, or a scene document. */
async function place(
  context: Context,
  source: Requests['load'],
  stem: string,
  site: Site,
  step: StepFields,
): Promise<NodeId> {
  const { client } = context;
  const { position } = site;
  const fields = { name: freeName(context, site, stem), parent: site.parent?.id, ...step };
  if (source.file && IMAGE.test(source.file)) {
    const props = { image: source.file };
    return (await client.add({ type: 'sprite', props, position, ...fields })).node;
  }
  const { node, warnings } = await client.load({ ...source, ...fields });
  if (warnings) {
    const more = warnings.length > 1 ? ` (and ${warnings.length - 1} more)` : '';
    context.notices.flash(`${quoted(stem)} was added with a warning: ${warnings[0]}${more}.`, 'bad');
  }
  if (position) await client.setTransform({ node, position, teleport: true, ...step });
  return node;
}

export async function addAsset(context: Context, { file }: AssetInfo, site: Site): Promise<void> {
  const node = await context.edits.run(`Add ${quoted(baseOf(file))}`, (step) =>
    place(context, { file }, stemOf(file), site, step),
  );
  if (node) context.selection.selectIds([node]);
}

// ---- From the user's machine

async function readJson(file: File): Promise<object> {
  const value: unknown = await file
    .text()
    .then(parseExactly)
    .catch(String);
  if (isObject(value)) return value;
  throw new Error('it does not hold a JSON object');
}

/** The files that a .gltf refers to, by their paths from it, out of those that came with it. */
async function companionsOf(model: File, offered: File[]): Promise<Map<string, File>> {
  const found = new Map<string, File>();
  if (!/\.gltf$/i.test(model.name)) return found;
  const { buffers, images } = (await readJson(model)) as Record<string, unknown>;
  for (const entry of [buffers, images].flat()) {
    if (!isObject(entry) || typeof entry.uri !== 'string' || /^data:/i.test(entry.uri)) continue;
    const path = decodeURIComponent(entry.uri).replace(/^\.\//, '');
    const file = offered.find(({ name }) => name.normalize() === baseOf(path).normalize());
    if (!file) throw new Error(`it needs ${quoted(baseOf(path))}, so bring them together`);
    found.set(path, file);
  }
  return found;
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

/** Uploads those that are not there already. False if another file has one of the paths. */
async function store({ client, notices }: Context, files: [string, File][]): Promise<boolean> {
  const states = await Promise.all(files.map(([path, file]) => compare(client, path, file)));
  if (states.includes('different')) return false;
  for (const [path, file] of files.filter((_, i) => states[i] === 'missing')) {
    const topic = `upload ${path}`;
    const onProgress = (sent: number) =>
      notices.set(
        topic,
        `Uploading ${quoted(file.name)}… ${Math.floor((100 * sent) / file.size)}%`,
      );
    try {
      await client.uploadFile(path, file, { onProgress });
    } catch (error) {
      if (error instanceof ScenedError && error.code === 'conflict') return false;
      throw error;
    } finally {
      notices.set(topic, undefined);
    }
  }
  return true;
}

/** Gives the file's path in the assets. One with companions gets a folder of its own. */
async function upload(context: Context, file: File, companions: Map<string, File>) {
  const stem = stemOf(file.name);
  for (let number = 1; number <= MAX_NAMES_TRIED; number++) {
    const name = number === 1 ? stem : `${stem} ${number}`;
    const path = companions.size ? `${name}/${file.name}` : name + file.name.slice(stem.length);
    const beside = [...companions].map(([to, it]): [string, File] => [`${name}/${to}`, it]);
    if (await store(context, [...beside, [path, file]])) return path;
  }
  throw new Error(`the assets have ${MAX_NAMES_TRIED} other files of that name`);
}

/** Each model, scene or image is one step of undo. Undo leaves the file in the assets. */
export async function importFiles(context: Context, files: File[], site: Site): Promise<void> {
  const hasGltf = files.some(({ name }) => /\.gltf$/i.test(name));
  const chosen = hasGltf ? files.filter(({ name }) => /\.(gltf|glb|json)$/i.test(name)) : files;
  const added: NodeId[] = [];
  for (const file of chosen) {
    const node = await context.edits.run(`Add ${quoted(file.name)}`, async (step) => {
      const isDocument = /\.json$/i.test(file.name);
      if (!isDocument && !/\.(glb|gltf)$/i.test(file.name) && !IMAGE.test(file.name)) {
        throw new Error('it is not a .glb, a .gltf, a .scene.json or an image');
      }
      const source = isDocument
        ? { document: await readJson(file) }
        : { file: await upload(context, file, await companionsOf(file, files)) };
      return place(context, source, stemOf(file.name), site, step);
    });
    if (node) added.push(node);
  }
  if (added.length) context.selection.selectIds(added);
}

/** Takes the files that are dropped anywhere on the page. */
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
    if (!hasFiles(event)) return;
    event.preventDefault();
    void importFiles(context, [...(event.dataTransfer?.files ?? [])], siteAt(event));
  });
}
