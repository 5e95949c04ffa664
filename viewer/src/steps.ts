// The browser's history: each choice is a step, which Back undoes with the scroll positions of its time.

const SCROLLED = "main .flame, main .table, main .quality, aside";

export class Steps {
  private gesture: string | undefined;

  /** To be called before the page changes. */
  static scrollPositions(): number[] {
    return Array.from(document.querySelectorAll(SCROLLED), ({ scrollTop }) => scrollTop);
  }

  /** The changes of one gesture in a row, such as the letters of a search, are one step. */
  add(fragment: string, scrolledBefore: number[], gesture?: string): void {
    if (fragment === (location.hash || "#")) return;
    const continues = gesture !== undefined && gesture === this.gesture;
    this.gesture = gesture;
    if (!continues) history.replaceState(scrolledBefore, "");
    history[continues ? "replaceState" : "pushState"]([], "", fragment);
  }

  amend(fragment: string): void {
    history.replaceState(history.state, "", fragment);
  }

  /** Once the page shows the step that the browser went to. */
  arrive(): void {
    this.gesture = undefined;
    const positions = (history.state ?? []) as number[];
    document.querySelectorAll(SCROLLED).forEach((each, i) => {
      if (i < positions.length) each.dispatchEvent(new CustomEvent("makeroom", { detail: positions[i] }));
      each.scrollTop = positions.at(i) ?? each.scrollTop;
    });
  }
}
