// Our side of the E workloads.

export const subscribeLine = (options) => JSON.stringify({ cmd: 'subscribe', ...options });

/** The rows of a stream that was kept in `file`, which must have had at least so many frames. */
export async function replay(lab, file, leastFrames) {
  const { frames, rows } = (await lab.program('replay', file)).ready;
  if (frames < leastFrames) throw new Error(`${frames} frames came, and ${leastFrames} were due`);
  return rows;
}

/** A side whose result is a list of rows for each subscriber that is checked. */
export async function startEncoder(lab, subscriptions, isChecked = () => true) {
  const files = subscriptions.map((_, k) => (isChecked(k) ? lab.temporaryPath() : ''));
  const args = subscriptions.flatMap((options, k) => [subscribeLine(options), files[k]]);
  const child = await lab.program('encode', ...args);
  let framesDue = 0;
  return {
    pid: child.pid,
    run(first, count) {
      framesDue += (count * (subscriptions[0].rate ?? 60)) / 60;
      return child.run(first, count);
    },
    async result() {
      await child.result();
      return Promise.all(files.filter(Boolean).map((file) => replay(lab, file, framesDue)));
    },
  };
}

export const oneSubscriber = (options) => async (lab) => {
  const side = await startEncoder(lab, [options]);
  return { ...side, result: async () => (await side.result())[0] };
};

/** A quarter of a degree, which is what binary frames promise. */
export const BINARY_TOLERANCE = 0.0044;
