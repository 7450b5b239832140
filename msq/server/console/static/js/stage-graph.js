// A statement's stages as cards, each to the right of those that it reads.

import { el, svg } from "./dom.js";
import { bytes, count, duration, roughCount } from "./format.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [244, 178, 40, 16];
const HIGH_SKEW = 2;

/** The content of a `.stage-graph`. */
export function stageGraph(stages, state) {
  if (!stages.length) {
    return el("p.muted", null, state === "running" ? "No stage has started yet." : "No stage was run.");
  }
  const places = layout(stages);
  const states = new Map(stages.map((stage) => [stage.number, stateOf(stage, stages, state)]));
  const size = (axis, own) => `${Math.max(...Array.from(places.values(), (place) => place[axis])) + own}px`;
  const edges = stages.flatMap(({ number, inputs }) => inputs
    .filter((input) => places.has(input))
    .map((input) => edge(places.get(input), places.get(number), states.get(number))));
  return el("div", { style: { width: size("x", WIDTH + 16), height: size("y", HEIGHT) } },
    svg("svg", { "aria-hidden": "true" }, edges),
    stages.map((stage) => stageCard(stage, places.get(stage.number), states.get(stage.number))));
}

/** Each stage lies just before its first reader, and in that reader's row if the row is free. */
function layout(stages) {
  const ordered = stages.toSorted((a, b) => b.number - a.number);
  const cells = new Map();
  const taken = new Set();
  for (const { number } of ordered) {
    const readers = ordered.filter((other) => other.inputs.includes(number) && cells.has(other.number))
      .map((other) => cells.get(other.number));
    const depth = Math.max(-1, ...readers.map((reader) => reader.depth)) + 1;
    // It also takes the cells that its edges cross, so that no edge runs behind a card.
    const length = depth - Math.min(depth - 1, ...readers.map((reader) => reader.depth));
    const needed = (row) => Array.from({ length }, (_, back) => `${depth - back} ${row}`);
    let row = readers.at(-1)?.row ?? 0;
    while (needed(row).some((cell) => taken.has(cell))) row++;
    for (const cell of needed(row)) taken.add(cell);
    cells.set(number, { depth, row });
  }
  const deepest = Math.max(...Array.from(cells.values(), ({ depth }) => depth));
  return new Map(Array.from(cells, ([number, { depth, row }]) =>
    [number, { x: (deepest - depth) * (WIDTH + GAP_X), y: row * (HEIGHT + GAP_Y) }]));
}

const isDone = (stage) => stage.tasks_done >= stage.tasks;

function stateOf(stage, stages, statementState) {
  if (isDone(stage) || statementState === "succeeded") return "succeeded";
  const isBlocked = stages.some((other) => stage.inputs.includes(other.number) && !isDone(other));
  return isBlocked && !stage.tasks_done ? "waiting" : statementState;
}

function edge(from, to, state) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
  const [bend, middle] = [to.x - GAP_X, to.x - GAP_X / 2 - 4];
  const d = `M${x1} ${y1} H${bend} C${middle} ${y1} ${middle} ${y2} ${x2 - 8} ${y2} H${x2} m-5 -4 l5 4 l-5 4`;
  return svg("path.edge", { class: state, d });
}

const STATE_NAMES = { running: "running", waiting: "waiting", failed: "stopped", cancelled: "stopped" };

function stageCard(stage, { x, y }, state) {
  const fact = (label, value, title, isHigh) =>
    el("div", { title }, el("dt", null, label), el("dd", { class: isHigh && "high" }, value));
  const share = state === "succeeded" ? 1 : stage.tasks_done / stage.tasks;
  const inputs = stage.inputs.length ? `, which reads ${stage.inputs.map((input) => `stage ${input}`).join(" and ")}` : "";
  return el("div.stage", {
    class: state,
    role: "group",
    "aria-label": `Stage ${stage.number}${inputs}`,
    style: { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` },
  },
    el("div.row.muted", null,
      el("span.clipped", null, [`Stage ${stage.number}`, STATE_NAMES[state]].filter(Boolean).join(" · ")),
      el("span.clipped", null, `${count(stage.tasks_done)}/${count(stage.tasks)} tasks`)),
    el("div.title", { title: stage.title }, stage.title),
    el("div.bar", null, el("div", { style: { width: `${100 * share}%` } })),
    el("dl", null,
      fact("Rows", roughCount(stage.rows), `${count(stage.rows)} rows given out`),
      fact("Bytes", bytes(stage.bytes), `${bytes(stage.network_bytes)} fetched from other nodes`),
      fact("Time", duration(stage.seconds)),
      fact("Skew", `${stage.skew.toFixed(1)}×`, "The slowest task's time over the mean", stage.skew >= HIGH_SKEW),
      fact("Spill", bytes(stage.spilled_bytes), "Written to disk for want of memory", stage.spilled_bytes > 0),
      fact("Reruns", count(stage.reruns), "Attempts beyond the first", stage.reruns > 0)));
}
