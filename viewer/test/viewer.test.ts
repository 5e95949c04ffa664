// Uses the pages of tests/support/viewer_pages.py as a person would. Their right answers are known exactly.

import assert from "node:assert/strict";
import { test } from "node:test";
import { isFirefox, show } from "./browser";
import "./operations";
import { colourAt, drag, frameAt, page, pointAt, press, rowsOf, textOf } from "./page";

test("frames are as wide as their time, and a click zooms", async () => {
  await show(page, "plain.html");
  assert.match(await frameAt(0.49, 2), /^parse total 50.0% \(500 ms\) self 0.0%/);
  assert.match(await frameAt(0.95, 1), /^worker total 10.0%/);
  assert.deepEqual([await colourAt(0.3, 3), await colourAt(0.85, 3)], ["orange", "none"]);
  assert.match(await frameAt(0.51, 2), /^eval total 40.0% \(400 ms\) self 10.0%/);
  await page.mouse.down();
  await page.mouse.up();
  assert.match(await frameAt(0.1, 4), /^read total 30.0%/);
  await page.goBack();
  assert.match(await frameAt(0.1, 2), /^parse/);
});

test("the inverse starts at the leaves", async () => {
  await show(page, "plain.html", "#view=inverted");
  assert.match(await frameAt(0.79, 1), /^read total 80.0%/);
  assert.match(await frameAt(0.6, 2), /^eval total 30.0%/);
});

test("a search marks its frames and counts each sample once", async () => {
  await show(page, "plain.html");
  await press("/");
  await page.keyboard.type("EVA");
  assert.equal(await textOf(".found"), "40.0% matches");
  assert.deepEqual([await colourAt(0.3, 2), await colourAt(0.7, 2)], ["orange", "pink"]);
  await page.fill("input", "/eval|read/");
  assert.equal(await textOf(".found"), "90.0% matches");
  await page.fill("input", "/(/");
  assert.match(await textOf(".found"), /^broken pattern: \w+/);
  await page.fill("input", "absent");
  assert.equal(await textOf(".found"), "nothing matches");
  await press("Enter", "3");
  assert.match(await textOf("main"), /No function matches/);
});

test("the table sorts, and shows callers and callees", async () => {
  await show(page, "plain.html", "#view=functions");
  assert.equal((await rowsOf("main"))[0], "80.0% 800 ms 80.0% 800 ms read app");
  await page.getByRole("button", { name: "Total %" }).click();
  assert.equal((await rowsOf("main"))[0], "0.0% 0 90.0% 900 ms main app");
  await page.getByRole("button", { name: "Total %" }).click();
  assert.match((await rowsOf("main"))[0], /worker/);
  await page.locator("main tr", { hasText: "eval" }).click();
  assert.match(await textOf("aside"), /Called by 40.0% main 30.0% eval Calls 30.0% eval 30.0% read$/);
  await press("c");
  assert.match(await frameAt(0.99, 1), /^main total 40.0%/);
});

test("a range of the timeline holds for every view, and survives a reload", async () => {
  await show(page, "plain.html");
  await drag(0.52, 0.78);
  assert.match(await frameAt(0.01, 2), /^eval total 100.0%/);
  await press("4");
  await page.reload();
  await page.waitForSelector("main table");
  assert.match((await rowsOf("main")).join("\n"), /^100.0% 2[56]\d ms app.c:4 no source: it was not found.* read$/);
  await press("Escape");
  assert.equal(await textOf(".totals"), "1.00 s of cpu-clock in 1,000 samples");
});

test("a process, a thread and an event can be chosen", async () => {
  await show(page, "plain.html");
  await page.locator(".track .label", { hasText: "app8" }).click();
  assert.deepEqual(await rowsOf("aside"), ["100.0% worker"]);
  await page.getByLabel("Process").selectOption({ label: "app7 7" });
  assert.equal(await textOf(".totals"), "900 ms of cpu-clock in 900 samples");
  await page.getByLabel("Event").selectOption({ label: "off-cpu" });
  assert.match(await textOf("main"), /No samples here/);
});

