// A table's segments as boxes: time runs across, and the clustering key runs down.

import { TIME_AXIS_HEIGHT, extent, plot, scale, timeAxis } from "./axes.js";
import { el, svg } from "./dom.js";
import { bytes, count, counted, cut, interval } from "./format.js";
import { button } from "./widgets.js";

const HEIGHT = 300;
const MIN_BOX = 2; // Pixels, so that one segment among thousands can be seen.
const MIN_SPAN_MS = 1000;
const KEY_LABEL_PITCH = 24;

export const chunkOf = ({ start, end }) => (start === null ? "All time" : interval(start, end));

/** `keys` are the ends of the segments' key ranges in order, and `low` and `high` index them. */
export function segmentMap({ segments, keys, key_columns: keyColumns }) {
  const timed = segments.filter(({ start }) => start !== null);
  const whole = timed.length ? extent(timed.flatMap(({ start, end }) => [start, end])) : [0, 1];
  const spans = withBands(segments, keys.length).map((span) =>
    ({ ...span, start: span.segment.start ?? whole[0], end: span.segment.end ?? whole[1] }));
  let view = whole;
  let [boxes, chosen, dragFrom, left, right] = [[], -1, null, 0, 0];
  const outline = svg("rect.chosen");
  const brush = svg("rect.brush", { y: 0, height: HEIGHT });

  const frame = plot((width) => {
    const pitch = Math.ceil((keys.length * KEY_LABEL_PITCH) / HEIGHT);
    const labels = keys.map((key, at) => [cut(key, 24), at]).filter(([, at]) => at % pitch === 0);
    [left, right] = [Math.max(36, ...labels.map(([text]) => 12 + 6.2 * text.length)), width - 36];
    const [x, keyY] = [scale(...view, left, right), scale(0, keys.length - 1, 10, HEIGHT - 3)];
    boxes = spans.filter(({ start, end }) => end > view[0] && start < view[1]).map(({ segment, start, end, top, bottom }) => {
      const [from, to] = [Math.max(x(start), left), Math.min(x(end), right)];
      return { segment, x: from, y: top * HEIGHT, width: boxSize(to - from), height: boxSize((bottom - top) * HEIGHT) };
    });
    choose(-1);
    return svg("svg", { width, height: HEIGHT + TIME_AXIS_HEIGHT + 4, "aria-hidden": "true" },
      labels.map(([text, at]) => svg("text", { x: left - 8, y: keyY(at), "text-anchor": "end" }, text)),
      [false, true].map((isRead) => svg("g.segments", { class: isRead && "read" },
        distinct(boxes.filter(({ segment }) => segment.is_read === isRead)).map((place) => svg("rect", place)))),
      timed.length
        ? timeAxis(...view, left, right, HEIGHT + 3)
        : svg("text", { x: (left + right) / 2, y: HEIGHT + 20, "text-anchor": "middle" }, "All time"),
      outline, brush);
  });

  function choose(at) {
    chosen = at;
    const box = boxes[at];
    for (const side of ["x", "y", "width", "height"]) outline.setAttribute(side, box?.[side] ?? 0);
    if (!box) return frame.hideTip();
    const { segment } = box;
    frame.showTip(box.x + box.width / 2, box.y + box.height / 2,
      el("strong", null, chunkOf(segment)),
      segment.low !== null && el("div", null, `${keys[segment.low]} to ${keys[segment.high]}`),
      el("div.muted", null, `${counted(segment.rows, "row")}, ${bytes(segment.size)}${segment.is_read ? ", read" : ""}`));
  }

  function look(from, to) {
    const span = Math.min(Math.max(to - from, MIN_SPAN_MS), whole[1] - whole[0]);
    const start = Math.min(Math.max((from + to - span) / 2, whole[0]), whole[1] - span);
    view = [start, start + span];
    frame.redraw();
  }

  function zoom(factor) {
    const segment = boxes[chosen]?.segment;
    const middle = (segment?.start ?? view[0]) / 2 + (segment?.end ?? view[1]) / 2;
    look(middle - (factor * (view[1] - view[0])) / 2, middle + (factor * (view[1] - view[0])) / 2);
    choose(boxes.findIndex((box) => box.segment === segment));
  }

  const KEYS = {
    ArrowRight: () => choose(Math.min(chosen + 1, boxes.length - 1)),
    ArrowLeft: () => choose(Math.max(chosen - 1, 0)),
    "+": () => zoom(1 / 3),
    "-": () => zoom(3),
    Escape: () => look(...whole),
  };

  const surface = el("div", {
    tabindex: 0,
    role: "application",
    "aria-label": "Segments by time and key. The arrow keys step through them; plus and minus zoom.",
    onkeydown: (event) => KEYS[event.key]?.(),
    onpointerleave: () => choose(-1),

    onpointerdown(event) {
      if (event.button !== 0 || !timed.length) return;
      dragFrom = frame.pointerAt(event)[0];
      surface.setPointerCapture(event.pointerId);
    },

    onpointermove(event) {
      const [x, y] = frame.pointerAt(event);
      if (dragFrom === null) {
        return choose(boxes.findLastIndex((box) => x >= box.x && x <= box.x + box.width && y >= box.y && y <= box.y + box.height));
      }
      brush.setAttribute("x", Math.min(x, dragFrom));
      brush.setAttribute("width", Math.abs(x - dragFrom));
    },

    onpointerup(event) {
      const [from, to] = extent([dragFrom, frame.pointerAt(event)[0]]);
      if (dragFrom !== null && to - from > 4) look(...[from, to].map(scale(left, right, ...view)));
    },

    onlostpointercapture() {
      dragFrom = null;
      brush.setAttribute("width", 0);
    },
  }, frame.node);

  const read = spans.filter(({ segment }) => segment.is_read);
  const quiet = (label, onclick) => button(label, onclick, { class: "quiet" });
  return el("div.segment-map.stack", null,
    el("div.row.small", null,
      el("span.key", null, el("span.swatch.segments.read"), `${count(read.length)} read`),
      el("span.key", null, el("span.swatch.segments"), `${count(spans.length - read.length)} not read`),
      el("span.muted", null, [
        keys.length ? `Down: ${keyColumns.join(", ")}.` : "Down: the segments of one time chunk.",
        timed.length ? "Across: time in UTC. Drag to zoom." : "",
      ].join(" ")),
      timed.length > 0 && el("div.far", null,
        read.length > 0 && quiet("Zoom to those read", () => {
          const [from, to] = extent(read.flatMap(({ start, end }) => [start, end]));
          look(from - (to - from) / 2, to + (to - from) / 2);
        }),
        quiet("Zoom out", () => look(...whole)))),
    surface);
}

const boxSize = (pixels) => (pixels > 3 * MIN_BOX ? pixels - 1.5 : Math.max(pixels, MIN_BOX));

/** Each segment's `top` and `bottom` from 0 to 1. Those without a key range share out their chunk. */
function withBands(segments, keyCount) {
  return [...Map.groupBy(segments, ({ start, end }) => `${start} ${end}`).values()].flatMap((chunk) => {
    const keyless = chunk.filter(({ low }) => low === null);
    return [
      ...keyless.map((segment, at) => ({ segment, top: at / keyless.length, bottom: (at + 1) / keyless.length })),
      ...chunk.filter(({ low }) => low !== null)
        .map((segment) => ({ segment, top: segment.low / keyCount, bottom: (segment.high + 1) / keyCount })),
    ];
  });
}

/** Where to draw the boxes. Thin ones that fall on the same pixels are drawn once. */
function distinct(boxes) {
  const snap = (pixels) => Math.floor(pixels / MIN_BOX) * MIN_BOX;
  const places = boxes.map(({ x, y, width, height }) =>
    (width > MIN_BOX ? { x, y, width, height } : { x: snap(x), y: snap(y), width, height: snap(height) }));
  return [...new Map(places.map((place) => [Object.values(place).join(), place])).values()];
}
