// Calls to /api/v1. Each one tells the shell whether the gateway answers, and whether the login still holds.

/** @typedef {{signal?: AbortSignal, headers?: Record<string, string>, keepalive?: boolean}} Options */

export const ROOT = "/api/v1";

/** Fires `reached`, `lost` and `unauthorized`. */
export const connection = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer
   * @param {{error: string, sql_state?: string, query?: string}} body
   */
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.sqlState = body.sql_state ?? null;
    this.query = body.query ?? null;
  }
}

/** Each gives the answer's JSON, or null if it has none, and throws an `ApiError`, or the signal's reason. */
export const api = {
  /** @type {(path: string, options?: Options) => Promise<any>} */
  get: (path, options) => call("GET", path, undefined, options),
  /** @type {(path: string, body?: unknown, options?: Options) => Promise<any>} */
  post: (path, body, options) => call("POST", path, body, options),
  /** @type {(path: string, options?: Options) => Promise<any>} */
  delete: (path, options) => call("DELETE", path, undefined, options),
};

/**
 * A template tag that escapes its values: path`/databases/${name}/tables`.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/**
 * `?name=value&...` of the values that are not empty.
 * @param {Record<string, string | number | null | undefined>} values
 */
export function search(values) {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${given.map(([name, value]) => path`${name}=${value ?? ""}`).join("&")}` : "";
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} method
 * @param {string} route
 * @param {unknown} body
 * @param {Options} [options]
 */
async function call(method, route, body, options = {}) {
  // With this header a 401 has no Basic challenge, so the browser shows no dialog of its own.
  const headers = new Headers({ "X-Requested-With": "skep-console", ...options.headers });
  if (body !== undefined) headers.set("Content-Type", "application/json");
  let response;
  let text;
  try {
    response = await fetch(ROOT + route, {
      ...options,
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
    });
    text = await response.text();
  } catch {
    options.signal?.throwIfAborted();
    connection.dispatchEvent(new Event("lost"));
    throw new ApiError(0, { error: "The gateway does not answer." });
  }
  options.signal?.throwIfAborted();
  connection.dispatchEvent(new Event("reached"));
  if (response.status === 401) connection.dispatchEvent(new Event("unauthorized"));

  const answer = text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok) return answer;
  // A proxy in between has error pages of its own.
  const error = `The gateway answered ${response.status} ${response.statusText}`.trim();
  throw new ApiError(response.status, { error, ...answer });
}
