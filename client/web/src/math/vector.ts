/** A vector whose methods work in place, so that a frame's arithmetic leaves no garbage. */
export class Vector {
  x = 0;
  y = 0;
  z = 0;

  set(x: number, y: number, z: number): this {
    this.x = x;
    this.y = y;
    this.z = z;
    return this;
  }

  read(numbers: readonly number[], at: number): this {
    return this.set(numbers[at], numbers[at + 1], numbers[at + 2]);
  }

  scale(factor: number): this {
    return this.set(this.x * factor, this.y * factor, this.z * factor);
  }

  dot(other: Vector): number {
    return this.x * other.x + this.y * other.y + this.z * other.z;
  }

  setCross(a: Vector, b: Vector): this {
    return this.set(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
  }

  /** Takes away the part that lies along `unit`, which has length 1 or 0. */
  reject(unit: Vector): this {
    const part = this.dot(unit);
    return this.set(this.x - unit.x * part, this.y - unit.y * part, this.z - unit.z * part);
  }

  /** Scales it to length 1, however long or short it is. False if it has no direction. */
  normalize(): boolean {
    const squared = this.dot(this);
    // Math.hypot is slow, and needed only where the squares overflow or vanish.
    const length =
      squared > 1e-200 && squared < 1e200 ? Math.sqrt(squared) : Math.hypot(this.x, this.y, this.z);
    if (!(length > 0 && length < Infinity)) {
      this.set(0, 0, 0);
      return false;
    }
    this.set(this.x / length, this.y / length, this.z / length);
    return true;
  }
}
