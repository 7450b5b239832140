// The Load page: previews a source, writes the statement that loads it, and runs that.

import * as api from "../api.js";
import { el, fill, refill } from "../dom.js";
import { grid } from "../grid.js";
import { choicesForm, sourceForm } from "../load-form.js";
import { firstChoices, loadSql, objection, selectSql, sourceSql } from "../load-statement.js";
import { changes, elapsed, failure, placeOf, stateBadge, tableLink, warnings } from "../outcome.js";
import { Run } from "../run.js";
import { firstRows, highlighted, quotedName } from "../sql.js";
import { stageGraph } from "../stage-graph.js";
import { button, card, empty, notice } from "../widgets.js";

const PREVIEW_ROWS = 20;
const TYPING_PAUSE_MS = 250;

export function loadPage({ edit }) {
  const sources = sourceForm(describe);
  const settings = el("div", { hidden: true });
  const intro = el("div", null, empty("Load data into a table",
    "Name a file, a folder, a pattern or a URL, or paste some text. You see its rows and the statement before anything is written."));
  const [rows, rowNotices, text, problem, progress] = [el("div.scrolled"), el("div.notices"), el("pre.scrolled.padded"), el("div.notices"), el("div")];
  const runButton = button("Load", start, { class: "primary" });
  const cancelButton = button("Cancel", () => run.cancel(), { hidden: true });
  const plan = el("div.stack", { hidden: true },
    card("Preview", rowNotices, rows),
    card("Statement", text, problem, el("div.toolbar.row", null,
      runButton, cancelButton, button("Open in the editor", () => edit(loadSql(source, choices))))),
    progress);
  let [source, choices, form, run, previewed] = [];
  let [tableNames, reading, timer] = [[], new AbortController(), 0];

  /** Gives nothing if a later read has taken its place. */
  async function read(sql, onfailure) {
    reading.abort();
    const { signal } = (reading = new AbortController());
    try {
      return await api.preview(sql, signal);
    } catch (error) {
      // The place would be one in SQL that the user has not seen.
      if (!signal.aborted) onfailure(failure({ code: error.code, message: error.message.slice(0, placeOf(error)?.at) }));
      return null;
    }
  }

  async function describe(chosen) {
    clearTimeout(timer);
    plan.hidden = settings.hidden = true;
    form = null;
    fill(intro, el("div.empty", null, el("span.state.running", null, "Reading the source")));
    const answer = await read(`DESCRIBE ${sourceSql(chosen)}`, (shown) => fill(intro, shown));
    if (!answer) return;
    [source, choices, previewed] = [sourceSql(chosen), firstChoices(answer.rows, chosen.location), null];
    form = choicesForm(choices, () => tableNames, changed);
    fill(settings, form.node).hidden = plan.hidden = false;
    for (const stale of [intro, rows, rowNotices, progress]) fill(stale);
    form.refresh();
  }

  function changed() {
    const reason = objection(choices);
    const replaces = !choices.appends && tableNames.includes(choices.table);
    fill(text, highlighted(loadSql(source, choices)));
    fill(problem, reason ? notice(reason)
      : replaces && notice(`This replaces the rows and columns of ${quotedName(choices.table)}. RESTORE TABLE can bring them back.`));
    runButton.disabled = Boolean(reason);
    clearTimeout(timer);
    if (!reason) timer = setTimeout(preview, previewed ? TYPING_PAUSE_MS : 0);
  }

  async function preview() {
    const sql = `${selectSql(source, choices)}\nLIMIT ${PREVIEW_ROWS}`;
    if (sql === previewed) return;
    previewed = sql;
    const answer = await read(sql, (shown) => (fill(rowNotices, shown), fill(rows)));
    if (!answer) return;
    const lacksTimes = choices.time && answer.rows.some(([time]) => time === null);
    fill(rowNotices, warnings(answer),
      lacksTimes && notice("Some rows get no time, which would fail the load. Choose another column or pattern."));
    fill(rows, grid(answer.columns, answer.rows));
  }

  function start() {
    if (run?.state === "running") return;
    const { table } = choices;
    run = new Run(loadSql(source, choices), () => showRun(table));
    showRun(table);
  }

  function showRun(table) {
    const { state, record, error } = run;
    cancelButton.hidden = state !== "running";
    runButton.setAttribute("aria-disabled", state === "running");
    (state === "running" ? refill : fill)(progress, el("div.card.padded.stack", null,
      el("div.row", { role: "status" },
        stateBadge(state), record && el("span.muted", null, elapsed(record)),
        state === "succeeded" && [
          changes(record),
          el("div.row.far", null, tableLink(table, "See the table"), button("Show the first rows", () => edit(firstRows(quotedName(table)), true))),
        ]),
      state === "failed" && failure(error),
      record && warnings(record),
      record?.report.stages.length > 0 && el("div.stage-graph", null, stageGraph(record.report.stages, state))));
    if (state === "running" && record) return;
    progress.scrollIntoView({ block: "nearest" });
    if (state === "running") return;
    run = null;
    if (state === "succeeded") tableNames.push(table);
  }

  async function show() {
    try {
      sources.showAllowed(await api.readablePrefixes());
      tableNames = (await api.catalog()).filter(({ schema }) => schema === "druid").map(({ name }) => name);
      form?.refresh();
    } catch (error) {
      fill(intro, failure(error));
    }
  }

  return { show, parts: [el("aside", null, sources.node, settings), el("div.content", null, intro, plan)] };
}
