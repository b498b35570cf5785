import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { colour, label, prepare, useSurface } from "./canvas";
import { CATEGORIES, type Profile } from "./data";
import { amount, percent, signed } from "./format";
import { type Frame, type Frames, pathTo } from "./frames";
import type { Change, View } from "./state";

const ROW = 19;

interface Box {
  frame: Frame;
  x: number;
  width: number;
}

interface Props {
  profile: Profile;
  frames: Frames;
  found: boolean[] | null;
  view: View;
  change: Change;
}

function place(frames: Frames, zoomed: Frame, width: number): Box[] {
  const boxes: Box[] = [{ frame: zoomed, x: 0, width }];
  for (const box of boxes) {
    let x = box.x;
    for (const frame of box.width < 3 ? [] : frames.children(box.frame)) {
      const part = (frame.amount / zoomed.amount) * width;
      if (!(part >= 1)) break;
      boxes.push({ frame, x, width: part });
      x += part;
    }
  }
  for (let frame = zoomed.parent; frame; frame = frame.parent) boxes.push({ frame, x: 0, width });
  return boxes;
}

function draw(context: CanvasRenderingContext2D, boxes: Box[], zoomed: Frame, { found, view }: Props) {
  const colours = CATEGORIES.map(colour);
  const [plain, ink, slower, faster, match] = ["plain", "frame-ink", "slower", "faster", "match"].map(colour);
  for (const { frame, x, width } of boxes) {
    const isMarker = frame.function < 0 || frame.name.startsWith("[");
    const fill = (style: string, alpha: number) => {
      [context.fillStyle, context.globalAlpha] = [style, alpha];
      context.fillRect(x, frame.depth * ROW, Math.max(width - 1, 1), ROW - 1);
    };
    const isDim = found ? !found[frame.function] : frame.depth < zoomed.depth;
    if (found && !isDim) fill(match, 1);
    else fill(isMarker || view.baseline ? plain : colours[frame.category], isDim ? 0.55 : 1);
    if (view.baseline && !found) {
      const growth = (frame.amount - frame.before) / Math.max(frame.amount, frame.before);
      fill(growth > 0 ? slower : faster, Math.min(1, 3 * Math.abs(growth)));
    }
    [context.fillStyle, context.globalAlpha] = [ink, 1];
    label(context, frame.name, x + 4, (frame.depth + 0.5) * ROW, width - 8);
  }
}

function neighbour(frames: Frames, frame: Frame, key: string): Frame | undefined {
  const siblings = frame.parent ? frames.children(frame.parent) : [];
  const moves: Record<string, () => Frame | undefined> = {
    ArrowUp: () => frame.parent ?? undefined,
    ArrowDown: () => frames.children(frame)[0],
    ArrowLeft: () => siblings[siblings.indexOf(frame) - 1],
    ArrowRight: () => siblings[siblings.indexOf(frame) + 1],
  };
  return moves[key]?.();
}

function describe(frame: Frame, { profile, frames, view }: Props): string {
  const module = profile.functions[frame.function]?.module;
  const parts = [amount(frame.amount, view.measure), percent(frame.amount, frames.root.amount)];
  parts.push(
    view.baseline
      ? signed(frame.amount - frame.before, view.measure)
      : `mostly ${CATEGORIES[frame.category]}`,
  );
  return `${parts.join(" · ")} — ${frame.name}${module ? ` (${module})` : ""}`;
}

export function FlameGraph(props: Props) {
  const { frames, view, change } = props;
  const [holder, canvas] = [useRef<HTMLDivElement>(null), useRef<HTMLCanvasElement>(null)];
  const surface = useSurface(holder);
  const zoomed = useMemo(() => frames.find(view.zoom), [frames, view.zoom]);
  const boxes = useMemo(() => place(frames, zoomed, surface.width), [frames, zoomed, surface]);
  // By its path, which outlasts the frames of a live profile.
  const [cursor, setCursor] = useState<string[] | null>(null);
  const [pointer, setPointer] = useState<[number, number] | null>(null);
  const current = cursor ? frames.find(cursor) : zoomed;
  const outlined = cursor && boxes.find((box) => box.frame === current);

  useLayoutEffect(() => {
    const rows = boxes.reduce((most, box) => Math.max(most, box.frame.depth + 1), 1);
    const context = prepare(canvas.current, surface.width, rows * ROW);
    if (context) draw(context, boxes, zoomed, props);
  }, [boxes, props.found, view.baseline]);

  const frameAt = ({ offsetX: x, offsetY: y }: MouseEvent) =>
    boxes.find((box) => box.frame.depth === Math.floor(y / ROW) && box.x <= x && x < box.x + box.width)
      ?.frame;
  const hover = (event: MouseEvent) => {
    const frame = frameAt(event);
    setCursor(frame ? pathTo(frame) : null);
    setPointer(frame ? [event.clientX, event.clientY] : null);
  };
  const press = (event: KeyboardEvent) => {
    const next = neighbour(frames, current, event.key);
    if (next) setCursor(pathTo(next));
    else if (event.key === "Enter") change({ zoom: pathTo(current) });
    else if (event.key === "Escape") change({ zoom: [] });
    else if (!event.key.startsWith("Arrow")) return;
    setPointer(null);
    event.preventDefault();
  };

  return (
    <>
      <p class="readout">
        <button type="button" disabled={zoomed === frames.root} onClick={() => change({ zoom: [] })}>
          Zoom out
        </button>
        <output id="frame">
          {frames.root.amount > 0 ? describe(current, props) : "Nothing was recorded here."}
        </output>
      </p>
      <div class="flame" ref={holder}>
        <canvas
          ref={canvas}
          id="flame"
          tabIndex={0}
          aria-label="Flame graph. Arrow keys move, Enter zooms in, Escape zooms out."
          onMouseMove={hover}
          onMouseLeave={() => [setCursor(null), setPointer(null)]}
          onClick={(event) => change({ zoom: pathTo(frameAt(event) ?? zoomed) })}
          onKeyDown={press}
        />
        {outlined && (
          <div
            class="outline"
            style={{ left: outlined.x, top: current.depth * ROW, width: outlined.width, height: ROW }}
          />
        )}
      </div>
      {pointer && (
        <div
          role="tooltip"
          style={{ left: Math.max(0, Math.min(pointer[0] + 12, innerWidth - 460)), top: pointer[1] + 18 }}
        >
          {describe(current, props)}
        </div>
      )}
    </>
  );
}
