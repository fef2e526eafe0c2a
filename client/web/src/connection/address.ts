import { ScenedError } from '../support/error.js';
import { type Endpoint, isRaw } from './transport.js';

const DEFAULT_PORT = 7470;

const isSecure = ({ protocol }: URL) => protocol === 'tls:' || protocol === 'wss:';

/** `scheme` is for an address that has none. */
export function parseEndpoint(address: string | URL, scheme: string, ca?: string): Endpoint {
  const url = parseAddress(address, scheme);
  if (ca !== undefined && !isSecure(url)) {
    const message = `ca needs a tls, wss or https address, and "${String(address)}" is none`;
    throw new ScenedError('invalid_argument', message);
  }
  if (ca !== undefined && !String(ca).includes('CERTIFICATE-----')) {
    throw new ScenedError('invalid_argument', "ca must be certificates in PEM, not a file's name");
  }
  return { url, ca };
}

function parseAddress(address: string | URL, scheme: string): URL {
  const text = String(address);
  const isBare = !text.includes('://');
  let url;
  try {
    // Under ws:, a URL would drop port 80, and the default below would take its place.
    url = new URL(isBare ? `tcp://${text}` : text.replace(/^http/i, 'ws'));
  } catch (cause) {
    throw new ScenedError('invalid_argument', `"${text}" is not HOST:PORT or a URL`, { cause });
  }
  if (!['tcp:', 'tls:', 'ws:', 'wss:'].includes(url.protocol) || url.hostname === '') {
    const message = `"${text}" is not a tcp, tls, ws or http URL with a host`;
    throw new ScenedError('invalid_argument', message);
  }
  if (isRaw(url)) url.port ||= String(DEFAULT_PORT);
  if (isBare) url = new URL(`${scheme}://${url.host}${url.pathname}`);
  if (!isRaw(url) && url.pathname.endsWith('/')) url.pathname += 'ws';
  url.hash = '';
  return url;
}

/** Where the server at `url` serves a file of its assets, or that file within some content. */
export function assetUrl(url: URL, file: string, content?: string | null): string {
  const page = `${isSecure(url) ? 'https' : 'http'}://${url.host}${url.pathname}`;
  const folder = new URL(content ? `content/${encodeURIComponent(content)}/` : 'assets/', page).href;
  const { href } = new URL(folder + file.split('/').map(encodeURIComponent).join('/'));
  if (href.startsWith(folder)) return href;
  throw new ScenedError('forbidden', `"${file}" leads outside the assets`);
}
