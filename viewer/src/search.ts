// What a search finds: every function that the same text fits in src/query/pattern.cpp, in any case.

import type { Func } from "./decode";

type Test = (each: Func) => boolean;

/** Whether `text` has the pieces in their order, with the first at its start and the last at its end. */
function hasPieces(text: string, pieces: string[]): boolean {
  if (pieces.length === 1) return text === pieces[0];
  let at = text.startsWith(pieces[0]) ? pieces[0].length : -1;
  for (const piece of pieces.slice(1, -1)) {
    const found = at < 0 ? at : text.indexOf(piece, at);
    at = found < 0 ? found : found + piece.length;
  }
  return at >= 0 && text.slice(at).endsWith(pieces[pieces.length - 1]);
}

export function withoutParameters(name: string): string {
  for (let at = name.lastIndexOf(")"), depth = 0; at >= 0; at--) {
    if (name[at] === ")") depth++;
    if (name[at] === "(" && --depth === 0) return name.slice(0, at);
  }
  return name;
}

/** The second is for when the first finds nothing. */
function nameTests(search: string): Test[] {
  const text = search.toLowerCase();
  const pieces = text.split("…");
  const has = (name: string) => name.toLowerCase().includes(text);
  // A plain word does not find a function by the type of a parameter.
  const isPlain = !/[(),*&./ ]/.test(text);
  return [
    ({ name, bare, image }) =>
      has(bare ?? name) ||
      image === search ||
      (pieces.length > 1 && hasPieces(name.toLowerCase(), pieces)) ||
      (search.startsWith(`${image}:`) && [name, bare].includes(search.slice(image.length + 1))),
    ({ name }) => has(isPlain ? withoutParameters(name) : name),
  ];
}

/** Throws a SyntaxError for a broken regular expression. */
function testsFor(search: string): Test[] {
  if (/^\/.+\/$/.test(search)) {
    const expression = new RegExp(search.slice(1, -1), "i");
    return [({ name }) => expression.test(name)];
  }
  const value = search.slice(search.indexOf("=") + 1);
  if (search.startsWith("image=")) return [({ image }) => hasPieces(image, value.split("*"))];
  if (search.startsWith("kind=")) return [({ kind }) => kind === value || (kind === "java" && value === "managed")];
  if (search.startsWith("language=")) return [({ language }) => language === value.toLowerCase()];
  return nameTests(search);
}

export function findFunctions(functions: Func[], search: string): { found: Uint8Array; problem: string } {
  const found = new Uint8Array(functions.length);
  try {
    for (const test of testsFor(search)) {
      if (!found.includes(1)) functions.forEach((each, id) => (found[id] = Number(test(each))));
    }
    return { found, problem: "" };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { found, problem: `broken pattern: ${error.message.replace(/^.*: /, "")}` };
  }
}
