// The tables and their columns, beside the editor.

import { el, fill } from "./dom.js";
import { firstRows, quotedName, tableName } from "./sql.js";
import { button } from "./widgets.js";

const GROUPS = { druid: "Tables", lookup: "Lookups", sys: "sys", INFORMATION_SCHEMA: "Information schema" };

/** `oninsert` gets a quoted name, and `onquery` a query. */
export function catalogList({ oninsert, onquery }) {
  const search = el("input", { type: "search", placeholder: "Find a table or column", "aria-label": "Find a table or column", oninput: draw });
  const list = el("div");
  const opened = new Set();
  let tables = [];

  function entry({ schema, name, columns }, wanted) {
    const path = tableName(schema, name);
    const isNamed = name.toLowerCase().includes(wanted);
    const shown = columns.filter((column) => isNamed || column.name.toLowerCase().includes(wanted));
    if (!shown.length) return null;
    return el("details", { open: !isNamed || opened.has(path) },
      el("summary.clipped", { title: name, onclick: () => opened.delete(path) || opened.add(path) }, name),
      el("ul", null,
        el("li", null, button("Show the first rows", () => onquery(firstRows(path)), { class: "action" })),
        shown.map((column) => el("li", null, button(
          [el("span.clipped", null, column.name), el("span.type", null, column.type)],
          () => oninsert(quotedName(column.name)),
          { title: `Insert ${quotedName(column.name)}` })))));
  }

  function draw() {
    const wanted = search.value.toLowerCase();
    fill(list, Object.entries(GROUPS).map(([schema, title]) => {
      const found = tables.filter((table) => table.schema === schema).map((table) => entry(table, wanted)).filter(Boolean);
      if (found.length) return [el("h2", null, title), found];
      return schema === "druid" && [el("h2", null, title), el("p.muted", null, wanted ? "None matches." : "None yet.")];
    }));
  }

  return {
    node: el("div.catalog", null, el("div.search", null, search), list),

    show(latest) {
      if (JSON.stringify(latest) === JSON.stringify(tables)) return;
      tables = latest;
      draw();
    },
  };
}
