// A statement's stages as cards, with an arrow to each from those that it reads.

import { el, svg } from "./dom.js";
import { bytes, count, duration, roughCount } from "./format.js";

const [WIDTH, HEIGHT, STEP_GAP, LANE_GAP] = [272, 168, 48, 20];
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
  const unfinished = state === "succeeded" ? "planned" : state; // As under EXPLAIN.
  const states = new Map(stages.map((stage) => [stage.number, stage.tasks_done < stage.tasks ? unfinished : "succeeded"]));

  function edge(input, number) {
    const [[start, from], [end, to]] = [input, number].map(corner).map(([along, aside]) => [along, aside + breadth / 2]);
    const curve = (along, a, b) => ["C", point(along + STEP_GAP / 2, a), point(along + STEP_GAP / 4, b), point(along + STEP_GAP - 6, b)];
    const [leaves, arrives] = [start + length, end - STEP_GAP];
    // An arrow that skips a step runs between the lanes, and so behind no card.
    const alley = from + (breadth + LANE_GAP) / 2;
    const d = [
      "M", point(leaves, from),
      ...(leaves < arrives ? [...curve(leaves, from, alley), "L", point(arrives, alley)] : []),
      ...curve(arrives, leaves < arrives ? alley : from, to),
      "L", point(end - 1, to), "M", point(end - 6, to - 4), "L", point(end - 1, to), point(end - 6, to + 4),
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

  const readerLane = ({ readers }) => readers[0]?.lane ?? 0;
  for (let step = end - 1; step >= 0; step--) {
    backwards.filter((cell) => cell.step === step)
      .sort((a, b) => readerLane(a) - readerLane(b) || b.chain - a.chain)
      .forEach((cell, lane) => (cell.lane = lane));
  }
  return cells;
}

const STATE_NAMES = { running: "running", failed: "stopped", cancelled: "stopped", planned: "planned" };

/** Where the rows come from, with a long path cut down to its end, what is done to them, and where they go. */
function titleLines({ title, operators }) {
  const [, source, sink] = /^(.*) -> (.*)$/s.exec(title) ?? [title, title];
  return [source.replace(/^read \S*\/(?=[^/]+$)/, "read …/"), [operators.join(", "), sink && `→ ${sink}`].filter(Boolean).join(" ")];
}

function stageCard(stage, [x, y], state) {
  const fact = (label, value, title, isHigh) =>
    el("div", { title }, el("dt", null, label), el("dd", { class: isHigh && "high" }, value));
  const share = stage.tasks_done / stage.tasks;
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
    el("div.title", { title: stage.title }, titleLines(stage).map((line) => el("div.clipped", null, line))),
    el("div.bar", null, el("div", { style: { width: `${100 * share}%` } })),
    el("dl", null,
      fact("Rows", roughCount(stage.rows), `${count(stage.rows)} rows ${state === "planned" ? "expected" : "given out"}`),
      fact("Bytes", bytes(stage.bytes), `${bytes(stage.network_bytes)} fetched from other nodes`),
      fact("Time", duration(stage.seconds)),
      fact("Skew", `${stage.skew.toFixed(1)}×`, "The slowest task's time over the mean", stage.skew >= HIGH_SKEW),
      fact("Spill", bytes(stage.spilled_bytes), "Written to disk for want of memory", stage.spilled_bytes > 0),
      fact("Reruns", count(stage.reruns), "Attempts beyond the first", stage.reruns > 0)));
}
