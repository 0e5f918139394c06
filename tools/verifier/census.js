// Checks that a bundle leaves out no run of its period: step 8.

/** @import { Bytes } from "./bytes.js" */
/** @import { Attested } from "./dating.js" */
/** @import { Checkpoint } from "./notes.js" */
/** @import { Records, SealedRun } from "./records.js" */
import { HOUR, earlier, equal, later, need, readTime, showTime, unbase64 } from "./bytes.js";
import { Message } from "./protobuf.js";
import { ADMIN, AUDIT, ERASURE, LOG, SPAN, applyRevision, checkDigest, linkOf, readRevisions, sentIn } from "./records.js";
import { rangeRoot, readProof } from "./tree.js";

/** @typedef {{ first: number, end: number, previous: string, proof: string[], others: number[] }} StatedCensus */
/** @typedef {{ since: string?, until: string?, narrowed: boolean, omitted: number, census: StatedCensus? }} Population */

const END_OF_TIME = 2n ** 64n;

/** @param {SealedRun} run */
const positionsOf = (run) => [...run.members, ...run.revisions.map(({ at }) => at)];

export class Census {
  /** The members of listed runs, and the revisions of all seals. */
  #shown = new Set();
  #erased = new Set();
  /** @type {Map<number, number>} The members of other runs, each with its run's latest seal. */
  #elsewhere = new Map();
  /** Records that a seal once put into the period. No later seal can take them out of it. */
  #claimed = new Set();
  /** @type {Set<number>} The latest seals of the other runs that were chained in the period. */
  #met = new Set();
  #counts = { erased: 0, loose_logs: 0 };

  /**
   * @param {Population} population
   * @param {SealedRun[]} runs
   * @param {Records} records
   */
  constructor({ since, until, omitted, census }, runs, records) {
    need(census && omitted === 0, "it claims a whole period, with no proof");
    this.stated = census;
    this.runs = runs;
    this.records = records;
    this.since = since ? readTime(since) : 0n;
    this.until = until ? readTime(until) : END_OF_TIME;
    runs.flatMap(positionsOf).forEach((at) => this.#shown.add(at));
    for (const { kind, body } of records.values()) {
      if (kind === ADMIN && body.number(1) === ERASURE) for (const at of body.packed(6)) this.#erased.add(at);
    }
    new Set(census.others).forEach((latest) => this.#addOther(latest));
  }

  /** @param {number} latest */
  #addOther(latest) {
    const members = new Set();
    readRevisions(latest, this.records).forEach((revision, index) => {
      this.#shown.add(revision.at);
      applyRevision(members, index + 1, revision);
      if (this.#excludes(revision.seal)) return;
      checkDigest(members, revision, this.records);
      members.forEach((member) => this.#claimed.add(member));
    });
    members.forEach((member) => this.#elsewhere.set(member, latest));
  }

  /** @param {Message} revision */
  #excludes(revision) {
    const [start, end] = [revision.time(13), revision.time(14)];
    return Boolean(start && end && (end < this.since || start >= this.until));
  }

  /**
   * Whether outsiders' clocks, and not only the store's, put the period in the stretch.
   * @param {Attested[]} attested
   * @param {Attested} own
   */
  isBordered(attested, own) {
    const { first, end } = this.stated;
    const signed = own.bordering.reduce(later);
    const needed = this.until <= signed ? this.until : signed - HOUR;
    const opens = [...attested, own].some(({ size, bordering }) => size >= first && bordering.some((time) => time < this.since));
    const closes = attested.some(({ size, bordering }) => size <= end && bordering.some((time) => time >= needed));
    return (first === 0 || opens) && (end === own.size || closes);
  }

  /** @param {bigint} time */
  #holds(time) {
    return this.since <= time && time < this.until;
  }

  /**
   * @param {number} at
   * @param {number} kind
   * @param {bigint} time
   */
  #accountFor(at, kind, time) {
    if (![SPAN, LOG, AUDIT].includes(kind) || this.#shown.has(at)) return;
    const isWithin = kind !== AUDIT && this.#holds(time);
    if (this.#erased.has(at)) {
      this.#counts.erased += Number(isWithin);
      return;
    }
    const other = this.#elsewhere.get(at);
    const isExcused = kind === LOG || (kind === SPAN && other !== undefined);
    need(isExcused && !this.#claimed.has(at), `runs are left out: nothing accounts for record ${at}`);
    if (other === undefined) this.#counts.loose_logs += Number(isWithin);
    else if (isWithin) this.#met.add(other);
  }

  /**
   * Gives what it has shown. The stretch need not reach beyond `asOf`, even if the period does.
   * @param {Bytes} headers
   * @param {Checkpoint} head
   * @param {bigint} asOf
   */
  check(headers, head, asOf) {
    const { first, end } = this.stated;
    need([first, end].every(Number.isSafeInteger) && 0 <= first && first < end && end <= head.size, "its census is of no stretch");
    let [link, read, latest, chainedBefore] = [unbase64(this.stated.previous, 32), 0, 0n, ""];
    const linkAt = (/** @type {number} */ at) => {
      const raw = headers.subarray(read + 1, (read += 1 + headers[read]));
      const body = headers.subarray(read, (read += 32));
      need(read <= headers.length, "the headers are cut short");
      const header = new Message(raw);
      latest = later(latest, header.time(3));
      if (at < first) need(header.time(3) < this.since, "its census begins after the period does");
      else if (at < end) this.#accountFor(at, header.number(2), header.time(3));
      else chainedBefore = showTime(header.time(3));
      return (link = linkOf(link, at, body, raw));
    };
    const proof = readProof(this.stated.proof);
    const root = rangeRoot([Math.max(first - 1, 0), end + 1], 0, head.size, linkAt, proof);
    need(equal(root, head.root) && read === headers.length && proof.length === 0, "the headers do not lead to the signed root");
    need(end === head.size || latest >= earlier(this.until, asOf), `its census ends at ${showTime(latest)}, too early`);
    for (const run of this.runs) {
      need(positionsOf(run).some((at) => first <= at && at < end), `its census does not reach the run ${run.id}`);
    }
    const ofPeriod = this.runs.filter(({ revisions }) => !this.#excludes(revisions[revisions.length - 1].seal));
    const outside = ofPeriod.filter((run) => !sentIn(run, this.records).some(({ time }) => this.#holds(time)));
    return {
      records: end - first,
      chained_before: chainedBefore || null,
      ...this.#counts,
      chained_outside: outside.map(({ id }) => id),
      happened_outside: [...this.#met].sort((one, other) => one - other).map((record) => ({ record })),
    };
  }
}
