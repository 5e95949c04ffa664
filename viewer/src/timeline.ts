// When each thread was busy. Dragging across it selects the range that all other views show.

import type { Track } from "./decode";
import { clamp, div, element, prepareCanvas, span, themeColour } from "./dom";
import { formatWeight } from "./format";
import { MemoryCurve } from "./memory";
import type { Model } from "./model";
import { NONE, type State, type Update } from "./state";
import { describeState, partIn, PHASES, sampleAt, wakerTrack, type Phase } from "./thread_states";
import { weighTrack } from "./weights";

const WIDEST_LABEL = 220;
const TRACK_HEIGHT = 22;
const BIN_WIDTH = 2;
const AXIS_HEIGHT = 18;
const MOST_TRACKS = 40;
const MARKING_DELAY_MS = 10;
const SHORTEST_DRAG = 3;
/** In bins. Such a sample goes into one bin whole, which is quicker and looks the same. */
const SHORT_SAMPLE = 0.05;

interface Row {
  label: string;
  tracks: Track[];
  weight: number;
  /** Unset for a row that stands for several threads. */
  only?: Track;
}

export function weightOf(track: Track): number {
  return track.periods.reduce((sum, period, i) => (track.hasEnds && track.isFreed[i] ? sum : sum + period), 0);
}

/** Spreads a sample over the bins that its span of time covers. */
function spread(bins: Float64Array, from: number, to: number, weight: number): void {
  const first = Math.max(0, Math.floor(from));
  const last = Math.min(Math.floor(to), bins.length - 1);
  if (first >= last) bins[last] += weight;
  else {
    for (let bin = first; bin <= last; bin++) {
      bins[bin] += (weight * (Math.min(to, bin + 1) - Math.max(from, bin))) / (to - from);
    }
  }
}

export class Timeline {
  private readonly axis = element("canvas");
  private readonly hint = span("label dim");
  private readonly rows = div("tracks");
  private readonly shade = div("range");
  private readonly tooltip = element("div", { className: "tooltip of-timeline", hidden: true, role: "status" });
  readonly root = element(
    "div",
    { className: "timeline", tabIndex: 0, ariaLabel: "Timeline" },
    div("axis", this.hint, this.axis),
    this.rows,
    this.shade,
    this.tooltip,
  );
  private shown: { row: Row; canvas: HTMLCanvasElement; total: HTMLElement }[] = [];
  private readonly memory: MemoryCurve;
  private dragStart: number | undefined;
  private pointed: { track: Track; sample: number } | undefined;

  constructor(
    private readonly model: Model,
    private readonly update: Update,
  ) {
    this.memory = new MemoryCurve(model, update);
    this.rows.before(this.memory.root);
    this.root.onpointerdown = (event) => {
      if (!(event.target instanceof HTMLCanvasElement) || event.button !== 0) return;
      this.pointAt(event);
      this.dragStart = this.timeAt(event);
      this.root.setPointerCapture(event.pointerId);
    };
    this.root.onpointermove = (event) => {
      if (this.dragStart !== undefined) this.showRange(this.dragStart, this.timeAt(event));
      else this.pointAt(event);
    };
    this.root.onpointerleave = () => (this.tooltip.hidden = true);
    this.root.onpointerup = (event) => {
      if (this.dragStart === undefined) return;
      const [from, to] = [this.dragStart, this.timeAt(event)].sort((a, b) => a - b);
      this.dragStart = undefined;
      this.tooltip.hidden = true;
      update(this.xOf(to - from) < SHORTEST_DRAG ? (this.viewOfWaker() ?? { from: 0, to: NONE }) : { from, to });
    };
    this.rows.onscroll = this.drawRowsInSight;
    this.root.onkeydown = (event) => {
      this.onKey(event);
    };
  }

  private get labelWidth(): number {
    return Math.min(WIDEST_LABEL, Math.round(innerWidth * 0.42));
  }

  private get width(): number {
    return Math.max(1, Math.floor((this.rows.clientWidth - this.labelWidth - 8) / BIN_WIDTH)) * BIN_WIDTH;
  }

