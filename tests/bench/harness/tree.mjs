// The sides of the P workloads. `moving` is "all" or "some".

export function scened(moving, { nodes = 100_000, reparents = 0, calls = 'poses' } = {}) {
  return (lab) => lab.program('tree', nodes, moving, reparents, calls);
}

export function bare(moving, { nodes = 100_000, reparents = 0 } = {}) {
  return (lab) => lab.program('tree_bare', nodes, moving, reparents);
}

export function three(moving, { nodes = 100_000 } = {}) {
  return (lab) => lab.peer('three', nodes, moving);
}

/** A workload that sets the cost of a node in a harder scene beside its cost in the usual one. */
export function harderScene(moving, scene, what) {
  return {
    ticks: moving === 'all' ? 5 : 500,
    // Floats gather error along the chains that random reparents make, hundreds of nodes long.
    tolerance: scene.reparents ? 0.01 : 0.0001,
    sides: { scened: scened(moving, scene), bare: bare(moving, scene), usual: scened(moving) },
    agree: [['scened', 'bare']],
    figures: [
      { what, key: 'cpuPerNode', peer: 'usual', within: 2.5 },
      { what, key: 'cpuPerNode', peer: 'bare' },
    ],
  };
}
