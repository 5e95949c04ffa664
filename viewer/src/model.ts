// What follows from the profile and the state. Each part is worked out again only when its inputs change.

import { Sides } from "./comparison";
import type { Change, Estimate, EventInfo, Func, Profile } from "./decode";
import { formatWeight } from "./format";
import { distinctNames, shorten } from "./names";
import { applyOperations, hasOperations, OPERATIONS } from "./operations";
import { findFunctions } from "./search";
import { NONE, type State } from "./state";
import { growTree, type Frame } from "./tree";
import { weigh, type Weights } from "./weights";

/** Some functions, and the samples that have one of them in their stack. */
export interface Marks {
  functions: Uint8Array;
  leaves: Uint8Array;
  weight: number;
}

const ROOT: Func = { name: "all", image: "", kind: "unknown" };

export class Model {
  private readonly kept = new Map<string, { inputs: unknown[]; value: unknown }>();
  private readonly shortNames: (string | undefined)[] = [];

  constructor(
    private readonly recorded: Profile,
    public state: State,
  ) {}

  /** With the operations applied. */
  get profile(): Profile {
    return this.cached(
      "profile",
      OPERATIONS.map((key) => String(this.state[key])),
      () => applyOperations(this.recorded, this.state),
    );
  }

  /** Only in a comparison. */
  get sides(): Sides | undefined {
    const { comparison } = this.recorded;
    return comparison && new Sides(comparison, this.weights(false), this.weights(true));
  }

  /** In each function's own time. */
  get changes(): Map<number, Change> {
    return this.cached("changes", [this.profile], () => {
      const changes = hasOperations(this.state) ? this.sides?.changes() : this.recorded.comparison?.changes;
      return new Map(changes?.map((change) => [change.fn, change]));
    });
  }

  get totalChange(): Estimate | undefined {
    return hasOperations(this.state) ? this.sides?.total() : this.recorded.comparison?.total;
  }

  /** The last result under this name, if it was made from the same inputs. */
  cached<T>(name: string, inputs: unknown[], make: () => T): T {
    const last = this.kept.get(name);
    if (last?.inputs.every((input, i) => input === inputs[i])) return last.value as T;
    const value = make();
    this.kept.set(name, { inputs, value });
    return value;
  }

  get event(): EventInfo {
    return this.recorded.events.at(this.state.event) ?? { name: "", unit: "count", isInterval: false };
  }

  get showsAfter(): boolean {
    return !this.recorded.comparison || this.state.side !== "before";
  }

  /** The weight that shares are shares of. */
  get whole(): number {
    return this.weights().total[0];
  }

  func(id: number): Func {
    return id < 0 ? ROOT : this.recorded.functions[id];
  }

  shortName(id: number): string {
    return id < 0 ? ROOT.name : (this.shortNames[id] ??= shorten(this.func(id)));
  }

  distinctName(id: number): string {
    return this.cached("distinct", [], () => distinctNames(this.recorded.functions))[id];
  }

  /** The side of a comparison that has the function: the one that gives the widths, unless it is gone there. */
  isAfterFor(id: number): boolean {
    const isGone = id !== NONE && this.recorded.comparison !== undefined && this.weights().functionTotal[id] === 0;
    return this.showsAfter !== isGone;
  }

  /** The change that graphs all calls of a function. */
  graphOf(focus: number, view: "flame" | "inverted"): Partial<State> {
    return { focus, view, zoom: [], side: this.isAfterFor(focus) ? "" : "before" };
  }

  format(weight: number): string {
    return formatWeight(weight, this.event.unit);
  }

  weights(isAfter = this.showsAfter): Weights {
    const { event, process, thread, from, to } = this.state;
    return this.cached(`weights ${String(isAfter)}`, [this.profile, event, process, thread, from, to], () =>
      weigh(this.profile, this.state, isAfter),
    );
  }

  tree(isAfter = this.showsAfter): Frame {
    const { view, focus } = this.state;
    const weights = this.weights(isAfter);
    return this.cached(`${view} ${String(isAfter)}`, [weights, focus], () =>
      growTree(this.profile, weights, view === "inverted", focus),
    );
  }

  search(): ReturnType<typeof findFunctions> {
    const { search } = this.state;
    return this.cached("search", [search], () => findFunctions(this.recorded.functions, search));
  }

  /** What the search finds. */
  matches(): Marks | undefined {
    const { search } = this.state;
    if (search === "") return undefined;
    return this.cached("matches", [search, this.weights()], () => this.mark(this.search().found));
  }

  /** What the timeline picks out: the matches, or else the chosen function. */
  highlight(): Marks | undefined {
    const { fn } = this.state;
    if (this.state.search !== "" || fn === NONE) return this.matches();
    return this.cached("highlight", [fn, this.weights()], () =>
      this.mark(new Uint8Array(this.profile.functions.length).fill(1, fn, fn + 1)),
    );
  }

  private mark(functions: Uint8Array): Marks {
    const { total } = this.weights();
    const { end, fn } = this.profile.stacks;
    const { leafNode } = this.profile;
    const nodes = new Uint8Array(fn.length);
    let weight = 0;
    for (let node = 1; node < nodes.length; node++) {
      if (functions[fn[node]] === 0) continue;
      weight += total[node];
      nodes.fill(1, node, end[node]);
      node = end[node] - 1;
    }
    const leaves = new Uint8Array(leafNode.length);
    for (let leaf = 0; leaf < leaves.length; leaf++) leaves[leaf] = nodes[leafNode[leaf]];
    return { functions, leaves, weight };
  }
}
