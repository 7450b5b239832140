// What the Query page shows of a run.

import * as api from "./api.js";
import { chart } from "./chart.js";
import { el, fill } from "./dom.js";
import { count, counted } from "./format.js";
import { grid } from "./grid.js";
import { changes, elapsed, failure, leavesTable, tableLink, warnings } from "./outcome.js";
import { gist } from "./sql.js";
import { stageGraph } from "./stage-graph.js";
import { button, notice, tabs } from "./widgets.js";

let [chosenTab, chosenFor] = ["Rows", null];

const graph = (run) => el("div.stage-graph", null, stageGraph(run.record.report.stages, run.state));

const doneList = (records) => el("ul.done", null, records.map((record) => el("li", null,
  el("code.clipped", null, gist(record.sql)),
  el("p.muted", null,
    `${changes(record) || `${counted(record.rows ?? 0, "row")}.`} ${elapsed(record)}. `,
    leavesTable(record) && tableLink(record.table, "See the table")))));

export function resultView(run, onplace) {
  if (run.state === "succeeded" && run.result) return rowsView(run);
  const hasStages = run.record?.report.stages.length > 0;
  return el("div.stack.padded", null,
    run.state === "failed" && failure(run.error, onplace),
    run.state === "cancelled" && el("p", null, run.error.message),
    run.state !== "succeeded" && run.records.length > 0 && el("h2", null, "These statements had finished, and stay in effect"),
    run.records.length > 0 && doneList(run.records),
    run.records.map(warnings),
    hasStages && graph(run));
}

function rowsView(run) {
  const { columns, rows, is_cut: isCut, sql } = run.result;
  // A chart lasts while its query is refined, but must not hide the rows of another.
  const shape = JSON.stringify(columns);
  if (shape !== chosenFor) [chosenTab, chosenFor] = ["Rows", shape];
  const problem = el("div");
  const cutNotice = () => isCut && notice(`Only the first ${count(rows.length)} rows are here. A download has them all.`);
  const panels = {
    Rows: () => [grid(columns, rows, { numbered: true }), !rows.length && el("p.more.muted", null, "No rows.")],
    Chart: () => chart(columns, rows),
    Stages: () => graph(run),
    ...(run.total > 1 && { Script: () => el("div.padded", null, doneList(run.records)) }),
  };
  const extra = el("div.far", null, ["CSV", "JSON"].map((format) => downloadButton(sql, format, problem)));
  return el("div.rows", null,
    el("div.notices", null, cutNotice(), run.records.map(warnings), problem),
    tabs(panels, { chosen: chosenTab, onchange: (label) => (chosenTab = label), extra }));
}

function downloadButton(sql, format, problem) {
  const label = `Download ${format}`;
  let stop = null;
  const node = button(label, async () => {
    if (stop) return stop.abort();
    stop = new AbortController();
    fill(problem);
    fill(node, "Cancel the download");
    try {
      const href = URL.createObjectURL(await api.download(sql, format.toLowerCase(), stop.signal));
      el("a", { href, download: `result.${format.toLowerCase()}` }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      if (!stop.signal.aborted) fill(problem, failure(error));
    }
    stop = null;
    fill(node, label);
  }, { class: "quiet", title: "Runs the query again, and saves every row" });
  return node;
}
