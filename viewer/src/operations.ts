// The page's own --require, --exclude, --root, --hide and --fold-recursion. They mean what they do in
// src/query/operations.h, and the tests hold them to that.

import type { Profile, Stacks } from "./decode";
import { NONE, type State } from "./state";

export const OPERATIONS = ["require", "exclude", "root", "hide", "hideImage", "fold"] satisfies (keyof State)[];

export function hasOperations({ require, exclude, root, hide, hideImage, fold }: State): boolean {
  return require.length + exclude.length + hide.length + hideImage.length + fold > 0 || root !== NONE;
}

/** By node: whether it or a caller is that function. */
function under({ fn, end }: Stacks, id: number): Uint8Array {
  const marks = new Uint8Array(fn.length);
  for (let node = fn.indexOf(id); node >= 0; node = fn.indexOf(id, end[node])) marks.fill(1, node, end[node]);
  return marks;
}

function droppedLeaves({ stacks, leafNode }: Profile, { require, exclude, root }: State): Uint8Array {
  const dropped = new Uint8Array(leafNode.length);
  const drop = (id: number, mark: number) => {
    const marks = under(stacks, id);
    for (let leaf = 0; leaf < dropped.length; leaf++) if (marks[leafNode[leaf]] === mark) dropped[leaf] = 1;
  };
  for (const id of root === NONE ? require : [...require, root]) drop(id, 0);
  for (const id of exclude) drop(id, 1);
  return dropped;
}

/** For each node, the one that takes its place; and for each that stays, its new caller and that one's line. */
function regraft({ stacks, functions }: Profile, state: State) {
  const { parent, fn } = stacks;
  const images = new Set(state.hideImage.map((id) => functions[id].image));
  const isHidden = functions.map(({ image }, id) => images.has(image) || state.hide.includes(id));
  const rooted = state.root === NONE ? undefined : under(stacks, state.root);
  const [stand, caller, callLine] = [0, 1, 2].map(() => new Uint32Array(fn.length));
  for (let node = 1; node < fn.length; node++) {
    if (rooted?.[node] === 0) continue;
    const above = parent[node];
    const isUnderHidden = above !== 0 && isHidden[fn[above]];
    stand[node] = caller[node] = stand[above];
    callLine[node] = stand[above] === 0 ? 0 : isUnderHidden ? callLine[above] : stacks.callLine[node];
    if (isHidden[fn[node]]) continue;
    // Two frames without a name need not be one function.
    let earlier = state.fold && !functions[fn[node]].name.startsWith("[") ? caller[node] : 0;
    while (earlier !== 0 && fn[earlier] !== fn[node]) earlier = caller[earlier];
    stand[node] = earlier || node;
  }
  return { stand, caller, callLine, isHidden };
}

export function applyOperations(profile: Profile, state: State): Profile {
  if (!hasOperations(state)) return profile;
  const old = profile.stacks;
  const { stand, caller, callLine, isHidden } = regraft(profile, state);
  const size = new Uint32Array(stand.length).fill(1);
  for (let node = stand.length - 1; node > 0; node--) if (stand[node] === node) size[caller[node]] += size[node];

  // The last node is for the stacks of which no frame is left.
  const nodes = size[0] + 1;
  const stacks: Stacks = {
    parent: new Uint32Array(nodes),
    end: new Uint32Array(nodes).fill(nodes),
    fn: new Int32Array(nodes).fill(profile.functions.length - 1).fill(old.fn[0], 0, 1),
    inlined: new Uint8Array(nodes),
    callLine: new Uint32Array(nodes),
  };
  const place = new Uint32Array(stand.length);
  const nextPlace = new Uint32Array(stand.length).fill(1);
  for (let node = 1; node < stand.length; node++) {
    if (stand[node] !== node) continue;
    const at = (place[node] = nextPlace[caller[node]]);
    stacks.end[at] = nextPlace[caller[node]] += size[node];
    nextPlace[node] = at + 1;
    stacks.parent[at] = place[caller[node]];
    stacks.fn[at] = old.fn[node];
    stacks.inlined[at] = old.inlined[node];
    stacks.callLine[at] = callLine[node];
  }
  const leafNode = profile.leafNode.map((node) => place[stand[node]] || nodes - 1);
  const leafLine = profile.leafNode.map((node, leaf) =>
    isHidden[old.fn[node]] ? callLine[node] : profile.leafLine[leaf],
  );
  return { ...profile, stacks, nodes, leafNode, leafLine, dropped: droppedLeaves(profile, state) };
}
