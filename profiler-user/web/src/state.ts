// What the reader has chosen. It lives in the URL, so a link shows the same view.

import { useEffect, useState } from "preact/hooks";
import type { Measure, Profile } from "./data";

export type Column = "name" | "self" | "total" | "change";

export interface View {
  measure: Measure;
  /** Indices; none means all. */
  threads: number[];
  phase: string;
  /** The phase to compare with. */
  baseline: string;
  /** In seconds, from and to. */
  range: [number, number] | null;
  search: string;
  /** The names from the root to the frame that fills the graph. */
  zoom: string[];
  inverted: boolean;
  byThread: boolean;
  own: boolean;
  idle: boolean;
  sort: Column;
  /** The function whose details are open, as its module and name. */
  details: string;
}

export type Change = (change: Partial<View>) => void;

function usual(profile: Profile): View {
  const [baseline, phase] = profile.comparison ?? ["", ""];
  return {
    measure: profile.measures.includes("wall") ? "wall" : "cpu",
    threads: [],
    phase,
    baseline,
    range: null,
    search: "",
    zoom: [],
    inverted: false,
    byThread: false,
    own: false,
    idle: false,
    sort: baseline ? "change" : "self",
    details: "",
  };
}

function fromUrl(profile: Profile): View {
  const view: Record<string, unknown> = { ...usual(profile) };
  const kind = (value: unknown) => (value === null || Array.isArray(value) ? "list" : typeof value);
  for (const [name, text] of new URLSearchParams(location.hash.slice(1))) {
    try {
      const value: unknown = typeof view[name] === "string" ? text : JSON.parse(text);
      if (Object.hasOwn(view, name) && value !== null && kind(value) === kind(view[name])) view[name] = value;
    } catch {
      // A damaged part of a link leaves the usual choice.
    }
  }
  return view as unknown as View;
}

function toUrl(view: View, profile: Profile): string {
  const defaults: Record<string, unknown> = { ...usual(profile) };
  const chosen = Object.entries(view).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(defaults[name]),
  );
  const text = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
  return `#${new URLSearchParams(chosen.map(([name, value]) => [name, text(value)]))}`;
}

export function useView(profile: Profile): [View, Change] {
  const [view, setView] = useState(() => fromUrl(profile));
  useEffect(() => {
    const follow = () => setView(fromUrl(profile));
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, [profile]);
  const change: Change = (part) => {
    const next = { ...view, ...part };
    // Back undoes a choice, and not each letter of a search.
    history["search" in part ? "replaceState" : "pushState"](null, "", toUrl(next, profile));
    setView(next);
  };
  return [view, change];
}
