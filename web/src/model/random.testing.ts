// Made-up input for tests. The seed is fixed, so a failure comes back on every run.

export class Random {
  private seed = 1;

  below = (limit: number): number => {
    this.seed = (this.seed * 48_271) % 2_147_483_647;
    return this.seed % limit;
  };

  pick = <Item>(items: readonly Item[]): Item => items[this.below(items.length)] as Item;

  /** At least one. */
  some = <Item>(most: number, make: () => Item): Item[] => Array.from({ length: 1 + this.below(most) }, make);

  text = (most: number, words: readonly string[]): string => this.some(most, () => this.pick(words)).join("");
}
