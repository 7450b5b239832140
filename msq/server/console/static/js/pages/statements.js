// The Statements page: what the server is running and has run.

import * as api from "../api.js";
import { el, fill, refill } from "../dom.js";
import { count, moment } from "../format.js";
import { changes, elapsed, failure, leavesTable, segmentsRead, stateBadge, stateOf, tableLink, warnings } from "../outcome.js";
import { gist, highlighted } from "../sql.js";
import { stageGraph } from "../stage-graph.js";
import { button, card, empty, figures, select } from "../widgets.js";

const [BUSY_POLL_MS, IDLE_POLL_MS] = [500, 2000];
const FILTERS = [[null, "All statements"], ["running", "Running"], ["succeeded", "Succeeded"], ["failed", "Failed"], ["cancelled", "Canceled"]];

export function statementsPage({ edit }) {
  const list = el("ul.choices", { "aria-label": "Statements" });
  const problem = el("div");
  const cancelButton = button("Cancel", () => api.cancel(current.id).then(poll, showProblem));
  const [badge, facts, graph, text] = [el("h1"), el("div.stack"), el("div.stage-graph", { tabindex: 0 }), el("div")];
  const detail = el("div.stack", { hidden: true },
    el("div.card.padded.stack", null,
      el("div.row", null, badge, el("div.row.far", null, cancelButton, button("Open in the editor", () => edit(current.sql)))),
      facts),
    card("Stages", graph),
    card("SQL", text));
  const nothing = el("div");
  let [records, chosenId, filter, current] = [[], undefined, null, null];
  let [timer, round] = [0, 0];

  const showProblem = (error) => refill(problem, failure(error));

  async function poll() {
    const own = pause();
    const latest = await api.statements().catch((error) => void showProblem(error));
    if (own !== round) return;
    if (latest) {
      records = latest;
      fill(problem);
      draw();
    }
    timer = setTimeout(poll, records.some(({ state }) => state === "RUNNING") ? BUSY_POLL_MS : IDLE_POLL_MS);
  }

  function pause() {
    clearTimeout(timer);
    return ++round;
  }

  function chooseFilter(state) {
    [filter, chosenId] = [state, undefined];
    draw();
  }

  function draw() {
    const shown = records.filter((record) => filter === null || stateOf(record) === filter);
    // The choice then stays, so that a newer statement never slips under the Cancel button.
    chosenId ??= shown[0]?.id;
    current = records.find(({ id }) => id === chosenId);
    refill(list, shown.map((record) => el("li", null,
      el("a", { href: `#/statements/${encodeURIComponent(record.id)}`, "aria-current": record === current && "true" },
        el("div.row.small", null,
          stateBadge(stateOf(record)), el("span.muted", null, elapsed(record)), el("span.muted.far", null, moment(record.created))),
        el("code", null, gist(record.sql))))));
    detail.hidden = !current;
    refill(nothing, !current && (chosenId === undefined
      ? empty(filter ? "No such statements" : "No statements yet", "Those that any client sends to this server appear here as they run.", el("a.button", { href: "#/query" }, "Write a query"))
      : empty("This statement is not listed", "The server keeps its latest statements, and only tasks outlast a restart.")));
    if (current) drawDetail(current);
  }

  function drawDetail(record) {
    const state = stateOf(record);
    cancelButton.hidden = state !== "running";
    refill(badge, stateBadge(state));
    refill(facts,
      figures([
        ["Started", moment(record.created)],
        ["Time", elapsed(record)],
        ["Rows", record.rows !== null && count(record.rows)],
        ["Read", segmentsRead(record.report)],
        ["Table", leavesTable(record) && tableLink(record.table)],
      ]),
      changes(record) !== "" && el("p", null, changes(record)),
      state === "failed" && failure(record.error),
      warnings(record));
    refill(graph, stageGraph(record.report.stages, state));
    refill(text, el("pre.padded", null, highlighted(record.sql)), el("p.identity.muted.small", null, `Id: ${record.id}`));
  }

  return {
    hide: pause,

    show(id) {
      chosenId = id;
      poll();
    },

    parts: [
      el("aside", null, el("div.search", null, select(FILTERS, filter, chooseFilter, { "aria-label": "State" })), list),
      el("div.content", null, problem, nothing, detail),
    ],
  };
}
