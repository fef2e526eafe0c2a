// A figure is one line of the table:
//   what    its label
//   side    whose measurement it is; "scened" by default
//   key     which measurement; "cpu" by default
//   unit    "seconds" (the default), "bytes", "count" or "percent"
//   peer    another side to set it beside
// and at most one target:
//   faster  the peer's value divided by ours is at least this
//   within  ours divided by the peer's is at most this
//   atMost  our value itself is at most this

const SCALES = {
  seconds: [[1, ' s'], [1e-3, ' ms'], [1e-6, ' µs'], [1e-9, ' ns']],
  bytes: [[2 ** 30, ' GiB'], [2 ** 20, ' MiB'], [2 ** 10, ' KiB'], [1, ' B']],
  count: [[1, '']],
  percent: [[1, '%']],
};

export const HEADINGS = ['Workload', 'Measure', 'scened', 'Beside', 'Ratio', 'Target', 'Holds'];

const rounded = (value) => Number(value.toPrecision(3)).toLocaleString('en-US');

function amount(value, unit) {
  if (!Number.isFinite(value)) throw new Error(`a side measured ${value} ${unit}`);
  const [scale, suffix] = SCALES[unit].find(([least]) => value >= least) ?? SCALES[unit].at(-1);
  return rounded(value / scale) + suffix;
}

function judge({ faster, within, atMost }, ours, theirs, unit) {
  if (faster) return [`${faster}× less`, theirs / ours >= faster];
  if (within) return [`within ${within}×`, ours / theirs <= within];
  if (atMost !== undefined) return [`at most ${amount(atMost, unit)}`, ours <= atMost];
  return ['', undefined];
}

function ratio(ours, theirs) {
  if (ours === 0 || theirs === 0) return '';
  return ours < theirs ? `${rounded(theirs / ours)}× less` : `${rounded(ours / theirs)}× as much`;
}

/** The lines of the table for one workload. A side that was not run leaves its cells empty. */
export function tableLines(name, figures, measured) {
  const lines = figures.flatMap((figure) => {
    const { what, side = 'scened', key = 'cpu', unit = 'seconds', peer } = figure;
    const ours = measured[side]?.[key];
    const theirs = measured[peer]?.[key];
    const [hasOurs, hasPeer] = [side in measured, peer in measured];
    if (!hasOurs && !hasPeer) return [];

    const isJudged = hasOurs && (hasPeer || figure.atMost !== undefined);
    const [target, holds] = isJudged ? judge(figure, ours, theirs, unit) : [''];
    const cells = [
      name,
      what,
      hasOurs ? amount(ours, unit) : '',
      hasPeer ? `${peer} ${amount(theirs, unit)}` : '',
      hasOurs && hasPeer ? ratio(ours, theirs) : '',
      target,
      { true: 'yes', false: 'NO' }[holds] ?? '',
    ];
    return [{ holds, cells }];
  });
  // Figures that differ only in a peer that was not run would repeat each other.
  return [...new Map(lines.map((line) => [String(line.cells), line])).values()];
}

export function plainLine(cells) {
  const widths = [13, 40, 9, 24, 14, 15, 0];
  return cells.map((cell, i) => cell.padEnd(widths[i])).join(' ').trimEnd();
}

export const markdownLine = (cells) => `| ${cells.join(' | ')} |`;
