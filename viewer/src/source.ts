// The Source view: the chosen function's text and assembly, with the samples beside them.

import type { Listing } from "./decode";
import { div, element } from "./dom";
import type { Model } from "./model";
import { notice } from "./pages";
import { NONE, type Update } from "./state";
import { makeTable, shareCell, type Column } from "./table";
import { lineTotals } from "./weights";

interface Row {
  total: number;
  self: number;
  label: string;
  text: string;
  remark?: string;
}

function pane(model: Model, update: Update, title: string, rows: Row[], isSource: boolean): HTMLElement {
  const column = (name: string, style: string, cell: Column<Row>["cell"]) => ({ title: name, style, cell });
  const share = (weight: number) => (weight > 0 ? shareCell(weight, model.whole) : "");
  const columns = [
    ...(isSource ? [column("Total", "number", ({ total }) => share(total))] : []),
    column("Self", isSource ? "number optional" : "number", ({ self }) => share(self)),
    column(isSource ? "Line" : "Address", isSource ? "number short dim" : "number dim optional", ({ label }) => label),
    ...(isSource ? [] : [column("Line", "number short dim", ({ remark }) => remark ?? "")]),
    column(title, "wide", ({ text }) => element("code", { title: text.trim() }, text)),
  ];
  const startAt = rows.reduce((best, row, at) => (row.total > rows[best].total ? at : best), 0);
  return makeTable(model, update, { rows, columns, hasTitles: true, startAt });
}

function sourcePanes(model: Model, update: Update, fn: number): HTMLElement[] {
  const { lines, files } = model.profile;
  const weights = model.weights();
  const byFile = new Map<number, Map<number, Row>>();
  for (const [row, total] of lineTotals(model.profile, weights, fn)) {
    const { file, line, text } = lines[row - 1];
    const rows = byFile.get(file) ?? new Map<number, Row>();
    byFile.set(file, rows.set(line, { total, self: weights.lines[row], label: String(line), text }));
  }
  if (byFile.size === 0)
    return [notice("It has no lines. Build with -g, or install the debug files, and record again.")];
  return [...byFile].flatMap(([file, rows]) => {
    const { path, problem, definitions, text } = files[file];
    const { first, last } = definitions.find((each) => each.fn === fn) ?? { first: 1, last: 0 };
    for (let line = first; line <= last; line++) {
      rows.set(line, { total: 0, self: 0, label: String(line), ...rows.get(line), text: text[line] });
    }
    const inOrder = [...rows].sort(([a], [b]) => a - b).map(([, row]) => row);
    return [...(problem ? [notice(`No source: ${problem}.`)] : []), pane(model, update, path, inOrder, true)];
  });
}

/** The function's own code, and that of the functions in which it was sampled as an inlined call. */
function assemblyPanes(model: Model, update: Update, fn: number): HTMLElement[] {
  const { listings, leafInstruction, leafNode, stacks, codeProblem } = model.profile;
  const { byLeaf } = model.weights();
  const weights = new Map<number, number>();
  const own: number[] = [];
  leafInstruction.forEach((number, leaf) => {
    if (number === 0 || byLeaf[leaf] === 0) return;
    weights.set(number, (weights.get(number) ?? 0) + byLeaf[leaf]);
    if (stacks.fn[leafNode[leaf]] === fn && stacks.inlined[leafNode[leaf]]) own.push(number);
  });
  const rowsOf = ({ instructions }: Listing, first: number) =>
    instructions.map(([label, text, line], at): Row => {
      const self = weights.get(first + at) ?? 0;
      return { total: self, self, label, text, remark: line > 0 ? String(line) : "" };
    });
  let end = 1;
  const panes = listings.flatMap((listing) => {
    const first = end;
    end += listing.instructions.length;
    if (listing.fn !== fn && !own.some((number) => number >= first && number < end)) return [];
    const title =
      listing.fn === fn ? "Assembly" : `Assembly of ${model.distinctName(listing.fn)}, which it is inlined into`;
    return [pane(model, update, title, rowsOf(listing, first), false)];
  });
  if (panes.length > 0) return panes;
  const reason = `the page has that of the hottest native functions${codeProblem && `, and ${codeProblem}`}`;
  return [notice(`No assembly: ${reason}. 'locus annotate' shows any function's.`)];
}

export function sourcePage(model: Model, update: Update): HTMLElement {
  const { functionSelf, functionTotal } = model.weights();
  const hottest = () => functionSelf.reduce((best, self, id) => (self > functionSelf[best] ? id : best), 0);
  const fn = model.state.fn === NONE ? hottest() : model.state.fn;
  if (functionTotal[fn] === 0) return notice(`${model.distinctName(fn)} is in none of the chosen samples.`);
  const heading = element("h2", { title: model.func(fn).name }, model.distinctName(fn));
  return div("stack source-view", heading, ...sourcePanes(model, update, fn), ...assemblyPanes(model, update, fn));
}
