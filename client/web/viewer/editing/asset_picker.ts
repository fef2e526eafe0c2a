import type { AssetInfo } from '../../src/index.js';
import type { Context } from '../context.js';
import { showDialog } from '../ui/dialog.js';
import { element, setText } from '../ui/dom.js';
import { formatBytes, formatCount, plain } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { button } from '../ui/shortcuts.js';
import { addAsset, IMPORTED_TYPES, importFiles } from './import.js';
import type { Site } from './operations.js';

const MAX_LISTED = 200;

/** Lets the user choose a file in the server's assets, or upload one, to add at `site`. */
export async function pickAsset(context: Context, site: Site): Promise<void> {
  const listing = await context.edits.run('List the assets', () => context.client.assets());
  if (!listing) return;
  const usable = listing.files.filter(({ kind }) => kind !== 'other' && kind !== 'buffer');

  const labels = { placeholder: 'Search files', 'aria-label': 'Search files' };
  const search = element('input', { type: 'search', autofocus: '', ...labels });
  const list = element('div', { class: 'files' });
  const note = element('p');
  const chooser = element('input', { type: 'file', multiple: '', accept: IMPORTED_TYPES });
  const upload = button({ title: 'Upload', run: () => chooser.click() }, 'upload', 'Upload…');
  upload.hidden = !listing.maxUpload;
  chooser.hidden = true;
  const dialog = showDialog(
    'Assets',
    element('label', { class: 'search' }, icon('search'), search),
    list,
    element('footer', {}, note, upload, chooser),
  );

  const rowFor = (asset: AssetInfo) => {
    const run = () => {
      dialog.close();
      void addAsset(context, asset, site);
    };
    const row = button(
      { title: asset.file, run },
      asset.kind === 'image' ? 'sprite' : 'model',
      asset.file,
    );
    row.append(element('small', {}, formatBytes(asset.size)));
    return row;
  };
  const show = () => {
    const wanted = plain(search.value.trim());
    const found = usable.filter(({ file }) => plain(file).includes(wanted));
    list.replaceChildren(...found.slice(0, MAX_LISTED).map(rowFor));
    const count = found.length === 1 ? '1 file' : `${formatCount(found.length)} files`;
    setText(note, found.length > MAX_LISTED ? `The first ${MAX_LISTED} of ${count}` : count);
  };
  search.oninput = show;
  chooser.onchange = () => {
    void importFiles(context, [...(chooser.files ?? [])], site);
    dialog.close();
  };
  show();
}
