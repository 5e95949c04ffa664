// The resident size and the live heap over time. A click shows what was live then.

import type { Profile } from "./decode";
import { clamp, div, element, prepareCanvas, span, themeColour } from "./dom";
import { formatWeight } from "./format";
import type { Model } from "./model";
import type { Update } from "./state";

const HEIGHT = 56;

/** The level at the end of each column of pixels. */
function levels(profile: Profile, width: number, changes: Iterable<[number, number]>): Float64Array {
  const columns = new Float64Array(width + 1);
  for (const [time, change] of changes)
    columns[Math.min(width, Math.floor((time / profile.duration) * width))] += change;
  for (let x = 1; x < width; x++) columns[x] += columns[x - 1];
  return columns.subarray(0, width);
}

function* heapChanges({ tracks }: Profile): Generator<[number, number]> {
  for (const { times, periods, ends } of tracks) {
    for (let i = 0; i < ends.length; i++) {
      yield [times[i], periods[i]];
      yield [ends[i], -periods[i]];
    }
  }
}

export class MemoryCurve {
  private readonly canvas = element("canvas");
  private readonly legend = div("label");
  readonly root = div("memory", this.legend, this.canvas);
  private heap: Float64Array = new Float64Array();
  private resident: Float64Array = new Float64Array();

  constructor(
    private readonly model: Model,
    update: Update,
  ) {
    const { profile } = model;
    const live = profile.tracks.find((track) => track.hasEnds)?.event;
    this.root.hidden = live === undefined && profile.resident.length === 0;
    this.canvas.onpointermove = ({ offsetX }) => {
      this.describe((columns) => columns[clamp(Math.floor(offsetX), 0, columns.length - 1)]);
    };
    this.canvas.onpointerleave = () => {
      this.describe((columns) => Math.max(...columns), "at most ");
    };
    if (live === undefined) return;
    this.canvas.title = "Click to see what was live then";
    this.canvas.onpointerdown = (event) => {
      event.stopPropagation();
      const to = Math.max(1, Math.round(((Math.floor(event.offsetX) + 1) / this.heap.length) * profile.duration));
      update({ event: live, from: 0, to, zoom: [] });
    };
  }

  draw(width: number): void {
    if (this.root.hidden) return;
    const { profile } = this.model;
    const steps = profile.resident.map(([time, bytes], i): [number, number] => [
      time,
      bytes - (i > 0 ? profile.resident[i - 1][1] : 0),
    ]);
    this.resident = levels(profile, width, steps);
    this.heap = levels(profile, width, heapChanges(profile));
    const scale = (HEIGHT - 2) / Math.max(1, ...this.resident, ...this.heap);
    const context = prepareCanvas(this.canvas, width, HEIGHT);
    context.fillStyle = themeColour("heap");
    this.heap.forEach((bytes, x) => {
      context.fillRect(x, HEIGHT - bytes * scale, 1, bytes * scale);
    });
    context.strokeStyle = themeColour("resident");
    context.lineWidth = 1.5;
    this.resident.forEach((bytes, x) => {
      context.lineTo(x, HEIGHT - bytes * scale);
    });
    context.stroke();
    this.describe((columns) => Math.max(...columns), "at most ");
  }

  private describe(pick: (columns: Float64Array) => number, prefix = ""): void {
    const line = (name: string, swatch: string, columns: Float64Array) =>
      div("", span(`swatch ${swatch}`), `${name} `, span("dim", prefix + formatWeight(pick(columns), "bytes")));
    this.legend.replaceChildren(line("resident", "resident", this.resident));
    if (this.model.profile.tracks.some((track) => track.hasEnds))
      this.legend.append(line("live heap", "heap", this.heap));
  }
}
