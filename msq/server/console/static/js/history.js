// The scripts that were run in this browser, newest first. The server has starred out their secrets.

const KEY = "msq.history";
const MAX_ENTRIES = 50;
const MAX_CHARACTERS = 20_000;

export const entries = () => JSON.parse(localStorage.getItem(KEY) ?? "[]");

export function remember(sql) {
  if (sql.length > MAX_CHARACTERS) return;
  const others = entries().filter((entry) => entry.sql !== sql);
  localStorage.setItem(KEY, JSON.stringify([{ sql, time: Date.now() }, ...others].slice(0, MAX_ENTRIES)));
}

export const forget = () => localStorage.removeItem(KEY);
