// Adds up the selected stacks by function, caller, callee and line.

import type { Profile } from "./data";
import type { Items, Stacks } from "./select";

export interface Row {
  id: number;
  self: number;
  total: number;
  /** Of the total, against the phase that is compared with. */
  change: number;
  selfChange: number;
}

export function functionRows(profile: Profile, { start, lines }: Stacks, items: Items): Row[] {
  const count = profile.functions.length;
  const [self, total, change, selfChange] = [0, 1, 2, 3].map(() => new Float64Array(count));
  // Recursion counts once.
  const counted = new Int32Array(count).fill(-1);
  items.stack.forEach((stack, item) => {
    const amount = items.amount[item];
    const growth = amount - items.before[item];
    for (let at = start[stack]; at < start[stack + 1]; at++) {
      const id = profile.lines.function[lines[at]];
      if (at === start[stack + 1] - 1) {
        self[id] += amount;
        selfChange[id] += growth;
      }
      if (counted[id] === item) continue;
      counted[id] = item;
      total[id] += amount;
      change[id] += growth;
    }
  });
  const row = (id: number) => ({
    id,
    self: self[id],
    total: total[id],
    change: change[id],
    selfChange: selfChange[id],
  });
  return [...counted.keys()].filter((id) => counted[id] >= 0).map(row);
}

/** Adds each item at most once to a key. */
class Sums {
  private entries = new Map<number, { item: number; amount: number }>();

  add(key: number, item: number, amount: number) {
    const entry = this.entries.get(key);
    if (!entry) this.entries.set(key, { item, amount });
    else if (entry.item !== item) {
      entry.item = item;
      entry.amount += amount;
    }
  }

  hottest(): [number, number][] {
    return [...this.entries]
      .map(([key, { amount }]): [number, number] => [key, amount])
      .sort((a, b) => b[1] - a[1]);
  }
}

/** Each is the hottest first: functions for the first two, and line numbers for the last. */
export function surroundings(profile: Profile, { start, lines }: Stacks, items: Items, id: number) {
  const [callers, callees, hotLines] = [new Sums(), new Sums(), new Sums()];
  const functionAt = (at: number) => profile.lines.function[lines[at]];
  items.stack.forEach((stack, item) => {
    const amount = items.amount[item];
    for (let at = start[stack]; at < start[stack + 1]; at++) {
      if (functionAt(at) !== id) continue;
      if (at > start[stack]) callers.add(functionAt(at - 1), item, amount);
      if (at + 1 < start[stack + 1]) callees.add(functionAt(at + 1), item, amount);
      hotLines.add(profile.lines.number[lines[at]], item, amount);
    }
  });
  return {
    callers: callers.hottest(),
    callees: callees.hottest(),
    hotLines: hotLines.hottest().filter(([number]) => number > 0),
  };
}
