// Times fff's Node library for benchmarks/fff.py. Reads the job from stdin, and prints JSON.
import { readFileSync } from "node:fs";

const job = JSON.parse(readFileSync(0));
const { FileFinder } = await import(job.module);

function timed(call) {
  const began = performance.now();
  const { items } = call().value;
  return { ms: performance.now() - began, results: items.length };
}

const began = performance.now();
const finder = FileFinder.create({ basePath: job.root }).value;
await finder.waitForScan(600_000);
await finder.waitForIndexReady(600_000);
const readySeconds = (performance.now() - began) / 1000;
// fff's defaults stop at a page, and at a number of matches in each file.
const whole = { smartCase: false, pageSize: 1_000_000, maxMatchesPerFile: 1_000_000 };
const greps = job.patterns.map((pattern) => {
  const mode = /^\w+$/.test(pattern) ? "plain" : "regex";
  return timed(() => finder.grep(pattern, { ...whole, mode }));
});
const finds = job.names.map((name) => timed(() => finder.fileSearch(name, { pageSize: 20 })));
const privateKb = readFileSync("/proc/self/status", "utf8").match(/RssAnon:\s*(\d+)/)[1];
console.log(JSON.stringify({ readySeconds, greps, finds, privateMb: (privateKb * 1024) / 1e6 }));
finder.destroy();
