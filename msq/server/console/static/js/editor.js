// The SQL editor: a text area over a coloured copy of its text.

import { el, refill } from "./dom.js";
import { coloured, tokens } from "./sql.js";

const MAX_UNDOABLE_LINES = 30;

export function editor({ onrun, onchange, text }) {
  const copy = el("pre", { "aria-hidden": "true" });
  const input = el("textarea", {
    "aria-label": "SQL",
    placeholder: "A query, a load or a whole script",
    spellcheck: "false",
    autocapitalize: "off",
    oninput: () => paint(),
    onkeydown(event) {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) return onrun();
      const before = input.value.slice(0, input.selectionStart);
      insert(`\n${before.slice(before.lastIndexOf("\n") + 1).match(/^[ \t]*/)[0]}`);
    },
  }, text);

  function paint(mistake = -1) {
    const lines = [el("div")];
    for (const token of tokens(input.value)) {
      const isWrong = token.start <= mistake && mistake < token.start + token.text.length;
      token.text.split("\n").forEach((text, at) => {
        if (at) lines.push(el("div"));
        lines.at(-1).append(coloured({ kind: isWrong ? "mistake" : token.kind, text }));
      });
    }
    refill(copy, lines);
    onchange(input.value);
  }

  /** Only the command can be undone with Ctrl-Z, but it lays the page out again for every line. */
  function insert(text) {
    input.focus();
    if (text.split("\n").length <= MAX_UNDOABLE_LINES) document.execCommand("insertText", false, text);
    else input.setRangeText(text, input.selectionStart, input.selectionEnd, "start");
    paint();
  }

  paint();
  return {
    node: el("div.editor", null, el("div", null, copy, input)),
    insert,
    focus: () => input.focus(),

    replace(text) {
      input.select();
      insert(text);
    },

    /** The selection, or else everything, with a way to point at a line and column of it. */
    chosen() {
      const { value, selectionStart, selectionEnd } = input;
      const [start, end] = selectionStart < selectionEnd ? [selectionStart, selectionEnd] : [0, value.length];
      const text = value.slice(start, end);
      paint();
      return {
        text,
        pointAt({ line, column }, { moveCaret }) {
          if (input.value !== value) return;
          const offset = start + offsetOf(text, line, column);
          paint(Math.min(offset, value.trimEnd().length - 1));
          copy.querySelector(".sql-mistake")?.scrollIntoView({ block: "nearest" });
          if (!moveCaret) return;
          input.setSelectionRange(offset, offset);
          input.focus({ preventScroll: true });
        },
      };
    },
  };
}

/** The server counts columns in code points, and a JavaScript string counts UTF-16 units. */
function offsetOf(text, line, column) {
  const lines = text.split("\n").slice(0, line);
  lines.push([...lines.pop()].slice(0, column - 1).join(""));
  return lines.join("\n").length;
}
