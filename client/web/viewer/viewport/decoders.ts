// The decoders for compressed glTF files. They are served beside the page, and fetched on first use.
import type { WebGLRenderer } from 'three';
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

export function decodersFor(renderer: WebGLRenderer): (loader: GLTFLoader) => void {
  const draco = new DRACOLoader().setDecoderPath(HERE);
  const ktx2 = new ConfinedKtx2Loader().setTranscoderPath(HERE).detectSupport(renderer);
  return (loader) =>
    loader.setDRACOLoader(draco).setKTX2Loader(ktx2).setMeshoptDecoder(MeshoptDecoder);
}
