// What trusted outsiders have signed of a bundle's log, and when: step 7.

/** @import { Bytes } from "./bytes.js" */
/** @import { Certificate } from "./certificates.js" */
/** @import { Checkpoint, NamedKey, Signed } from "./notes.js" */
/** @import { Records, SealedRun } from "./records.js" */
/** @import { Zip } from "./zip.js" */
import { DAY, HOUR, earlier, later, need, showTime, unbase64, utf8 } from "./bytes.js";
import { cosignaturesOf, readCheckpoint, readNote } from "./notes.js";
import { SPAN, recordAt, sentIn } from "./records.js";
import { timestampOf } from "./timestamp.js";
import { checkExtension } from "./tree.js";

/** @typedef {{ witnesses: NamedKey[], authorities: Certificate[] }} Outsiders */
/** @typedef {{ size: number, cosignatures: Signed[], timestamp: Signed | null, times: bigint[], bordering: bigint[] }} Attested */
/**
 * A size at which the log was signed, with the latest signature on that or any smaller size, and
 * the earliest on that or any larger.
 * @typedef {{ size: number, latest: bigint, earliest: bigint }} Mark
 */

/** @type {(signed: Checkpoint, response: Bytes, trusted: Outsiders) => Promise<Attested>} */
async function attested({ size, note }, response, { witnesses, authorities }) {
  const cosignatures = await cosignaturesOf(note, witnesses);
  const isStamped = response.length > 0 && authorities.length > 0;
  const timestamp = isStamped ? await timestampOf(response, utf8(note.text), authorities) : null;
  const times = [...cosignatures, timestamp ?? []].flat().map(({ time }) => time);
  // An authority signs an old checkpoint as readily as the latest, so it borders a census only for want of a witness.
  return { size, cosignatures, timestamp, times, bordering: witnesses.length > 0 ? cosignatures.map(({ time }) => time) : times };
}

/** @type {(zip: Zip, head: Checkpoint, trusted: Outsiders, created: bigint) => Promise<{ own: Attested, all: Attested[], marks: Mark[] }>} */
export async function readDating(zip, head, trusted, created) {
  const all = [];
  for await (const text of zip.entries.has("attestations.jsonl") ? zip.lines("attestations.jsonl") : []) {
    const line = JSON.parse(text);
    const old = readCheckpoint(readNote(line.checkpoint));
    checkExtension(old, head, line.proof, `the attested checkpoint of ${old.size} records`);
    all.push(await attested(old, unbase64(line.timestamp ?? ""), trusted));
  }
  const response = zip.entries.has("checkpoint.tsr") ? await zip.bytes("checkpoint.tsr") : new Uint8Array();
  const own = await attested(head, response, trusted);
  const doubt = "so the log may have been rolled back or rewritten";
  need(own.cosignatures.length > 0 || trusted.witnesses.length === 0, `no witness of those given has cosigned its checkpoint, ${doubt}`);
  need(own.timestamp || trusted.authorities.length === 0, "its checkpoint has no timestamp by the authority given");
  for (const time of own.times) {
    need(created - time <= HOUR, `its checkpoint was signed at ${showTime(time)}, long before it was made, so the log was rolled back, or the store's clock is fast`);
  }

  const marks = [...all, own].flatMap(({ size, times }) => times.map((time) => ({ size, latest: time, earliest: time })));
  marks.sort((one, other) => one.size - other.size);
  for (let up = 1, down = marks.length - 2; down >= 0; up++, down--) {
    marks[up].latest = later(marks[up].latest, marks[up - 1].latest);
    marks[down].earliest = earlier(marks[down].earliest, marks[down + 1].earliest);
  }
  return { own, all, marks };
}

/**
 * Whether any of a run was chained, or it is first proved to have existed, over a day late.
 * @type {(run: SealedRun, marks: Mark[], records: Records) => boolean}
 */
export function isLate(run, marks, records) {
  const sent = sentIn(run, records);
  const last = sent.at(-1);
  const { at, seal } = run.revisions[run.revisions.length - 1];
  const end = seal.time(14);
  if (!last || !end) return Boolean(last && recordAt(records, at, "a seal").withheld);
  let [without, high] = [0, marks.length];
  while (without < high) {
    const middle = (without + high) >> 1;
    [without, high] = marks[middle].size <= last.at ? [middle + 1, high] : [without, middle];
  }
  const signedBefore = marks[without - 1]?.latest ?? 0n;
  const chained = signedBefore - last.time > DAY ? signedBefore : last.time;
  const waits = [
    [later(chained, marks[without]?.earliest ?? 0n), earlier(end, last.time)],
    [sent[0].time, seal.time(13)],
    ...sent.filter(({ kind }) => kind === SPAN).map(({ time, body }) => [time, body.time(8)]),
  ];
  return waits.some(([time, happened]) => happened > 0n && time - happened > DAY);
}
