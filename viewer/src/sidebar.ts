// Beside every view: the hottest functions, or the callers, callees and lines of the chosen one.

import { button, div, element, span, type Content } from "./dom";
import { colourOf, formatShare } from "./format";
import { MenuRequest } from "./menu";
import type { Model } from "./model";
import { changeCell, intervalOf, inUse, notice, placeCell } from "./pages";
import { NONE, type Update } from "./state";
import { makeTable, nameCell, shareCell } from "./table";
import { neighboursOf } from "./tree";

const MOST_ROWS = 40;

interface Entry {
  fn: number;
  figure: Content;
  label: Content;
}

function section(model: Model, update: Update, title: string, rows: Entry[]): HTMLElement[] {
  if (rows.length === 0) return [];
  const columns = [
    { title: "", style: "number", cell: (row: Entry) => row.figure },
    { title: "", style: "wide", cell: (row: Entry) => row.label },
  ];
  return [element("h3", {}, title), makeTable(model, update, { rows, columns, functionOf: (row) => row.fn })];
}

function heaviest(weights: Iterable<[number, number]>, count: number): [number, number][] {
  return [...weights].sort((a, b) => b[1] - a[1]).slice(0, count);
}

function functionEntries(
  model: Model,
  weights: Iterable<[number, number]>,
  count = MOST_ROWS,
  whole = model.whole,
): Entry[] {
  return heaviest(weights, count).map(([fn, weight]) => ({
    fn,
    figure: shareCell(weight, whole),
    label: nameCell(model, fn, true),
  }));
}

function lineEntries(model: Model, fn: number): Entry[] {
  const { lines } = model.weights();
  const own = inUse(lines).filter((row) => row > 0 && model.profile.lines[row - 1].fn === fn);
  return heaviest(
    own.map((row) => [row, lines[row]]),
    6,
  ).map(([row, weight]) => {
    const { text } = model.profile.lines[row - 1];
    const label = span("", placeCell(model, row), element("code", { className: "source", title: text }, text));
    return { fn, figure: shareCell(weight, model.whole), label };
  });
}

function overview(model: Model, update: Update): HTMLElement[] {
  const { functionSelf, functionTotal } = model.weights();
  const matches = model.matches()?.functions;
  if (matches) {
    const found = inUse(functionTotal).filter((fn) => matches[fn] === 1);
    const entries = functionEntries(
      model,
      found.map((fn) => [fn, functionTotal[fn]]),
    );
    return section(model, update, "Matches, with what they call", entries);
  }
  if (!model.profile.comparison) {
    const entries = functionEntries(
      model,
      inUse(functionSelf).map((fn) => [fn, functionSelf[fn]]),
    );
    return section(model, update, "Hottest functions", entries);
  }
  const changed = [...model.changes.values()].filter(({ self }) => self.significant).slice(0, MOST_ROWS);
  if (changed.length === 0) return [notice("No function has changed beyond noise.")];
  const entries = changed.map(({ fn, self }) => ({
    fn,
    figure: changeCell(self, (weight) => model.format(weight)),
    label: nameCell(model, fn, true),
  }));
  return section(model, update, "Changed beyond noise", entries);
}

function details(model: Model, update: Update, fn: number): HTMLElement[] {
  const isAfter = model.isAfterFor(fn);
  const weights = model.weights(isAfter);
  const whole = weights.total[0];
  const side = isAfter ? "after" : "before";
  const { name, image, kind } = model.func(fn);
  const format = (weight: number) => model.format(weight);
  const figure = (title: string, weight: number) =>
    div("", element("b", {}, formatShare(weight, whole)), span("dim", `${title}, ${format(weight)}`));
  const { callers, callees } = neighboursOf(model.profile, weights, fn);
  const change = model.changes.get(fn)?.self;
  const actions = div(
    "actions",
    button("Callees", "A graph of all that it calls, from wherever it is called (f)", () => {
      update(model.graphOf(fn, "flame"));
    }),
    button("Callers", "A graph of all the ways to it (c)", () => {
      update(model.graphOf(fn, "inverted"));
    }),
    button("More", "Its source; hide it, exclude it, root here (m)", (event) => {
      actions.dispatchEvent(new MenuRequest(fn, event));
    }),
    button("Close", "Back to the list", () => {
      update({ fn: NONE });
    }),
  );
  return [
    element("h2", { className: "name" }, name),
    div("dim", span(`swatch ${colourOf(model.func(fn))}`), `${image} · ${kind}`),
    ...(isAfter === model.showsAfter ? [] : [div("", `It ran only ${side}; these are the figures of that side.`)]),
    div("figures", figure("self", weights.functionSelf[fn]), figure("total", weights.functionTotal[fn])),
    ...(change ? [div("", "Self ", changeCell(change, format), span("dim", ` (${intervalOf(change, format)})`))] : []),
    actions,
    ...section(model, update, "Hot lines", lineEntries(model, fn)),
    ...section(model, update, "Called by", functionEntries(model, callers, 12, whole)),
    ...section(model, update, "Calls", functionEntries(model, callees, MOST_ROWS, whole)),
  ];
}

export function sidebarContent(model: Model, update: Update): HTMLElement[] {
  return model.state.fn === NONE ? overview(model, update) : details(model, update, model.state.fn);
}
