// The views that are text: functions, lines, and the recording's quality.

import type { Change, Estimate } from "./decode";
import { div, element, span } from "./dom";
import { baseName, formatShare, signed } from "./format";
import type { Model } from "./model";
import type { Update } from "./state";
import { makeTable, nameCell, shareCell, type Column } from "./table";

export function notice(text: string): HTMLElement {
  return element("p", { className: "notice" }, text);
}

function isFound(model: Model): (id: number) => boolean {
  const matches = model.matches()?.functions;
  return (id) => !matches || matches[id] === 1;
}

/** The indices of the values that are not 0. */
export function inUse(values: Float64Array): number[] {
  return Array.from(values.keys()).filter((index) => values[index] > 0);
}

function amountColumns(model: Model, title: string, weights: Float64Array): Column<number>[] {
  const key = (row: number) => weights[row];
  return [
    { title: `${title} %`, style: "number", key, cell: (row) => shareCell(key(row), model.whole) },
    { title, style: "number optional", key, cell: (row) => model.format(key(row)) },
  ];
}

function functionColumn<Row>(model: Model, idOf: (row: Row) => number, style = "wide"): Column<Row> {
  return {
    title: "Function",
    style,
    key: (row) => model.func(idOf(row)).name,
    cell: (row) => nameCell(model, idOf(row), style !== "wide"),
  };
}

const NO_MATCH = "No function matches the search. Try a shorter part of its name, or /a pattern/.";

export function functionsPage(model: Model, update: Update): HTMLElement {
  const { functionSelf, functionTotal } = model.weights();
  const rows = inUse(functionTotal).filter(isFound(model));
  if (rows.length === 0) return notice(NO_MATCH);
  const image = (id: number) => model.func(id).image;
  const columns: Column<number>[] = [
    ...amountColumns(model, "Self", functionSelf),
    ...amountColumns(model, "Total", functionTotal),
    functionColumn(model, (id) => id),
    { title: "Image", style: "text dim optional", key: image, cell: image },
  ];
  return makeTable(model, update, { rows, columns, functionOf: (id) => id, defaultSort: "Self %" });
}

export function changeCell(estimate: Change["share"], format: (value: number) => string): HTMLElement {
  const style = !estimate.significant ? "dim" : estimate.change > 0 ? "worse" : "better";
  return span(style, signed(format(estimate.change)));
}

export function intervalOf(estimate: Estimate, format: (value: number) => string): string {
  return `${signed(format(estimate.low))} to ${signed(format(estimate.high))}`;
}

export function changesPage(model: Model, update: Update): HTMLElement {
  const found = isFound(model);
  const rows = [...model.changes.values()].filter(({ fn }) => found(fn));
  if (rows.length === 0) return notice(NO_MATCH);
  const time = (weight: number) => model.format(weight);
  const points = (percent: number) => `${percent.toFixed(1)}%`;
  const side = (title: string, part: "before" | "after"): Column<Change> => ({
    title,
    style: "number optional",
    key: ({ self }) => self[part],
    cell: ({ self }) => time(self[part]),
  });
  // Results come before what may be noise.
  const size = ({ change, significant }: Change["share"]) => (significant ? Math.abs(change) : -1 / Math.abs(change));
  const columns: Column<Change>[] = [
    side("Before", "before"),
    side("After", "after"),
    { title: "Change", style: "number", key: ({ self }) => size(self), cell: ({ self }) => changeCell(self, time) },
    {
      title: "Interval",
      style: "text optional",
      key: ({ self }) => self.low,
      cell: ({ self }) => intervalOf(self, time),
    },
    { title: "Share", style: "number", key: (row) => size(row.share), cell: (row) => changeCell(row.share, points) },
    functionColumn(model, ({ fn }) => fn),
  ];
  return makeTable(model, update, { rows, columns, functionOf: ({ fn }) => fn, defaultSort: "Change" });
}

/** Rows of lines count from 1, as in Weights.lines. */
export function placeCell(model: Model, row: number): HTMLElement {
  const { file, line } = model.profile.lines[row - 1];
  const { path } = model.profile.files[file];
  return element("span", { title: `${path}:${line}` }, `${baseName(path)}:${line}`);
}

function sourceCell(model: Model, row: number): HTMLElement {
  const { file, text } = model.profile.lines[row - 1];
  const { problem } = model.profile.files[file];
  if (problem) return element("span", { className: "dim", title: problem }, `no source: ${problem}`);
  return element("code", { title: text }, text);
}

export function linesPage(model: Model, update: Update): HTMLElement {
  const { lines } = model.weights();
  const lineAt = (row: number) => model.profile.lines[row - 1];
  const functionOf = (row: number) => lineAt(row).fn;
  const found = isFound(model);
  const rows = inUse(lines).filter((row) => row > 0 && found(functionOf(row)));
  const place = (row: number) => model.profile.files[lineAt(row).file].path + String(lineAt(row).line).padStart(10);
  const columns: Column<number>[] = [
    ...amountColumns(model, "Self", lines),
    { title: "Line", style: "place", key: place, cell: (row) => placeCell(model, row) },
    { title: "Source", style: "wide optional", key: (row) => lineAt(row).text, cell: (row) => sourceCell(model, row) },
    functionColumn(model, functionOf, "text name"),
  ];
  const page = div("stack");
  if (lines[0] > model.whole / 100) {
    const share = formatShare(lines[0], model.whole);
    page.append(notice(`${share} has no line. Build with -g, or install the debug files, and record again.`));
  }
  if (rows.length > 0) page.append(makeTable(model, update, { rows, columns, functionOf, defaultSort: "Self %" }));
  else if (model.matches()) page.append(notice(NO_MATCH));
  return page;
}

/** The summary has the cause, and the remedy. */
export function emptyPage(model: Model): HTMLElement {
  return div("stack", notice("The profile has no samples."), qualityPage(model));
}

export function qualityPage(model: Model): HTMLElement {
  const lines = model.profile.quality.split("\n").map((line) => {
    const label = /^[A-Z][a-z]+ /.exec(line)?.[0] ?? "";
    return div("", element("b", {}, label), line.slice(label.length) || " ");
  });
  const page = element("div", { className: "quality", tabIndex: 0 });
  for (const line of lines) page.append(line);
  return page;
}
