// Adds up the chosen samples: by stack, by function and by line.

import type { Profile, Track } from "./decode";
import { NONE, type State } from "./state";

export interface Weights {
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

export function isChosen(track: Track, state: State): boolean {
  return (
    track.event === state.event &&
    (state.process === NONE || track.process === state.process) &&
    (state.thread === NONE || track.thread === state.thread)
  );
}

/** Returns how many samples there were. A wait counts with the part of it that lies in the range, and a
 * block if it is still live at the range's end. */
function addTrack(track: Track, from: number, to: number, byLeaf: Float64Array): number {
  const { times, periods, leaves, holdsWaits } = track;
  let samples = 0;
  for (let i = 0; i < times.length; i++) {
    let weight = times[i] >= from && times[i] < to ? periods[i] : 0;
    if (holdsWaits) weight = Math.min(periods[i], (to - times[i]) * 1000) - Math.max(0, from - times[i]) * 1000;
    if (track.hasEnds && (to === Infinity ? track.isFreed[i] === 1 : track.ends[i] < to)) continue;
    if (weight <= 0) continue;
    byLeaf[leaves[i]] += weight;
    samples++;
  }
  return samples;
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
  return { self, total, functionSelf, functionTotal, lines, samples };
}

/** A side of a comparison is the mean of its runs. A plain profile is all "after". */
export function weigh(profile: Profile, state: State, isAfter: boolean): Weights {
  const byLeaf = new Float64Array(profile.leaves);
  const [from, to] = state.to === NONE ? [-Infinity, Infinity] : [state.from, state.to];
  let samples = 0;
  for (const track of profile.tracks) {
    if (track.isAfter === isAfter && isChosen(track, state)) {
      samples += addTrack(track, from, to, byLeaf);
    }
  }
  const runs = (isAfter ? profile.comparison?.runsAfter : profile.comparison?.runsBefore) ?? 1;
  return sumUp(profile, runs === 1 ? byLeaf : byLeaf.map((weight) => weight / runs), samples);
}
