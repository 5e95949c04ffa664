// The menu of a frame: what can be done with its function.

import { button, clamp, div, element } from "./dom";
import type { Model } from "./model";
import { NONE, type State, type Update } from "./state";

export class FrameMenu {
  readonly root = element("dialog", { className: "menu", role: "menu" });

  constructor(
    private readonly model: Model,
    private readonly update: Update,
  ) {
    this.root.onclick = this.root.oncontextmenu = (event) => {
      event.preventDefault();
      this.root.close();
    };
    this.root.onkeydown = ({ key, target }) => {
      if (!(target instanceof HTMLElement)) return;
      const next = { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling }[key];
      if (next instanceof HTMLButtonElement) next.focus();
    };
  }

  open(fn: number, x: number, y: number): void {
    const { model } = this;
    const { state } = model;
    // The last function stands for the stacks of which all is hidden.
    if (fn < 0 || fn === model.profile.functions.length - 1) return;
    const added = (ids: number[]) => [...new Set([...ids, fn])];
    const item = (text: string, title: string, change: Partial<State>) => {
      const control = button(text, title, () => {
        this.root.close();
        this.update({ zoom: [], ...change });
      });
      control.role = "menuitem";
      return control;
    };
    const gone = { fn: NONE, focus: state.focus === fn ? NONE : state.focus };
    this.root.replaceChildren(
      div("dim", model.distinctName(fn)),
      item("Hide this function", "Its time goes to its caller", { hide: added(state.hide), ...gone }),
      item(`Hide its library, ${model.func(fn).image}`, "", { hideImage: added(state.hideImage), ...gone }),
      item("Exclude stacks with it", "", { exclude: added(state.exclude), ...gone }),
      item("Keep only stacks with it", "", { require: added(state.require) }),
      item("Root here", "Start each stack at its outermost call", { root: fn }),
      item(state.fold ? "Unfold recursion" : "Fold recursion", "Each function once in a stack", {
        fold: 1 - state.fold,
      }),
      ...(model.profile.comparison ? [] : [item("Show its source", "", { fn, view: "source" })]),
    );
    this.root.showModal();
    this.root.style.left = `${clamp(x, 0, innerWidth - this.root.offsetWidth)}px`;
    this.root.style.top = `${clamp(y, 0, innerHeight - this.root.offsetHeight)}px`;
  }
}

/** Asks the page for the menu, from an element that shows the function. */
export class MenuRequest extends Event {
  constructor(
    readonly fn: number,
    readonly at: MouseEvent,
  ) {
    super("framemenu", { bubbles: true });
    at.preventDefault();
  }
}
