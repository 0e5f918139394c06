// Verifies a bundle or a receipt by the steps of docs/format.md. The members of a verdict are
// those that `runproof verify --json` prints.

/** @import { Population } from "./census.js" */
/** @import { Outsiders } from "./dating.js" */
/** @import { Checkpoint, NamedKey, Note } from "./notes.js" */
import { HOUR, earlier, equal, hex, later, need, readTime, showTime } from "./bytes.js";
import { Census } from "./census.js";
import { isLate, readDating } from "./dating.js";
import { Sha256 } from "./hashes.js";
import { LOG_KEY, isNoteSigned, readCheckpoint, readKey, readNote, readSavedNotes } from "./notes.js";
import { checkRun, readKeys, readRecords } from "./records.js";
import { checkExtension } from "./tree.js";
import { Zip } from "./zip.js";

/** @typedef {Outsiders & { keys: NamedKey[], checkpoints: Checkpoint[] }} Trusted */
/** @typedef {{ created: string, runs: { correlation_id: string, record: number }[], extends: { size: number, proof: string[] }[], population?: Population }} Contents */
/** @typedef {Awaited<ReturnType<typeof verifyBundle>>} BundleVerdict */

const REQUIRED_FILES = ["checkpoint", "records.jsonl", "contents.json", "runs.jsonl", "report.html"];

/** @type {(one: NamedKey, other: NamedKey) => boolean} */
const isSameKey = (one, other) => one.name === other.name && equal(one.key, other.key);

/**
 * Step 1.
 * @type {(zip: Zip, manifest: Note) => Promise<void>}
 */
async function checkFiles(zip, manifest) {
  const [title, ...lines] = manifest.text.slice(0, -1).split("\n");
  need(title === "runproof bundle 1", "the manifest is not that of a version 1 bundle");
  const listed = new Set(["manifest", ...lines.map((line) => line.slice(66))]);
  for (const name of [...zip.entries.keys(), ...REQUIRED_FILES]) need(listed.has(name), `the manifest does not list ${name}`);
  for (const line of lines) {
    const [name, hash] = [line.slice(66), new Sha256()];
    for await (const part of zip.parts(name)) hash.update(part);
    need(line === `${hex(hash.digest())}  ${name}`, `${name} was altered: its hash is not the manifest's`);
  }
}

/**
 * @param {Blob} file
 * @param {Trusted} trusted
 * @param {(records: number) => Promise<void>} progress
 */
export async function verifyBundle(file, trusted, progress) {
  const zip = await Zip.open(file);
  const manifest = readNote(await zip.text("manifest"));
  await checkFiles(zip, manifest);
  const head = readCheckpoint(readNote(await zip.text("checkpoint")));
  const records = await readRecords(zip, head, progress);
  const keys = await readKeys(records, head.origin);
  const keyAt = (/** @type {number} */ size) => keys.filter(({ at }) => at < size).at(-1) ?? keys[0];
  need(await isNoteSigned(head.note, keyAt(head.size)), "the checkpoint is not signed by the log's key");
  need(await isNoteSigned(manifest, keyAt(head.size)), "the manifest is not signed by the log's key");

  /** @type {Contents} */
  const contents = JSON.parse(await zip.text("contents.json"));
  need(contents.runs.length > 0, "the bundle lists no runs");
  const runs = contents.runs.flatMap((run) => checkRun(run.correlation_id, run.record, records) ?? []);
  const isPinned = keys.some((key) => trusted.keys.some((saved) => isSameKey(key, saved)));
  need(isPinned || trusted.keys.length === 0, "the log was not signed by any of the keys given");

  let anchoredTo = 0;
  for (const saved of trusted.checkpoints) {
    const what = `the saved checkpoint of ${saved.size} records`;
    need(saved.origin === head.origin, `${what} is of another log`);
    const proof = saved.size === head.size ? [] : contents.extends.find(({ size }) => size === saved.size)?.proof;
    if (!proof) continue;
    checkExtension(saved, head, proof, what);
    need(await isNoteSigned(saved.note, keyAt(saved.size)), `${what} is not signed by the key then in force`);
    anchoredTo = Math.max(anchoredTo, saved.size);
  }

  const created = readTime(contents.created);
  const { own, all, marks } = await readDating(zip, head, trusted, created);
  const stated = contents.population;
  const census = stated && !stated.narrowed ? new Census(stated, runs, records) : null;
  const asOf = own.times.map((time) => time - HOUR).reduce(later, created);
  const proof = census && {
    ...census.check(await zip.bytes("headers.bin"), head, asOf),
    borders_attested: own.times.length > 0 ? census.isBordered(all, own) : null,
  };
  // A store that was rolled back can still give a sound bundle of an earlier day.
  const made = own.bordering.length > 0 ? earlier(created, own.bordering.reduce(later)) : created;
  const isOutdated = census && made < census.until && census.until < BigInt(Date.now()) * 1_000_000n;
  const [since, until] = [stated?.since, stated?.until].map((time) => (time ? showTime(readTime(time)) : null));
  return {
    records: records.size,
    origin: head.origin,
    runs: contents.runs.length,
    withheld_fields: [...records.values()].reduce((sum, { withheld }) => sum + withheld, 0),
    key_pinned: isPinned,
    anchored_to: anchoredTo || null,
    witnessed_to: own.cosignatures.length > 0 ? head.size : null,
    witnessed_by: own.cosignatures.map(({ by }) => by),
    witnessed_at: own.cosignatures.length > 0 ? showTime(own.cosignatures[0].time) : null,
    timestamped_by: own.timestamp?.by ?? null,
    timestamped_at: own.timestamp && showTime(own.timestamp.time),
    population: {
      complete: Boolean(proof && proof.borders_attested !== false && !isOutdated),
      omitted: stated?.omitted ?? null,
      narrowed: stated?.narrowed ?? null,
      since,
      until,
      as_of: showTime(made),
      proof,
    },
    late: runs.filter((run) => isLate(run, marks, records)).map(({ id }) => ({ correlation_id: id })),
  };
}

/**
 * @param {string} text
 * @param {Trusted} trusted
 */
export async function verifyReceipt(text, trusted) {
  const [note, ...rest] = readSavedNotes(text);
  need(rest.length === 0, "text follows the receipt's signature");
  const key = readKey(note.text.split("\n")[1].replace(/^Key: /, ""));
  need(key.type === LOG_KEY && (await isNoteSigned(note, key)), "the receipt is not signed by the key that it names");
  const isPinned = trusted.keys.some((saved) => isSameKey(key, saved));
  need(isPinned || trusted.keys.length === 0, "none of the keys given signed the receipt");
  return { receipt: true, origin: key.name, key_pinned: isPinned };
}
