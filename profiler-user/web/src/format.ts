import type { Measure, Thread } from "./data";

export function amount(value: number, measure: Measure): string {
  if (measure === "memory") return `${(value / 2 ** 20).toFixed(1)} MiB`;
  return `${value.toFixed(Math.abs(value) < 100 ? 3 : 1)} s`;
}

export function signed(value: number, measure: Measure): string {
  return `${value < 0 ? "−" : "+"}${amount(Math.abs(value), measure)}`;
}

export function percent(part: number, whole: number): string {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

export function threadName(thread: Thread): string {
  return [thread.place, thread.name, thread.tid].filter((part) => part !== "").join(" ");
}
