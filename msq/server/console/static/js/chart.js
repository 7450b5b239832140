// A result as lines over time, or as bars.

import { TIME_AXIS_HEIGHT, extent, numberTicks, plot, scale, timeAxis } from "./axes.js";
import { el, fill, svg } from "./dom.js";
import { count, cut } from "./format.js";
import { isNumber, isTime } from "./grid.js";
import { empty, select } from "./widgets.js";

const MAX_LINES = 8;
const MAX_BARS = 50;
const MAX_DOTS = 60;
const BAR_PITCH = 26;

export function chart(columns, rows) {
  const where = (test) => columns.flatMap(({ name, type }, at) => (test(type) ? [[at, name]] : []));
  const [numbers, times] = [where(isNumber), where(isTime)];
  const labels = where((type) => !isNumber(type) && !isTime(type));
  if (!numbers.length || columns.length < 2 || !rows.length) {
    return empty("Nothing to chart", "A chart needs rows with a number, and a time or a label to set it against.");
  }
  let x = (times[0] ?? labels[0] ?? numbers[0])[0];
  let y = (numbers.find(([at]) => at !== x) ?? numbers[0])[0];
  let split = labels.length === 1 ? labels[0][0] : null;

  const node = el("div.chart");
  const control = (label, options, chosen, set) =>
    el("label", null, label, select(options, chosen, (value) => (set(value), draw())));
  const splitter = control("Lines", [[null, "One"], ...labels.map(([at, name]) => [at, `By ${name}`])], split, (at) => (split = at));
  const notes = el("span.muted.small.far");
  const controls = el("div.row", null,
    control("Show", numbers, y, (at) => (y = at)), control("By", where(() => true), x, (at) => (x = at)), splitter, notes);
  node.append(controls);

  function draw() {
    const overTime = isTime(columns[x].type);
    const points = rows.map((row) => ({ label: row[x], text: row[y], value: Number(row[y] ?? NaN), series: split === null ? columns[y].name : row[split] }));
    const drawn = (overTime ? lines : bars)(points, `${columns[y].name} by ${columns[x].name}`);
    splitter.hidden = !overTime || !labels.length;
    fill(notes, drawn.notes.filter(Boolean).join(" "));
    while (controls.nextSibling) controls.nextSibling.remove();
    node.append(...drawn.nodes);
  }

  draw();
  return node;
}

const colour = (at) => ({ color: `var(--series-${at})` });

const legendKey = (at, text) => el("span.key", null, el("span.swatch", { style: colour(at) }), text);

const shown = (label) => cut(label ?? "NULL", 28);

function bars(all, title) {
  const points = all.slice(0, MAX_BARS);
  const lengths = points.map(({ value }) => (Number.isFinite(value) ? value : 0));
  const room = (texts) => 16 + 7.2 * extent(texts.map((text) => shown(text).length))[1];
  const { node } = plot((width) => {
    const [left, right] = [room(points.map(({ label }) => label)), width - room(points.map(({ text }) => text))];
    const ticks = numberTicks(lengths, Math.max((right - left) / 110, 1));
    const x = scale(ticks[0].value, ticks.at(-1).value, left, right);
    const height = 24 + points.length * BAR_PITCH;
    return svg("svg", { width, height, role: "img", "aria-label": `Bars of ${title}` },
      ticks.map(({ value, label }) => [
        svg(value ? "line.rule" : "line.base", { x1: x(value), x2: x(value), y1: 18, y2: height }),
        svg("text", { x: x(value), y: 11, "text-anchor": "middle" }, label),
      ]),
      points.map(({ label, text }, at) => {
        const [from, to] = extent([x(0), x(lengths[at])]);
        return svg("g", { transform: `translate(0 ${22 + at * BAR_PITCH})` },
          svg("title", null, label ?? "NULL"),
          svg("text.name", { x: left - 8, y: 16, "text-anchor": "end" }, shown(label)),
          svg("rect.mark", { x: from, y: 3, width: to - from, height: 18, rx: 2, style: colour(0) }),
          svg("text.value", { x: to + 6, y: 16 }, text ?? "NULL"));
      }));
  });
  return { nodes: [node], notes: [all.length > MAX_BARS && `The first ${MAX_BARS} of ${count(all.length)} rows.`] };
}

