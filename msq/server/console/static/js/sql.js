// SQL as text: quoting, tokens and colours.

import { el } from "./dom.js";

export const quotedName = (name) => `"${name.replaceAll('"', '""')}"`;

export const quotedText = (text) => `'${text.replaceAll("'", "''")}'`;

export const tableName = (schema, name) => (schema === "druid" ? "" : `${schema}.`) + quotedName(name);

export const firstRows = (table) => `SELECT *\nFROM ${table}\nLIMIT 100`;

const KEYWORDS = new Set(`ALL ALTER ANALYZE AND ARRAY AS ASC BETWEEN BIGINT BOOLEAN BY CASE CHECK CLUSTERED COLUMN
  COMPACT CREATE CROSS CUBE DATE DAY DELETE DESC DESCRIBE DISTINCT DOUBLE DROP ELSE END ESCAPE EXCEPT EXISTS EXPLAIN
  EXTEND FALSE FILTER FLOAT FOR FROM FULL GROUP GROUPING HAVING HOUR IF IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN
  LEFT LIKE LIMIT LOOKUP MATCHED MERGE MINUTE MONTH NOT NULL NULLS OF OFFSET ON OR ORDER OUTER OVER OVERWRITE PARTITION
  PARTITIONED PIVOT QUALIFY RENAME REPLACE RESTORE RETAIN RIGHT ROLLUP ROWS SECOND SELECT SET SETS SHOW TABLE TABLES
  THEN TIMESTAMP TO TRUE UNION UNNEST UNPIVOT UPDATE USING VACUUM VALUES VARCHAR VERSION WHEN WHERE WINDOW WITH
  YEAR`.split(/\s+/));

const TOKEN = new RegExp([
  String.raw`(?<comment>--[^\n]*|/\*.*?(?:\*/|$))`,
  String.raw`(?<string>'[^']*(?:''[^']*)*'?)`,
  String.raw`(?<name>"[^"]*(?:""[^"]*)*"?)`,
  String.raw`(?<number>\d+\.?\d*(?:[eE][-+]?\d+)?)`,
  String.raw`(?<word>[\p{L}_][\p{L}\d_$]*)`,
  String.raw`(?<plain>\s+|.)`,
].join("|"), "gsu");

// The rest stays plain, so that typing in a very long script stays quick.
const MAX_COLOURED = 30_000;
const GIST_LENGTH = 200;

/** Every character is in exactly one token. */
export function* tokens(sql) {
  for (const found of sql.matchAll(TOKEN)) {
    const [text, start] = [found[0], found.index];
    if (start > MAX_COLOURED) return yield { kind: "plain", text: sql.slice(start), start };
    let kind = Object.keys(found.groups).find((group) => found.groups[group] !== undefined);
    if (kind === "word") {
      kind = KEYWORDS.has(text.toUpperCase()) ? "keyword" : sql[start + text.length] === "(" ? "function" : "name";
    }
    yield { kind, text, start };
  }
}

export const namesIn = (sql) => [...tokens(sql)]
  .filter(({ kind }) => kind === "name")
  .map(({ text }) => (text[0] === '"' ? text.slice(1, -1).replaceAll('""', '"') : text));

export const coloured = ({ kind, text }) => (kind === "plain" || kind === "name" ? text : el(`span.sql-${kind}`, null, text));

export const highlighted = (sql) => Array.from(tokens(sql), coloured);

/** For a list: the start of a statement, without its comments and line breaks. */
export function gist(sql) {
  let start = "";
  for (const { kind, text } of tokens(sql)) {
    if (start.length > GIST_LENGTH) break;
    start = (start + (kind === "comment" ? " " : text)).replace(/\s+/g, " ");
  }
  return highlighted(start.trim().slice(0, GIST_LENGTH));
}
