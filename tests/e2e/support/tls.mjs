// Certificates that are made on the spot, and daemons and clients that speak TLS.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import path from 'node:path';
import tls from 'node:tls';

import { Client } from './client.mjs';
import { startDaemon } from './daemon.mjs';
import { newFolder } from './storage.mjs';
import { connectWebSocket, fetchRaw } from './web.mjs';

export const openssl = (...args) => execFileSync('openssl', args, { stdio: 'pipe' });

/**
 * Gives the files `cert` and `key`, the `flags` that name them, and the certificate's text as `ca`.
 * It signs itself unless there is an `issuer`. `kind` is "ec", or such as "rsa:2048".
 */
export function makeCertificate(options = {}) {
  const { name = 'scened', hosts = 'DNS:localhost,IP:127.0.0.1', kind = 'ec', issuer } = options;
  const folder = newFolder();
  const [cert, key] = ['cert.pem', 'key.pem'].map((file) => path.join(folder, file));
  openssl(
    ...['req', '-x509', '-nodes', '-days', '2', '-out', cert, '-keyout', key, '-newkey', kind],
    ...(kind === 'ec' ? ['-pkeyopt', 'ec_paramgen_curve:P-256'] : []),
    ...(issuer ? ['-CA', issuer.cert, '-CAkey', issuer.key] : []),
    ...['-subj', `/CN=${name}`, '-addext', `subjectAltName=${hosts}`],
  );
  const flags = ['--tls-cert', cert, '--tls-key', key];
  return { cert, key, flags, ca: fs.readFileSync(cert, 'utf8') };
}

/** A socket whose handshake is done. `options` are those of node:tls, and need a `ca`. */
export async function connectTls(port, options) {
  const socket = tls.connect({ port, host: '127.0.0.1', allowHalfOpen: true, ...options });
  await once(socket, 'secureConnect');
  return socket.setNoDelay();
}

/** Ways to reach a daemon over TLS, as Daemon has them without. Each takes node:tls's options. */
export function secureAccess(t, daemon, ca) {
  const keep = (client) => (t.after(() => client.destroy()), daemon.check(client));
  return {
    connect: async (options) => keep(new Client(await connectTls(daemon.port, { ca, ...options }))),
    connectWebSocket: async (options) =>
      keep(await connectWebSocket(daemon.port, { ca, ...options }, 'wss')),
    fetch: (target, options) => fetchRaw(daemon.port, target, { ca, ...options }, https),
  };
}

export async function startSecure(t, flags = [], certificate = makeCertificate()) {
  const daemon = await startDaemon(t, [...certificate.flags, ...flags]);
  return { daemon, certificate, secure: secureAccess(t, daemon, certificate.ca) };
}
