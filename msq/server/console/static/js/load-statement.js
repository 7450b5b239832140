// Writes the SQL for what was chosen on the Load page.

import { isNumber, isTime } from "./grid.js";
import { quotedName, quotedText } from "./sql.js";

export const FORMATS = [
  [null, "Detect"], ["csv", "CSV"], ["tsv", "TSV"], ["json", "JSON"], ["parquet", "Parquet"], ["orc", "ORC"],
  ["avro_ocf", "Avro"], ["arrow", "Arrow"], ["lines", "Lines of text"],
];
export const DATE_ORDERS = [[null, "Detect"], ["DMY", "Day first"], ["MDY", "Month first"]];
export const GRAINS = [["HOUR", "Hour"], ["DAY", "Day"], ["'P1W'", "Week"], ["MONTH", "Month"], ["YEAR", "Year"], ["ALL", "All time"]];
export const UNITS = [["", "Milliseconds"], [" * 1000", "Seconds"], [" / 1000", "Microseconds"]];

export const isScalar = (type) => isNumber(type) || isTime(type) || ["VARCHAR", "BOOLEAN"].includes(type);

/** The source is `pasted` text or a `location`. */
export function sourceSql({ location, pasted, format, dateOrder }) {
  const options = { type: format ?? undefined, dateOrder: dateOrder ?? undefined };
  if (pasted === undefined && !format && !dateOrder) return quotedText(location);
  const source = pasted === undefined ? sourceAt(location) : { type: "inline", data: pasted };
  return `TABLE(EXTERN(\n  ${quotedText(JSON.stringify(source))},\n  ${quotedText(JSON.stringify(options))}\n))`;
}

function sourceAt(location) {
  const scheme = /^([a-z][a-z0-9+.-]*):\/\//i.exec(location)?.[1].toLowerCase() ?? "file";
  if (scheme === "file") return { type: "local", files: [location] };
  return { type: { http: "http", https: "http", s3: "s3" }[scheme] ?? "fsspec", uris: [location] };
}

/** What a source's columns suggest. */
export function firstChoices(described, location = "") {
  const columns = described.map(([name, type]) => ({ name, type, as: name, isKept: true }));
  const time = columns.find(({ name }) => name === "__time") ??
    columns.find(({ type }) => type === "TIMESTAMP") ?? columns.find(({ type }) => type === "DATE") ?? null;
  const stems = location.split("?")[0].split("/").map((part) => part.split(/[.*[{]/)[0].replace(/[^\p{L}\d]+/gu, "_").replace(/^_|_$/g, ""));
  return { table: stems.findLast(Boolean) ?? "pasted", columns, time, pattern: "", unit: "", grain: "DAY", keys: [], appends: false };
}

function timeSql({ time, pattern, unit }) {
  const name = quotedName(time.name);
  if (time.type === "TIMESTAMP") return name;
  if (time.type === "DATE") return `CAST(${name} AS TIMESTAMP)`;
  if (time.type === "VARCHAR") return `TIME_PARSE(${name}${pattern && `, ${quotedText(pattern)}`})`;
  return `MILLIS_TO_TIMESTAMP(${time.type === "BIGINT" ? name + unit : `CAST(${name}${unit} AS BIGINT)`})`;
}

export const keptColumns = ({ columns, time }) => columns.filter((column) => column.isKept && column !== time);

export function selectSql(source, choices) {
  const items = keptColumns(choices).map(({ name, as }) => quotedName(name) + (as === name ? "" : ` AS ${quotedName(as)}`));
  if (choices.time) items.unshift(`${timeSql(choices)} AS "__time"`);
  return `SELECT\n  ${wrapped(items)}\nFROM ${source}`;
}

function wrapped(items) {
  const lines = [];
  for (const item of items) {
    if (lines.at(-1)?.length + item.length < 90 && !lines.at(-1).endsWith('"__time"')) lines.push(`${lines.pop()}, ${item}`);
    else lines.push(item);
  }
  return lines.join(",\n  ");
}

export function loadSql(source, choices) {
  const { table, time, grain, keys, appends } = choices;
  return [
    appends ? `INSERT INTO ${quotedName(table)}` : `REPLACE INTO ${quotedName(table)} OVERWRITE ALL`,
    selectSql(source, choices),
    `PARTITIONED BY ${time ? grain : "ALL"}`,
    keys.length && `CLUSTERED BY ${keys.map(({ as }) => quotedName(as)).join(", ")}`,
  ].filter(Boolean).join("\n");
}

/** Why the choices make no load, if they do not. */
export function objection(choices) {
  const names = [...(choices.time ? ["__time"] : []), ...keptColumns(choices).map(({ as }) => as)];
  const repeated = names.find((name, at) => names.indexOf(name) < at);
  if (!choices.table) return "Give the table a name.";
  if (!names.length) return "Keep at least one column.";
  if (names.includes("")) return "Give every column a name.";
  return repeated !== undefined && `Two columns are named ${quotedName(repeated)}. Rename one, or leave it out.`;
}
