// All that the user has chosen. It lives in the URL's fragment, so links and the back button work.

import type { Profile } from "./decode";
import { wallEventIfMostlyWaiting } from "./thread_states";

export const VIEWS = ["flame", "inverted", "functions", "lines", "quality", "source"] as const;
export type View = (typeof VIEWS)[number];
export const NONE = -1;

export interface State {
  view: View;
  event: number;
  process: number;
  thread: number;
  /** The selected range in microseconds; all of the time while `to` is NONE. */
  from: number;
  to: number;
  search: string;
  /** The function that the side panel describes. */
  fn: number;
  /** The function whose calls are merged into the graph's root. */
  focus: number;
  /** The functions from the root to the frame that fills the graph's width. */
  zoom: number[];
  /** A column's title, after "-" for the reverse of its usual order. */
  sort: string;
  theme: string;
  /** In a comparison, "before" if that side gives the widths. */
  side: string;
  /** The operations of the same names. They hold functions; `hideImage` has one of each image. */
  require: number[];
  exclude: number[];
  root: number;
  hide: number[];
  hideImage: number[];
  fold: number;
}

/** The changes of one gesture are one step for the back button. */
export type Update = (change: Partial<State>, gesture?: string) => void;

export function initialState(profile: Profile): State {
  const firstEvent = profile.tracks.reduce(
    (first, { event }) => Math.min(first, event),
    profile.tracks.at(0)?.event ?? 0,
  );
  return {
    view: "flame",
    event: wallEventIfMostlyWaiting(profile) ?? firstEvent,
    process: NONE,
    thread: NONE,
    from: 0,
    to: NONE,
    search: "",
    fn: NONE,
    focus: NONE,
    zoom: [],
    sort: "",
    theme: "",
    side: "",
    require: [],
    exclude: [],
    root: NONE,
    hide: [],
    hideImage: [],
    fold: 0,
  };
}

export function toFragment(state: State, profile: Profile): string {
  const initial = initialState(profile);
  const parameters = new URLSearchParams();
  for (const key of Object.keys(state) as (keyof State)[]) {
    const value = state[key];
    if (String(value) !== String(initial[key])) {
      parameters.set(key, Array.isArray(value) ? value.join(".") : String(value));
    }
  }
  return `#${parameters.toString()}`;
}

/** What makes no sense for this profile is left as it was at first. */
export function fromFragment(fragment: string, profile: Profile): State {
  const state = initialState(profile);
  const parameters = new URLSearchParams(fragment.slice(1));
  const text = (key: keyof State) => parameters.get(key) ?? "";
  const limits = {
    event: profile.events.length,
    process: Infinity,
    thread: Infinity,
    from: Infinity,
    to: Infinity,
    fn: profile.functions.length,
    focus: profile.functions.length,
    root: profile.functions.length,
    fold: 2,
  };
  for (const key of Object.keys(limits) as (keyof typeof limits)[]) {
    if (/^\d+$/.test(text(key)) && Number(text(key)) < limits[key]) state[key] = Number(text(key));
  }
  if (state.to <= state.from) Object.assign(state, { from: 0, to: NONE });
  for (const key of ["zoom", "require", "exclude", "hide", "hideImage"] as const) {
    const ids = /^\d+(\.\d+)*$/.test(text(key)) ? text(key).split(".").map(Number) : [];
    state[key] = ids.filter((id) => id < profile.functions.length);
  }
  state.view = VIEWS.find((view) => view === text("view")) ?? state.view;
  for (const key of ["search", "sort", "theme", "side"] as const) state[key] = text(key);
  return state;
}
