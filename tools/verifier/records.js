// A bundle's records, the keys among them, and the seals that they make up: steps 2 to 4.

/** @import { Bytes } from "./bytes.js" */
/** @import { Checkpoint, NamedKey } from "./notes.js" */
/** @import { Zip } from "./zip.js" */
import { be64, equal, join, need, unbase64, utf8 } from "./bytes.js";
import { keyedHash } from "./hashes.js";
import { LOG_KEY, isSigned } from "./notes.js";
import { Message } from "./protobuf.js";
import { includedRoot, readProof } from "./tree.js";

/**
 * `body` has the disclosed fields, and is kept only for the kinds that a verifier reads.
 * @typedef {{ kind: number, source: number, time: bigint, previous: Bytes, link: Bytes, body: Message, withheld: number }} Proved
 */
/** @typedef {Map<number, Proved>} Records */
/** @typedef {{ at: number, seal: Message }} Revision */
/** @typedef {{ id: string, revisions: Revision[], members: Set<number> }} SealedRun */

export const [KEY, SPAN, LOG, AUDIT, ADMIN] = [1, 3, 4, 7, 9];
export const ERASURE = 5;
const NO_BODY = new Message(new Uint8Array());

/** @type {(previous: Bytes, at: number, body: Bytes, header: Bytes) => Bytes} */
export const linkOf = (previous, at, body, header) => keyedHash("link", join([previous, be64(at), body, header]));

/** @type {(records: Records, at: number, what: string) => Proved} */
export function recordAt(records, at, what) {
  const record = records.get(at);
  need(record, `record ${at} is missing, which is ${what}`);
  return record;
}

/** @type {(zip: Zip, head: Checkpoint, progress: (records: number) => Promise<void>) => Promise<Records>} */
export async function readRecords(zip, head, progress) {
  const records = new Map();
  for await (const text of zip.lines("records.jsonl")) {
    const line = JSON.parse(text);
    const at = line.position;
    need(Number.isSafeInteger(at) && at >= 0 && at < head.size, `position ${at} is outside the checkpoint`);
    need(!records.has(at), `record ${at} comes twice`);
    const [hashes, disclosed] = /** @type {Bytes[][]} */ ([[], []]);
    for (const field of line.fields) {
      const form = Object.keys(field).sort().join();
      need(form === "hash" || form === "data,salt", `record ${at} has a malformed field`);
      const data = form === "hash" ? null : unbase64(field.data);
      if (data) disclosed.push(data);
      hashes.push(data ? keyedHash("field", join([unbase64(field.salt, 16), data])) : unbase64(field.hash, 32));
    }
    const [previous, raw] = [unbase64(line.previous, 32), unbase64(line.header)];
    const link = linkOf(previous, at, keyedHash("body", join(hashes)), raw);
    const root = includedRoot(link, at, head.size, readProof(line.proof));
    need(equal(root, head.root), `record ${at} was altered: its proof does not lead to the signed root`);
    const header = new Message(raw);
    need(header.number(1) === 1, `record ${at} is not of version 1`);
    const kind = header.number(2);
    const body = [KEY, AUDIT, ADMIN].includes(kind) ? new Message(join(disclosed)) : NO_BODY;
    const withheld = hashes.length - disclosed.length;
    records.set(at, { kind, source: header.number(4), time: header.time(3), previous, link, body, withheld });
    await progress(records.size);
  }
  return records;
}

/**
 * The log's keys with their positions, oldest first, each vouched for by the one before.
 * @type {(records: Records, origin: string) => Promise<(NamedKey & { at: number })[]>}
 */
export async function readKeys(records, origin) {
  need(records.get(0)?.kind === KEY, "the first key, record 0, is missing");
  /** @type {(NamedKey & { at: number })[]} */
  const keys = [];
  const inOrder = [...records].filter(([, { kind }]) => kind === KEY).sort(([one], [other]) => one - other);
  for (const [at, { body, previous }] of inOrder) {
    const [name, key, before] = [body.blob(1), body.blob(2), keys.at(-1)];
    need(equal(name, utf8(origin)), `key ${at} and the checkpoint differ in origin`);
    const statement = join([utf8("runproof 1 key\0"), be64(at), previous, key, name]);
    need(await isSigned(key, body.blob(3), statement), `key ${at} is not signed by itself`);
    need(!before || (await isSigned(before.key, body.blob(4), statement)), `key ${at} is not signed by the key before it`);
    keys.push({ name: origin, type: LOG_KEY, key, at });
  }
  return keys;
}

/**
 * The revisions of the seal whose latest is at a position, oldest first.
 * @type {(latest: number, records: Records) => Revision[]}
 */
export function readRevisions(latest, records) {
  const revisions = [];
  for (let at = latest; at !== 0 || revisions.length === 0; ) {
    const { kind, body: seal } = recordAt(records, at, "a seal");
    need(kind === AUDIT && seal.number(3) < at, `record ${at} is not the seal that it should be`);
    revisions.push({ at, seal });
    at = seal.number(3);
  }
  return revisions.reverse();
}

/** @type {(members: Set<number>, number: number, revision: Revision) => void} */
export function applyRevision(members, number, { at, seal }) {
  need(seal.number(2) === number, `seal ${at} is not revision ${number}`);
  for (const member of seal.packed(5)) need(members.delete(member), `seal ${at} removes ${member}, which is no member`);
  for (const member of seal.packed(4)) {
    need(!members.has(member) && member < at, `seal ${at} cannot add ${member}`);
    members.add(member);
  }
}

/** @type {(members: Set<number>, revision: Revision, records: Records) => void} */
export function checkDigest(members, { at, seal }, records) {
  const inOrder = [...members].sort((one, other) => one - other);
  const linked = inOrder.flatMap((member) => [be64(member), recordAt(records, member, `a member of seal ${at}`).link]);
  need(equal(keyedHash("members", join(linked)), seal.blob(6)), `seal ${at} does not match its members`);
}

/**
 * Shows that a run lacks no member. Null for one that was erased.
 * @type {(id: string, latest: number, records: Records) => SealedRun | null}
 */
export function checkRun(id, latest, records) {
  const checkName = (/** @type {number} */ at, /** @type {number} */ field) => {
    const { body, withheld } = recordAt(records, at, `of the run ${id}`);
    const named = body.all(field);
    const isIts = named.length > 0 ? named.some((name) => equal(name, utf8(id))) : withheld > 0;
    need(isIts, `record ${at} is of another run than ${id}`);
  };
  const { kind, body } = recordAt(records, latest, `of the run ${id}`);
  if (kind === ADMIN) {
    need(body.number(1) === ERASURE, `the record of the run ${id} is no erasure`);
    checkName(latest, 5);
    return null;
  }
  const [revisions, members] = [readRevisions(latest, records), new Set()];
  revisions.forEach((revision, index) => {
    checkName(revision.at, 1);
    applyRevision(members, index + 1, revision);
  });
  checkDigest(members, revisions[revisions.length - 1], records);
  for (const member of members) recordAt(records, recordAt(records, member, "a member").source, `the source of ${member}`);
  return { id, revisions, members };
}

/**
 * The spans and logs among a run's members, by ascending position.
 * @type {(run: SealedRun, records: Records) => (Proved & { at: number })[]}
 */
export const sentIn = (run, records) =>
  [...run.members]
    .sort((one, other) => one - other)
    .map((at) => ({ at, ...recordAt(records, at, "a member") }))
    .filter(({ kind }) => kind === SPAN || kind === LOG);
