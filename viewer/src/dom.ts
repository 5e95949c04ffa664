// Small helpers for the page. Text from the profile only ever becomes text nodes and plain properties.

export type Content = Node | string;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function div(className: string, ...children: Content[]): HTMLDivElement {
  return element("div", { className }, ...children);
}

export function span(className: string, ...children: Content[]): HTMLSpanElement {
  return element("span", { className }, ...children);
}

export function button(text: string, title: string, onclick: (event: MouseEvent) => void): HTMLButtonElement {
  return element("button", { title, onclick }, text);
}

/** The value of one of the style sheet's variables, in the current theme. */
export function themeColour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Clears a canvas and gives it this size in CSS pixels, with all of the screen's own. */
export function prepareCanvas(canvas: HTMLCanvasElement, width: number, height: number): CanvasRenderingContext2D {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser has no canvas");
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(value, high));
}
