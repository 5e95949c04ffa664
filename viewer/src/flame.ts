// The flame graph and its inverse: scrolling, the pointer and the keyboard.

import { clamp, div, element, prepareCanvas, span } from "./dom";
import { Layout, paint, ROW_HEIGHT, sidesOf, type Box } from "./flame_paint";
import { formatShare, signed } from "./format";
import { MenuRequest } from "./menu";
import type { Model } from "./model";
import { NONE, type Update } from "./state";
import { pathTo, type Frame } from "./tree";

export class FlameGraph {
  private readonly canvas = element("canvas", { ariaLabel: "Flame graph", role: "img" });
  private readonly sheet = div("sheet", this.canvas);
  private readonly scroller = element("div", { className: "flame", tabIndex: 0 }, this.sheet);
  private readonly tooltip = element("div", { className: "tooltip", hidden: true, role: "status" });
  readonly root = div("flame-view", this.scroller, this.tooltip);
  private cursor: Frame | undefined;
  private lastZoomed: Frame | undefined;

  constructor(
    private readonly model: Model,
    private readonly update: Update,
  ) {
    this.scroller.onscroll = () => {
      this.draw();
    };
    this.scroller.onkeydown = (event) => {
      this.onKey(event);
    };
    this.canvas.onmousemove = (event) => {
      this.describe(this.boxAt(event), event.offsetX);
    };
    this.canvas.onmouseleave = () => (this.tooltip.hidden = true);
    this.canvas.oncontextmenu = (event) => {
      const box = this.boxAt(event);
      this.tooltip.hidden = true;
      if (box) this.root.dispatchEvent(new MenuRequest(box.frame.fn, event));
    };
    // The sheet grows only as it is scrolled.
    this.scroller.addEventListener("makeroom", (event) => {
      this.sheet.style.height = `${(event as CustomEvent<number>).detail + this.scroller.clientHeight}px`;
    });
    this.canvas.onclick = (event) => {
      const box = this.boxAt(event);
      if (box) this.zoomTo(box.frame);
      else update({ fn: NONE });
    };
  }

  render(): void {
    const zoomed = this.zoomed();
    if (zoomed !== this.lastZoomed) {
      this.lastZoomed = zoomed;
      this.cursor = zoomed.parent && zoomed;
      this.tooltip.hidden = true;
      // Far down, the room is better spent on callees than on a long chain of callers.
      const top = zoomed.depth * ROW_HEIGHT > this.scroller.clientHeight / 3 ? (zoomed.depth - 3) * ROW_HEIGHT : 0;
      this.sheet.style.height = `${top + this.scroller.clientHeight}px`;
      this.scroller.scrollTop = top;
    }
    this.draw();
  }

  private zoomed(): Frame {
    return this.model.tree().descend(this.model.state.zoom);
  }

  private layout(): Layout {
    const { model } = this;
    const [zoomed, width] = [this.zoomed(), this.scroller.clientWidth];
    const other = model.profile.comparison && model.tree(!model.showsAfter);
    return model.cached("layout", [zoomed, width], () => new Layout(zoomed, other, width));
  }

  private draw(): void {
    const { scrollTop: top, clientWidth: width, clientHeight: height } = this.scroller;
    const layout = this.layout();
    const depth = layout.depthUpTo(Math.ceil((top + 1.5 * height) / ROW_HEIGHT));
    this.sheet.style.height = `${Math.max(depth * ROW_HEIGHT, top + height)}px`;
    const sight = { top, height, zoomDepth: this.zoomed().depth, cursor: this.cursor };
    paint(prepareCanvas(this.canvas, width, height), layout, this.model, sight);
  }

  private boxAt({ offsetX: x, offsetY: y }: MouseEvent): Box | undefined {
    const depth = Math.max(0, Math.floor((y + this.scroller.scrollTop) / ROW_HEIGHT));
    return this.layout()
      .row(depth)
      .find((box) => x >= box.x && x < box.x + box.width);
  }

  private zoomTo(frame: Frame): void {
    this.update({ zoom: pathTo(frame), fn: frame.fn < 0 ? NONE : frame.fn });
  }

  private facts(box: Box): string[] {
    const { model } = this;
    const fact = (part: "self" | "total") => {
      const amount = `${part} ${formatShare(box.frame[part], model.whole)} (${model.format(box.frame[part])})`;
      if (!model.profile.comparison) return amount;
      const [before, after] = sidesOf(box, part, model);
      return `${amount}, changed by ${signed(model.format(after - before))}`;
    };
    return box.frame.self > 0 || model.state.view === "flame" ? [fact("total"), fact("self")] : [fact("total")];
  }

  private describe(box: Box | undefined, x: number): void {
    this.tooltip.hidden = !box;
    this.canvas.style.cursor = box ? "pointer" : "";
    if (!box) return;
    const { name, image, kind } = this.model.func(box.frame.fn);
    const home = box.frame.fn < 0 ? "" : `${image} · ${kind}${box.frame.inlined ? ", inlined" : ""}`;
    this.tooltip.replaceChildren(div("name", name), ...this.facts(box).map((fact) => div("", fact)), span("dim", home));
    const { offsetWidth: width, offsetHeight: height } = this.tooltip;
    const y = box.frame.depth * ROW_HEIGHT - this.scroller.scrollTop;
    const fitsBelow = y + ROW_HEIGHT + 8 + height < this.scroller.clientHeight;
    const left = clamp(x + 12, 0, this.scroller.clientWidth - width);
    this.tooltip.style.translate = `${left}px ${fitsBelow ? y + ROW_HEIGHT + 8 : Math.max(0, y - height - 8)}px`;
  }

  private neighbour(frame: Frame, key: string): Box | undefined {
    const layout = this.layout();
    if (key === "ArrowUp") return frame.parent && layout.boxOf(frame.parent);
    if (key === "ArrowDown") return layout.row(frame.depth + 1).find((box) => box.frame.parent === frame);
    const row = layout.row(frame.depth);
    const index = row.findIndex((box) => box.frame === frame) + (key === "ArrowLeft" ? -1 : 1);
    return index < 0 ? undefined : row.at(index);
  }

  private moveCursor(box: Box): void {
    const { scrollTop, clientHeight } = this.scroller;
    const y = box.frame.depth * ROW_HEIGHT;
    this.scroller.scrollTop = clamp(scrollTop, y + 2 * ROW_HEIGHT - clientHeight, y);
    this.cursor = box.frame;
    this.update({ fn: box.frame.fn < 0 ? NONE : box.frame.fn }, "cursor");
    this.describe(box, box.x);
  }

  private onKey(event: KeyboardEvent): void {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const zoomed = this.zoomed();
    if (event.key === "Enter") {
      this.zoomTo(this.cursor ?? zoomed);
    } else if (event.key === "Backspace") {
      // Callers of the same width would look no different.
      let wider = zoomed.parent ?? zoomed;
      while (wider.parent && wider.total <= zoomed.total) wider = wider.parent;
      this.zoomTo(wider);
    } else if (event.key.startsWith("Arrow")) {
      const box = this.neighbour(this.cursor ?? zoomed, event.key);
      if (box) this.moveCursor(box);
    } else {
      return;
    }
    event.preventDefault();
  }
}
