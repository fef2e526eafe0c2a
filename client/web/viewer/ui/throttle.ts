/** Work takes at most one part in this many of the page's time. */
const SHARE = 8;

/**
 * Gives a function that asks for `work` to be done soon. Many asks make one run, and runs are at
 * least `gap` milliseconds apart. Slow work runs less often, so a large scene stays responsive.
 */
export function throttled(work: () => void, gap = 0): () => void {
  let isDue = false;
  let notBefore = 0;
  const run = () => {
    isDue = false;
    const start = performance.now();
    work();
    notBefore = start + Math.max(gap, (performance.now() - start) * SHARE);
  };
  return () => {
    if (!isDue) setTimeout(run, notBefore - performance.now());
    isDue = true;
  };
}
