// Requests to the server. A failure carries the server's own reason.

import { inPageTerms } from "./text.js";
import { askForToken, PURPOSES, token } from "./token.js";

/** This file is in viewer/ under the server's root, whatever prefix a proxy gives that. */
const ROOT = new URL("..", import.meta.url).href.slice(0, -1);
const LONGEST_WAIT_SECONDS = 5;
const ONLY_NEW = { "If-None-Match": "*" };

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} body
   */
  constructor(status, body) {
    let detail;
    try {
      detail = JSON.parse(body).detail;
    } catch {
      // A proxy's error page.
    }
    if (typeof detail !== "string") detail = `The server answered with status ${status}.`;
    super(inPageTerms(detail));
    this.status = status;
    /** The reason in the server's own terms. */
    this.detail = detail;
  }
}

export class Unreachable extends Error {
  message = "The server cannot be reached.";
}

/** @param {string} path */
export const address = (path) => ROOT + path;

/**
 * The address to hand to other programs.
 * @param {string} path
 */
export const publicAddress = (path) => (document.body.dataset.publicUrl || ROOT) + path;

/** @returns {Record<string, string>} */
const credentials = () => (token() ? { Authorization: `Bearer ${token()}` } : {});

/**
 * Fetches without prompting for a token. For background requests, such as tiles.
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {number} [retries] How often to try again if the server is overloaded.
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}, retries = 2) {
  const headers = { Accept: "application/json, */*;q=0.5", ...credentials(), ...options.headers };
  // Revalidating shows a replaced layer at once, even where the server lets clients keep tiles.
  const reply = await fetch(address(path), { cache: "no-cache", ...options, headers }).catch(
    (error) => Promise.reject(options.signal?.aborted ? error : new Unreachable()),
  );
  const seconds = Number(reply.headers.get("Retry-After"));
  if (reply.status === 503 && retries && seconds > 0 && seconds <= LONGEST_WAIT_SECONDS) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    return request(path, options, retries - 1);
  }
  if (!reply.ok) throw new Refusal(reply.status, await reply.text());
  return reply;
}

/**
 * Repeats an attempt for as long as it lacks a token and the user gives one.
 * @template T
 * @param {() => Promise<T>} attempt
 * @param {keyof typeof PURPOSES} [right] What the token must allow.
 */
export async function authorised(attempt, right = "write") {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 401)) throw error;
      if (await askForToken(right)) continue;
      throw new Error(`A token is needed to ${PURPOSES[right]}.`, { cause: error });
    }
  }
}

/**
 * A reply's JSON. An integer that a number cannot hold becomes a BigInt, where the browser can tell.
 * @param {Response} reply
 */
export async function exactJson(reply) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const revive = (_, value, { source = "" } = {}) =>
    /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
  return JSON.parse(await reply.text(), revive);
}

/** @param {string} path */
export const read = async (path) => (await authorised(() => request(path), "tiles")).json();

/**
 * @param {"PUT" | "PATCH" | "POST" | "DELETE"} method
 * @param {string} path
 * @param {unknown} [json]
 */
export const write = (method, path, json) =>
  authorised(() => request(path, { method, body: JSON.stringify(json) }));

/**
 * Defines a layer, unless its id is taken.
 * @param {string} path
 * @param {unknown} json
 */
export const create = (path, json) =>
  authorised(() => request(path, { method: "PUT", headers: ONLY_NEW, body: JSON.stringify(json) }));

/**
 * Whether the server refused to create a layer because its id is taken.
 * @param {unknown} error
 */
export const isAboutTakenId = (error) => error instanceof Refusal && error.status === 412;

/**
 * Uploads a file, by XMLHttpRequest because `fetch` reports no progress.
 * @param {string} path
 * @param {Blob} file
 * @param {{mayReplace: boolean, onProgress: (share: number) => void, signal: AbortSignal}} options
 * @returns {Promise<void>}
 */
export function send(path, file, { mayReplace, onProgress, signal }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const transfer = new XMLHttpRequest();
    transfer.open("PUT", address(path));
    const headers = { ...credentials(), ...(mayReplace ? {} : ONLY_NEW) };
    Object.entries(headers).forEach((header) => transfer.setRequestHeader(...header));
    transfer.upload.onprogress = ({ loaded, total }) => onProgress(total ? loaded / total : 1);
    transfer.onload = () =>
      transfer.status < 300
        ? resolve()
        : reject(new Refusal(transfer.status, transfer.responseText));
    transfer.onerror = () =>
      reject(new Error("The upload broke off: the server is gone, or the file cannot be read."));
    transfer.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => transfer.abort());
    transfer.send(file);
  });
}
