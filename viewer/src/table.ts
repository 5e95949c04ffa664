// A table whose rows may stand for functions. It sorts, takes the keyboard, and grows as it is scrolled.

import { button, div, element, span, type Content } from "./dom";
import { colourOf, formatShare } from "./format";
import { MenuRequest } from "./menu";
import type { Model } from "./model";
import type { Update } from "./state";

const BATCH = 80;
const ROW_HEIGHT = 22;

export interface Column<Row> {
  title: string;
  /** Classes of the style sheet: "number", "wide", "place" or "text", and "optional" if it goes when room is short. */
  style: string;
  cell: (row: Row) => Content;
  /** Numbers descend at first, and text ascends. */
  key?: (row: Row) => number | string;
}

export interface TableSpec<Row> {
  rows: Row[];
  columns: Column<Row>[];
  functionOf?: (row: Row) => number;
  /** Without it the rows stay in their order. */
  defaultSort?: string;
  hasTitles?: boolean;
  /** The row to scroll to. */
  startAt?: number;
}

/** A share in figures, over a bar of that length. */
export function shareCell(part: number, whole: number): HTMLElement {
  const cell = span("share", formatShare(part, whole));
  cell.style.setProperty("--share", `${(100 * part) / whole}%`);
  return cell;
}

export function nameCell(model: Model, id: number, short = false): HTMLElement {
  const { name } = model.func(id);
  const names = short ? [model.distinctName(id)] : [span("optional", name), span("instead", model.distinctName(id))];
  return element("span", { title: name }, span(`swatch ${colourOf(model.func(id))}`), ...names);
}

function sortRows<Row>(rows: Row[], column: Column<Row>, reversed: boolean): Row[] {
  const keyed = rows.map((row) => ({ row, key: column.key?.(row) ?? 0 }));
  const sign = (typeof keyed.at(0)?.key === "string") === reversed ? -1 : 1;
  return keyed.sort((a, b) => (a.key < b.key ? -sign : a.key > b.key ? sign : 0)).map(({ row }) => row);
}

function moveWithKeys(event: KeyboardEvent, row: HTMLElement): void {
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (event.key === "Enter") row.click();
  else if (next instanceof HTMLElement) next.focus();
  else return;
  event.preventDefault();
}

export function makeTable<Row>(model: Model, update: Update, spec: TableSpec<Row>): HTMLElement {
  const { columns, defaultSort } = spec;
  const { sort } = model.state;
  const sorted =
    columns.find(({ title }) => title === sort.replace(/^-/, "")) ?? columns.find(({ title }) => title === defaultSort);
  const reversed = sort === `-${sorted?.title ?? ""}`;
  const rows = sorted && defaultSort ? sortRows(spec.rows, sorted, reversed) : spec.rows;

  const body = element("tbody");
  const addRow = (row: Row) => {
    const fn = spec.functionOf?.(row);
    const cells = columns.map(({ style, cell }) => element("td", { className: style }, cell(row)));
    const line = element("tr", { tabIndex: body.rows.length === 0 ? 0 : -1 }, ...cells);
    line.onkeydown = (event) => {
      moveWithKeys(event, line);
    };
    body.append(line);
    if (fn === undefined) return;
    line.dataset.fn = String(fn);
    line.classList.toggle("chosen", fn === model.state.fn);
    line.onclick = () => {
      update({ fn });
    };
    line.oncontextmenu = (event) => line.dispatchEvent(new MenuRequest(fn, event));
  };
  const heading = (column: Column<Row>) => {
    if (!column.key) return element("th", { className: column.style, title: column.title }, column.title);
    const next = column === sorted && !reversed ? `-${column.title}` : column.title;
    const control = button(column.title, "Sort by this column", () => {
      update({ sort: next });
    });
    const ascends = column.style.startsWith("number") === reversed;
    const ariaSort = column === sorted ? (ascends ? "ascending" : "descending") : null;
    return element("th", { className: column.style, ariaSort }, control);
  };

  const table = element("table", {}, body);
  if (defaultSort ?? spec.hasTitles) table.prepend(element("thead", {}, element("tr", {}, ...columns.map(heading))));
  return growing(table, rows.length, spec.startAt, (from, to) => {
    rows.slice(from, to).forEach(addRow);
  });
}

/** Rows are made when they come into sight. Until then a margin keeps their room, so the scroll bar is true. */
function growing(table: HTMLElement, count: number, startAt = 0, make: (from: number, to: number) => void) {
  const holder = div("table", table);
  let made = 0;
  const grow = () => {
    const wanted = Math.min(count, Math.ceil((holder.scrollTop + holder.clientHeight) / ROW_HEIGHT) + BATCH);
    if (wanted > made) make(made, (made = wanted));
    table.style.marginBottom = `${(count - made) * ROW_HEIGHT}px`;
  };
  holder.onscroll = grow;
  let row = startAt;
  new ResizeObserver(() => {
    if (row * ROW_HEIGHT > holder.clientHeight * 0.8) holder.scrollTop = row * ROW_HEIGHT - holder.clientHeight / 2;
    row = 0;
    grow();
  }).observe(holder);
  grow();
  return holder;
}