test("a wait counts with the part of it that is in the range", async () => {
  await show(page, "plain.html", "#event=1&from=100000&to=350000");
  assert.match(await frameAt(0.5, 2), /^sleep total 100.0% \(250 /);
});

test("a profile that mostly waits opens on wall time, and a wait leads to its waker", async () => {
  await show(page, "waits.html");
  assert.match(await textOf(".totals"), /^2.00 s of wall in 802 samples, without 1 idle thread \(1.00 s\)/);
  const row = ".track:has-text('app7 7') canvas";
  const colours = await page
    .locator(row)
    .evaluate((canvas: HTMLCanvasElement) =>
      [0.3, 0.7, 0.9].map((x) => String(canvas.getContext("2d")?.getImageData(canvas.width * x, 9, 1, 1).data)),
    );
  assert.equal(new Set([...colours, "0,0,0,0"]).size, 4);
  await pointAt(row, 0.9, 0);
  assert.equal(await textOf(".timeline .tooltip"), "running in work");
  await pointAt(row, 0.3, 0);
  assert.equal(
    await textOf(".timeline .tooltip"),
    "lock at take: 800 ms in take the last 200 ms queueing for a CPU woken by hold < worker Click to go to app8 8",
  );
  await page.mouse.down();
  await page.mouse.up();
  assert.match(await frameAt(0.5, 2), /^hold total 100.0% \(600 ms\)/);
});

test("a click on the curve of memory shows what was live then", async () => {
  await show(page, "memory.html");
  assert.match(await textOf(".memory .label"), /^resident at most 12\d MiB live heap at most 120 MiB$/);
  for (const [across, live] of [
    [0.17, 40],
    [0.5, 120],
    [0.83, 40],
  ]) {
    await pointAt(".memory canvas", across, 1);
    await page.mouse.down();
    await page.mouse.up();
    assert.match(await textOf(".totals"), new RegExp(`^${live}(\\.\\d)? MiB of live`));
  }
  await page.locator(".chips button").click();
  assert.match(await textOf(".totals"), /^60\.\d MiB of live/);
});

test("the keyboard alone is enough", async () => {
  await show(page, "plain.html");
  await press("ArrowDown", "ArrowDown", "ArrowRight");
  assert.match(await textOf(".flame-view .tooltip"), /^eval/);
  await press("Enter");
  assert.match(page.url(), /zoom=\d+\.\d+$/);
  await press("Backspace");
  assert.match(page.url(), /zoom=\d+$/);
  await press("3", "ArrowDown", "Enter");
  assert.equal(await textOf("aside h2"), "eval");
  await page.focus(".timeline");
  await press("ArrowDown", "ArrowLeft");
  assert.equal(await textOf(".totals"), "500 ms of cpu-clock in 500 samples");
  await press("?");
  assert.ok(await page.isVisible("dialog"));
});

test(
  "the theme follows the system until it is switched",
  { skip: isFirefox && "it cannot be told a theme" },
  async () => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    await page.emulateMedia({ colorScheme: "dark" });
    await show(page, "plain.html");
    assert.equal(await background(), "rgb(21, 23, 28)");
    await press("t");
    assert.equal(await background(), "rgb(255, 255, 255)");
    await page.emulateMedia({ colorScheme: "light" });
  },
);

test("the quality comes with its reasons", async () => {
  await show(page, "plain.html");
  await page.getByRole("button", { name: "90.0% whole stacks" }).click();
  assert.match(await textOf("main"), /10.0% truncated: \w+/);
});

test("names stay text in every view", async () => {
  await show(page, "hostile.html");
  assert.ok((await frameAt(0.5, 1)).startsWith("</script><img src=x onerror=alert(1)>\\x1b\ufffd"));
  await press("ArrowDown");
  for (const key of "23456") {
    await press(key);
    assert.equal(await page.locator("img").count(), 0);
  }
  await page.fill("input", "operator[](");
  assert.equal(await textOf(".found"), "100.0% matches");
});

test("an empty profile, a very deep one and a senseless URL all work", async () => {
  await show(page, "empty.html");
  assert.match(await textOf("main"), /no samples.*hardly ran\. Record for longer/);
  await show(page, "empty.html", "#view=quality");
  assert.match(await textOf("main"), /Record for longer/);
  await show(page, "deep.html", "#view=inverted");
  assert.match(await frameAt(0.5, 1), /^leaf/);
  await show(page, "plain.html", "#view=x&event=9&fn=99&focus=-3&zoom=77.1&from=9&to=2&sort=%00");
  assert.match(await frameAt(0.1, 1), /^main total 90.0%/);
});

test("a comparison colours only what has changed", async () => {
  await show(page, "diff.html");
  assert.match(await frameAt(0.3, 2), /^eval .* self 35.7% \(500 ms\), changed by \+400 ms/);
  assert.deepEqual([await colourAt(0.3, 2), await colourAt(0.1, 3), await colourAt(0.8, 2)], ["red", "grey", "grey"]);
  assert.deepEqual(await rowsOf("aside"), ["+400 ms eval"]);
  await page.getByLabel("Side").selectOption({ label: "Widths: before" });
  assert.match(await frameAt(0.6, 2), /^eval .* self 10.0% \(100 ms\), changed by \+400 ms/);
  await page.getByRole("tab", { name: "Functions" }).click();
  assert.match((await rowsOf("main"))[0], /^100 ms 500 ms \+400 ms \+3\d\d ms to \+4\d\d ms \+25.7% eval$/);
});
