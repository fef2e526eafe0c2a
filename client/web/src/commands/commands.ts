// The methods that are not generated: those whose reply depends on what is asked, and `uploadFile`.
import PlainCommands from './generated.js';
import type {
  BatchCommand,
  BatchReply,
  CommandName,
  GetReply,
  NodeField,
  Requests,
  StepFields,
  TreeReply,
  UploadReply,
} from './types.js';

/** In base64, still a message that a server short of memory accepts. */
const PART_SIZE = 128 * 1024;
const PARTS_IN_FLIGHT = 16;

/** What is needed of a `Blob` or a `File`. */
export interface BlobLike {
  readonly size: number;
  slice(start: number, end: number): { arrayBuffer(): Promise<ArrayBuffer> };
}

export interface UploadOptions {
  /** Lets it take the place of a file. Nodes keep the content that they have, until `reimport`. */
  replace?: boolean;
  /** Called as the server takes each part. */
  onProgress?: (received: number, size: number) => void;
}

/**
 * The server's commands. Each takes the fields of its request, and gives its reply or rejects with
 * a `ScenedError`. They run in the order of the calls, so there is no need to await each one.
 */
export abstract class Commands extends PlainCommands {
  #lastUpload: Promise<unknown> = Promise.resolve();

  #call<Reply>(command: CommandName, fields?: object): Promise<Reply> {
    return this.call(command, fields) as Promise<Reply>;
  }

  /** Reads one node: all of it, or only `fields`. */
  get<Field extends NodeField = NodeField>(
    fields: Omit<Requests['get'], 'fields'> & { fields?: readonly Field[] },
  ): Promise<GetReply<Field>> {
    return this.#call('get', fields);
  }

  /** Reads a subtree as it is at one moment. */
  tree<Field extends NodeField = NodeField>(
    fields?: Omit<Requests['tree'], 'fields'> & { fields?: readonly Field[] },
  ): Promise<TreeReply<Field>> {
    return this.#call('tree', fields);
  }

  /** Runs several commands, all or none. After a refusal, the error's `index` says which it was. */
  batch<const List extends readonly BatchCommand[]>(
    fields: StepFields & { commands: List },
  ): Promise<BatchReply<List>> {
    return this.#call('batch', fields);
  }

  /**
   * Puts a model or an image into the server's assets, as `file`. Files go one after another, and
   * other commands pass between their parts, so await this before you `load` it.
   */
  uploadFile(
    file: string,
    contents: Uint8Array | BlobLike,
    options: UploadOptions = {},
  ): Promise<void> {
    const start = () => uploadInParts((part) => this.upload(part), file, contents, options);
    return (this.#lastUpload = this.#lastUpload.then(start, start));
  }
}

async function uploadInParts(
  send: (part: Requests['upload']) => Promise<UploadReply>,
  file: string,
  contents: Uint8Array | BlobLike,
  { replace, onProgress }: UploadOptions,
): Promise<void> {
  const size = 'size' in contents ? contents.size : contents.length;
  const inFlight: Promise<void>[] = [];
  let offset = 0;
  do {
    const end = offset + PART_SIZE;
    const data =
      'size' in contents
        ? new Uint8Array(await contents.slice(offset, end).arrayBuffer())
        : contents.subarray(offset, end);
    const part = { file, size, offset, data, ...(replace && { replace }) };
    const sent = send(part).then((it) => onProgress?.(it.received, size));
    // After a refusal the later parts fail too, and only the first cause is worth telling.
    sent.catch(() => {});
    inFlight.push(sent);
    if (offset === 0 || inFlight.length === PARTS_IN_FLIGHT) await inFlight.shift();
    offset = end;
  } while (offset < size);
  for (const sent of inFlight) await sent;
}
