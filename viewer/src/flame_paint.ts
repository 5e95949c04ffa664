// Lays out the frames of a flame graph, and paints those that are in sight.

import type { Sides } from "./comparison";
import { clamp, themeColour } from "./dom";
import { colourOf } from "./format";
import type { Model } from "./model";
import type { Frame } from "./tree";

export const ROW_HEIGHT = 18;
const NARROWEST = 1;
const NARROWEST_WITH_TEXT = 24;

export interface Box {
  frame: Frame;
  /** In a comparison, the same frame on the other side. */
  other: Frame | undefined;
  x: number;
  width: number;
}

/** A row for each depth, each from left to right. Rows are laid out as they are asked for. */
export class Layout {
  private readonly rows: Box[][] = [];
  /** By depth, the runs of frames too narrow for a box. Left blank, they would look like their caller's own time. */
  readonly slivers: { x: number; width: number }[][] = [];

  constructor(zoomed: Frame, otherRoot: Frame | undefined, width: number) {
    const chain: Frame[] = [];
    for (let at: Frame | undefined = zoomed; at; at = at.parent) chain.push(at);
    let other = otherRoot;
    for (const frame of chain.reverse()) {
      if (frame.parent) other = other?.child(frame.fn);
      this.rows.push([{ frame, other, x: 0, width }]);
    }
  }

  row(depth: number): Box[] {
    while (this.rows.length <= depth && this.rows[this.rows.length - 1].length > 0) this.addRow();
    return this.rows.at(depth) ?? [];
  }

  /** The depth as far as it is known, looking no further than `limit`. */
  depthUpTo(limit: number): number {
    this.row(limit);
    return this.rows.length;
  }

  boxOf(frame: Frame): Box | undefined {
    return this.row(frame.depth).find((box) => box.frame === frame);
  }

  private addRow(): void {
    const row: Box[] = [];
    this.slivers[this.rows.length] = [];
    for (const above of this.rows[this.rows.length - 1]) {
      let x = above.x;
      let rest = 0;
      for (const frame of above.frame.children()) {
        const width = (above.width * frame.total) / above.frame.total;
        if (width < NARROWEST) {
          rest += width;
          continue;
        }
        row.push({ frame, other: above.other?.child(frame.fn), x, width });
        x += width;
      }
      if (rest >= 2 * NARROWEST) this.slivers[this.rows.length].push({ x, width: rest });
    }
    this.rows.push(row);
  }
}

/** Before and after. */
export function sidesOf(box: Box, part: "self" | "total", model: Model): [number, number] {
  const [own, other] = [box.frame[part], box.other?.[part] ?? 0];
  return model.showsAfter ? [other, own] : [own, other];
}

/** Red or blue for a frame whose total has changed beyond noise; the more so, the larger the factor. */
function differentialFill(box: Box, model: Model, sides: Sides): [string, number] {
  const { before, after, change, significant } = sides.estimate(...sidesOf(box, "total", model));
  if (!significant) return ["unchanged", 1];
  return [change > 0 ? "slower" : "faster", clamp(0.3 + Math.abs(change) / Math.max(before, after), 0, 1)];
}

function plainFill({ frame }: Box, model: Model): [string, number] {
  // A shade of its own for each function makes it easier to follow.
  return [frame.inlined ? "inlined" : colourOf(model.func(frame.fn)), 1 - ((Math.abs(frame.fn) * 7) % 5) * 0.06];
}

function fitText(context: CanvasRenderingContext2D, frame: Frame, model: Model, room: number): string {
  const { name } = model.func(frame.fn);
  if (name.length * 4 < room && context.measureText(name).width <= room) return name;
  let text = model.shortName(frame.fn).slice(-300);
  let width = context.measureText(text).width;
  if (width <= room) return text;
  // The last part of a qualified name, or of one made of an offset, says the most.
  text = text.slice(Math.max(0, text.search(/(?<=::)[^:]+$|\+0x\w+$|(?<=^[\w$]+\.)[\w$<>]+$/)));
  width = context.measureText(text).width;
  return width <= room ? text : `${text.slice(0, Math.max(1, Math.floor(((room - 11) / width) * text.length)))}…`;
}

export interface Sight {
  top: number;
  height: number;
  zoomDepth: number;
  cursor: Frame | undefined;
}

export function paint(context: CanvasRenderingContext2D, layout: Layout, model: Model, sight: Sight): void {
  const colours = new Map<string, string>();
  let current = "";
  const use = (name: string, opacity: number) => {
    if (!colours.has(name)) colours.set(name, themeColour(name));
    if (name !== current) context.fillStyle = colours.get((current = name)) ?? "";
    context.globalAlpha = opacity;
  };
  const matches = model.matches()?.functions;
  const { sides } = model;
  const fill = (box: Box) => (sides ? differentialFill(box, model, sides) : plainFill(box, model));
  for (let depth = Math.floor(sight.top / ROW_HEIGHT); depth * ROW_HEIGHT < sight.top + sight.height; depth++) {
    const y = depth * ROW_HEIGHT - sight.top;
    for (const box of layout.row(depth)) {
      const isMatch = matches?.[box.frame.fn] === 1;
      const isFaint = !isMatch && (matches !== undefined || depth < sight.zoomDepth);
      const [colour, opacity] = isMatch ? ["match", 1] : fill(box);
      use(colour, isFaint ? opacity * 0.4 : opacity);
      context.fillRect(box.x, y, Math.max(box.width - 1, 0.7), ROW_HEIGHT - 1);
      if (box.width >= NARROWEST_WITH_TEXT) {
        use("text", isFaint ? 0.7 : 1);
        const room = box.width - 7;
        context.fillText(fitText(context, box.frame, model, room), box.x + 3, y + ROW_HEIGHT / 2, room);
      }
      if (box.frame === sight.cursor || (box.frame.fn >= 0 && box.frame.fn === model.state.fn)) {
        use("text", 1);
        context.strokeStyle = context.fillStyle;
        context.lineWidth = box.frame === sight.cursor ? 2 : 1;
        context.strokeRect(box.x + 0.5, y + 0.5, Math.max(box.width - 2, 1), ROW_HEIGHT - 2);
      }
    }
    use("unknown", 0.5);
    for (const { x, width } of layout.slivers.at(depth) ?? []) context.fillRect(x, y, width - 1, ROW_HEIGHT - 1);
  }
}