  render(): void {
    const { model } = this;
    const { event, process, thread, from, to } = model.state;
    const rows = model.cached("rows", [event, process], () => this.chooseRows());
    this.root.style.setProperty("--label-width", `${this.labelWidth}px`);
    model.cached("timeline", [rows, model.profile, thread, this.width, themeColour("track")], () => {
      this.shown = rows.map((row) => ({
        row,
        canvas: element("canvas", { height: TRACK_HEIGHT - 2 }),
        total: span("dim"),
      }));
      this.rows.replaceChildren(...this.shown.map(({ row, canvas, total }) => this.makeRow(row, canvas, total)));
      const legend = PHASES.map((phase) => span("", span(`swatch ${phase}`), phase));
      this.hint.replaceChildren(rows.at(0)?.tracks[0].hasStates ? div("legend", ...legend) : "Drag to select a range");
      this.drawAxis();
      this.drawRowsInSight();
    });
    model.cached("row totals", [this.shown, from, to], () => {
      for (const { row, total } of this.shown) {
        const weights = row.tracks.map((track) => weighTrack(model.profile, track, model.state).weight);
        total.textContent = model.format(weights.reduce((sum, weight) => sum + weight, 0));
      }
    });
    model.cached("memory", [this.width, themeColour("heap")], () => {
      this.memory.draw(this.width);
    });
    // Marking takes a pass over all samples, which the flame graph should not wait for.
    requestAnimationFrame(() => setTimeout(this.drawRowsInSight, MARKING_DELAY_MS));
    this.showRange(from, to);
  }

  private readonly drawRowsInSight = (): void => {
    const { scrollTop, clientHeight } = this.rows;
    const marked = this.model.highlight()?.leaves;
    const [first, last] = [scrollTop / TRACK_HEIGHT, (scrollTop + clientHeight) / TRACK_HEIGHT];
    for (const { row, canvas } of this.shown.slice(Math.floor(first), Math.ceil(last))) {
      this.model.cached(`row ${row.label}`, [canvas, marked], () => {
        this.drawRow(row, canvas, marked);
      });
    }
  };

  private xOf(time: number): number {
    return (time / this.model.profile.duration) * this.width;
  }

  private timeAt(event: PointerEvent): number {
    const part = (event.clientX - this.axis.getBoundingClientRect().left) / this.width;
    return Math.round(clamp(part, 0, 1) * this.model.profile.duration);
  }

  private pointAt(event: PointerEvent): void {
    const track = this.shown.find(({ canvas }) => canvas === event.target)?.row.only;
    const [time, reach] = [this.timeAt(event), this.model.profile.duration / this.width];
    const sample = track?.hasStates ? sampleAt(track, time - reach, time + reach) : undefined;
    this.pointed = track && sample !== undefined ? { track, sample } : undefined;
    this.tooltip.hidden = !this.pointed;
    if (!this.pointed) return;
    this.tooltip.replaceChildren(...describeState(this.model.profile, this.pointed.track, this.pointed.sample));
    const left = clamp(event.clientX + 12, 0, innerWidth - this.tooltip.offsetWidth);
    this.tooltip.style.translate = `${left}px ${event.clientY + 16}px`;
  }

  /** What the waker did for as long as the wait that is pointed at lasted. */
  private viewOfWaker(): Partial<State> | undefined {
    if (!this.pointed) return undefined;
    const { track, sample } = this.pointed;
    const waker = wakerTrack(this.model.profile, track, sample);
    if (!waker) return undefined;
    const from = track.times[sample];
    const blocked = partIn(this.model.profile, track, sample, "blocked")[1];
    const process = waker.process === this.model.state.process ? waker.process : NONE;
    return { process, thread: waker.thread, from, to: from + Math.max(1, Math.ceil(blocked / 1000)), zoom: [] };
  }

  /** The busiest threads, and the rest in one row. */
  private chooseRows(): Row[] {
    const { event, process } = this.model.state;
    const rows: Row[] = this.model.profile.tracks
      .filter((track) => track.event === event && (process === NONE || track.process === process))
      .map((only) => ({ label: `${only.name} ${only.tid}`, tracks: [only], weight: weightOf(only), only }))
      .sort((a, b) => b.weight - a.weight);
    const join = (parts: Row[], label: string) => ({
      label: `${parts.length} ${label}`,
      tracks: parts.flatMap((row) => row.tracks),
      weight: parts.reduce((sum, row) => sum + row.weight, 0),
    });
    const sum = rows.length > 4 ? [join(rows, "threads together")] : [];
    const rest = rows.length > MOST_TRACKS + 1 ? [join(rows.splice(MOST_TRACKS), "other threads")] : [];
    return [...sum, ...rows, ...rest];
  }

  private binsOf(row: Row, count: number, marked?: Uint8Array): Float64Array {
    const { duration, dropped } = this.model.profile;
    const bins = new Float64Array(count);
    const perMicrosecond = count / duration;
    const perWeight = this.model.event.unit === "nanoseconds" ? perMicrosecond / 1000 : 0;
    for (const { times, periods, leaves, holdsWaits, hasEnds, isFreed } of row.tracks) {
      for (let i = 0; i < times.length; i++) {
        if (marked?.[leaves[i]] === 0 || dropped?.[leaves[i]] === 1 || (hasEnds && isFreed[i])) continue;
        const end = times[i] * perMicrosecond + (holdsWaits ? periods[i] * perWeight : 0);
        const length = periods[i] * perWeight;
        if (length < SHORT_SAMPLE && end < count) bins[end | 0] += periods[i];
        else spread(bins, end - length, end, periods[i]);
      }
    }
    return bins;
  }

