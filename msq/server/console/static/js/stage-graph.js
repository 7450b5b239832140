// A statement's stages as cards, with an arrow to each from those that it reads.

import { el, svg } from "./dom.js";
import { bytes, count, duration, roughCount } from "./format.js";

const [WIDTH, HEIGHT, STEP_GAP, LANE_GAP] = [272, 168, 36, 16];
const MAX_STEPS_ACROSS = 3; // A longer graph runs down, as the page does.
const HIGH_SKEW = 2;

/** The content of a `.stage-graph`. */
export function stageGraph(stages, state) {
  if (!stages.length) {
    return el("p.muted", null, state === "running" ? "No stage has started yet." : "No stage was run.");
  }
  const cells = layout(stages);
  const isAcross = [...cells.values()].every(({ step }) => step < MAX_STEPS_ACROSS);
  const [length, breadth] = isAcross ? [WIDTH, HEIGHT] : [HEIGHT, WIDTH];
  const point = (along, aside) => (isAcross ? [along, aside] : [aside, along]);
  const corner = (number) => [cells.get(number).step * (length + STEP_GAP), cells.get(number).lane * (breadth + LANE_GAP)];
  const states = new Map(stages.map((stage) => [stage.number, stateOf(stage, stages, state)]));

  function edge(input, number) {
    const [[start, from], [end, to]] = [input, number].map(corner).map(([along, aside]) => [along, aside + breadth / 2]);
    const d = [
      "M", point(start + length, from), "L", point(end - STEP_GAP, from),
      point(end - STEP_GAP / 2 - 3, from), point(end - STEP_GAP / 2 - 3, to), point(end - 1, to),
      "M", point(end - 6, to - 4), "L", point(end - 1, to), point(end - 6, to + 4),
    ];
    return svg("path.edge", { class: states.get(number), d: d.join(" ") });
  }

  const places = stages.map(({ number }) => point(...corner(number)));
  const size = (axis, own) => `${Math.max(...places.map((place) => place[axis])) + own}px`;
  return el("div", { style: { width: size(0, WIDTH), height: size(1, HEIGHT) } },
    svg("svg", { "aria-hidden": "true" },
      stages.map(({ number, inputs }) => inputs.filter((input) => cells.has(input)).map((input) => edge(input, number)))),
    stages.map((stage, at) => stageCard(stage, places[at], states.get(stage.number))));
}

/** Each stage's step and lane. It lies just before its first reader, and the longest chain has the first lane. */
function layout(stages) {
  const cells = new Map();
  for (const { number, inputs } of stages.toSorted((a, b) => a.number - b.number)) {
    const sources = inputs.map((input) => cells.get(input)).filter(Boolean);
    const cell = { chain: Math.max(-1, ...sources.map(({ chain }) => chain)) + 1, readers: [] };
    for (const source of sources) source.readers.push(cell);
    cells.set(number, cell);
  }
  const backwards = [...cells.values()].reverse();
  const end = Math.max(...backwards.map(({ chain }) => chain)) + 1;
  for (const cell of backwards) cell.step = Math.min(end, ...cell.readers.map(({ step }) => step)) - 1;

  const taken = new Set();
  for (const cell of backwards.sort((a, b) => b.step - a.step || b.chain - a.chain)) {
    // It also takes the places that its arrows cross, so that none runs behind a card.
    const length = Math.max(cell.step + 1, ...cell.readers.map(({ step }) => step)) - cell.step;
    const needed = (lane) => Array.from({ length }, (_, ahead) => `${cell.step + ahead} ${lane}`);
    cell.lane = cell.readers[0]?.lane ?? 0;
    while (needed(cell.lane).some((place) => taken.has(place))) cell.lane++;
    for (const place of needed(cell.lane)) taken.add(place);
  }
  return cells;
}

const isDone = (stage) => stage.tasks_done >= stage.tasks;

function stateOf(stage, stages, statementState) {
  if (isDone(stage) || statementState === "succeeded") return "succeeded";
  const isBlocked = stages.some((other) => stage.inputs.includes(other.number) && !isDone(other));
  return isBlocked && !stage.tasks_done ? "waiting" : statementState;
}

const STATE_NAMES = { running: "running", waiting: "waiting", failed: "stopped", cancelled: "stopped" };

/** Where the rows come from, with a long path cut down to its end, and where they go. */
function titleLines(title) {
  const [, source, sink] = /^(.*) -> (.*)$/s.exec(title) ?? [title, title];
  return [source.replace(/^read \S*\/(?=[^/]+$)/, "read …/"), sink ? `→ ${sink}` : ""];
}

function stageCard(stage, [x, y], state) {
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
    el("div.title", { title: stage.title }, titleLines(stage.title).map((line) => el("div.clipped", null, line))),
    el("div.bar", null, el("div", { style: { width: `${100 * share}%` } })),
    el("dl", null,
      fact("Rows", roughCount(stage.rows), `${count(stage.rows)} rows given out`),
      fact("Bytes", bytes(stage.bytes), `${bytes(stage.network_bytes)} fetched from other nodes`),
      fact("Time", duration(stage.seconds)),
      fact("Skew", `${stage.skew.toFixed(1)}×`, "The slowest task's time over the mean", stage.skew >= HIGH_SKEW),
      fact("Spill", bytes(stage.spilled_bytes), "Written to disk for want of memory", stage.spilled_bytes > 0),
      fact("Reruns", count(stage.reruns), "Attempts beyond the first", stage.reruns > 0)));
}
