// Spins in many kinds of call. Before each, prints its own traceback as JSON: [name, line], leaf first.
// usage: node tour.js SECONDS_FOR_EACH
'use strict';
const fs = require('fs');
const { Worker, isMainThread } = require('worker_threads');

Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (_, sites) => sites;
let sink = 1;

function here() {
  const sites = new Error().stack.slice(1).filter((site) => site.getFileName() === __filename && !site.isAsync());
  const callers = sites.map((site) => [site.getFunctionName() || '<anonymous>', site.getLineNumber()]);
  fs.writeSync(1, JSON.stringify(callers) + '\n');
  for (const end = process.cpuUsage().user + 1e6 * process.argv[2]; process.cpuUsage().user < end;) {
    for (let i = 0; i < 100000; i++) sink = (Math.imul(sink, 31) ^ i) & 0xffffff;
  }
  return 0;
}

class Shop {
  constructor() {
    here();
  }

  größe() {
    const nested = () => here();
    return nested();
  }
}

function* numbers() {
  yield here();
}

async function handler() {
  await null;
  here();
}

function descend(depth) {
  return depth ? descend(depth - 1) + 1 : here();
}

// These three are optimised, and inlined into each other, before the call that spins.
function inner(i, last) {
  return i === last || i < 3 ? callees[i === last ? 1 : 0]() : i & 1;
}

function middle(i, last) {
  return inner(i, last) + 1;
}

function warm(last) {
  for (let i = 0; i <= last; i++) {
    sink += middle(i, last) & 1;
  }
}

const callees = [() => 0, here];

function afterCollections() {
  const kept = [];
  for (let i = 0; i < 2e6; i++) kept[i % 50000] = { i };
  here();
}

if (isMainThread) {
  new Shop().größe();
  [...numbers()];
  new Int32Array(1).forEach(function callback() { here(); });
  descend(100);
  warm(3e7);
  afterCollections();
  handler().then(() => new Worker(__filename, { argv: [process.argv[2]] }));
} else {
  descend(1);
}