/** The largest series first, each in time order, with one point for each time. */
function seriesOf(points) {
  return Array.from(Map.groupBy(points, ({ series }) => series), ([name, own]) => {
    const byTime = Map.groupBy(own, ({ time }) => time);
    const merged = Array.from(byTime.values(), (same) => {
      const value = same.reduce((sum, point) => sum + point.value, 0);
      return same.length > 1 ? { ...same[0], value, text: String(value) } : same[0];
    });
    const size = merged.reduce((sum, { value }) => sum + Math.abs(value), 0);
    return { name, size, points: merged.sort((a, b) => a.time - b.time), isSummed: merged.length < own.length };
  }).sort((a, b) => b.size - a.size);
}

function lines(all, title) {
  const usable = all
    .map((point) => ({ ...point, time: Date.parse(point.label) }))
    .filter(({ time, value }) => Number.isFinite(time + value));
  if (!usable.length) return { nodes: [empty("Nothing to chart", "No row has both a time and a finite number.")], notes: [] };
  const every = seriesOf(usable);
  const series = every.slice(0, MAX_LINES);
  const points = series.flatMap((one) => one.points);
  const [first, last] = extent(points.map(({ time }) => time));

  const frame = plot((width, height) => {
    const [left, right, top, bottom] = [48, width - 36, 8, height - TIME_AXIS_HEIGHT];
    const ticks = numberTicks(points.map(({ value }) => value), (bottom - top) / 40);
    const [x, y] = [scale(first, last, left, right), scale(ticks[0].value, ticks.at(-1).value, bottom, top)];
    const cursor = svg("line.base", { y1: top, y2: bottom, visibility: "hidden" });

    function onpointermove(event) {
      const [at, level] = frame.pointerAt(event);
      const near = points.reduce((a, b) => (Math.abs(x(b.time) - at) < Math.abs(x(a.time) - at) ? b : a));
      cursor.setAttribute("transform", `translate(${x(near.time)} 0)`);
      cursor.setAttribute("visibility", "visible");
      frame.showTip(x(near.time), level, el("strong", null, near.label), series.map((one, index) => {
        const point = one.points.find(({ time }) => time === near.time);
        return point && el("div", null, legendKey(index, `${shown(one.name)}: ${point.text}`));
      }));
    }

    function onpointerleave() {
      cursor.setAttribute("visibility", "hidden");
      frame.hideTip();
    }

    return svg("svg", { width, height, role: "img", "aria-label": `Lines of ${title}`, onpointermove, onpointerleave },
      ticks.map(({ value, label }) => [
        svg("line.rule", { x1: left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, label),
      ]),
      timeAxis(first, last, left, right, bottom),
      cursor,
      series.map((one, index) => svg("g", { style: colour(index) },
        svg("polyline.line", { points: one.points.map(({ time, value }) => `${x(time)},${y(value)}`).join(" ") }),
        one.points.length <= MAX_DOTS &&
          one.points.map(({ time, value }) => svg("circle.mark", { cx: x(time), cy: y(value), r: 2.5 })))));
  });
  return {
    nodes: [frame.node, el("div.row.small", null, series.map(({ name }, at) => legendKey(at, shown(name))))],
    notes: [
      every.length > MAX_LINES && `The ${MAX_LINES} largest of ${count(every.length)} lines.`,
      series.some(({ isSummed }) => isSummed) && "Rows with the same time are added up.",
      usable.length < all.length && "Rows without a time or a finite number are left out.",
      "Times are in UTC.",
    ],
  };
}
