// The top-level fields of a protobuf message.

/** @import { Bytes } from "./bytes.js" */
import { need } from "./bytes.js";

/** Reads varints from some bytes. Those of a bundle are positions and counts, which a number holds. */
class Varints {
  at = 0;

  /** @param {Bytes} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  get hasMore() {
    return this.at < this.bytes.length;
  }

  next() {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      need(this.hasMore && shift < 70, "a varint is malformed");
      const byte = this.bytes[this.at++];
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
  }
}

/** An absent field reads as 0 or as empty. */
export class Message {
  /** @type {Map<number, number>} */
  #numbers = new Map();
  /** @type {Map<number, Bytes[]>} */
  #payloads = new Map();

  /** @param {Bytes} bytes */
  constructor(bytes) {
    const reader = new Varints(bytes);
    while (reader.hasMore) {
      const tag = reader.next();
      const [field, wire] = [Math.floor(tag / 8), tag % 8];
      need(field > 0 && [0, 1, 2, 5].includes(wire), "a protobuf tag is malformed");
      // The value of a varint, or else the size of the payload.
      const value = wire === 1 ? 8 : wire === 5 ? 4 : reader.next();
      if (wire === 0) {
        this.#numbers.set(field, value);
        continue;
      }
      need(value <= bytes.length - reader.at, "a protobuf field is cut short");
      if (!this.#payloads.has(field)) this.#payloads.set(field, []);
      this.all(field).push(bytes.subarray(reader.at, (reader.at += value)));
    }
  }

  /** @param {number} field */
  number(field) {
    return this.#numbers.get(field) ?? 0;
  }

  /** @param {number} field */
  all(field) {
    return this.#payloads.get(field) ?? [];
  }

  /** @param {number} field */
  blob(field) {
    return this.all(field).at(-1) ?? new Uint8Array();
  }

  /** @param {number} field */
  time(field) {
    return this.blob(field).reduceRight((time, byte) => time * 256n + BigInt(byte), 0n);
  }

  /** @param {number} field */
  *packed(field) {
    for (const reader of this.all(field).map((bytes) => new Varints(bytes))) {
      while (reader.hasMore) yield reader.next();
    }
  }
}
