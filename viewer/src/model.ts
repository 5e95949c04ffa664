// What follows from the profile and the state. Each part is worked out again only when its inputs change.

import type { Change, EventInfo, Func, Profile } from "./decode";
import { formatWeight, shorten } from "./format";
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

/** A search is plain text in any case, since C++ names are full of operators, or else /a pattern/. */
function matcherFor(search: string): RegExp {
  if (/^\/.+\/$/.test(search)) {
    try {
      return new RegExp(search.slice(1, -1), "i");
    } catch {
      // Not a pattern, so it is taken as text.
    }
  }
  return new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
}

export class Model {
  readonly changes: Map<number, Change>;
  private readonly kept = new Map<string, { inputs: unknown[]; value: unknown }>();
  private readonly shortNames: (string | undefined)[] = [];

  constructor(
    readonly profile: Profile,
    public state: State,
  ) {
    this.changes = new Map(profile.comparison?.changes.map((change) => [change.fn, change]));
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
    return this.profile.events.at(this.state.event) ?? { name: "", unit: "count", isInterval: false };
  }

  get showsAfter(): boolean {
    return !this.profile.comparison || this.state.side !== "before";
  }

  /** The weight that shares are shares of. */
  get whole(): number {
    return this.weights().total[0];
  }

  func(id: number): Func {
    return id < 0 ? ROOT : this.profile.functions[id];
  }

  shortName(id: number): string {
    return id < 0 ? ROOT.name : (this.shortNames[id] ??= shorten(this.func(id)));
  }

  format(weight: number): string {
    return formatWeight(weight, this.event.unit);
  }

  weights(isAfter = this.showsAfter): Weights {
    const { event, process, thread, from, to } = this.state;
    return this.cached(`weights ${String(isAfter)}`, [event, process, thread, from, to], () =>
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

  /** What the search finds. */
  matches(): Marks | undefined {
    const { search } = this.state;
    if (search === "") return undefined;
    return this.cached("matches", [search, this.weights()], () => {
      const matcher = matcherFor(search);
      const finds = (each: Func) => matcher.test(each.name) || each.image === search;
      return this.mark(Uint8Array.from(this.profile.functions, (each) => Number(finds(each))));
    });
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
