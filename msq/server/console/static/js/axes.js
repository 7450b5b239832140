// Scales, round tick values, and the frame that every plot shares.

import { el, fill, svg } from "./dom.js";

// Halves, because the difference of two large numbers could overflow.
export const scale = (low, high, from, to) => (value) =>
  low === high ? (from + to) / 2 : from + ((value / 2 - low / 2) / (high / 2 - low / 2)) * (to - from);

export const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

/** About `wanted` ticks that enclose the values and zero. */
export function numberTicks(values, wanted) {
  const [low, high] = extent([0, ...values]);
  const step = roundStep((high / wanted - low / wanted) || 1);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step), first + 1);
  const isExtreme = step < 1e-4 || step >= 1e15;
  const format = new Intl.NumberFormat("en", { notation: isExtreme ? "scientific" : "compact", maximumSignificantDigits: 4 });
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step)
    .filter(Number.isFinite)
    .map((value) => ({ value, label: value ? format.format(value) : "0" }));
}

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const MONTH = 30.44 * DAY;
const FIXED_STEPS = [[1, 1, 10, 100], [SECOND, 1, 5, 15, 30], [MINUTE, 1, 5, 15, 30], [HOUR, 1, 2, 3, 6, 12], [DAY, 1, 2, 7, 14]]
  .flatMap(([unit, ...factors]) => factors.map((factor) => factor * unit));
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/** At most about `wanted` ticks on UTC's calendar. `above` is the larger unit, where it changes. */
export function timeTicks(low, high, wanted) {
  const least = (high - low) / Math.max(wanted, 2);
  const step = FIXED_STEPS.find((fixed) => fixed >= least);
  const values = [];
  if (step) {
    for (let value = Math.ceil(low / step) * step; value <= high; value += step) values.push(value);
  } else {
    const months = [1, 2, 3, 6, 12].find((some) => some * MONTH >= least) ?? 12 * roundStep(least / MONTH / 12);
    const first = Math.floor((new Date(low).getUTCFullYear() * 12) / months) * months;
    for (let month = first; monthStart(month) <= high; month += months) {
      if (monthStart(month) >= low) values.push(monthStart(month));
    }
  }
  let previous;
  return values.map((value) => {
    const [label, above] = timeLabels(new Date(value), step ?? Math.max(least, MONTH));
    const tick = { value, label, above: above === previous ? "" : above };
    previous = above;
    return tick;
  });
}

const monthStart = (month) => new Date(0).setUTCFullYear(0, month, 1);

function timeLabels(time, step) {
  const [year, month] = [String(time.getUTCFullYear()), MONTHS[time.getUTCMonth()]];
  const day = `${month} ${time.getUTCDate()}`;
  if (step > 6 * MONTH) return [year, ""];
  if (step >= DAY) return [step >= MONTH ? month : day, year];
  return [time.toISOString().split("T")[1].slice(0, step >= MINUTE ? 5 : step >= SECOND ? 8 : 12), `${day}, ${year}`];
}

export const TIME_AXIS_HEIGHT = 38;

export function timeAxis(low, high, left, right, y) {
  const x = scale(low, high, left, right);
  return [
    svg("line.base", { x1: left, x2: right, y1: y, y2: y }),
    timeTicks(low, high, (right - left) / 85).map(({ value, label, above }) =>
      svg("g", { transform: `translate(${x(value)} ${y})`, "text-anchor": "middle" },
        svg("line.base", { y2: 4 }), svg("text", { y: 17 }, label), svg("text", { y: 31 }, above))),
  ];
}

/** A box that calls `draw(width, height)` for its SVG whenever its width changes, and has a tooltip. */
export function plot(draw) {
  const picture = el("div");
  const tooltip = el("div.tooltip", { hidden: true, role: "status" });
  const node = el("div.plot", null, picture, tooltip);
  let width = 0;

  function redraw() {
    width = node.clientWidth;
    tooltip.hidden = true;
    fill(picture);
    fill(picture, draw(width, node.clientHeight));
  }

  // Drawing changes the height, which an observer may not do in its own frame.
  new ResizeObserver(() =>
    requestAnimationFrame(() => node.clientWidth && node.clientWidth !== width && redraw())).observe(node);
  return {
    node,
    redraw,
    hideTip: () => (tooltip.hidden = true),

    showTip(x, y, ...content) {
      fill(tooltip, content).hidden = false;
      tooltip.style.left = `${Math.max(x > width / 2 ? x - tooltip.offsetWidth - 12 : x + 12, 0)}px`;
      tooltip.style.top = `${Math.max(Math.min(y, node.clientHeight - tooltip.offsetHeight), 0)}px`;
    },

    pointerAt(event) {
      const box = node.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    },
  };
}
