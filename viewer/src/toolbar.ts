// The controls around the views: the choice of samples, the tabs, the search, and the line at the foot.

import type { Profile, Track } from "./decode";
import { button, div, element, span } from "./dom";
import { commandLine, filtersOf } from "./filters";
import { colourOf, formatCount, formatQuality, formatShare } from "./format";
import type { Model } from "./model";
import { changeCell, intervalOf } from "./pages";
import { NONE, VIEWS, type State, type Update, type View } from "./state";
import { weightOf } from "./timeline";

const TITLES: Record<View, string> = {
  flame: "Flame graph",
  inverted: "Inverted",
  functions: "Functions",
  lines: "Lines",
  quality: "Quality",
  source: "Source",
};

export function viewsOf(profile: Profile): View[] {
  return VIEWS.filter((view) => (view !== "lines" && view !== "source") || !profile.comparison);
}

/** Describes the samples of one event. */
function fillBadge(badge: HTMLElement, { summary }: Profile, eventName: string): void {
  const { samples, lost, finished } = summary;
  const event = summary.events.find(({ name }) => name === eventName);
  const whole = event?.whole_percent ?? null;
  const unnamed = event?.unnamed_percent ?? 0;
  const doubts = [
    lost > 0 ? `${formatQuality((100 * lost) / (lost + samples))} lost` : "",
    unnamed > 5 ? `${formatQuality(unnamed)} without symbols` : "",
    finished ? "" : "unfinished",
  ].filter((doubt) => doubt !== "");
  const stacks = whole === null ? "no user stacks" : `${formatQuality(whole)} whole stacks`;
  badge.textContent = [stacks, ...doubts].join(" · ");
  badge.className = doubts.length === 0 && (whole ?? 100) >= 95 ? "badge good" : "badge doubtful";
}

/** The groups of tracks that share an ID, the heaviest first. */
function choices(tracks: Track[], idOf: (track: Track) => number, nameOf: (track: Track) => string) {
  const groups = new Map<number, { id: number; name: string; weight: number }>();
  for (const track of tracks) {
    const id = idOf(track);
    groups.set(id, { id, name: nameOf(track), weight: weightOf(track) + (groups.get(id)?.weight ?? 0) });
  }
  return [...groups.values()].sort((a, b) => b.weight - a.weight);
}

function fillMenu(menu: HTMLSelectElement, options: { id: number; name: string }[], chosen: number): void {
  menu.replaceChildren();
  for (const { id, name } of options) menu.append(new Option(name, String(id), false, id === chosen));
}

export class Toolbar {
  readonly search = element("input", { type: "search", placeholder: "Search  /", ariaLabel: "Search" });
  readonly header: HTMLElement;
  readonly tabs: HTMLElement;
  readonly footer = element("footer");
  private readonly event = this.menu("Event", (event) => ({ event, zoom: [] }));
  private readonly process = this.menu("Process", (process) => ({ process, thread: NONE }));
  private readonly thread = this.menu("Thread", (thread) => ({ thread }));
  private readonly side = this.menu("Side", (after) => ({ side: after ? "" : "before" }));
  private readonly badge = button("", "The recording's quality, with its reasons", () => {
    this.update({ view: "quality" });
  });
  private readonly chips = div("chips");
  private readonly command = element("code", { className: "command", ariaLabel: "The same on the command line" });
  private readonly found = span("found");
  private readonly tabButtons = new Map<View, HTMLElement>();

  constructor(
    private readonly model: Model,
    private readonly update: Update,
    commands: { toggleTheme: () => void; showHelp: () => void },
  ) {
    const { profile } = model;
    this.header = element(
      "header",
      {},
      element("b", {}, "locus"),
      element("h1", { title: profile.title }, profile.title),
      this.badge,
      ...(profile.comparison ? [this.side] : [this.event, this.process, this.thread]),
      button("◐", "Light or dark (t)", commands.toggleTheme),
      button("?", "Keys (?)", commands.showHelp),
    );
    this.thread.hidden = profile.isSummed;
    viewsOf(profile).forEach((view, index) => {
      const tab = button(TITLES[view], `Key ${index + 1}`, () => {
        update({ view });
      });
      tab.role = "tab";
      this.tabButtons.set(view, tab);
    });
    const tabList = element("div", { role: "tablist" }, ...this.tabButtons.values());
    this.tabs = element("nav", {}, tabList, this.chips, this.found, this.search);
    this.search.onfocus = () => {
      this.search.select();
    };
    this.search.oninput = () => {
      update({ search: this.search.value, fn: NONE }, "search");
    };
  }

