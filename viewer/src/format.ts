// Numbers and names for people.

import type { Func, Unit } from "./decode";

const withCommas = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function formatCount(count: number, noun: string): string {
  return `${withCommas.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const SCALES: Record<Unit, string[]> = {
  count: ["", " k", " M", " G", " T"],
  nanoseconds: [" ns", " µs", " ms", " s"],
  bytes: [" B", " KiB", " MiB", " GiB", " TiB"],
};

export function formatWeight(weight: number, of: Unit): string {
  const units = SCALES[of];
  const size = Math.abs(weight);
  if (size < 0.5) return "0";
  const step = of === "bytes" ? 1024 : 1000;
  const unit = Math.max(0, Math.min(Math.floor(Math.log(size / 0.9995) / Math.log(step)), units.length - 1));
  const scaled = weight / step ** unit;
  return (unit === 0 || Math.abs(scaled) >= 999.5 ? withCommas.format(scaled) : scaled.toPrecision(3)) + units[unit];
}

/** Two times in microseconds, with enough digits to tell them apart. */
export function formatRange(from: number, to: number): string {
  const [scale, unit] = to >= 1e6 ? [1e6, "s"] : to >= 1e3 ? [1e3, "ms"] : [1, "µs"];
  const digits = Math.max(0, Math.min(1 - Math.floor(Math.log10((to - from) / scale)), Math.log10(scale)));
  return `${(from / scale).toFixed(digits)} to ${(to / scale).toFixed(digits)} ${unit}`;
}

/** As a report's rows have it, where a tie goes to the even digit. */
export function formatShare(part: number, whole: number): string {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return `${(percent % 1 === 0.25 ? percent - 0.01 : percent).toFixed(1)}%`;
}

/** As a report's summary has it: never 0% or 100% unless it is that. */
export function formatQuality(percent: number): string {
  if (percent <= 0 || percent >= 100) return `${percent}%`;
  return percent < 0.1 ? "<0.1%" : formatShare(Math.min(percent, 99.9), 100);
}

export function signed(text: string): string {
  return text === "0" || text.startsWith("-") ? text : `+${text}`;
}

/** The kind of code, but native code in a shared library stands apart from the program's own. */
export function colourOf({ kind, image }: Func): string {
  return kind === "native" && /\.so(\.|$)/.test(image) ? "library" : kind;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}
