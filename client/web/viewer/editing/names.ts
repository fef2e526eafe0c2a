/** Gives names that are not taken, as "crate 2" after "crate", so that paths stay of use. */
export function nameGiver(taken: Iterable<{ name: string }>): (wanted: string) => string {
  const names = new Set(Array.from(taken, ({ name }) => name));
  const lastNumbers = new Map<string, number>();
  return (wanted) => {
    const stem = wanted.replace(/ \d{1,9}$/, '');
    let [name, number] = [wanted, lastNumbers.get(stem) ?? 1];
    while (name && names.has(name)) name = `${stem} ${++number}`;
    lastNumbers.set(stem, number);
    names.add(name);
    return name;
  };
}
