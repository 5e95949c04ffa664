// The menu, the chips, the history and the Source view. viewer.test.ts runs these too.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { test } from "node:test";
import { formatRange, formatShare } from "../src/format";
import { distinctNames, shorten } from "../src/names";
import { findFunctions } from "../src/search";
import { show } from "./browser";
import { colourAt, drag, frameAt, page, pointAt, press, rowsOf, textOf } from "./page";

const chips = async () => (await page.locator(".chips .name").allInnerTexts()).join(", ");
const rowFor = (name: string) => page.locator("main tr", { has: page.getByTitle(name, { exact: true }) });

async function choose(name: string, item: string): Promise<void> {
  await rowFor(name).click({ button: "right" });
  await page.getByRole("menuitem", { name: item }).click();
}

async function back(): Promise<void> {
  await page.evaluate(() => {
    const done = new Promise((arrived) => {
      addEventListener("popstate", () => setTimeout(arrived, 50), { once: true });
    });
    history.back();
    return done.then(() => undefined);
  });
}

/** Runs the page's own command line. */
async function checkAgainstReport(): Promise<void> {
  const command = await page.locator(".command").getAttribute("title");
  const report = JSON.parse(execSync(`${command ?? ""} --format json`).toString()) as {
    events: { rows: { function: string; self_weight: number; total_weight: number }[]; weight: number }[];
  };
  const { rows, weight } = report.events[0];
  const shown = (await rowsOf("main")).map((row) => row.replace(/% [\d.]+( m?s)?/g, "%").replace(/ \S+$/, ""));
  const expected = rows.map(
    (row) => `${formatShare(row.self_weight, weight)} ${formatShare(row.total_weight, weight)} ${row.function}`,
  );
  assert.deepEqual(shown.sort(), expected.sort());
}

test("each operation gives what its command line does, and Escape takes it back", async () => {
  await show(page, "mixed.html", "#view=functions");
  const whole = await rowsOf("main");
  for (const [name, item] of [
    ["it's", "Hide this"],
    ["a", "Fold recursion"],
    ["Box<int>::work(int)", "Exclude"],
    ["b", "Root here"],
    ["a", "Keep only"],
  ]) {
    await choose(name, item);
    await checkAgainstReport();
  }
  await page.locator(".track .label", { hasText: "app8" }).click();
  await drag(0.1, 0.9);
  await checkAgainstReport();
  await choose("a", "Hide its library");
  await checkAgainstReport();
  assert.match(
    await chips(),
    /^thread app8 8, \d+ to \d+ ms, only with a, exclude Box<int>::work\(int\), root b, hide/,
  );
  await press(...Array<string>(8).fill("Escape"));
  assert.deepEqual([await chips(), await rowsOf("main")], ["", whole]);
});

test("a frame of the graph has the menu too", async () => {
  await show(page, "plain.html");
  await pointAt(".flame canvas", 0.7, 2);
  await page.mouse.down({ button: "right" });
  await page.mouse.up({ button: "right" });
  await page.getByRole("menuitem", { name: "Root here" }).click();
  assert.match(await frameAt(0.9, 1), /^eval total 100.0% \(400 ms\)/);
  assert.equal(await textOf(".command"), "locus report plain.locus --event cpu-clock --root eval --tree");
});

test("a search finds names as they are shown, and namesakes are told apart", async () => {
  await show(page, "mixed.html");
  await page.fill("input", "Box::work");
  assert.deepEqual((await rowsOf("aside")).map((row) => row.replace(/^\S+ /, "")).sort(), [
    "Box<int>::work(int)",
    "Box<long>::work(long)",
  ]);
  await page.fill("input", "bitmap");
  assert.equal(await textOf(".found"), "nothing matches");

  const long = (type: string) => ({
    name: `std::_Rb_tree<std::basic_string<char, std::char_traits<char> >, ${type}, std::less<void> >::_M_erase(node*)`,
    bare: "std::_Rb_tree::_M_erase",
    image: "app",
    kind: "native" as const,
  });
  const functions = [long("apple"), long("pear")];
  distinctNames(functions).forEach((name, id) => {
    assert.match(name, /^…_Rb_tree… (apple|pear)…::_M_erase…$/);
    assert.deepEqual([...findFunctions(functions, name).found], [1 - id, id]);
  });
});

test("short names keep what tells functions apart", () => {
  const native = (name: string, bare?: string) => shorten({ name, bare, image: "", kind: "native" });
  assert.equal(
    native("std::map<int, a<b>>::operator<<(int (*)(int)) const", "std::map::operator<<"),
    "map::operator<<",
  );
  assert.equal(native("<T as Trait>::f"), "<T as Trait>::f");
  assert.equal(shorten({ name: "java.util.HashMap$Node.get", image: "", kind: "java" }), "HashMap$Node.get");
});

