// All that narrows the view, as chips that take it away again, and as a command line.

import { formatRange } from "./format";
import type { Model } from "./model";
import { NONE, type State } from "./state";

export interface Filter {
  text: string;
  undo: Partial<State>;
  /** Flags, each with its value or "". */
  flags: [string, string][];
}

function patternOf(model: Model, id: number): string {
  return model.func(id).qualified ?? model.func(id).name;
}

function operationFilters(model: Model): Filter[] {
  const { state } = model;
  const each = (key: "require" | "exclude" | "hide" | "hideImage", flag: string, verb: string) =>
    state[key].map((id): Filter => {
      const { image } = model.func(id);
      return {
        text: `${verb} ${key === "hideImage" ? image : model.distinctName(id)}`,
        undo: { [key]: state[key].filter((other) => other !== id), zoom: [] },
        flags: [[flag, key === "hideImage" ? `image=${image.replace(/[[*?\\]/g, "\\$&")}` : patternOf(model, id)]],
      };
    });
  const filters = [...each("require", "--require", "only with"), ...each("exclude", "--exclude", "exclude")];
  if (state.root !== NONE) {
    const text = `root ${model.distinctName(state.root)}`;
    filters.push({ text, undo: { root: NONE, zoom: [] }, flags: [["--root", patternOf(model, state.root)]] });
  }
  filters.push(...each("hide", "--hide", "hide"), ...each("hideImage", "--hide", "hide"));
  if (state.fold)
    filters.push({ text: "fold recursion", undo: { fold: 0, zoom: [] }, flags: [["--fold-recursion", ""]] });
  return filters;
}

function sampleFilters({ state, profile }: Model): Filter[] {
  const filters: Filter[] = [];
  if (state.process !== NONE) {
    const track = profile.tracks.find(({ process }) => process === state.process);
    const [name, pid] = [track?.processName ?? "", profile.isSummed ? "" : String(track?.pid ?? "?")];
    const flag: [string, string] = profile.isSummed ? ["--comm", name] : ["--pid", pid];
    filters.push({ text: `process ${name} ${pid}`, undo: { process: NONE }, flags: [flag] });
  }
  if (state.thread !== NONE) {
    const track = profile.tracks.find(({ thread }) => thread === state.thread);
    const text = `thread ${track?.name ?? ""} ${track?.tid ?? "?"}`;
    filters.push({ text, undo: { thread: NONE }, flags: [["--tid", String(track?.tid)]] });
  }
  if (state.to !== NONE) {
    const [from, to] = [state.from, state.to].map((time) => `${profile.begin + time * 1000}ns`);
    const flags: Filter["flags"] = [
      ["--from", from],
      ["--to", to],
    ];
    filters.push({ text: formatRange(state.from, state.to), undo: { from: 0, to: NONE }, flags });
  }
  return filters;
}

function graphFilters(model: Model): Filter[] {
  const { view, focus, zoom } = model.state;
  const filters: Filter[] = [];
  if (view !== "flame" && view !== "inverted") return filters;
  if (focus !== NONE) {
    filters.push({
      text: `${view === "flame" ? "callees" : "callers"} of ${model.distinctName(focus)}`,
      undo: { focus: NONE, zoom: [] },
      flags: [[view === "flame" || model.profile.comparison ? "--root" : "--callers", patternOf(model, focus)]],
    });
  }
  if (zoom.length > 0) filters.push({ text: "zoom", undo: { zoom: [] }, flags: [] });
  return filters;
}

/** Escape undoes them from the last to the first. */
export function filtersOf(model: Model): Filter[] {
  return [...sampleFilters(model), ...operationFilters(model), ...graphFilters(model)];
}

function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The page's own choices take the place of those that it was written with. */
export function commandLine(model: Model): string {
  const { profile, state } = model;
  const own = filtersOf(model).flatMap(({ flags }) => flags);
  if (!profile.comparison && profile.events.length > 1) own.unshift(["--event", model.event.name]);
  const isReplaced = (flag: string) =>
    /^--(event|comm|pid|tid|from|to)$/.test(flag) && own.some(([each]) => each === flag);
  const all = [...profile.command.filter(([flag]) => !isReplaced(flag)), ...own];
  // A root within another only asks that the outer one be there.
  const lastRoot = own.filter(([flag]) => flag === "--root").at(-1);
  const words = all.flatMap((pair) => {
    const [flag, value] = pair[0] === "--root" && lastRoot && pair !== lastRoot ? ["--require", pair[1]] : pair;
    return flag !== "" && value.startsWith("-") ? [`${flag}=${value}`] : [flag, value].filter((word) => word !== "");
  });
  if (!profile.comparison && state.view === "flame") words.push("--tree");
  if (state.view === "lines" || state.view === "source") words.push("--by", "line");
  return ["locus", profile.comparison ? "diff" : "report", ...words.map(quoted)].join(" ");
}
