// Functions' names where the whole does not fit. The search finds each of these forms.

import type { Func } from "./decode";
import { withoutParameters } from "./search";

const WHOLE_UP_TO = 44;
const NEIGHBOURS = 100;

/** The part of a name that tells it from its neighbours. */
export function shorten({ name, bare = name, kind }: Func): string {
  if (kind === "java") return bare.replace(/^(?:[a-z_]\w*\.)+(?=[^.]+\.)/, "");
  return bare.split("::").slice(-2).join("::");
}

function commonLength(one: string, other: string): number {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** The name's last scopes and the words at `differences`, with "…" for the rest. */
function elide(func: Func, differences: number[]): string {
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
  for (const difference of differences) {
    let [start, end] = [difference, difference + 1];
    while (start > 0 && /\w/.test(name[start - 1])) start--;
    while (end < name.length && /\w/.test(name[end])) end++;
    kept.fill(1, Math.max(0, start - 1), end);
  }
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
      const others = whole.slice(Math.max(0, i - NEIGHBOURS), i + NEIGHBOURS);
      if (whole[i - 1] === name || whole[i + 1] === name) names[id] = qualified ?? `${image}:${name}`;
      else
        names[id] =
          name.length <= WHOLE_UP_TO
            ? name
            : elide(
                functions[id],
                others.filter((other) => other !== name).map((other) => commonLength(name, other)),
              );
    });
  }
  return names;
}
