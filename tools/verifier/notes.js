// Signed notes, checkpoints, and the keys of logs and witnesses.

/** @import { Bytes } from "./bytes.js" */
import { SECOND, equal, hex, need, unbase64, utf8 } from "./bytes.js";
import { sha256 } from "./hashes.js";

/** @typedef {{ text: string, lines: { name: string, bytes: Bytes }[] }} Note */
/** @typedef {{ origin: string, size: number, root: Bytes, note: Note }} Checkpoint */
/** @typedef {{ name: string, type: number, key: Bytes }} NamedKey */
/** @typedef {{ time: bigint, by: string }} Signed */

export const [LOG_KEY, WITNESS_KEY] = [1, 4];

/**
 * @param {string} note
 * @returns {Note}
 */
export function readNote(note) {
  const end = note.lastIndexOf("\n\n");
  need(end > 0 && note.endsWith("\n"), "a signed note is malformed");
  const lines = note.slice(end + 2, -1).split("\n").map((line) => {
    const parts = /^— (\S+) (\S+)$/.exec(line);
    need(parts, "a signature line is malformed");
    return { name: parts[1], bytes: unbase64(parts[2]) };
  });
  return { text: note.slice(0, end + 1), lines };
}

/**
 * The notes in a file that a person saved, in which blank lines and indentation do not matter.
 * @param {string} text
 */
export function readSavedNotes(text) {
  const plain = text.split(/[\r\n]/).map((line) => line.trim()).filter(Boolean).join("\n") + "\n";
  const notes = [...plain.matchAll(/((?:[^—\n].*\n)+)((?:— .*\n)+)/gy)];
  need(notes.map(([whole]) => whole).join("") === plain, "some of its text has no signature");
  return notes.map(([, words, signatures]) => readNote(`${words}\n${signatures}`));
}

/**
 * @param {Note} note
 * @returns {Checkpoint}
 */
export function readCheckpoint(note) {
  const parts = /^(.+)\n([1-9]\d{0,14})\n(.+)\n$/.exec(note.text);
  need(parts, "a checkpoint is malformed");
  return { origin: parts[1], size: Number(parts[2]), root: unbase64(parts[3], 32), note };
}

/** @param {NamedKey} key */
const keyId = ({ name, type, key }) => sha256(utf8(`${name}\n`), Uint8Array.of(type), key).subarray(0, 4);

/**
 * @param {string} text
 * @returns {NamedKey}
 */
export function readKey(text) {
  const parts = /^([^+]+)\+([0-9a-f]{8})\+(.+)$/.exec(text);
  need(parts, "a key does not have the form name+id+key");
  const bytes = unbase64(parts[3]);
  const key = { name: parts[1], type: bytes[0], key: bytes.subarray(1) };
  need([LOG_KEY, WITNESS_KEY].includes(key.type) && key.key.length === 32, `${key.name} has no Ed25519 key`);
  need(hex(keyId(key)) === parts[2], `the id of the key of ${key.name} is wrong`);
  return key;
}

/** @type {(key: Bytes, signature: Bytes, data: Bytes) => Promise<boolean>} */
export async function isSigned(key, signature, data) {
  const imported = await crypto.subtle.importKey("raw", key, "Ed25519", false, ["verify"]);
  return crypto.subtle.verify("Ed25519", imported, signature, data);
}

/**
 * What follows the key's id on each of its signature lines.
 * @type {(note: Note, key: NamedKey) => Bytes[]}
 */
const linesBy = (note, key) =>
  note.lines
    .filter(({ name, bytes }) => name === key.name && equal(bytes.subarray(0, 4), keyId(key)))
    .map(({ bytes }) => bytes.subarray(4));

/** @type {(note: Note, key: NamedKey) => Promise<boolean>} */
export async function isNoteSigned(note, key) {
  const results = linesBy(note, key).map((signature) => isSigned(key.key, signature, utf8(note.text)));
  return (await Promise.all(results)).includes(true);
}

/** @type {(note: Note, witnesses: NamedKey[]) => Promise<Signed[]>} */
export async function cosignaturesOf(note, witnesses) {
  const found = [];
  for (const witness of witnesses) {
    for (const line of linesBy(note, witness)) {
      const seconds = BigInt(`0x0${hex(line.subarray(0, 8))}`);
      const message = utf8(`cosignature/v1\ntime ${seconds}\n${note.text}`);
      const holds = seconds > 0 && (await isSigned(witness.key, line.subarray(8), message));
      need(holds, `the cosignature of ${witness.name} is false`);
      found.push({ time: seconds * SECOND, by: witness.name });
    }
  }
  return found;
}
