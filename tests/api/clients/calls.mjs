// Makes the calls in its arguments (method, URL, file with the body), and prints each answer and status.
import { readFileSync } from "node:fs";

const calls = process.argv.slice(2);
while (calls.length) {
  const [method, url, file] = calls.splice(0, 3);
  const response = await fetch(url, { method, body: readFileSync(file) });
  console.log(`${await response.text()}\t${response.status}`);
}
