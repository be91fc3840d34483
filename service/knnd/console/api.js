// Calls to the public API, with the key if the server wants one.

const KEY = "knnd-key";
const LONG_INTEGER = /[[,:]-?\d{16,}[,\]}]/;
let asking = null;

export const indexPath = (name, rest = "") => `indexes/${encodeURIComponent(name)}${rest}`;

/** `body` is JSON, or a file whose upload is reported to `onProgress`. */
export async function call(method, path, body, { signal, onProgress } = {}) {
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const { status, response } = await exchange(method, path, body, key, signal, onProgress);
    if (status < 300) return response ? parse(response) : null;
    const detail = problemDetail(status, response);
    if (status !== 401 && !(status === 403 && key)) throw new Error(detail);
    if (key === sessionStorage.getItem(KEY)) await askForKey(key ? detail : "It is kept until this tab closes.");
  }
}

// XMLHttpRequest, because fetch does not tell how far an upload is.
function exchange(method, path, body, key, signal, onProgress) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open(method, path);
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

function problemDetail(status, response) {
  try {
    return JSON.parse(response).detail.replace(/^(this|the|there|no|a) /, (word) => word[0].toUpperCase() + word.slice(1));
  } catch {
    return `The server answered ${status}.`;
  }
}

function askForKey(reason) {
  const dialog = document.getElementById("key-dialog");
  const form = dialog.querySelector("form");
  asking ??= new Promise((resolve, reject) => {
    document.getElementById("key-reason").textContent = reason;
    form.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, form.elements.key.value.trim());
      form.reset();
      dialog.close("given");
    };
    dialog.onclose = () => {
      asking = null;
      if (dialog.returnValue) resolve();
      else reject(Object.assign(new Error("That needs a key. Reload the page to enter one."), { declined: true }));
    };
    dialog.returnValue = "";
    dialog.showModal();
  });
  return asking;
}

// A 64-bit id does not fit a JavaScript number, so it is kept as the digits that came.
function parse(text) {
  if (!LONG_INTEGER.test(text)) return JSON.parse(text);
  const isLong = (value, source) => Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(source);
  return JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && isLong(value, source) ? BigInt(source) : value,
  );
}

export const stringify = (value) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? JSON.rawJSON(String(part)) : part));

export function pack(values, dimension) {
  const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  const letters = [];
  for (let at = 0; at < bytes.length; at += 8192) letters.push(String.fromCharCode.apply(null, bytes.subarray(at, at + 8192)));
  return { dtype: "float64", shape: [values.length / dimension, dimension], data: btoa(letters.join("")) };
}

/** The rows of a packed array. */
export function unpack({ dtype, shape: [rows, dimension], data }) {
  const letters = atob(data);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const values = new (dtype === "float32" ? Float32Array : Float64Array)(bytes.buffer);
  return Array.from({ length: rows }, (_, row) => values.subarray(row * dimension, (row + 1) * dimension));
}

export function curl(path, body) {
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(new URL(path, location.href).href)}`,
    ...(sessionStorage.getItem(KEY) ? ['-H "Authorization: Bearer $KNND_API_KEY"'] : []),
    `-d ${quoted(stringify(body))}`,
  ].join(" \\\n  ");
}
