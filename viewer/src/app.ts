// Puts the page together, and takes every change of the state to the URL and to the views.

import type { Profile } from "./decode";
import { div, element } from "./dom";
import { filtersOf } from "./filters";
import { FlameGraph } from "./flame";
import { FrameMenu, MenuRequest } from "./menu";
import { Model } from "./model";
import { changesPage, emptyPage, functionsPage, linesPage, notice, qualityPage } from "./pages";
import { sidebarContent } from "./sidebar";
import { sourcePage } from "./source";
import { fromFragment, NONE, toFragment, type Update } from "./state";
import { Steps } from "./steps";
import { Timeline } from "./timeline";
import { Toolbar, viewsOf } from "./toolbar";

const KEYS = [
  ["1 to 6", "Choose a view"],
  ["/", "Search for a name or a part of one, /an expression/, image=, kind= or language="],
  ["Arrows", "Move in a graph or a table. In the timeline: move, narrow and widen the range"],
  ["Enter", "Zoom to the frame, or choose the row"],
  ["Backspace", "Zoom out"],
  ["f, c", "Graph all callees, or all callers, of the chosen function"],
  ["m, right click", "A function's menu: hide it or its library, exclude it, root here"],
  ["Escape", "Drop the search and then each chip, one at a time"],
  ["t", "Light or dark"],
];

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
  private readonly menu: FrameMenu;
  private readonly steps = new Steps();

  constructor(profile: Profile) {
    const model = (this.model = new Model(profile, fromFragment(location.hash, profile)));
    this.toolbar = new Toolbar(model, this.update, { toggleTheme: this.toggleTheme, showHelp: this.showHelp });
    this.menu = new FrameMenu(model, this.update);
    this.flame = new FlameGraph(model, this.update);
    this.timeline =
      profile.comparison || profile.isSummed || profile.tracks.length === 0
        ? undefined
        : new Timeline(model, this.update);
  }

  start(): void {
    const { header, tabs, footer } = this.toolbar;
    const middle = div("middle", this.content, this.sidebar);
    document.body.replaceChildren(header, this.timeline?.root ?? "", tabs, middle, footer, this.help, this.menu.root);
    addEventListener("popstate", this.onStep);
    addEventListener("framemenu", (event) => {
      if (!(event instanceof MenuRequest && event.target instanceof Element)) return;
      // A key's event has no position.
      const { left, top } = event.target.getBoundingClientRect();
      this.menu.open(event.fn, event.at.clientX || left, event.at.clientY || top);
    });
    addEventListener("resize", this.render);
    addEventListener("keydown", this.onKey);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", this.render);
    this.render();
    this.focusView();
  }

  private readonly update: Update = (change, gesture) => {
    const { model } = this;
    const scrolled = Steps.scrollPositions();
    const wasInSidebar = this.sidebar.contains(document.activeElement);
    // A path in one graph means nothing in the other.
    const zoom = change.view !== undefined && change.view !== model.state.view ? [] : model.state.zoom;
    model.state = { ...model.state, zoom, ...change };
    this.render();
    // A control that had the keyboard may be gone.
    if (change.view !== undefined) this.focusView();
    else if (document.activeElement === document.body) this.focusView(wasInSidebar ? this.sidebar : this.content);
    const fragment = toFragment(model.state, model.profile);
    if (change.theme === undefined) this.steps.add(fragment, scrolled, gesture);
    else this.steps.amend(fragment);
  };

  /** The theme is no step, so it stays, unless the address was typed. */
  private readonly onStep = (event: PopStateEvent): void => {
    const { model } = this;
    const state = fromFragment(location.hash, model.profile);
    model.state = event.state === null ? state : { ...state, theme: model.state.theme };
    this.render();
    this.steps.amend(toFragment(model.state, model.profile));
    this.steps.arrive();
    if (document.activeElement === document.body) this.focusView();
  };

  private readonly render = (): void => {
    const { model } = this;
    const { view, theme, search, sort, fn, focus } = model.state;
    const followsDark = theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.classList.toggle("dark", theme === "dark" || followsDark);
    this.toolbar.render();
    this.timeline?.render();
    model.cached("sidebar", [model.weights(), search, fn], () => {
      this.sidebar.replaceChildren(...sidebarContent(model, this.update));
      this.sidebar.scrollTop = 0;
    });
    const subject = view === "source" ? fn : focus;
    const page = model.cached("page", [model.weights(), view, search, sort, subject], () => this.makePage());
    if (this.content.firstChild !== page) this.content.replaceChildren(page);
    if (page === this.flame.root) this.flame.render();
    for (const row of page.querySelectorAll("tr")) row.classList.toggle("chosen", row.dataset.fn === String(fn));
  };

  private makePage(): HTMLElement {
    const { model } = this;
    const { view, focus } = model.state;
    if (view === "quality") return qualityPage(model);
    if (model.profile.tracks.length === 0) return emptyPage(model);
    if (model.whole === 0)
      return notice("No samples here. Remove a filter with its chip or Escape, or choose another event.");
    if (view === "functions") return (model.profile.comparison ? changesPage : functionsPage)(model, this.update);
    if (view === "lines") return linesPage(model, this.update);
    if (view === "source") return sourcePage(model, this.update);
    if (model.tree().total > 0) return this.flame.root;
    return notice(
      `${model.distinctName(focus)} is in none of the chosen samples. Remove a filter with its chip or Escape.`,
    );
  }

  private focusView(part: HTMLElement = this.content): void {
    const first = part.querySelector<HTMLElement>('[tabindex="0"]') ?? part.querySelector("button");
    first?.focus({ preventScroll: true });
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
    else this.update({ ...filtersOf(this.model).at(-1)?.undo, fn: NONE });
    this.focusView();
  }

  private readonly onKey = (event: KeyboardEvent): void => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || this.help.open || this.menu.root.open) return;
    const { fn } = this.model.state;
    const view = /^[1-9]$/.test(key) ? viewsOf(this.model.profile).at(Number(key) - 1) : undefined;
    if (key === "Escape") this.stepBack();
    else if (key === "Enter" && target === this.toolbar.search) this.focusView();
    else if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) return;
    else if (view) this.update({ view });
    else if (key === "/") this.toolbar.search.focus();
    else if (key === "t") this.toggleTheme();
    else if (key === "?") this.showHelp();
    else if (key === "f" && fn !== NONE) this.update(this.model.graphOf(fn, "flame"));
    else if (key === "c" && fn !== NONE) this.update(this.model.graphOf(fn, "inverted"));
    else if (key === "m") this.menu.open(fn, innerWidth / 3, innerHeight / 3);
    else return;
    event.preventDefault();
  };
}
