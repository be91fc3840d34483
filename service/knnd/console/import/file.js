// The chosen file: its format, the part that a preview needs, and whether it can still be read.

const FORMATS = { parquet: "parquet", jsonl: "jsonl", ndjson: "jsonl", json: "json", npy: "npy", xlsx: "xlsx" };
const HEAD_BYTES = 1 << 20;

export class ChangedFile extends Error {
  message = "The file has changed since it was chosen. Choose it again; the form stays as it is.";
}

export function formatOf(file) {
  const suffix = file.name.toLowerCase().replace(/\.gz$/, "").split(".").at(-1);
  return Object.hasOwn(FORMATS, suffix) ? FORMATS[suffix] : "csv";
}

/** A name that an index may have. */
export const stemOf = (file) =>
  file.name.replace(/\.[^.]*(\.gz)?$/i, "").replace(/[^\w.-]+/g, "-").replace(/^[^a-z0-9]+/i, "").slice(0, 56) || "table";

/** Whole lines from the start of a text file. Other files cannot be cut. */
export async function headOf(file, { format, encoding }) {
  if (file.size <= HEAD_BYTES || /\.gz$/i.test(file.name) || !["csv", "jsonl"].includes(format)) return file;
  const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer().catch(refuseChanged));
  const end = head.lastIndexOf(10) + 1 || head.lastIndexOf(13) + 1;
  return end ? file.slice(0, end + (/16/.test(encoding) ? end % 2 : 0)) : file;
}

/** Do `upload`, unless the file has changed on disk. Chromium then blames the network, and Firefox sends the old length. */
export async function whileUnchanged(file, upload) {
  await checkUnchanged(file);
  try {
    return await upload();
  } catch (error) {
    if (!error.status && error.name !== "AbortError") await checkUnchanged(file);
    throw error;
  }
}

async function checkUnchanged(file) {
  let size = 0;
  await file.stream().pipeTo(new WritableStream({ write: (block) => void (size += block.length) })).catch(refuseChanged);
  if (size !== file.size) refuseChanged();
}

function refuseChanged() {
  throw new ChangedFile();
}
