// Reads the profile that src/output/html/view_data.cpp put into the page.

export type Kind = "native" | "kernel" | "java" | "managed" | "jit" | "anon" | "unknown";

export interface Func {
  name: string;
  /** Its scopes and name alone, where that is less. */
  bare?: string;
  /** What the command line needs, where others have its name. */
  qualified?: string;
  language?: string;
  image: string;
  kind: Kind;
}

export type Unit = "count" | "nanoseconds" | "bytes";

export interface EventInfo {
  name: string;
  unit: Unit;
  isInterval: boolean;
}

export interface Line {
  fn: number;
  file: number;
  line: number;
  text: string;
}

export interface SourceFile {
  path: string;
  problem: string;
  definitions: { fn: number; first: number; last: number }[];
  /** By line, for those of the definitions. */
  text: Record<number, string>;
}

export interface Listing {
  fn: number;
  /** The address, the text and the line of each. */
  instructions: [string, string, number][];
}

export interface Estimate {
  before: number;
  after: number;
  change: number;
  low: number;
  high: number;
  significant: boolean;
}

export interface Change {
  fn: number;
  self: Estimate;
  share: Pick<Estimate, "change" | "significant">;
}

export interface Comparison {
  runsBefore: number;
  runsAfter: number;
  drift: number;
  total: Estimate;
  changes: Change[];
}

/** What a thread did during one sample of wall time. */
export interface ThreadState {
  /** A wait's reason, or "running". */
  reason: string;
  lock: string;
  waker: string;
  /** As TrackInfo.thread, or -1. */
  wakerThread: number;
}

interface TrackInfo {
  event: number;
  samples: number;
  process: number;
  pid: number;
  processName: string;
  /** Unique, which a TID is not. */
  thread: number;
  tid: number;
  name: string;
  isAfter: boolean;
  hasStates: boolean;
  hasEnds: boolean;
}

/** The samples of one event in one thread, in the order of their times. */
export interface Track extends TrackInfo {
  /** In microseconds. */
  times: Float64Array;
  periods: Float64Array;
  leaves: Uint32Array;
  /** Only in a summed profile: how many samples each stands for. */
  counts: Uint32Array;
  /** Only with `hasStates`: indexes into Profile.states, and the last microseconds of a wait that lacked only a CPU. */
  states: Uint32Array;
  queued: Uint32Array;
  /** Only with `hasEnds`: when each block went, and whether it was freed rather than lost with its process. */
  ends: Float64Array;
  isFreed: Uint8Array;
  /** A sample then stands for a whole wait, however long, and has the time of its start. */
  holdsWaits: boolean;
}

interface Names {
  title: string;
  quality: string;
  summary: {
    samples: number;
    lost: number;
    finished: boolean;
    /** The shares are by weight, and null where there is nothing to take a share of. */
    events: { name: string; whole_percent: number | null; unnamed_percent: number | null }[];
  };
  nodes: number;
  leaves: number;
  events: EventInfo[];
  tracks: TrackInfo[];
  /** The page adds a last one, for the stacks of which it has hidden every frame. */
  functions: Func[];
  files: SourceFile[];
  listings: Listing[];
  codeProblem: string;
  /** By a server, so it has no times, threads or PIDs. */
  isSummed: boolean;
  /** The nanoseconds of the recording that lie before time 0. */
  begin: number;
  /** The files and filters that the page was written with: a flag or "", and a value or "". */
  command: [string, string][];
  lines: Line[];
  states: ThreadState[];
  /** The resident bytes of all processes, from each time on. */
  resident: [number, number][];
  /** What wall time leaves out. */
  idle: { threads: number; time: number };
  comparison?: Comparison;
}

/** All stacks as one tree in preorder, so that the nodes from `n` up to `end[n]` are those under `n`. */
export interface Stacks {
  parent: Uint32Array;
  end: Uint32Array;
  /** Node 0 is the root, and has no function. */
  fn: Int32Array;
  inlined: Uint8Array;
  /** Where the parent calls it, as in Profile.leafLine. */
  callLine: Uint32Array;
}

