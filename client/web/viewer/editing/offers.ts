// Sorts the files and folders that the user brings into the things to add, and the buffers and
// textures that those need.
import { isObject } from '../../src/support/json.js';
import { formatCount, quoted } from '../ui/format.js';

export const IMAGE = /\.(png|jpe?g|webp|avif|gif|bmp)$/i;
export const MODEL = /\.(glb|gltf)$/i;

const MAX_FILES = 10_000;
const MAX_ADDED = 200;
const GLB_HEADER_SIZE = 20;

export interface Offer {
  file: File;
  /** Its name, after those of the dropped folders that it is in. */
  path: string;
}

/** A file that a model names. */
export interface Companion {
  /** From the model's folder. It may begin with `../`. */
  path: string;
  isImage: boolean;
  /** The offers that fit best. It should be one. */
  candidates: Offer[];
}

export interface Item extends Offer {
  companions: Companion[];
}

export function offersOf(files: Iterable<File>): Offer[] {
  return Array.from(files, (file) => ({ file, path: file.webkitRelativePath || file.name }));
}

async function collect(entry: FileSystemEntry, offers: Offer[]): Promise<void> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) =>
      (entry as FileSystemFileEntry).file(resolve, reject),
    );
    if (offers.push({ file, path: entry.fullPath.slice(1) }) <= MAX_FILES) return;
    throw new Error(`a drop may have up to ${formatCount(MAX_FILES)} files`);
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const readSome = () =>
    new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
  for (let some = await readSome(); some.length; some = await readSome()) {
    for (const inner of some) if (!inner.name.startsWith('.')) await collect(inner, offers);
  }
}

/** Call it during the event, since the browser empties `transfer` afterwards. */
export async function offersIn(transfer: DataTransfer): Promise<Offer[]> {
  const sources = [...transfer.items].flatMap((item) => {
    const entry = item.webkitGetAsEntry();
    return (entry?.isDirectory ? entry : item.getAsFile()) ?? [];
  });
  const offers: Offer[] = [];
  for (const source of sources) {
    if (source instanceof File) offers.push(...offersOf([source]));
    else await collect(source, offers);
  }
  return offers;
}

/** Undefined for a broken file, whose fault the server will put better. */
async function readGltf(file: File): Promise<Record<string, unknown> | undefined> {
  try {
    const header = await file.slice(0, GLB_HEADER_SIZE).arrayBuffer();
    const isBinary = new TextDecoder().decode(header).startsWith('glTF');
    const end = isBinary && GLB_HEADER_SIZE + new DataView(header).getUint32(12, true);
    const json: unknown = JSON.parse(await (end ? file.slice(GLB_HEADER_SIZE, end) : file).text());
    return isObject(json) ? json : undefined;
  } catch {
    return undefined;
  }
}

/** Without `.`, and with `..` only at the start. */
export function normalizePath(path: string): string {
  const names: string[] = [];
  for (const name of path.split(/[/\\]/)) {
    if (name === '..' && names.length && names.at(-1) !== '..') names.pop();
    else if (name && name !== '.') names.push(name);
  }
  return names.join('/');
}

/** Undefined for data, and for an address that does not start from the model. */
function pathIn(entry: unknown): string | undefined {
  const uri = isObject(entry) ? entry.uri : undefined;
  if (typeof uri !== 'string' || /^([a-z][a-z\d+.-]*:|\/|$)/i.test(uri)) return undefined;
  try {
    return normalizePath(decodeURIComponent(uri));
  } catch {
    // Some exporters write a % as it is.
    return normalizePath(uri);
  }
}

/** The file at that very path, or else those whose paths end most like it, in any case. */
function candidatesFor(path: string, offers: Offer[]): Offer[] {
  const exact = offers.filter((offer) => offer.path.normalize() === path.normalize());
  if (exact.length) return exact.slice(0, 1);
  const fold = (text: string) => `/${text.normalize().toLowerCase()}`;
  for (const names = path.split('/'); names.length; names.shift()) {
    const ending = fold(names.join('/'));
    const alike = offers.filter((offer) => fold(offer.path).endsWith(ending));
    if (alike.length) return alike;
  }
  return [];
}

function companionsIn(gltf: Record<string, unknown>, model: Offer, offers: Offer[]): Companion[] {
  const pathsOf = (list: unknown) => [list].flat().flatMap((entry) => pathIn(entry) ?? []);
  const [buffers, images] = [new Set(pathsOf(gltf.buffers)), pathsOf(gltf.images)];
  return [...new Set([...buffers, ...images])].map((path) => ({
    path,
    isImage: !buffers.has(path),
    candidates: candidatesFor(normalizePath(`${model.path}/../${path}`), offers),
  }));
}

/**
 * What to add. A file that a model needs is no thing of its own. Of a folder only the models and
 * scene files count, or its images if the drop has none of those.
 */
export async function itemsAmong(offers: Offer[]): Promise<Item[]> {
  const isMain = ({ path }: Offer) => MODEL.test(path) || /\.scene\.json$/i.test(path);
  const checkCount = (count: number) => {
    if (count > MAX_ADDED) throw new Error(`a drop may add up to ${MAX_ADDED} things`);
  };
  const mains = offers.filter(isMain);
  checkCount(mains.length);
  const companions = new Map<Offer, Companion[]>();
  let hasBrokenModel = false;
  for (const model of mains.filter(({ path }) => MODEL.test(path))) {
    const gltf = await readGltf(model.file);
    if (gltf) companions.set(model, companionsIn(gltf, model, offers));
    else hasBrokenModel = true;
  }

  const needed = new Set([...companions.values()].flat().flatMap((it) => it.candidates));
  const chosen = offers.filter((offer) => {
    const { path } = offer;
    if (isMain(offer) || needed.has(offer)) return isMain(offer);
    if (path.includes('/')) return !mains.length && IMAGE.test(path);
    // There is no telling which files a broken model needs.
    return !(hasBrokenModel && (IMAGE.test(path) || /\.(bin|ktx2)$/i.test(path)));
  });
  checkCount(chosen.length);
  if (chosen.length) return chosen.map((it) => ({ ...it, companions: companions.get(it) ?? [] }));
  const folder = offers.length ? quoted(offers[0].path.split('/')[0]) : 'the folder';
  throw new Error(`${folder} has no model, scene file or image`);
}
