// The decoders for compressed glTF files. They are served beside the page, and fetched on first use.
import { LoadingManager, type WebGLRenderer } from 'three';
import { MeshoptDecoder } from 'three/addons/libs/meshopt_decoder.module.js';
import { DRACOLoader } from 'three/addons/loaders/DRACOLoader.js';
import type { GLTFLoader } from 'three/addons/loaders/GLTFLoader.js';
import { KTX2Loader } from 'three/addons/loaders/KTX2Loader.js';

const HERE = new URL('.', import.meta.url).href;

/** Starts the transcoder through ktx2_worker.ts, which says why. */
class ConfinedKtx2Loader extends KTX2Loader {
  #started: Promise<void> | undefined;

  override init(): Promise<void> {
    return (this.#started ??= super.init().then(() => {
      this.workerSourceURL = `${HERE}ktx2_worker.js#${this.workerSourceURL}`;
    }));
  }
}

/** A decoder never asks for its code a second time, so one that has failed to get it is replaced. */
export function decodersFor(renderer: WebGLRenderer): (loader: GLTFLoader) => void {
  const make = () => {
    const users: WeakRef<GLTFLoader>[] = [];
    const manager = new LoadingManager(undefined, undefined, (url) => {
      if (!url.startsWith(HERE) || /^(assets|content)\//.test(url.slice(HERE.length))) return;
      current = undefined;
      for (const user of users.splice(0)) user.deref()?.manager.itemError(url);
    });
    const draco = new DRACOLoader(manager).setDecoderPath(HERE);
    const ktx2 = new ConfinedKtx2Loader(manager).setTranscoderPath(HERE).detectSupport(renderer);
    return { users, draco, ktx2 };
  };
  let current: ReturnType<typeof make> | undefined;
  return (loader) => {
    const { users, draco, ktx2 } = (current ??= make());
    users.push(new WeakRef(loader));
    loader.setDRACOLoader(draco).setKTX2Loader(ktx2).setMeshoptDecoder(MeshoptDecoder);
  };
}
