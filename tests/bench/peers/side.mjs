// The Node form of support/side.h.
import { createInterface } from 'node:readline';

export function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

/** Says `ready`, then answers each request with the handler that its first word names. */
export async function serve(ready, handlers) {
  console.log(JSON.stringify(ready));
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...numbers] = line.split(' ');
    console.log(JSON.stringify(await handlers[name](...numbers.map(Number))));
  }
  process.exit();
}
