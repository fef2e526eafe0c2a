import { ScenedError } from './error.js';

/** Gives `value` if it is a number in that range, and throws `invalid_argument` if not. */
export function inRange(name: string, value: number, least: number, most = Infinity): number {
  if (typeof value === 'number' && value >= least && value <= most) return value;
  const range = most < Number.MAX_VALUE ? `from ${least} to ${most}` : `from ${least}`;
  throw new ScenedError('invalid_argument', `${name} must be a number ${range}, not ${value}`);
}