  /** With the phases below it, so that the bars stack. */
  private binsUpTo(row: Row, count: number, phase: Phase): Float64Array {
    const { profile } = this.model;
    const bins = new Float64Array(count);
    const perNanosecond = count / profile.duration / 1000;
    for (const track of row.tracks) {
      for (const each of PHASES.slice(0, PHASES.indexOf(phase) + 1)) {
        track.times.forEach((time, sample) => {
          if (profile.dropped?.[track.leaves[sample]] === 1) return;
          const [from, to] = partIn(profile, track, sample, each);
          const start = time * 1000;
          if (to > from) spread(bins, (start + from) * perNanosecond, (start + to) * perNanosecond, to - from);
        });
      }
    }
    return bins;
  }

  private drawRow(row: Row, canvas: HTMLCanvasElement, marked: Uint8Array | undefined): void {
    const { model, width } = this;
    const context = prepareCanvas(canvas, width, TRACK_HEIGHT - 2);
    const count = width / BIN_WIDTH;
    const all = model.cached(`bins ${row.label}`, [row, count, model.profile], () => this.binsOf(row, count));
    // A full row is one busy CPU for a thread's time, and else the row's own peak.
    const oneCpu = model.event.unit === "nanoseconds" ? (model.profile.duration * 1000) / count : 0;
    const full = row.only && oneCpu > 0 ? oneCpu : Math.max(oneCpu, ...all);
    const drawBins = (bins: Float64Array, colour: string) => {
      context.fillStyle = themeColour(colour);
      bins.forEach((weight, bin) => {
        const height = clamp((weight / full) * (TRACK_HEIGHT - 2), 1, TRACK_HEIGHT - 2);
        if (weight > 0) context.fillRect(bin * BIN_WIDTH, TRACK_HEIGHT - 2 - height, BIN_WIDTH, height);
      });
    };
    drawBins(all, row.tracks[0].holdsWaits ? "blocked" : "track");
    for (const phase of row.tracks[0].hasStates ? (["queueing", "running"] as const) : []) {
      const bins = model.cached(`${phase} ${row.label}`, [row, count, model.profile], () =>
        this.binsUpTo(row, count, phase),
      );
      // A sliver in every bin would hide which phase has the time.
      drawBins(
        bins.map((weight) => (weight > full / TRACK_HEIGHT ? weight : 0)),
        phase,
      );
    }
    if (marked) drawBins(this.binsOf(row, count, marked), "marked");
  }

  private makeRow(row: Row, canvas: HTMLCanvasElement, total: HTMLElement): HTMLElement {
    const { model } = this;
    const { only } = row;
    const isChosen = only?.thread === model.state.thread;
    const label = element("button", { className: "label", tabIndex: -1 }, span("name", row.label), total);
    label.title = only ? `${row.label}, in ${only.processName} ${only.pid}. Click to show only this thread.` : "";
    label.onclick = () => {
      this.update({ thread: only && !isChosen ? only.thread : NONE });
    };
    return div(model.state.thread === NONE || isChosen ? "track" : "track left-out", label, canvas);
  }

  private drawAxis(): void {
    const context = prepareCanvas(this.axis, this.width, AXIS_HEIGHT);
    const rough = (this.model.profile.duration * 90) / this.width;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
    context.fillStyle = themeColour("dim");
    for (let time = 0; this.xOf(time) < this.width - 45; time += step) {
      context.fillRect(Math.round(this.xOf(time)), 4, 1, AXIS_HEIGHT);
      context.fillText(formatWeight(time * 1000, "nanoseconds"), this.xOf(time) + 4, AXIS_HEIGHT / 2 + 1);
    }
  }

  private showRange(one: number, other: number): void {
    this.shade.hidden = other === NONE;
    this.shade.style.left = `${this.labelWidth + this.xOf(Math.min(one, other))}px`;
    this.shade.style.width = `${this.xOf(Math.abs(other - one))}px`;
  }

  /** Left and right move the range; down and up narrow and widen it. */
  private onKey(event: KeyboardEvent): void {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const { duration } = this.model.profile;
    const { from, to } = this.model.state;
    const old = (to === NONE ? duration : to) - from;
    const factor = event.key === "ArrowDown" ? 0.5 : event.key === "ArrowUp" ? 2 : 1;
    const shift = event.key === "ArrowLeft" ? -old / 2 : event.key === "ArrowRight" ? old / 2 : 0;
    const length = clamp(Math.round(old * factor), 1, duration);
    const start = clamp(Math.round(from + (old - length) / 2 + shift), 0, duration - length);
    this.update(length === duration ? { from: 0, to: NONE } : { from: start, to: start + length }, "range");
  }
}