test("names are readable and chips apart at every width", async () => {
  for (const width of [390, 820]) {
    await page.setViewportSize({ width, height: 700 });
    for (const view of ["functions", "lines"]) {
      await show(page, "plain.html", `#view=${view}&thread=0&from=1000&to=900000&fold=1&hide=0`);
      const cell = await page
        .locator("main td", { has: page.locator(".swatch") })
        .first()
        .boundingBox();
      assert.ok(cell && cell.width > 130, `${view} at ${width}`);
      const isCut = (each: Element) =>
        each.scrollWidth > each.clientWidth || each.getBoundingClientRect().right > innerWidth;
      for (const chip of await page.locator(".chips .name").all()) assert.ok(!(await chip.evaluate(isCut)));
    }
  }
  await page.setViewportSize({ width: 1200, height: 700 });
});

test("a filter that leaves nothing stays in sight", async () => {
  await show(page, "plain.html");
  await page.getByLabel("Process").selectOption({ label: "app7 7" });
  await page.getByLabel("Event").selectOption({ label: "off-cpu" });
  assert.equal(await chips(), "process app7 7");
  assert.equal(await page.getByLabel("Process").locator("option:checked").innerText(), "app7 7");
  await press("Escape");
  assert.match(await frameAt(0.5, 2), /^sleep/);

  await show(page, "plain.html", "#view=functions");
  await rowFor("eval").click();
  await press("f");
  await page.locator(".track .label", { hasText: "app8" }).click();
  assert.match(await textOf("main"), /^eval is in none of the chosen samples/);
});

test("Back undoes one step, with its scroll position, and leaves the theme", async () => {
  await show(page, "many.html", "#view=functions");
  const scrolled = () => page.locator("main .table").evaluate((each) => each.scrollTop);
  await page.locator("main .table").evaluate((each) => (each.scrollTop = 22_000));
  await rowFor("function1005").click();
  await rowFor("function1006").click();
  const position = await scrolled();
  assert.ok(position > 20_000);
  await press("/");
  await page.keyboard.type("ion77");
  await press("Enter", "t");
  await back();
  assert.deepEqual([await textOf("aside h2"), await scrolled()], ["function1006", position]);
  await back();
  assert.equal(await textOf("aside h2"), "function1005");
  assert.match(page.url(), /theme=dark/);
});

test("every row can be had in a tall window", async () => {
  await page.setViewportSize({ width: 1200, height: 2080 });
  await show(page, "many.html", "#view=functions");
  await page.locator("main .table").evaluate((each) => (each.scrollTop = each.scrollHeight));
  await rowFor("function3819").waitFor();
  await page.setViewportSize({ width: 1200, height: 700 });
});

test("thread totals follow the range, and the keyboard stays in the side panel", async () => {
  await show(page, "plain.html", "#from=850000&to=950000");
  assert.deepEqual(await page.locator(".track .label .dim").allInnerTexts(), ["51.0 ms", "49.0 ms"]);
  await page.focus("aside tr");
  await press("Enter", "Enter");
  assert.ok(await page.evaluate(() => document.querySelector("aside")?.contains(document.activeElement)));
  assert.equal(formatRange(12_345_600, 12_345_900), "12.34560 to 12.34590 s");
  assert.deepEqual([formatShare(49, 400), formatShare(51, 400), formatShare(1, 9000)], ["12.2%", "12.8%", "0.0%"]);
});

test("a comparison colours callers by their totals, and shows those of what is gone", async () => {
  await show(page, "callers.html");
  assert.match(await frameAt(0.8, 2), /^one total/);
  assert.deepEqual([await colourAt(0.8, 2), await colourAt(0.3, 2), await colourAt(0.3, 3)], ["red", "grey", "grey"]);
  await page.locator("aside tr", { hasText: "gone" }).click();
  assert.match(await textOf("aside"), /only before.* Called by 10.7% old$/);
  await press("c");
  assert.match(await frameAt(0.5, 1), /^old/);
});

test("a function's whole source has its call lines, and its assembly its samples", async () => {
  await show(page, "source.html", "#view=functions");
  await choose("outer", "Show its source");
  const lines = await rowsOf("main .table >> nth=0 >> ");
  assert.match(lines[0], /\d+ KEEP void outer\(/);
  assert.match(lines[lines.length - 1], /\d+ }$/);
  const half = lines.find((line) => line.includes("half()")) ?? "";
  assert.ok(parseFloat(half) > 25, half);
  await page.locator("aside tr", { hasText: "half" }).last().click();
  assert.match(await textOf("main"), /Assembly.* \d+\.\d% [0-9a-f]+ \d+ [a-z]+ .* ret/);
});
