// The token is sent as a header, and not as a cookie, which would go to every port of this machine.

const storageKey = "sublet-token";

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the server was not reached
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) localStorage.removeItem(storageKey);
  else localStorage.setItem(storageKey, token.replace(/[^!-~]/g, ""));
}

export function hasToken() {
  return localStorage.getItem(storageKey) !== null;
}

/**
 * Without a token, the browser may have a Kerberos ticket.
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const token = localStorage.getItem(storageKey);
  const headers = new Headers(token === null ? {} : { Authorization: `Bearer ${token}` });
  const response = await fetch(`api/v1/${path}`, { ...options, headers }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, body.error);
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} query without its empty values
 * @returns {Promise<any>}
 */
export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return (await request(given.length > 0 ? `${path}?${search}` : path, {})).json();
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} body
 * @returns {Promise<{warnings: string[]}>}
 */
export async function send(method, path, body = {}) {
  return (await request(path, { method, body: JSON.stringify(body) })).json();
}

/**
 * Calls back whenever something has changed, until the stream ends. EventSource sends no headers.
 * @param {AbortSignal} signal
 * @param {() => void} onChange
 */
export async function watch(signal, onChange) {
  const response = await request("events?brief=true", { signal });
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  while (!(await reader.read()).done) onChange();
}

/**
 * Keeps the latest good answer for that long, unless the key changes.
 * @param {number} milliseconds
 */
export function remembering(milliseconds) {
  let last = { key: "", until: 0, answer: Promise.resolve(/** @type {any} */ (null)) };
  return (/** @type {string} */ key, /** @type {() => Promise<any>} */ ask) => {
    if (last.key !== key || Date.now() > last.until) {
      const fresh = (last = { key, until: Date.now() + milliseconds, answer: ask() });
      fresh.answer.catch(() => (fresh.until = 0));
    }
    return last.answer;
  };
}
