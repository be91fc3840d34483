// The API's JSON: 64-bit integers and packed arrays.

const LONG_INTEGER = /[[,:]-?\d{16,}[,\]}]/;

// A 64-bit id does not fit a JavaScript number, so it is kept as the digits that came.
export function parse(text) {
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
