// The page: sorts the files that are dropped on it, and shows the verdict.

/** @import { Trusted } from "./verify.js" */
/** @import { Line } from "./wording.js" */
import { Invalid, need, unbase64 } from "./bytes.js";
import { Certificate } from "./certificates.js";
import { LOG_KEY, readCheckpoint, readKey, readSavedNotes } from "./notes.js";
import { verifyBundle, verifyReceipt } from "./verify.js";
import { bundleLines, counted, keyLine } from "./wording.js";

/** @typedef {{ verdict: "intact" | "not-intact" | "undecided" | "waiting", headline: string, lines?: Line[], data?: object }} Outcome */
/** @typedef {Trusted & { subjects: (File | string)[] }} Given */

/** A file of keys, checkpoints or certificates. */
const TEXT_FILE_BYTES = 64 * 1024 * 1024;
/** The page is drawn anew this often while it works, in milliseconds. */
const DRAW_EVERY = 200;

/** @type {Map<string, File>} By name, so that a file that is dropped again replaces its copy. */
const files = new Map();
/** Counts the changes to `files`, so that the verdict on an earlier set is never shown. */
let generation = 0;

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Recorded text stays text, and shows what would hide or reorder its neighbours.
 * @type {(tag: string, text: string) => HTMLElement}
 */
function withText(tag, text) {
  const escaped = text.replace(/[\p{Cc}\p{Cf}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
  return Object.assign(document.createElement(tag), { textContent: escaped });
}

/** @param {Outcome} outcome */
function show({ verdict, headline, lines = [], data }) {
  const rows = lines.map(([kind, text]) => {
    const row = document.createElement("tr");
    row.dataset.kind = kind;
    row.append(withText("th", kind), withText("td", text));
    return row;
  });
  element("headline").replaceChildren(withText("span", headline));
  element("lines").replaceChildren(...rows);
  element("json").textContent = data ? JSON.stringify(data, null, 2) : "";
  element("result").dataset.verdict = verdict;
}

/**
 * Adds a file to what is given, by what it holds, and says what that is.
 * @type {(file: File, given: Given) => Promise<string>}
 */
async function sortFile(file, given) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (String.fromCharCode(first, second) === "PK") {
    given.subjects.push(file);
    return "a bundle";
  }
  need(file.size <= TEXT_FILE_BYTES, "it is too large for a file of keys");
  // Unlike `file.text()`, a reader heeds the byte order mark of UTF-16.
  const text = await new Promise((/** @type {(text: string) => void} */ resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(String(reader.result).trim()), onerror: reject });
    reader.readAsText(file);
  });
  const certificates = [...text.matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g)];
  if (text.startsWith("runproof erasure receipt ")) {
    given.subjects.push(text);
    return "the receipt of an erasure";
  } else if (certificates.length > 0) {
    const read = certificates.map(([, encoded]) => new Certificate(unbase64(encoded.replace(/\s/g, ""))));
    given.authorities.push(...read);
    return read.length === 1 ? `the certificate of ${read[0].name}` : counted(read.length, "certificate");
  } else if (/^\s*— /m.test(text)) {
    const checkpoints = readSavedNotes(text).map(readCheckpoint);
    given.checkpoints = given.checkpoints.concat(checkpoints);
    return counted(checkpoints.length, "saved checkpoint");
  }
  const keys = text.replace(/(?<!\S)#.*/g, "").split(/\s+/).filter(Boolean).map(readKey);
  need(keys.length > 0, "it is empty");
  keys.forEach((key) => (key.type === LOG_KEY ? given.keys : given.witnesses).push(key));
  return keys.map((key) => `a key of the ${key.type === LOG_KEY ? "log" : "witness"} ${key.name}`).join("; ");
}

/** @type {(given: Given, progress: (records: number) => Promise<void>) => Promise<Outcome>} */
async function judge({ subjects: [subject, ...more], ...trusted }, progress) {
  if (!subject) return { verdict: "waiting", headline: "Now add the bundle, as the zip that it came in." };
  if (more.length > 0) return { verdict: "undecided", headline: "Not checked: give one bundle or receipt at a time." };
  try {
    await crypto.subtle.generateKey("Ed25519", false, ["sign"]);
    new DecompressionStream("deflate-raw");
  } catch {
    return { verdict: "undecided", headline: "Not checked: this browser lacks Ed25519 or deflate. Use a current one, and open this page as a file." };
  }
  try {
    if (typeof subject === "string") {
      const data = await verifyReceipt(subject, trusted);
      return { verdict: "intact", headline: `Intact: a receipt of the log ${data.origin}`, lines: [keyLine(data.key_pinned)], data };
    }
    const data = await verifyBundle(subject, trusted, progress);
    if (trusted.checkpoints.length > 0 && !data.anchored_to) {
      return { verdict: "undecided", headline: "No verdict: the bundle holds no proof for the saved checkpoints." };
    }
    const headline = `Intact: ${counted(data.records, "record")} of the log ${data.origin}`;
    return { verdict: "intact", headline, lines: bundleLines(data), data };
  } catch (error) {
    const cause = error instanceof Invalid ? error.message : `it is malformed (${error})`;
    return { verdict: "not-intact", headline: `NOT INTACT: ${cause}.` };
  }
}

/** @param {Iterable<File>} added */
async function addFiles(added) {
  for (const file of added) files.set(file.name, file);
  const own = ++generation;
  const showIfCurrent = (/** @type {Outcome} */ outcome) => own === generation && show(outcome);
  show({ verdict: "waiting", headline: "Checking…" });
  /** @type {Given} */
  const given = { subjects: [], keys: [], checkpoints: [], witnesses: [], authorities: [] };
  const [listed, unread] = /** @type {string[][]} */ ([[], []]);
  for (const file of files.values()) {
    const what = await sortFile(file, given).catch((error) => {
      unread.push(file.name);
      return `neither a bundle, a key, a certificate nor a checkpoint: ${error.message}`;
    });
    listed.push(`${file.name}: ${what}`);
  }
  if (own !== generation) return;
  element("files").replaceChildren(...listed.map((text) => withText("li", text)));
  // Going on without a key that was meant to count would give a pass that nobody asked for.
  if (unread.length > 0) return show({ verdict: "undecided", headline: `Not checked: ${unread[0]} cannot be read. Start again without it.` });
  let drawn = performance.now();
  const progress = async (/** @type {number} */ records) => {
    if (performance.now() - drawn < DRAW_EVERY) return;
    showIfCurrent({ verdict: "waiting", headline: `Checking… ${counted(records, "record")} so far` });
    await new Promise((resolve) => setTimeout(resolve));
    drawn = performance.now();
  };
  showIfCurrent(await judge(given, progress));
}

const chooser = /** @type {HTMLInputElement} */ (element("chooser"));
chooser.addEventListener("change", () => {
  addFiles([...(chooser.files ?? [])]);
  chooser.value = "";
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  addFiles([...(event.dataTransfer?.files ?? [])]);
});
element("again").addEventListener("click", () => location.reload());
