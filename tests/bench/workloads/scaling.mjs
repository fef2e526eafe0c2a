// The program checks its own results. Quadratic work would cost 100 times as much.
const SHAPES = ['wide', 'deep'];
const STAGES = ['add', 'move', 'reparent', 'remove'];

export default {
  ticks: (side) => (SHAPES.includes(side) ? 1 : 10),
  sides: Object.fromEntries(
    SHAPES.flatMap((shape) => [
      [shape, (lab) => lab.program('scaling', 100_000, shape)],
      [`${shape}/10`, (lab) => lab.program('scaling', 10_000, shape)],
    ]),
  ),
  agree: [],
  figures: SHAPES.flatMap((shape) =>
    STAGES.map((stage) => ({
      what: `100,000 nodes, ${shape}: ${stage}`,
      side: shape,
      key: stage,
      peer: `${shape}/10`,
      within: 15,
    })),
  ),
};
