// The frames of the flame graph. A frame's children are worked out when it is first wide enough to show.

import { CATEGORIES, type Profile } from "./data";
import { threadName } from "./format";
import type { Items, Stacks } from "./select";

export interface Frame {
  name: string;
  /** -1 for the root and for a thread. */
  function: number;
  parent: Frame | null;
  depth: number;
  amount: number;
  before: number;
  /** The one that has most of the amount. */
  category: number;
  items: number[];
  children?: Frame[];
}

export class Frames {
  readonly root: Frame;

  constructor(
    private profile: Profile,
    private stacks: Stacks,
    private items: Items,
    private shape: { inverted: boolean; byThread: boolean },
  ) {
    this.root = this.frame("all", -1, null, [...items.stack.keys()]);
  }

  children(frame: Frame): Frame[] {
    frame.children ??= this.divide(frame);
    return frame.children;
  }

  /** The deepest frame on a path of names. */
  find(path: string[]): Frame {
    let frame = this.root;
    for (const name of path) {
      const child = this.children(frame).find((found) => found.name === name);
      if (!child) break;
      frame = child;
    }
    return frame;
  }

  private divide(frame: Frame): Frame[] {
    const { profile, items, shape } = this;
    const { start, lines } = this.stacks;
    const level = frame.depth - Number(shape.byThread);
    const groups = new Map<number, number[]>();
    for (const item of frame.items) {
      const first = start[items.stack[item]];
      const end = start[items.stack[item] + 1];
      if (level >= end - first) continue;
      const line = lines[shape.inverted ? end - 1 - level : first + level];
      const key = level < 0 ? items.thread[item] : profile.lines.function[line];
      const group = groups.get(key);
      if (group) group.push(item);
      else groups.set(key, [item]);
    }
    const child = ([key, group]: [number, number[]]) =>
      level < 0
        ? this.frame(threadName(profile.threads[key]), -1, frame, group)
        : this.frame(profile.functions[key].name, key, frame, group);
    return [...groups].map(child).sort((a, b) => b.amount - a.amount);
  }

  private frame(name: string, id: number, parent: Frame | null, members: number[]): Frame {
    const byCategory = new Float64Array(CATEGORIES.length);
    let [amount, before] = [0, 0];
    for (const item of members) {
      amount += this.items.amount[item];
      before += this.items.before[item];
      byCategory[this.profile.stacks.category[this.items.stack[item]]] += this.items.amount[item];
    }
    const category = byCategory.indexOf(Math.max(...byCategory));
    return {
      name,
      function: id,
      parent,
      depth: parent ? parent.depth + 1 : 0,
      amount,
      before,
      category,
      items: members,
    };
  }
}

export function pathTo(frame: Frame): string[] {
  const path = [];
  for (let step = frame; step.parent; step = step.parent) path.unshift(step.name);
  return path;
}
