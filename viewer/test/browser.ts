// Starts the system's Chromium or Firefox, and opens pages in it with an eye on all that they must not do.

import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, firefox, type Browser, type Page } from "playwright-core";

function findProgram(variable: string, ...names: string[]): string {
  const folders = (process.env.PATH ?? "").split(":");
  const candidates = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = process.env[variable] ?? candidates.find((path) => existsSync(path));
  if (found === undefined) throw new Error(`${names[0]} is not on PATH; set ${variable}`);
  return found;
}

export const isFirefox = process.env.LOCUS_BROWSER === "firefox";

export function launch(): Promise<Browser> {
  if (isFirefox) {
    // This channel drives a stock Firefox, through WebDriver BiDi.
    const executablePath = findProgram("LOCUS_FIREFOX", "firefox-esr", "firefox");
    return firefox.launch({ executablePath, channel: "moz-firefox" });
  }
  const executablePath = findProgram("LOCUS_CHROMIUM", "chromium", "chromium-browser", "google-chrome");
  const off = ["gpu", "quic", "background-networking", "component-update", "sync"];
  return chromium.launch({ executablePath, args: ["--no-first-run", ...off.map((name) => `--disable-${name}`)] });
}

/** Collects errors, dialogs, and requests for anything but a file that the test named. */
export function watch(page: Page): string[] {
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  // A request that the page's policy refuses shows only here.
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
  page.on("request", (request) => {
    const isOwn = request.isNavigationRequest() && request.url().startsWith("file:");
    if (!isOwn) faults.push(`request: ${request.url()}`);
  });
  return faults;
}

export async function show(page: Page, path: string, fragment = ""): Promise<void> {
  await page.goto("about:blank");
  await page.goto(pathToFileURL(resolve(path)).href + fragment);
  await page.waitForSelector("main > *");
}
