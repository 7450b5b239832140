// The controls of the Load page.

import { el, fill } from "./dom.js";
import { isNumber } from "./grid.js";
import { DATE_ORDERS, FORMATS, GRAINS, UNITS, isScalar, keptColumns } from "./load-statement.js";
import { button, field, select, tabs } from "./widgets.js";

const textBox = (value, set, properties) =>
  el("input", { type: "text", value, spellcheck: "false", oninput: (event) => set(event.target.value), ...properties });

/** `onpreview` gets the source. */
export function sourceForm(onpreview) {
  const location = el("input", { type: "text", spellcheck: "false", required: true });
  const pasted = el("textarea", { spellcheck: "false", required: true, placeholder: "time,city,visits\n2031-05-06 07:08:09,Lima,12" });
  const allowed = el("div.muted.small.allowed");
  const options = { format: null, dateOrder: null };
  let isPasted = false;

  function onsubmit(event) {
    event.preventDefault();
    onpreview({ ...options, ...(isPasted ? { pasted: pasted.value } : { location: location.value.trim() }) });
  }

  return {
    node: el("form.stack", { onsubmit },
      tabs({
        "File or URL": () => [field("Path, pattern or URL", location), allowed],
        "Pasted text": () => field("CSV, TSV or JSON", pasted),
      }, { onchange: (label) => (isPasted = label === "Pasted text") }),
      el("div.pair", null,
        field("Format", select(FORMATS, null, (value) => (options.format = value))),
        field("Dates such as 01/02", select(DATE_ORDERS, null, (value) => (options.dateOrder = value)))),
      el("div", null, el("button", null, "Preview"))),

    showAllowed(prefixes) {
      const places = prefixes.filter((prefix) => !prefix.startsWith("env:"));
      location.placeholder = `${(places[0] ?? "/data").replace(/\/$/, "")}/*.csv`;
      fill(allowed, places.length
        ? ["This server may read within ", places.map((place, at) => [at > 0 && ", ", el("code", null, place)])]
        : ["This server may read no file or URL. Paste text, or start it with ", el("code", null, "--allow-read FOLDER")]);
    },
  };
}

/** Changes `choices` in place, and calls `onchange` each time. */
export function choicesForm(choices, tableNames, onchange) {
  const [timing, clustering, columnList] = [el("div.pair"), el("div.row"), el("ul.columns")];
  const set = (name) => (value) => {
    choices[name] = value;
    changed();
  };
  const mode = field("This table exists",
    select([[false, "Replace all its rows"], [true, "Add to its rows"]], false, (value) => ((wantsToAppend = value), changed())));
  const grain = field("Partition by", select(GRAINS, choices.grain, set("grain")));
  const pattern = field("Pattern, unless ISO 8601", textBox("", set("pattern"), { placeholder: "dd/MM/yyyy HH:mm" }));
  const unit = field("Counted since 1970 in", select(UNITS, "", set("unit")));
  const times = choices.columns.filter(({ type }) => isScalar(type) && type !== "BOOLEAN").map((column) => [column, column.name]);
  let wantsToAppend = false;

  fill(timing, field("Time column", select([[null, "None"], ...times], choices.time, set("time"))), grain, pattern, unit);
  fill(columnList, choices.columns.map((column) => el("li", null,
    el("input", { type: "checkbox", checked: true, "aria-label": `Keep ${column.name}`, onchange(event) {
      column.isKept = event.target.checked;
      changed();
    } }),
    textBox(column.as, (name) => ((column.as = name), changed()), { "aria-label": `Name for ${column.name}` }),
    el("span.type.clipped", null, column.type))));

  function drawKeys() {
    const candidates = keptColumns(choices).filter(({ type }) => isScalar(type));
    choices.keys = choices.keys.filter((key) => candidates.includes(key));
    const setKeys = (keys) => {
      set("keys")(keys);
      clustering.querySelector("select").focus();
    };
    const others = candidates.filter((column) => !choices.keys.includes(column)).map((column) => [column, column.as]);
    fill(clustering,
      choices.keys.map((key) => button([el("span.clipped", null, key.as), "×"],
        () => setKeys(choices.keys.filter((other) => other !== key)), { class: "chip", "aria-label": `Do not cluster by ${key.as}` })),
      select([[null, "Add a column that queries filter on"], ...others], null, (key) => setKeys([...choices.keys, key]), { "aria-label": "Cluster by" }));
  }

  function changed() {
    const { time, table, columns } = choices;
    mode.hidden = !tableNames().includes(table);
    choices.appends = wantsToAppend && !mode.hidden;
    grain.hidden = !time;
    pattern.hidden = time?.type !== "VARCHAR";
    unit.hidden = !isNumber(time?.type);
    columns.forEach((column, at) => (columnList.children[at].hidden = column === time));
    drawKeys();
    onchange();
  }

  return {
    refresh: changed,
    node: el("div.stack", null,
      field("Table", textBox(choices.table, set("table"))), mode, timing,
      el("div.field", null, el("span", null, "Cluster by"), clustering),
      el("div.field", null, el("span", null, "Columns to keep, and their names"), columnList)),
  };
}
