// What the two drawn views share.

import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

export const FONT = "12px system-ui, sans-serif";

/** The width of an element. A change of the colour scheme counts as a change of it too. */
export function useSurface(element: RefObject<HTMLElement | null>): { width: number } {
  const [surface, setSurface] = useState({ width: 0 });
  useLayoutEffect(() => {
    const measure = () => setSurface({ width: element.current?.clientWidth ?? 0 });
    const [observer, scheme] = [new ResizeObserver(measure), matchMedia("(prefers-color-scheme: dark)")];
    if (element.current) observer.observe(element.current);
    scheme.addEventListener("change", measure);
    measure();
    return () => {
      observer.disconnect();
      scheme.removeEventListener("change", measure);
    };
  }, [element]);
  return surface;
}

/** Sizes and clears a canvas, sharp on any screen. Browsers refuse one of over 32,767 pixels. */
export function prepare(canvas: HTMLCanvasElement | null, width: number, height: number) {
  const context = canvas?.getContext("2d");
  if (!canvas || !context) return null;
  const scale = Math.min(devicePixelRatio, 32_000 / height);
  [canvas.width, canvas.height] = [width * scale, height * scale];
  [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
  context.scale(scale, scale);
  [context.font, context.textBaseline] = [FONT, "middle"];
  return context;
}

export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Draws as much of a text as fits. */
export function label(context: CanvasRenderingContext2D, text: string, x: number, y: number, room: number) {
  const most = Math.floor(room / 6.4);
  if (most >= 3) context.fillText(text.length > most ? `${text.slice(0, most - 1)}…` : text, x, y, room);
}
