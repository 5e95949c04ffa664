// Adds up the chosen samples: by stack, by function and by line.

import type { Profile, Track } from "./decode";
import { NONE, type State } from "./state";

export interface Weights {
  byLeaf: Float64Array;
  /** By node. */
  self: Float64Array;
  total: Float64Array;
  /** By function. A sample counts once in a total, however deep the recursion. */
  functionSelf: Float64Array;
  functionTotal: Float64Array;
  /** By line plus one. */
  lines: Float64Array;
  samples: number;
}

function isChosen(track: Track, state: State): boolean {
  return (
    track.event === state.event &&
    (state.process === NONE || track.process === state.process) &&
    (state.thread === NONE || track.thread === state.thread)
  );
}

/** Adds to `byLeaf`, if given. A wait counts with the part of it that lies in the range, and a
 * block if it is still live at the range's end. */
export function weighTrack({ dropped }: Profile, track: Track, state: State, byLeaf?: Float64Array) {
  const [from, to] = state.to === NONE ? [-Infinity, Infinity] : [state.from, state.to];
  const { times, periods, leaves, counts, holdsWaits } = track;
  let samples = 0;
  let sum = 0;
  for (let i = 0; i < times.length; i++) {
    let weight = times[i] >= from && times[i] < to ? periods[i] : 0;
    if (holdsWaits) weight = Math.min(periods[i], (to - times[i]) * 1000) - Math.max(0, from - times[i]) * 1000;
    if (track.hasEnds && (to === Infinity ? track.isFreed[i] === 1 : track.ends[i] < to)) continue;
    if (weight <= 0 || dropped?.[leaves[i]] === 1) continue;
    if (byLeaf) byLeaf[leaves[i]] += weight;
    sum += weight;
    samples += i < counts.length ? counts[i] : 1;
  }
  return { samples, weight: sum };
}

function sumUp(profile: Profile, byLeaf: Float64Array, samples: number): Weights {
  const { parent, end, fn } = profile.stacks;
  const self = new Float64Array(profile.nodes);
  const lines = new Float64Array(profile.lines.length + 1);
  for (let leaf = 0; leaf < byLeaf.length; leaf++) {
    self[profile.leafNode[leaf]] += byLeaf[leaf];
    lines[profile.leafLine[leaf]] += byLeaf[leaf];
  }
  const total = self.slice();
  for (let node = profile.nodes - 1; node > 0; node--) total[parent[node]] += total[node];

  const functionSelf = new Float64Array(profile.functions.length);
  const functionTotal = new Float64Array(profile.functions.length);
  const countedUntil = new Uint32Array(profile.functions.length);
  for (let node = 1; node < profile.nodes; node++) {
    const id = fn[node];
    functionSelf[id] += self[node];
    if (node < countedUntil[id]) continue;
    functionTotal[id] += total[node];
    countedUntil[id] = end[node];
  }
  return { byLeaf, self, total, functionSelf, functionTotal, lines, samples };
}

/** For each line of a function, as in Weights.lines: the samples taken there or in what it calls, each once. */
export function lineTotals({ stacks, leafNode, leafLine }: Profile, weights: Weights, id: number): Map<number, number> {
  const { parent, end, fn, callLine } = stacks;
  const totals = new Map<number, number>();
  const add = (line: number, weight: number) =>
    line > 0 && weight > 0 && totals.set(line, (totals.get(line) ?? 0) + weight);
  // By line, and in the order of the nodes: what its outermost calls cover.
  const covered = new Map<number, number[]>();
  for (let node = 1; node < fn.length; node++) {
    if (fn[parent[node]] !== id) continue;
    const calls = covered.get(callLine[node]) ?? [];
    if (calls.length > 0 && node < end[calls[calls.length - 1]]) continue;
    covered.set(callLine[node], calls);
    calls.push(node);
    add(callLine[node], weights.total[node]);
  }
  leafNode.forEach((node, leaf) => {
    if (fn[node] !== id || covered.get(leafLine[leaf])?.some((call) => node >= call && node < end[call])) return;
    add(leafLine[leaf], weights.byLeaf[leaf]);
  });
  return totals;
}

/** A side of a comparison is the mean of its runs. A plain profile is all "after". */
export function weigh(profile: Profile, state: State, isAfter: boolean): Weights {
  const byLeaf = new Float64Array(profile.leaves);
  let samples = 0;
  for (const track of profile.tracks) {
    if (track.isAfter === isAfter && isChosen(track, state)) {
      samples += weighTrack(profile, track, state, byLeaf).samples;
    }
  }
  const runs = (isAfter ? profile.comparison?.runsAfter : profile.comparison?.runsBefore) ?? 1;
  return sumUp(profile, runs === 1 ? byLeaf : byLeaf.map((weight) => weight / runs), samples);
}
