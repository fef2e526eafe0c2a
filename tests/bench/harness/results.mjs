// A result is a list of rows, each a node's number and then the axes and origin of its world matrix.
import { Matrix4, Quaternion, Vector3 } from 'three';

export const rowFromMatrix = (node, matrix) => [node, ...matrix.filter((_, i) => i % 4 !== 3)];

export function rowFromPose(node, position, rotation) {
  const matrix = new Matrix4().makeRotationFromQuaternion(new Quaternion(...rotation));
  return rowFromMatrix(node, matrix.setPosition(new Vector3(...position)).elements);
}

/** Throws unless two sides, each `{name, rows}`, list the same nodes in the same places. */
export function checkSame(a, b, tolerance) {
  if (a.rows.length === 0 || a.rows.length !== b.rows.length) {
    throw new Error(`${a.name} has ${a.rows.length} nodes, and ${b.name} has ${b.rows.length}`);
  }
  a.rows.forEach((row, i) => {
    const other = b.rows[i];
    if (!row.every((value, k) => Math.abs(value - other[k]) <= tolerance)) {
      throw new Error(`the results differ\n  ${a.name}: ${row}\n  ${b.name}: ${other}`);
    }
  });
}
