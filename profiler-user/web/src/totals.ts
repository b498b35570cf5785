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
  const rows = profile.functions.map((_, id) => ({ id, self: 0, total: 0, change: 0, selfChange: 0 }));
  // Recursion counts once.
  const counted = new Int32Array(rows.length).fill(-1);
  items.stack.forEach((stack, item) => {
    const [amount, change] = [items.amount[item], items.amount[item] - items.before[item]];
    for (let at = start[stack + 1] - 1; at >= start[stack]; at--) {
      const row = rows[profile.lines.function[lines[at]]];
      if (at === start[stack + 1] - 1)
        [row.self, row.selfChange] = [row.self + amount, row.selfChange + change];
      if (counted[row.id] !== item) [row.total, row.change] = [row.total + amount, row.change + change];
      counted[row.id] = item;
    }
  });
  return rows.filter((row) => counted[row.id] >= 0);
}

/** Each is the hottest first: functions for the first two, and line numbers for the last. */
export function surroundings(profile: Profile, { start, lines }: Stacks, items: Items, id: number) {
  const totals = [0, 1, 2].map(() => new Map<number, number>());
  const functionAt = (at: number) => profile.lines.function[lines[at]];
  items.stack.forEach((stack, item) => {
    let seen: Set<number>[] | undefined;
    for (let at = start[stack]; at < start[stack + 1]; at++) {
      if (functionAt(at) !== id) continue;
      seen ??= totals.map(() => new Set());
      if (at > start[stack]) seen[0].add(functionAt(at - 1));
      if (at + 1 < start[stack + 1]) seen[1].add(functionAt(at + 1));
      seen[2].add(profile.lines.number[lines[at]]);
    }
    seen?.forEach((keys, kind) => {
      for (const key of keys) totals[kind].set(key, (totals[kind].get(key) ?? 0) + items.amount[item]);
    });
  });
  const [callers, callees, hotLines] = totals.map((found) => [...found].sort((a, b) => b[1] - a[1]));
  return { callers, callees, hotLines: hotLines.filter(([number]) => number > 0) };
}
