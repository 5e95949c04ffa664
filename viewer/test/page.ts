// The one page that all tests use, and what a person does with it.

import assert from "node:assert/strict";
import { after, afterEach } from "node:test";
import { launch, watch } from "./browser";

const browser = await launch();
export const page = await browser.newPage({ viewport: { width: 1200, height: 700 }, colorScheme: null });
const faults = watch(page);
after(() => browser.close());
afterEach(() => {
  assert.deepEqual(faults.splice(0), []);
});

export const textOf = async (selector: string) =>
  (await page.locator(selector).innerText()).replace(/\s+/g, " ").trim();
export const rowsOf = async (selector: string) =>
  (await page.locator(`${selector} tbody tr`).allInnerTexts()).map((row) => row.replace(/\s+/g, " ").trim());

export async function press(...keys: string[]): Promise<void> {
  for (const key of keys) await page.keyboard.press(key);
}

/** Moves the pointer to a row of a canvas, a fraction of the way across. */
export async function pointAt(selector: string, across: number, row: number): Promise<void> {
  const box = await page.locator(selector).first().boundingBox();
  assert.ok(box);
  await page.mouse.move(box.x + box.width * across, box.y + row * 18 + 9);
}

export async function frameAt(across: number, row: number): Promise<string> {
  await pointAt(".flame canvas", across, row);
  return textOf(".flame-view .tooltip");
}

/** The hue of what is painted there. */
export function colourAt(across: number, row: number): Promise<string> {
  return page.locator(".flame canvas").evaluate(
    (canvas: HTMLCanvasElement, [x, y]) => {
      const pixel = canvas.getContext("2d")?.getImageData(canvas.width * x, y * 18 + 2, 1, 1).data ?? [];
      const [red, green, blue, alpha] = pixel;
      if (alpha === 0) return "none";
      if (Math.abs(red - green) < 15) return "grey";
      return blue > green + 30 ? "pink" : green > blue + 30 ? "orange" : "red";
    },
    [across, row],
  );
}

export async function drag(from: number, to: number): Promise<void> {
  await pointAt(".track canvas", from, 0);
  await page.mouse.down();
  await pointAt(".track canvas", to, 0);
  await page.mouse.up();
}
