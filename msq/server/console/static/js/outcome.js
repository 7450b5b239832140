// How a statement went, in words.

import { el } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { button, notice } from "./widgets.js";

const STATE_NAMES = { running: "Running", succeeded: "Succeeded", failed: "Failed", cancelled: "Canceled" };
const PLACE = /\nAt line (\d+), column (\d+):\n(.*\n *\^)$/;

export function stateOf({ state, error }) {
  if (state === "FAILED") return error.code === "Canceled" ? "cancelled" : "failed";
  return state === "SUCCESS" ? "succeeded" : "running";
}

export const stateBadge = (state) => el("span.state", { class: state }, STATE_NAMES[state]);

export function placeOf({ message }) {
  const found = PLACE.exec(message);
  return found && { line: Number(found[1]), column: Number(found[2]), excerpt: found[3], at: found.index };
}

/** With `onplace`, the error's line and column are a button. */
export function failure(error, onplace) {
  const place = placeOf(error);
  const where = place && `line ${place.line}, column ${place.column}`;
  return el("div.failure", { role: "alert" },
    el("strong", null, error.code),
    el("p.message", null, error.message.slice(0, place?.at)),
    place && el("pre.place", null, place.excerpt),
    place && (onplace ? button(`Go to ${where}`, () => onplace(place)) : el("span.muted", null, `At ${where}`)));
}

export const warnings = ({ report }) => report.warnings.map((text) => notice(text));

export const elapsed = (...records) => duration(records.reduce((sum, record) => sum + record.duration_ms, 0) / 1000);

export const segmentsRead = ({ segments_read, segments_total, stages }) =>
  segments_total > 0 && stages.some((stage) => stage.tasks_done) && `${count(segments_read)} of ${counted(segments_total, "segment")}`;

/** What a statement other than a query has done. */
export function changes({ report }) {
  const counts = report.dry_run ? [] : [
    report.rows_written && `Wrote ${counted(report.rows_written, "row")} in ${counted(report.segments_written, "segment")}.`,
    report.rows_removed && `Removed ${counted(report.rows_removed, "row")}.`,
  ];
  const rejected = report.rows_rejected && `${counted(report.rows_rejected, "bad row")} set aside.`;
  return [report.message && report.message.replace(/\.?$/, "."), ...counts, rejected].filter(Boolean).join(" ");
}

/** Whether it changed a table that is then there to see, and not a lookup. */
export const leavesTable = ({ table, sql }) => table !== null && !/^(DROP|CREATE)/i.test(sql);

export const tableLink = (name, label = name) => el("a", { href: `#/tables/${encodeURIComponent(name)}` }, label);
