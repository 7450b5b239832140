// The Query page.

import * as api from "../api.js";
import { catalogList } from "../catalog-list.js";
import { el, fill, refill } from "../dom.js";
import { editor } from "../editor.js";
import { EXAMPLE } from "../example.js";
import { counted, moment } from "../format.js";
import * as history from "../history.js";
import { elapsed, failure, placeOf, segmentsRead, stateBadge, tableLink } from "../outcome.js";
import { resultView } from "../result.js";
import { Run } from "../run.js";
import { gist, namesIn } from "../sql.js";
import { button, empty, tabs } from "../widgets.js";

export function queryPage() {
  const hint = el("span.muted.small", null, "Ctrl-Enter runs the selection, or everything");
  const starred = el("p.notice.small", null, "'***' stands for text that looked secret and was not kept. Type it again.");
  const sql = editor({ onrun: start, onchange: (text) => (starred.hidden = !text.includes("'***'")), text: history.entries()[0]?.sql ?? "" });
  const catalog = catalogList({ oninsert: sql.insert, onquery: (text) => open(text, true) });
  const past = el("div");
  const summary = el("div.summary.far", { role: "status" });
  const answer = el("div.answer.card", null, el("div.empty", null, el("span.state.running", null, "Reading the list of tables")));
  const runButton = button("Run", start, { class: "primary" });
  const cancelButton = button("Cancel", () => run.cancel(), { hidden: true });
  let run = null;
  let tableNames = [];

  const tableIn = (text) => namesIn(text).find((name) => tableNames.includes(name));

  function open(text, runsNow) {
    sql.replace(text);
    if (runsNow) start();
  }

  function start() {
    const { text, pointAt } = sql.chosen();
    if (run?.state === "running" || !text.trim()) return;
    const onplace = (place) => pointAt(place, { moveCaret: true });
    run = new Run(text, () => {
      showState();
      if (run.state === "running") return refill(answer, resultView(run));
      fill(answer, resultView(run, onplace));
      const place = run.error && placeOf(run.error);
      if (place) pointAt(place, { moveCaret: false });
      if (run.shown) history.remember(run.shown);
      showHistory();
      const isStale = ({ kind, report, sql }) => kind === "task" || (report.segments_total > 0 && !tableIn(sql));
      if (run.records.some(isStale)) refresh();
    });
    answer.setAttribute("aria-busy", true);
    showState();
  }

  function showState() {
    const { state, record, result, records, total } = run;
    const isRunning = state === "running";
    if (!isRunning && document.activeElement === cancelButton) sql.focus();
    cancelButton.hidden = !isRunning;
    runButton.setAttribute("aria-disabled", isRunning);
    if (!isRunning || record) answer.removeAttribute("aria-busy");
    const read = record && segmentsRead(record.report);
    const table = read && tableIn(record.sql);
    refill(summary, stateBadge(state), [
      total > 1 && (state === "succeeded" ? counted(total, "statement") : `statement ${records.length + 1} of ${total}`),
      result && (result.is_cut ? "over " : "") + counted(result.rows.length, "row"),
      record && elapsed(...new Set([...records, record])),
      read && (table ? tableLink(table, `read ${read}`) : `read ${read}`),
    ].filter(Boolean).map((fact) => el("span", null, fact)));
  }

  function showHistory() {
    const entries = history.entries();
    fill(past, entries.length ? [
      el("ul.choices", null, entries.map((entry) => el("li", null,
        button([el("code", null, gist(entry.sql)), el("span.muted.small", null, moment(entry.time))], () => open(entry.sql))))),
      el("div.search", null, button("Clear the history", () => (history.forget(), showHistory()), { class: "quiet" })),
    ] : empty("No history", "What you run is listed here, and is kept in this browser."));
  }

  async function refresh() {
    try {
      const tables = await api.catalog();
      catalog.show(tables);
      tableNames = tables.filter(({ schema }) => schema === "druid").map(({ name }) => name);
      if (run) showState();
      else fill(answer, welcome());
    } catch (error) {
      if (!run) fill(answer, el("div.padded", null, failure(error)));
    }
  }

  const welcome = () => (tableNames.length
    ? empty("Run a query", "Write one above, or open a table on the left to see its columns and first rows.")
    : empty("This warehouse is empty", "Load a file, a URL or pasted text. Or make up a small table to look around.",
      el("a.button.primary", { href: "#/load" }, "Load data"),
      button("Run an example", () => open(EXAMPLE, true))));

  showHistory();
  return {
    open,
    show: refresh,
    parts: [
      el("aside", null, tabs({ Tables: () => catalog.node, History: () => past })),
      el("div.content", null,
        el("div.card", null, sql.node, el("div.toolbar.row", null,
          runButton, cancelButton, hint, starred, summary)),
        answer),
    ],
  };
}
