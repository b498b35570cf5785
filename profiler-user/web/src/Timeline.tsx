import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { colour, label, prepare, useSurface } from "./canvas";
import { CATEGORIES, type Profile } from "./data";
import { amount, threadName } from "./format";
import type { Change, View } from "./state";

const LANE = 22;
const MAX_LANES = 512;

interface Props {
  profile: Profile;
  view: View;
  change: Change;
}

function drawLanes(context: CanvasRenderingContext2D, profile: Profile, lanes: number[], width: number) {
  const { samples, slot, duration } = profile;
  const slots = Math.floor(duration / slot) + 1;
  // Columns narrower than this would show the sampling and not the program.
  const merged = Math.ceil(Math.max(slots / (width / 3), (3 * profile.period) / slot));
  const columns = Math.ceil(slots / merged);
  const laneOf = new Map(lanes.map((thread, lane) => [thread, lane]));
  const shares = new Float32Array(lanes.length * columns * CATEGORIES.length);
  samples.stack.forEach((stack, sample) => {
    const lane = laneOf.get(samples.thread[sample]);
    const column = Math.min(Math.floor(samples.slot[sample] / merged), columns - 1);
    if (lane === undefined) return;
    const cell = (lane * columns + column) * CATEGORIES.length + profile.stacks.category[stack];
    shares[cell] += samples.time[sample] / 1e6 / (slot * merged);
  });

  const colours = CATEGORIES.map(colour);
  const edge = (column: number) => Math.round((column * merged * slot * width) / duration);
  for (let cell = 0; cell < lanes.length * columns; cell++) {
    const [lane, column] = [Math.floor(cell / columns), cell % columns];
    const parts = shares.subarray(cell * CATEGORIES.length, (cell + 1) * CATEGORIES.length);
    const scale =
      (LANE - 3) /
      Math.max(
        1,
        parts.reduce((sum, part) => sum + part),
      );
    let bottom = (lane + 1) * LANE - 1;
    parts.forEach((part, category) => {
      if (part === 0) return;
      context.fillStyle = colours[category];
      context.fillRect(edge(column), bottom, edge(column + 1) - edge(column), -part * scale);
      bottom -= part * scale;
    });
  }
}

function drawRuler(
  context: CanvasRenderingContext2D,
  { duration, phases, resident }: Profile,
  width: number,
) {
  const x = (time: number) => (time * width) / duration;
  const power = 10 ** Math.floor(Math.log10((70 * duration) / width));
  const step = power * ([2, 5].find((factor) => x(factor * power) >= 70) ?? 10);
  const [muted, plain, ink] = ["muted", "plain", "frame-ink"].map(colour);
  context.fillStyle = muted;
  for (let time = 0; time < duration; time += step) {
    context.fillRect(x(time), 4, 1, LANE - 6);
    context.fillText(`${Number(time.toPrecision(6))} s`, x(time) + 4, LANE / 2);
  }
  for (const { name, spans } of phases) {
    for (const [from, to] of spans) {
      context.fillStyle = plain;
      context.fillRect(x(from), LANE + 2, Math.max(x(to - from) - 1, 1), LANE - 4);
      context.fillStyle = ink;
      label(context, name, x(from) + 4, 1.5 * LANE, x(to - from) - 8);
    }
  }
  const [peak, bottom] = [
    Math.max(...resident.map(([, bytes]) => bytes)),
    (phases.length > 0 ? 3 : 2) * LANE,
  ];
  context.fillStyle = muted;
  resident.forEach(([time, bytes], index) => {
    const until = resident[index + 1]?.[0] ?? duration;
    context.fillRect(x(time), bottom - 1, x(until - time) + 0.5, (-(LANE - 3) * bytes) / peak);
  });
}

export function Timeline({ profile, view, change }: Props) {
  const [ruler, canvas] = [useRef<HTMLCanvasElement>(null), useRef<HTMLCanvasElement>(null)];
  const holder = useRef<HTMLDivElement>(null);
  const surface = useSurface(holder);
  const { threads, duration, phases, resident } = profile;
  const lanes = useMemo(
    () => [...threads.keys()].sort((a, b) => threads[b].cpu - threads[a].cpu).slice(0, MAX_LANES),
    [threads],
  );
  const peak = Math.max(...resident.map(([, bytes]) => bytes));
  const titles = [
    "",
    phases.length > 0 && "Phases",
    peak > 0 && `Resident, up to ${amount(peak, "memory")}`,
  ].filter((title) => title !== false);
  const [drag, setDrag] = useState<[number, number] | null>(null);

  useLayoutEffect(() => {
    const [top, body] = [
      prepare(ruler.current, surface.width, titles.length * LANE),
      prepare(canvas.current, surface.width, lanes.length * LANE),
    ];
    if (!top || !body || surface.width === 0) return;
    drawRuler(top, profile, surface.width);
    drawLanes(body, profile, lanes, surface.width);
  }, [profile, surface]);

  const timeAt = (event: PointerEvent) => {
    const part = (event.clientX - (holder.current?.getBoundingClientRect().left ?? 0)) / surface.width;
    return Number((Math.min(Math.max(part, 0), 1) * duration).toFixed(2));
  };
  const dragging = {
    onPointerDown: (event: PointerEvent) => {
      holder.current?.setPointerCapture(event.pointerId);
      setDrag([timeAt(event), timeAt(event)]);
    },
    onPointerMove: (event: PointerEvent) => drag && setDrag([drag[0], timeAt(event)]),
    onPointerUp: (event: PointerEvent) => {
      const [from, to] = [drag?.[0] ?? timeAt(event), timeAt(event)].sort((a, b) => a - b);
      change({ range: to - from < duration / 300 ? null : [from, to] });
      setDrag(null);
    },
  };
  const toggle = (thread: number) => {
    const others = view.threads.filter((chosen) => chosen !== thread);
    change({ threads: others.length < view.threads.length ? others : [...others, thread] });
  };
  const range = drag ?? view.range;
  const share = (time: number) => `${(100 * Math.min(time, duration)) / duration}%`;

  return (
    <div class="timeline">
      <div class="names">
        {titles.map((title) => (
          <span key={title}>{title}</span>
        ))}
        {lanes.map((thread) => (
          <button
            key={thread}
            type="button"
            aria-pressed={view.threads.includes(thread)}
            title={`${threads[thread].process}, pid ${threads[thread].pid}`}
            onClick={() => toggle(thread)}
          >
            <b>{threadName(threads[thread])}</b>
            <i>{threads[thread].role}</i>
            {amount(threads[thread].cpu, "cpu")}
          </button>
        ))}
        {threads.length > lanes.length && <span>and {threads.length - lanes.length} less busy threads</span>}
      </div>
      <div id="lanes" ref={holder} {...dragging}>
        <canvas ref={ruler} />
        <canvas ref={canvas} />
        {range && (
          <div
            class="range"
            style={{ left: share(Math.min(...range)), right: `calc(100% - ${share(Math.max(...range))})` }}
          />
        )}
      </div>
    </div>
  );
}
