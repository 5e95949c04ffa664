// Puts the page together, and takes every change of the state to the URL and to the views.

import type { Profile } from "./decode";
import { div, element } from "./dom";
import { FlameGraph } from "./flame";
import { Model } from "./model";
import { changesPage, functionsPage, linesPage, notice, qualityPage } from "./pages";
import { sidebarContent } from "./sidebar";
import { fromFragment, NONE, toFragment, type State } from "./state";
import { Timeline } from "./timeline";
import { Toolbar, viewsOf } from "./toolbar";

const KEYS = [
  ["1 to 5", "Choose a view"],
  ["/", "Search for a part of a name, an image's name, or /a pattern/"],
  ["Arrows", "Move in a graph or a table. In the timeline: move, narrow and widen the range"],
  ["Enter", "Zoom to the frame, or choose the row"],
  ["Backspace", "Zoom out"],
  ["f, c", "Graph all callees, or all callers, of the chosen function"],
  ["Escape", "Drop the search, the zoom, the focus and the range, one at a time"],
  ["t", "Light or dark"],
];

// A step of these is too small for the back button.
const MINOR: string[] = ["search", "fn", "sort", "theme"] satisfies (keyof State)[];

function helpDialog(): HTMLDialogElement {
  const rows = KEYS.flatMap(([key, meaning]) => [element("dt", {}, key), element("dd", {}, meaning)]);
  const dialog = element("dialog", {}, element("dl", {}, ...rows));
  dialog.onclick = () => {
    dialog.close();
  };
  return dialog;
}

export class App {
  private readonly model: Model;
  private readonly toolbar: Toolbar;
  private readonly flame: FlameGraph;
  private readonly timeline: Timeline | undefined;
  private readonly content = element("main");
  private readonly sidebar = element("aside");
  private readonly help = helpDialog();

  constructor(profile: Profile) {
    const model = (this.model = new Model(profile, fromFragment(location.hash, profile)));
    this.toolbar = new Toolbar(model, this.update, { toggleTheme: this.toggleTheme, showHelp: this.showHelp });
    this.flame = new FlameGraph(model, this.update);
    this.timeline = profile.comparison || profile.tracks.length === 0 ? undefined : new Timeline(model, this.update);
  }

  start(): void {
    const { header, tabs, footer } = this.toolbar;
    const middle = div("middle", this.content, this.sidebar);
    document.body.replaceChildren(header, this.timeline?.root ?? "", tabs, middle, footer, this.help);
    addEventListener("popstate", () => {
      this.model.state = fromFragment(location.hash, this.model.profile);
      this.render();
    });
    addEventListener("resize", this.render);
    addEventListener("keydown", this.onKey);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", this.render);
    this.render();
    this.focusView();
  }

  private readonly update = (change: Partial<State>): void => {
    const { model } = this;
    // A path in one graph means nothing in the other.
    const zoom = change.view !== undefined && change.view !== model.state.view ? [] : model.state.zoom;
    model.state = { ...model.state, zoom, ...change };
    this.render();
    // A control that had the keyboard may be gone.
    if (change.view !== undefined || document.activeElement === document.body) this.focusView();
    const fragment = toFragment(model.state, model.profile);
    if (Object.keys(change).every((key) => MINOR.includes(key))) history.replaceState(null, "", fragment);
    else if (fragment !== location.hash) history.pushState(null, "", fragment);
  };

  private readonly render = (): void => {
    const { model } = this;
    const { view, theme, search, sort, fn } = model.state;
    const followsDark = theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.classList.toggle("dark", theme === "dark" || followsDark);
    this.toolbar.render();
    this.timeline?.render();
    model.cached("sidebar", [model.weights(), search, fn], () => {
      this.sidebar.replaceChildren(...sidebarContent(model, this.update));
      this.sidebar.scrollTop = 0;
    });
    const page = model.cached("page", [model.weights(), view, search, sort], () => this.makePage());
    if (this.content.firstChild !== page) this.content.replaceChildren(page);
    if (page === this.flame.root) this.flame.render();
    for (const row of page.querySelectorAll("tr")) row.classList.toggle("chosen", row.dataset.fn === String(fn));
  };

  private makePage(): HTMLElement {
    const { model } = this;
    const { view } = model.state;
    if (view === "quality") return qualityPage(model);
    if (model.profile.tracks.length === 0) {
      return notice("The profile has no samples. The Quality page says why.");
    }
    if (model.whole === 0) return notice("No samples here. Widen the range, or choose another thread or event.");
    if (view === "functions") return (model.profile.comparison ? changesPage : functionsPage)(model, this.update);
    return view === "lines" ? linesPage(model, this.update) : this.flame.root;
  }

  private focusView(): void {
    this.content.querySelector<HTMLElement>('[tabindex="0"]')?.focus({ preventScroll: true });
  }

  private readonly toggleTheme = (): void => {
    this.update({ theme: document.documentElement.classList.contains("dark") ? "light" : "dark" });
  };

  private readonly showHelp = (): void => {
    this.help.showModal();
  };

  private stepBack(): void {
    const { search, zoom, fn, focus } = this.model.state;
    if (search !== "") this.update({ search: "" });
    else if (zoom.length > 0 || (fn !== NONE && fn !== focus)) this.update({ zoom: [], fn: NONE });
    else if (focus !== NONE) this.update({ focus: NONE, fn: NONE });
    else this.update({ from: 0, to: NONE });
    this.focusView();
  }

  private readonly onKey = (event: KeyboardEvent): void => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || this.help.open) return;
    const { fn } = this.model.state;
    const view = /^[1-9]$/.test(key) ? viewsOf(this.model.profile).at(Number(key) - 1) : undefined;
    if (key === "Escape") this.stepBack();
    else if (key === "Enter" && target === this.toolbar.search) this.focusView();
    else if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) return;
    else if (view) this.update({ view });
    else if (key === "/") this.toolbar.search.focus();
    else if (key === "t") this.toggleTheme();
    else if (key === "?") this.showHelp();
    else if (key === "f" && fn !== NONE) this.update({ focus: fn, zoom: [], view: "flame" });
    else if (key === "c" && fn !== NONE) this.update({ focus: fn, zoom: [], view: "inverted" });
    else return;
    event.preventDefault();
  };
}
