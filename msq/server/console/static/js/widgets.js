// Small parts that the pages share.

import { el, fill } from "./dom.js";

export const button = (label, onclick, properties) => el("button", { type: "button", onclick, ...properties }, label);

export const field = (label, control) => el("label.field", null, el("span", null, label), control);

export const notice = (...text) => el("p.notice", null, text);

export const card = (title, ...body) => el("div.card", null, el("header", null, el("h2", null, title)), body);

export const empty = (title, text, ...actions) =>
  el("div.empty", null, el("h2", null, title), el("p", null, text), el("div.row", null, actions));

/** `pairs` are [label, value]; those without a value are left out. */
export const figures = (pairs) =>
  el("dl.figures", null, pairs
    .filter(([, value]) => value)
    .map(([label, value]) => el("div", null, el("dt", null, label), el("dd", null, value))));

/** `options` are [value, label], and `onchange` gets the value as it was given. */
export function select(options, chosen, onchange, properties) {
  const node = el("select", { onchange: () => onchange(options[node.selectedIndex][0]), ...properties },
    options.map(([value, label]) => el("option", { selected: value === chosen }, label)));
  return node;
}

let tabSets = 0;

/** `panels` maps a label to a function that makes its content, which is called when it is first shown. */
export function tabs(panels, { chosen, onchange, extra } = {}) {
  const labels = Object.keys(panels);
  const made = new Map();
  const id = `tabs-${tabSets++}`;
  const panel = el("div", { role: "tabpanel", id });
  const buttons = labels.map((label, at) =>
    button(label, () => choose(at), { role: "tab", id: `${id}-${at}`, "aria-controls": id, onkeydown: (event) => {
      const step = { ArrowLeft: labels.length - 1, ArrowRight: 1 }[event.key];
      if (step) choose((at + step) % labels.length).focus();
    } }));

  function show(at) {
    buttons.forEach((tab, other) => {
      tab.setAttribute("aria-selected", other === at);
      tab.tabIndex = other === at ? 0 : -1;
    });
    if (!made.has(at)) made.set(at, panels[labels[at]]());
    panel.setAttribute("aria-labelledby", buttons[at].id);
    fill(panel, made.get(at));
  }

  function choose(at) {
    show(at);
    onchange?.(labels[at]);
    return buttons[at];
  }

  show(Math.max(labels.indexOf(chosen), 0));
  return el("div.tabbed", null, el("div.tabs", null, el("div", { role: "tablist" }, buttons), extra), panel);
}
