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

/** Never 0% or 100% unless it is that. */
export function formatShare(part: number, whole: number): string {
  if (part <= 0 || whole <= 0) return "0%";
  const percent = (100 * part) / whole;
  if (percent > 100 - 1e-9) return "100%";
  return percent < 0.1 ? "<0.1%" : `${Math.min(percent, 99.9).toFixed(1)}%`;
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

/** Without template arguments, parameters, and all scopes but the last. */
function withoutBrackets(name: string): string {
  let short = "";
  let depth = 0;
  for (const [part] of name.matchAll(/operator(?:\(\)|[-<=>]+)|\(anonymous namespace\)::|->|\w+|./gs)) {
    if (part === "<" || part === "(") depth++;
    else if (part === ">" || part === ")") depth--;
    else if (depth === 0 && !part.startsWith("(")) short += part;
  }
  // Rust's "<T as Trait>::f" and Go's "pkg.(*T).f" would lose what matters.
  const isSound = depth === 0 && !/^::|^$|\.\./.test(short);
  if (!isSound) return name;
  const scopes = short.replace(/( const)?( \[clone .*)?$/, "").split("::");
  return scopes.slice(-2).join("::");
}

/** The part of a name that tells it from its neighbours, for where the whole does not fit. */
export function shorten({ name, kind }: Func): string {
  if (kind === "java") return name.replace(/^(?:[a-z_]\w*\.)+(?=[^.]+\.)/, "");
  if (kind === "jit") return name.replace(/(?<=[ :])(?:file:\/\/)?\/\S*\//, "");
  return withoutBrackets(name);
}