export interface Profile extends Names {
  tracks: Track[];
  stacks: Stacks;
  /** A leaf is a node with an index into `lines` plus one, or 0 for no line. */
  leafNode: Uint32Array;
  leafLine: Uint32Array;
  /** Counted from 1 through all listings. */
  leafInstruction: Uint32Array;
  /** By leaf, for those that an operation leaves out. */
  dropped?: Uint8Array;
  /** In microseconds. */
  duration: number;
}

export const NO_FUNCTION = -1;

class Numbers {
  private at = 0;
  constructor(private readonly bytes: Uint8Array) {}

  next(): number {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  column(length: number): Uint32Array {
    const values = new Uint32Array(length);
    for (let i = 0; i < length; i++) values[i] = this.next();
    return values;
  }
}

async function unpack(id: string): Promise<Uint8Array> {
  const element = document.getElementById(id);
  const text = atob(element?.textContent ?? "");
  element?.remove();
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function readStacks(numbers: Numbers, count: number): Stacks {
  const parent = new Uint32Array(count);
  const end = new Uint32Array(count).fill(count);
  for (let node = 1; node < count; node++) {
    let above = node - 1;
    for (let steps = numbers.next(); steps > 0; steps--) {
      end[above] = node;
      above = parent[above];
    }
    parent[node] = above;
  }
  const fn = new Int32Array(count).fill(NO_FUNCTION);
  const inlined = new Uint8Array(count);
  for (let node = 1; node < count; node++) {
    const frame = numbers.next();
    fn[node] = frame >>> 1;
    inlined[node] = frame & 1;
  }
  return { parent, end, fn, inlined, callLine: numbers.column(count) };
}

function readTrack(numbers: Numbers, info: TrackInfo, holdsWaits: boolean, isSummed: boolean): Track {
  const times = new Float64Array(info.samples);
  const periods = new Float64Array(info.samples);
  for (let i = 0, time = 0; i < info.samples; i++) times[i] = time += numbers.next();
  // 0 stands for the period before.
  for (let i = 0, period = 0; i < info.samples; i++) periods[i] = period = numbers.next() || period;
  const leaves = numbers.column(info.samples);
  const counts = numbers.column(isSummed ? info.samples : 0);
  const ends = new Float64Array(info.hasEnds ? info.samples : 0);
  const isFreed = new Uint8Array(ends.length);
  for (let i = 0; i < ends.length; i++) {
    const code = numbers.next();
    ends[i] = code === 0 ? Infinity : times[i] + Math.floor((code - 1) / 2);
    isFreed[i] = Number(code !== 0 && code % 2 === 0);
  }
  const states = numbers.column(info.hasStates ? info.samples : 0);
  return {
    ...info,
    times,
    periods,
    leaves,
    counts,
    ends,
    isFreed,
    states,
    queued: numbers.column(states.length),
    holdsWaits,
  };
}

function endOf({ times, periods, samples, holdsWaits }: Track): number {
  return Math.ceil(times[samples - 1] + (holdsWaits ? periods[samples - 1] / 1000 : 1));
}

export async function loadProfile(): Promise<Profile> {
  const [json, columns] = await Promise.all([unpack("names"), unpack("columns")]);
  const names = JSON.parse(new TextDecoder().decode(json)) as Names;
  const numbers = new Numbers(columns);
  const stacks = readStacks(numbers, names.nodes);
  const tracks = names.tracks.map((info) =>
    readTrack(numbers, info, names.events[info.event].isInterval, names.isSummed),
  );
  const [leafNode, leafLine, leafInstruction] = [0, 1, 2].map(() => numbers.column(names.leaves));
  names.functions.push({ name: "[hidden]", image: "[unknown]", kind: "unknown" });
  const duration = tracks.reduce((last, track) => Math.max(last, endOf(track)), names.resident.at(-1)?.[0] ?? 1);
  return { ...names, stacks, tracks, leafNode, leafLine, leafInstruction, duration };
}
