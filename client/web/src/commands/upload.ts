// Sends a file in the parts that the `upload` command takes.
import type { UploadReply } from './replies.js';
import type { Requests } from './requests.js';

/** In base64, still a message that a server short of memory accepts. */
const PART_SIZE = 128 * 1024;
const PARTS_IN_FLIGHT = 16;

/** What is needed of a `Blob` or a `File`. */
export interface BlobLike {
  readonly size: number;
  slice(start: number, end: number): { arrayBuffer(): Promise<ArrayBuffer> };
}

export interface UploadOptions {
  /** Called as the server takes each part. */
  onProgress?: (received: number, size: number) => void;
}

export async function uploadInParts(
  send: (part: Requests['upload']) => Promise<UploadReply>,
  file: string,
  contents: Uint8Array | BlobLike,
  { onProgress }: UploadOptions,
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
    const sent = send({ file, size, offset, data }).then((it) => onProgress?.(it.received, size));
    // After a refusal the later parts fail too, and only the first cause is worth telling.
    sent.catch(() => {});
    inFlight.push(sent);
    if (offset === 0 || inFlight.length === PARTS_IN_FLIGHT) await inFlight.shift();
    offset = end;
  } while (offset < size);
  for (const sent of inFlight) await sent;
}
