// Reads /metrics.
import assert from 'node:assert/strict';

export const bearer = (token) => ({ headers: { Authorization: `Bearer ${token}` } });

/** The samples, by their names as written but without the prefix: 'errors_total{code="cycle"}'. */
export async function scrape(server, options) {
  const { status, text } = await server.fetch('/metrics', options);
  assert.equal(status, 200, text);
  const lines = text.split('\n').filter((line) => line && !line.startsWith('#'));
  const samples = lines.map((line) => line.match(/^scened_([^]*) (\S+)$/));
  return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}

export const breaches = (samples, limit) => samples[`limit_breaches_total{limit="${limit}"}`];
