// Runs a script a statement at a time: queries directly, and changes as tasks, which outlive the page.

import * as api from "./api.js";

const [FIRST_POLL_MS, POLL_MS] = [40, 300];
const MAX_ROWS = 10_000; // That the server sends. One more tells it that there are others.

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Run {
  state = "running";
  shown = null; // The script without its secrets.
  total = 0;
  records = []; // Of the statements that have succeeded.
  record = null; // Of the current statement.
  result = null; // Of the last statement, if it is a query.
  error = null;
  #stop = new AbortController();

  /** `onchange` is called as the run goes on, and once more when it has ended. */
  constructor(script, onchange) {
    this.onchange = () => onchange(this);
    this.#all(script)
      .then(() => (this.state = "succeeded"), (error) => {
        this.error = error;
        this.state = error.code === "Canceled" ? "cancelled" : "failed";
      })
      .then(this.onchange);
  }

  cancel() {
    this.#stop.abort();
  }

  async #all(script) {
    const { statements, shown } = await api.splitScript(script);
    this.shown = shown;
    this.total = statements.filter(({ kind }) => kind !== "set").length;
    // The server has the words for a script that runs nothing.
    if (!this.total) await api.cells(script);
    const [characters, sets] = [[...script], []];
    for (const statement of statements) {
      if (statement.kind === "set") {
        sets.push(statement);
        continue;
      }
      if (this.#stop.signal.aborted) throw new api.ApiError({ code: "Canceled", message: "The script was canceled." });
      this.record = this.result = null;
      const sql = inPlace(characters, [...sets, statement]);
      const text = characters.slice(statement.start, statement.end).join("");
      await (statement.kind === "query" ? this.#query(sql, text) : this.#task(sql));
      this.records.push(this.record);
    }
  }

  async #query(sql, text) {
    const id = crypto.getRandomValues(new Uint32Array(4)).reduce((hex, part) => hex + part.toString(16).padStart(8, "0"), "");
    const sqlOuterLimit = /^EXPLAIN/i.test(text) ? null : MAX_ROWS + 1; // It would show in the plan.
    const answer = api.cells(sql, { sqlQueryId: id, sqlOuterLimit }, this.#stop.signal);
    const ended = answer.then(() => true, () => true);
    while (!(await Promise.race([ended, pause(POLL_MS)]))) {
      this.record = await api.statement(id).catch(() => this.record);
      this.onchange();
    }
    const { report, ...result } = await answer;
    this.record = { id, report, sql: text, kind: "query", table: null, rows: result.rows.length, duration_ms: 1000 * report.seconds };
    this.result = { ...result, sql };
  }

  async #task(sql) {
    const id = await api.startTask(sql);
    for (let wait = FIRST_POLL_MS; ; wait = Math.min(2 * wait, POLL_MS)) {
      await pause(wait);
      this.record = await api.statement(id).catch(({ code, message }) => {
        throw new api.ApiError({ code, message: `${message} The statement may have gone on: see the Statements page.` });
      });
      if (this.record.state !== "RUNNING") break;
      if (this.#stop.signal.aborted) await api.cancel(id);
      this.onchange();
    }
    if (this.record.error) throw new api.ApiError(this.record.error);
  }
}

/** The statements with the rest of the script blanked, so that an error names its true place. */
function inPlace(characters, statements) {
  return statements.map(({ start, end }, at) => {
    const skipped = characters.slice(statements[at - 1]?.end ?? 0, start).join("").split("\n");
    return "\n".repeat(skipped.length - 1) + " ".repeat([...skipped.at(-1)].length) + characters.slice(start, end).join("");
  }).join("");
}
