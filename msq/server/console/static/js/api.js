// The server's routes. Every failure is an ApiError.

export class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

async function request(method, path, { body, signal, read = "json" } = {}) {
  // The address may hold a login, with which fetch refuses to work. The browser sends it anyway.
  const url = new URL(path, location.origin + location.pathname);
  try {
    const headers = body && { "Content-Type": "application/json" };
    const reply = await fetch(url, { method, headers, body: JSON.stringify(body), signal });
    if (reply.ok) return await reply[read]();
    const { errorClass, errorMessage } = await reply.json();
    throw new ApiError({ code: errorClass, message: errorMessage });
  } catch (error) {
    if (error instanceof ApiError) throw error;
    if (signal?.aborted) throw new ApiError({ code: "Canceled", message: "The statement was canceled." });
    throw new ApiError({ code: "No answer", message: "The server did not answer in full. Check that msq serve is running." });
  }
}

const UNLISTED = { msqUnlisted: true };

/** The rows, as objects, of a query that the console asks for its own use. */
export function facts(query, ...texts) {
  const parameters = texts.map((value) => ({ type: "VARCHAR", value }));
  return request("POST", "druid/v2/sql", { body: { query, parameters, context: UNLISTED } });
}

/** The first rows of a result, with every value as text or null. */
export const cells = (query, context, signal) => request("POST", "console/cells", { body: { query, context }, signal });

export const preview = (query, signal) => cells(query, UNLISTED, signal);

export const download = (query, format, signal) =>
  request("POST", `console/download/${format}`, { body: { query }, signal, read: "blob" });

export const splitScript = (query) => request("POST", "console/script", { body: { query } });

export const startTask = async (query) => (await request("POST", "druid/v2/sql/task", { body: { query } })).taskId;

export const statements = () => request("GET", "msq/statements");

export const statement = (id) => request("GET", `msq/statements/${encodeURIComponent(id)}`);

/** It is no failure if the statement has just ended. */
export const cancel = (id) =>
  request("DELETE", `msq/statements/${encodeURIComponent(id)}`, { read: "text" }).catch((error) => {
    if (error.code !== "NotFound") throw error;
  });

export const segments = (table) => request("POST", "console/segments", { body: { table } });

export const readablePrefixes = () => request("GET", "console/readable");

/** Every table, lookup and system table, with its columns. */
export async function catalog() {
  const rows = await facts(`
    SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, DATA_TYPE FROM INFORMATION_SCHEMA.COLUMNS
    ORDER BY TABLE_SCHEMA, TABLE_NAME, ORDINAL_POSITION`);
  return Array.from(Map.groupBy(rows, (row) => `${row.TABLE_SCHEMA}.${row.TABLE_NAME}`).values(), (own) => ({
    schema: own[0].TABLE_SCHEMA,
    name: own[0].TABLE_NAME,
    columns: own.map((row) => ({ name: row.COLUMN_NAME, type: row.DATA_TYPE })),
  }));
}
