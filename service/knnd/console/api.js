// Calls to the public API, with the key if the server wants one.

import { parse, stringify } from "./json.js";
import { askForKey, storedKey } from "./key.js";
import { whileWorking } from "./status.js";

export const indexPath = (name, rest = "") => `indexes/${encodeURIComponent(name)}${rest}`;

/** A refusal. `options` are the ranges of `message` that advise an option, and `places` the fields that it names. */
export class Refusal extends Error {
  constructor(request, text) {
    const problem = /json/.test(request.getResponseHeader("Content-Type")) ? JSON.parse(text) : {};
    const listed = (header) => request.getResponseHeader(header)?.match(/[^, ]+/g) ?? [];
    super(problem.detail ?? `The server answered ${request.status}.`);
    Object.assign(this, { status: request.status, code: problem.code, places: listed("Knnd-Places") });
    this.options = listed("Knnd-Options").map((range) => range.split("-").map(Number));
  }
}

/** `body` is JSON, or a file whose upload is reported to `onProgress`. With `asFile`, the answer is a Blob. */
export async function call(method, path, body, { mayAskForKey = true, ...options } = {}) {
  for (;;) {
    const key = storedKey();
    try {
      return await send(method, path, body, key, options);
    } catch (error) {
      if (!mayAskForKey || !(error.status === 401 || (error.status === 403 && key))) throw error;
      if (key === storedKey() && !(await enterKey(key ? error : null))) throw error;
    }
  }
}

/** Resolves to whether the user gave a key that the server knows. */
export const enterKey = (refusal) => askForKey(refusal, (key) => send("GET", "indexes", null, key, {}));

async function send(method, path, body, key, options) {
  const request = await whileWorking(exchange(method, path, body, key, options));
  const { status, response } = request;
  if (status >= 300) throw new Refusal(request, options.asFile ? await response.text() : response);
  return options.asFile ? response : response ? parse(response) : null;
}

// XMLHttpRequest, because fetch does not tell how far an upload is.
function exchange(method, path, body, key, { signal, onProgress, asFile }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, path);
    if (asFile) request.responseType = "blob";
    if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Error("The server does not answer."));
    request.onabort = () => reject(signal?.reason);
    signal?.addEventListener("abort", () => request.abort());
    if (body && !(body instanceof Blob)) request.setRequestHeader("Content-Type", "application/json");
    request.send(body instanceof Blob ? body : body && stringify(body));
  });
}

/** The same POST as a command for a POSIX shell. */
export function curl(path, body) {
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(new URL(path, location.href).href)}`,
    ...(storedKey() ? ['-H "Authorization: Bearer $KNND_API_KEY"'] : []),
    `-d ${quoted(stringify(body))}`,
  ].join(" \\\n  ");
}
