// Shows the page that the address names. A page keeps its state while another is shown.

import { el } from "./dom.js";
import { loadPage } from "./pages/load.js";
import { queryPage } from "./pages/query.js";
import { statementsPage } from "./pages/statements.js";
import { tablesPage } from "./pages/tables.js";
import "./theme.js";

const pages = Object.entries({ query: queryPage, statements: statementsPage, tables: tablesPage, load: loadPage }).map(([name, make]) => {
  const page = make({ edit });
  const link = document.querySelector(`nav [href="#/${name}"]`);
  return { ...page, name, link, node: el("section", { id: name, "aria-label": link.textContent }, page.parts) };
});

function edit(sql, runsNow = false) {
  history.pushState(null, "", "#/query");
  route();
  pages[0].open(sql, runsNow);
}

function route() {
  const [, name, subject] = /^#\/(\w+)(?:\/(.*))?/.exec(location.hash) ?? [];
  const current = pages.find((page) => page.name === name) ?? pages[0];
  for (const page of pages) {
    page.node.hidden = page !== current;
    page.link.ariaCurrent = page === current ? "page" : null;
    if (page !== current) page.hide?.();
  }
  document.title = `${current.link.textContent} · msq`;
  // Unlike decodeURIComponent, this takes a stray percent sign.
  current.show(subject && new URLSearchParams(`subject=${subject}`).get("subject"));
}

document.querySelector("main").append(...pages.map(({ node }) => node));
addEventListener("hashchange", route);
route();
