import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { Profile } from "./data";
import { amount, percent, signed } from "./format";
import type { Items, Stacks } from "./select";
import type { Change, Column, View } from "./state";
import { functionRows, type Row, surroundings } from "./totals";

const MAX_ROWS = 100;
const MAX_DETAILS = 12;

interface Props {
  profile: Profile;
  stacks: Stacks;
  items: Items;
  found: boolean[] | null;
  view: View;
  change: Change;
}

function key({ functions }: Profile, id: number): string {
  return [functions[id].module, functions[id].file, functions[id].name].join(" ");
}

function Name({ profile, change, id }: Props & { id: number }) {
  const { name, module } = profile.functions[id];
  return (
    <button type="button" class="name" title={name} onClick={() => change({ details: key(profile, id) })}>
      <b>{name}</b> <i>{module}</i>
    </button>
  );
}

function Details(props: Props & { id: number }) {
  const { profile, stacks, items, view, id } = props;
  const { callers, callees, hotLines } = useMemo(
    () => surroundings(profile, stacks, items, id),
    [stacks, items, id],
  );
  const { name, file } = profile.functions[id];
  const list = (title: string, entries: [number, number][], show: (entry: number) => ComponentChildren) =>
    entries.length > 0 && (
      <table>
        <caption>{title}</caption>
        {entries.slice(0, MAX_DETAILS).map(([entry, value]) => (
          <tr key={entry}>
            <td>{amount(value, view.measure)}</td>
            <td>{show(entry)}</td>
          </tr>
        ))}
      </table>
    );
  const link = (other: number) => <Name {...props} id={other} />;
  return (
    <aside id="details">
      <h3>{name}</h3>
      <p>{file}</p>
      {list("Hot lines", hotLines, (number) => `${file.split("/").pop()}:${number}`)}
      {list("Callers", callers, link)}
      {list("Callees", callees, link)}
    </aside>
  );
}

export function FunctionTable(props: Props) {
  const { profile, stacks, items, found, view, change } = props;
  const all = useMemo(() => functionRows(profile, stacks, items), [stacks, items]);
  const rows = useMemo(() => {
    const orders: Record<Column, (a: Row, b: Row) => number> = {
      name: (a, b) => profile.functions[a.id].name.localeCompare(profile.functions[b.id].name),
      self: (a, b) => b.self - a.self || b.total - a.total,
      total: (a, b) => b.total - a.total,
      change: (a, b) => Math.abs(b.selfChange) - Math.abs(a.selfChange),
    };
    return all.filter((row) => found?.[row.id] ?? true).sort(orders[view.sort]);
  }, [all, found, view.sort]);
  const open = useMemo(
    () => all.find((row) => key(profile, row.id) === view.details) ?? rows[0],
    [rows, view.details],
  );
  const heading = (column: Column, title: string) => (
    <th aria-sort={view.sort === column ? "descending" : "none"}>
      <button type="button" onClick={() => change({ sort: column })}>
        {title}
      </button>
    </th>
  );
  const cell = (value: number) => (
    <td>
      {amount(value, view.measure)} <i>{percent(value, items.total)}</i>
    </td>
  );

  return (
    <div class="functions">
      <table id="functions">
        <thead>
          <tr>
            {heading("self", "Self")}
            {heading("total", "Total")}
            {view.baseline && heading("change", "Change: self, total")}
            {heading("name", "Function")}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, MAX_ROWS).map((row) => (
            <tr key={row.id} class={row === open ? "open" : ""}>
              {cell(row.self)}
              {cell(row.total)}
              {view.baseline && (
                <td>{`${signed(row.selfChange, view.measure)}, ${signed(row.change, view.measure)}`}</td>
              )}
              <td>
                <Name {...props} id={row.id} />
              </td>
            </tr>
          ))}
        </tbody>
        {rows.length > MAX_ROWS && (
          <caption>Search to see the other {rows.length - MAX_ROWS} functions.</caption>
        )}
      </table>
      {open && <Details {...props} id={open.id} />}
    </div>
  );
}
