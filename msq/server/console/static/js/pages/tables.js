// The Tables page: each table's segments, columns and history.

import * as api from "../api.js";
import { el, fill, refill } from "../dom.js";
import { bytes, count, counted, moment } from "../format.js";
import { grid } from "../grid.js";
import { failure } from "../outcome.js";
import { chunkOf, segmentMap } from "../segment-map.js";
import { firstRows, gist, quotedName } from "../sql.js";
import { button, card, empty, figures, tabs } from "../widgets.js";

const MAX_VERSIONS = 1000;
const VERSIONS = `
  SELECT version, committed_at, operation, statement, rows_added, rows_removed, segments_added, segments_removed, is_retained
  FROM sys.versions WHERE datasource = ? ORDER BY version DESC LIMIT ${MAX_VERSIONS}`;

const GRAIN_NAMES = { PT1S: "Second", PT1M: "Minute", PT1H: "Hour", P1D: "Day", P1W: "Week", P1M: "Month", P3M: "Quarter", P1Y: "Year", ALL: "All time" };

const grainName = (grain) => grain.replace(/^\S+/, (period) => GRAIN_NAMES[period] ?? period);

const sum = (segments, fact) => segments.reduce((total, segment) => total + segment[fact], 0);

const headings = (...names) => names.map((name) => ({ name: name.replace("#", ""), isNumber: name.endsWith("#") }));

export function tablesPage({ edit }) {
  const list = el("ul.choices", { "aria-label": "Tables" });
  const content = el("div.content.stack");
  let round = 0;
  let chosenTab;

  async function show(chosen) {
    const own = ++round;
    content.setAttribute("aria-busy", true);
    const parts = await load(chosen, () => own === round).catch((error) => failure(error));
    if (own !== round) return;
    fill(content, parts).removeAttribute("aria-busy");
  }

  async function load(chosen, isLatest) {
    const tables = (await api.catalog()).filter(({ schema }) => schema === "druid");
    const name = chosen ?? tables[0]?.name;
    if (!isLatest()) return null;
    refill(list, tables.map((table) => el("li", null,
      el("a", { href: `#/tables/${encodeURIComponent(table.name)}`, title: table.name, "aria-current": table.name === name && "true" },
        el("span.clipped", null, table.name), el("span.muted.small", null, counted(table.columns.length, "column"))))));
    if (name === undefined) {
      return empty("No tables yet", "The first load creates a table.", el("a.button.primary", { href: "#/load" }, "Load data"));
    }
    const [layout, described, versions] = await Promise.all([
      api.segments(name), api.facts(`DESCRIBE ${quotedName(name)}`), api.facts(VERSIONS, name),
    ]);
    return tableView(name, layout, described, versions);
  }

  function tableView(name, layout, described, versions) {
    const { segments, reader } = layout;
    const panels = {
      Columns: () => grid(headings("Name", "Type", "Role"), described.map((column) =>
        [column.column_name, el("span.type", null, column.data_type), roleOf(column.column_name, layout)])),
      History: () => historyView(name, versions),
      Segments: () => segmentList(layout),
    };
    return [
      el("div.card.padded.stack", null,
        el("div.row", null, el("h1", null, name), button("Show the first rows", () => edit(firstRows(quotedName(name)), true), { class: "far" })),
        figures([
          ["Rows", count(sum(segments, "rows"))],
          ["Size", bytes(sum(segments, "size"))],
          ["Segments", count(segments.length)],
          ["Partitioned by", layout.grains.map(grainName).join(", ")],
          ["Clustered by", layout.clustered_by.join(", ")],
          ["Version", count(versions[0].version)],
          ["Changed", moment(versions[0].committed_at)],
        ])),
      card("Segments by time and key", segments.length
        ? el("div.padded.stack", null, readerLine(reader), segmentMap(layout))
        : empty("No segments", "This table has columns, but no rows.")),
      el("div.card.listing", null, tabs(panels, { chosen: chosenTab, onchange: (label) => (chosenTab = label) })),
    ];
  }

  function historyView(name, versions) {
    const change = (added, removed) => [added && `+${count(added)}`, removed && `−${count(removed)}`].filter(Boolean).join("  ");
    const rows = versions.map((each) => [
      count(each.version),
      moment(each.committed_at),
      each.operation,
      change(each.rows_added, each.rows_removed),
      change(each.segments_added, each.segments_removed),
      each.is_retained && each.operation !== "DROP"
        ? button("Query", () => edit(firstRows(`${quotedName(name)} FOR VERSION AS OF ${each.version}`), true),
          { class: "link", "aria-label": `Query version ${each.version}` })
        : "",
      each.statement,
    ]);
    return [
      grid(headings("Version#", "Committed", "Operation", "Rows#", "Segments#", "Data", "Statement"), rows),
      versions.length === MAX_VERSIONS && el("p.more.muted", null, "Older versions are in sys.versions."),
    ];
  }

  return { show, parts: [el("aside", null, list), content] };
}

function roleOf(name, { clustered_by: keyColumns }) {
  if (keyColumns.includes(name)) return `Clustering key ${keyColumns.indexOf(name) + 1}`;
  return name === "__time" ? "Time" : "";
}

const readerLine = (reader) => (reader
  ? el("p.clipped", null, el("a", { href: `#/statements/${encodeURIComponent(reader.id)}` }, "The last query"), ": ", el("code", null, gist(reader.sql)))
  : el("p.muted", null, "Query this table, and the segments that the query reads light up here."));

function segmentList({ segments, keys }) {
  const rows = segments.toSorted((a, b) => b.is_read - a.is_read).map((segment) => [
    chunkOf(segment), keys[segment.low] ?? "", keys[segment.high] ?? "", count(segment.rows), bytes(segment.size), segment.is_read ? "Read" : "",
  ]);
  return grid(headings("Time chunk (UTC)", "First key", "Last key", "Rows#", "Size#", "Last query"), rows);
}
