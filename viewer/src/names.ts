// Functions' names where the whole does not fit. The search finds each of these forms.

import type { Func } from "./decode";
import { withoutParameters } from "./search";

const WHOLE_UP_TO = 44;
const LONGEST_DIFFERENCE = 28;

/** The part of a name that tells it from its neighbours. */
export function shorten({ name, bare = name, kind }: Func): string {
  if (kind === "java") return bare.replace(/^(?:[a-z_]\w*\.)+(?=[^.]+\.)/, "");
  return bare.split("::").slice(-2).join("::");
}

function commonLength(one: string, other = ""): number {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** The name's last scopes and the words from `difference` on, with "…" for the rest. */
function elide(func: Func, difference: number): string {
  const { name } = func;
  const head = withoutParameters(name);
  const kept = new Uint8Array(name.length);
  const [scope, own = scope] = shorten(func).split("::");
  for (const [at, { length }] of [
    [head.indexOf(scope), scope] as const,
    [head.lastIndexOf(`::${own}`), `::${own}`] as const,
  ]) {
    if (at >= 0) kept.fill(1, at, at + length);
  }
  let start = difference;
  while (start > 0 && /\w/.test(name[start - 1])) start--;
  kept.fill(1, Math.max(0, start - 1), difference + LONGEST_DIFFERENCE);
  return Array.from(kept, (keeps, at) => (keeps ? name[at] : kept[at - 1] === 0 ? "" : "…")).join("");
}

/** The short names, but longer for the overloads, template instances and namesakes that would share one. */
export function distinctNames(functions: Func[]): string[] {
  const names = functions.map(shorten);
  const groups = new Map<string, number[]>();
  names.forEach((name, id) => groups.get(name)?.push(id) ?? groups.set(name, [id]));
  for (const ids of groups.values()) {
    if (ids.length === 1) continue;
    const whole = ids.sort((a, b) => (functions[a].name < functions[b].name ? -1 : 1)).map((id) => functions[id].name);
    ids.forEach((id, i) => {
      const { name, qualified, image } = functions[id];
      const difference = Math.max(commonLength(name, whole[i - 1]), commonLength(name, whole[i + 1]));
      if (whole[i - 1] === name || whole[i + 1] === name) names[id] = qualified ?? `${image}:${name}`;
      else names[id] = name.length <= WHOLE_UP_TO ? name : elide(functions[id], difference);
    });
  }
  return names;
}
