// Rows as a table.

import { el, fill } from "./dom.js";
import { count, cut } from "./format.js";
import { button } from "./widgets.js";

const CELLS_AT_A_TIME = 4000;
const LONG_TEXT = 48;
const LONG_LONE_TEXT = 20_000; // A lone column, such as a plan, has the whole width.

export const isNumber = (type) => ["BIGINT", "DOUBLE", "FLOAT"].includes(type);

export const isTime = (type) => ["TIMESTAMP", "DATE"].includes(type);

/** `columns` have a `name`, and a `type` or `isNumber`. A cell is text, an element or null. */
export function grid(columns, rows, { numbered = false } = {}) {
  const classes = columns.map((column) => (column.isNumber || isNumber(column.type) ? "number" : null));
  const isLone = columns.length === 1 && !classes[0];
  const body = el("tbody");
  const more = el("div.more.row");

  function showMore() {
    const start = body.rows.length;
    const end = Math.min(start + Math.ceil(CELLS_AT_A_TIME / columns.length), rows.length);
    for (let at = start; at < end; at++) {
      body.append(el("tr", null,
        numbered && el("td.ordinal", null, at + 1),
        rows[at].map((value, column) => cell(value, classes[column], isLone)),
        el("td.filler")));
    }
    more.hidden = end === rows.length;
    fill(more, button("Show more", showMore), el("span.muted", null, `${count(end)} of ${count(rows.length)} shown`));
  }

  showMore();
  const head = el("tr", null,
    numbered && el("th.ordinal", { "aria-label": "Row" }),
    columns.map(({ name, type }, at) =>
      el("th", { scope: "col", class: classes[at], title: name }, name, type && el("span.type", null, type))),
    el("th.filler", { "aria-hidden": "true" }));
  return [el("table.grid", { class: isLone && "lone" }, el("thead", null, head), body), more];
}

function cell(value, alignment, isLone) {
  if (value === null) return el("td", { class: alignment }, el("span.null", null, "NULL"));
  const fits = typeof value !== "string" || (isLone ? value.length <= LONG_LONE_TEXT : value.length <= LONG_TEXT && !value.includes("\n"));
  if (fits) return el("td", { class: alignment }, value);
  const folded = cut(value, 200).replaceAll("\n", " ↵ ");
  const toggle = () => fill(node, node.classList.toggle("open") ? value : folded);
  const node = el("td.long", {
    tabindex: 0,
    onclick: () => getSelection().isCollapsed && toggle(),
    onkeydown: (event) => event.key === "Enter" && toggle(),
  }, folded);
  return node;
}