  render(): void {
    const { model } = this;
    const { view, search, event, process, thread, side } = model.state;
    model.cached("menus", [event, process, thread, side], () => {
      this.fillMenus();
      fillBadge(this.badge, model.profile, model.event.name === "wall" ? "off-cpu" : model.event.name);
    });
    for (const [each, tab] of this.tabButtons) tab.ariaSelected = String(each === view);
    if (this.search.value !== search) this.search.value = search;
    this.found.textContent = this.describeSearch();
    this.chips.replaceChildren(...this.makeChips());
    this.footer.replaceChildren(this.totals(), this.legend(), this.command);
    this.command.textContent = this.command.title = commandLine(model);
  }

  private describeSearch(): string {
    const { model } = this;
    const weight = model.matches()?.weight;
    if (weight === undefined) return "";
    return model.search().problem || (weight > 0 ? `${formatShare(weight, model.whole)} matches` : "nothing matches");
  }

  private menu(name: string, change: (id: number) => Partial<State>): HTMLSelectElement {
    const menu = element("select", { ariaLabel: name, title: name });
    menu.onchange = () => {
      this.update(change(Number(menu.value)));
    };
    return menu;
  }

  private fillMenus(): void {
    const { profile, state, showsAfter } = this.model;
    const events = profile.events.map(({ name }, id) => ({ id, name }));
    // What is chosen stays in its menu, also if it has no samples of this event.
    const tracks = profile.tracks.filter(
      ({ event, process, thread }) => event === state.event || process === state.process || thread === state.thread,
    );
    const processes = choices(
      tracks,
      (track) => track.process,
      (track) => (profile.isSummed ? track.processName : `${track.processName} ${track.pid}`),
    );
    const threads = choices(
      tracks.filter((track) => state.process === NONE || track.process === state.process),
      (track) => track.thread,
      (track) => `${track.name} ${track.tid}`,
    );
    const sides = ["Widths: before", "Widths: after"].map((name, id) => ({ id, name }));
    fillMenu(this.event, events, state.event);
    fillMenu(this.process, [{ id: NONE, name: "All processes" }, ...processes], state.process);
    fillMenu(this.thread, [{ id: NONE, name: "All threads" }, ...threads], state.thread);
    fillMenu(this.side, sides, Number(showsAfter));
  }

  private makeChips(): HTMLElement[] {
    return filtersOf(this.model).map(({ text, undo }) => {
      const chip = button("", `Remove: ${text}`, () => {
        this.update(undo);
      });
      chip.append(span("name", text), " ×");
      return chip;
    });
  }

  private totals(): HTMLElement {
    const { model } = this;
    const format = (weight: number) => model.format(weight);
    const total = model.totalChange;
    if (!total) {
      const { threads, time } = model.profile.idle;
      const idle = `, without ${threads > 0 ? formatCount(threads, "idle thread") : "idle threads"} (${format(time)}), which --idle-threads includes`;
      return span(
        "totals",
        `${format(model.whole)} of ${model.event.name} in ${formatCount(model.weights().samples, "sample")}`,
        model.event.name === "wall" && time > 0 ? idle : "",
      );
    }
    const sides = `${model.event.name}: ${format(total.before)} before, ${format(total.after)} after, `;
    return span("totals", sides, changeCell(total, format), ` (${intervalOf(total, format)})`);
  }

  private legend(): HTMLElement {
    const { profile } = this.model;
    return this.model.cached("legend", [], () => {
      const kinds = [...new Set(profile.functions.slice(0, -1).map(colourOf))];
      if (profile.stacks.inlined.includes(1)) kinds.push("inlined");
      const names = profile.comparison ? ["slower", "faster", "unchanged"] : kinds;
      const label = (name: string) => (name === "unchanged" ? "within noise" : name);
      return div("legend", ...names.map((name) => span("", span(`swatch ${name}`), label(name))));
    });
  }
}
