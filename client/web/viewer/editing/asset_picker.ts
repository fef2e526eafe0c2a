import type { Context } from '../context.js';
import { showDialog } from '../ui/dialog.js';
import { element } from '../ui/dom.js';
import { formatBytes } from '../ui/format.js';
import { SearchList } from '../ui/search_list.js';
import { button } from '../ui/shortcuts.js';
import { addAsset, IMPORTED_TYPES, importFiles } from './import.js';
import { offersOf } from './offers.js';
import type { Site } from './operations.js';

/** Lets the user choose a file in the server's assets, or upload one, to add at `site`. */
export async function pickAsset(context: Context, site: Site): Promise<void> {
  const listing = await context.edits.run('List the assets', () => context.client.assets());
  if (!listing) return;
  const usable = listing.files.filter(({ kind }) => kind !== 'other' && kind !== 'buffer');
  const list = new SearchList(
    'file',
    usable.map((asset) => ({
      title: asset.file,
      icon: asset.kind === 'image' ? 'sprite' : 'model',
      detail: formatBytes(asset.size),
      run() {
        dialog.close();
        void addAsset(context, asset, site);
      },
    })),
  );
  const chooser = element('input', { type: 'file', multiple: '', accept: IMPORTED_TYPES });
  const upload = button({ title: 'Upload', run: () => chooser.click() }, 'upload', 'Upload…');
  upload.hidden = !listing.maxUpload;
  chooser.hidden = true;
  chooser.onchange = () => {
    void importFiles(context, offersOf(chooser.files ?? []), site);
    dialog.close();
  };
  const footer = element('footer', {}, list.count, upload, chooser);
  const dialog = showDialog('Assets', list.element, footer);
}
