// What a thread did at each moment of wall time: it ran, queued for a CPU, or was blocked.

import type { Profile, Track } from "./decode";
import { div } from "./dom";
import { formatWeight } from "./format";

/** From the bottom of a row up. Each is also a colour of the style sheet. */
export const PHASES = ["running", "queueing", "blocked"] as const;
export type Phase = (typeof PHASES)[number];

/** The part of a sample that was spent in one phase, in nanoseconds from the sample's start. */
export function partIn(profile: Profile, track: Track, sample: number, phase: Phase): [number, number] {
  const period = track.periods[sample];
  const { reason } = profile.states[track.states[sample]];
  if (reason === "running" || phase === "running") return [0, reason === phase ? period : 0];
  const woken = reason === "cpu" ? 0 : Math.max(0, period - track.queued[sample] * 1000);
  return phase === "blocked" ? [0, woken] : [woken, period];
}

const openingEvents = new WeakMap<Profile, number | undefined>();

export function wallEventIfMostlyWaiting(profile: Profile): number | undefined {
  if (openingEvents.has(profile)) return openingEvents.get(profile);
  const tracks = profile.tracks.filter((track) => track.hasStates);
  let lead = 0;
  for (const { periods, states } of tracks) {
    periods.forEach((period, i) => (lead += profile.states[states[i]].reason === "running" ? -period : period));
  }
  openingEvents.set(profile, lead > 0 ? tracks[0].event : undefined);
  return openingEvents.get(profile);
}

/** The sample that covers most of a span of microseconds, since a pixel may hold many. */
export function sampleAt({ times, periods }: Track, from: number, to: number): number | undefined {
  let best: number | undefined;
  let most = 0;
  for (let i = 0; i < times.length && times[i] < to; i++) {
    const covered = Math.min(to, times[i] + periods[i] / 1000) - Math.max(from, times[i]);
    if (covered > most) [best, most] = [i, covered];
  }
  return best;
}

/** Unset unless a thread that the page has ended the wait. */
export function wakerTrack(profile: Profile, track: Track, sample: number): Track | undefined {
  const { wakerThread } = profile.states[track.states[sample]];
  return profile.tracks.find(({ thread, event }) => thread === wakerThread && event === track.event);
}

export function describeState(profile: Profile, track: Track, sample: number): HTMLElement[] {
  const { reason, lock, waker } = profile.states[track.states[sample]];
  const format = (time: number) => formatWeight(time, "nanoseconds");
  const place = profile.functions.at(profile.stacks.fn[profile.leafNode[track.leaves[sample]]])?.name ?? "";
  if (reason === "running") return [div("name", `running in ${place}`)];
  const what = reason === "cpu" ? "queueing for a CPU" : `${reason} ${lock}`.trim();
  const lines = [div("name", `${what}: ${format(track.periods[sample])} in ${place}`)];
  const queued = track.queued[sample] * 1000;
  if (reason !== "cpu" && queued > 0) lines.push(div("", `the last ${format(queued)} queueing for a CPU`));
  if (waker !== "[preempted]") lines.push(div("", `woken by ${waker}`));
  const next = wakerTrack(profile, track, sample);
  if (next) lines.push(div("dim", `Click to go to ${next.name} ${next.tid}`));
  return lines;
}
