// Comparing numbers, and just enough of three.js to say what a transform should be.
import assert from 'node:assert/strict';

import { Euler, Matrix4, Quaternion, Vector3 } from 'three';

export const QUARTER = Math.PI / 2;
export const IDENTITY = new Matrix4().toArray();
export const SHEARED = [1, 0, 0, 0, 0.5, 2, 0, 0, 0, 0.25, 1, 0, 7, 8, 9, 1];

export function assertClose(actual, expected, tolerance = 1e-5, what = 'the value') {
  const [got, wanted] = [[actual].flat(), [expected].flat()];
  const isClose = (value, i) => Number.isFinite(value) && Math.abs(value - wanted[i]) <= tolerance;
  if (got.length !== wanted.length || !got.every(isClose)) {
    assert.fail(`${what} is [${got}], which is not within ${tolerance} of [${wanted}]`);
  }
}

/** A quaternion and its negation are the same rotation. */
export function assertSameRotation(actual, expected, tolerance = 1e-5) {
  const sign = Math.sign(actual.reduce((sum, part, i) => sum + part * expected[i], 0)) || 1;
  const aligned = actual.map((part) => part * sign);
  assertClose(aligned, expected, tolerance, 'the rotation');
}

export const vector = (numbers) => new Vector3(...numbers);
export const matrix = (numbers) => new Matrix4().fromArray(numbers);
export const quaternion = (numbers) => new Quaternion(...numbers).normalize();
export const originOf = (numbers) => numbers.slice(12, 15);

/** The 12 numbers that a frame carries for a matrix of 16. */
export const twelveOf = (numbers) => numbers.filter((_, i) => i % 4 !== 3);

export function turn(axis, angle) {
  const direction = { x: [1, 0, 0], y: [0, 1, 0], z: [0, 0, 1] }[axis] ?? axis;
  return new Quaternion().setFromAxisAngle(vector(direction).normalize(), angle).toArray();
}

export function fromEuler(angles) {
  return new Quaternion().setFromEuler(new Euler(...angles, 'XYZ')).toArray();
}

export function multiplyRotations(...rotations) {
  return rotations
    .reduce((all, next) => all.multiply(quaternion(next)), new Quaternion())
    .toArray();
}

export function multiply(...matrices) {
  return matrices.reduce((all, next) => all.multiply(matrix(next)), new Matrix4()).toArray();
}

export function compose({ position = [0, 0, 0], rotation = [0, 0, 0, 1], scale = [1, 1, 1] }) {
  return new Matrix4().compose(vector(position), quaternion(rotation), vector(scale)).toArray();
}

/** The unit direction of a matrix's -Z axis. */
export function forwardOf(numbers) {
  return vector(numbers.slice(8, 11)).negate().normalize().toArray();
}

/** Base64 of little-endian numbers, as `setPoses` takes them. */
export function pack(Type, numbers) {
  return Buffer.from(Type.from(numbers.flat()).buffer).toString('base64');
}
