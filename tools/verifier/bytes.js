// Bytes, times, and the error that says that a rule of the format is broken.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

export class Invalid extends Error {}

/**
 * @param {unknown} condition
 * @param {string} cause
 * @returns {asserts condition}
 */
export function need(condition, cause) {
  if (!condition) throw new Invalid(cause);
}

const encoder = new TextEncoder();

/** @param {string} text */
export const utf8 = (text) => encoder.encode(text);

/** @param {Bytes} bytes */
export const fromUtf8 = (bytes) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);

/** @param {Bytes} bytes */
export const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * @param {Bytes} one
 * @param {Bytes} other
 */
export const equal = (one, other) => one.length === other.length && one.every((byte, at) => byte === other[at]);

/** @param {Bytes[]} parts */
export function join(parts) {
  const joined = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    joined.set(part, at);
    at += part.length;
  }
  return joined;
}

/** @param {number} number */
export function be64(number) {
  const bytes = new Uint8Array(8);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(number));
  return bytes;
}

/**
 * Hashed parts are joined without lengths, so a hash or a salt must have exactly its size.
 * @param {string} text
 * @param {number} [size]
 */
export function unbase64(text, size) {
  need(typeof text === "string" && text.length % 4 === 0 && !/\s/.test(text), "a value is not base64");
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  need(size === undefined || bytes.length === size, `a value has ${bytes.length} bytes instead of ${size}`);
  return bytes;
}

// Times are Unix nanoseconds.
export const SECOND = 1_000_000_000n;
export const HOUR = 3_600n * SECOND;
export const DAY = 24n * HOUR;

/**
 * Reads RFC 3339 in UTC, or the same without its separators, as certificates and timestamps have it.
 * @param {string} text
 */
export function readTime(text) {
  const parts = /^(\d{4})-?(\d\d)-?(\d\d)T?(\d\d):?(\d\d):?(\d\d)(?:\.(\d+))?Z$/.exec(text);
  need(parts, `${text} is no time`);
  const [year, month, day, hour, minute, second] = parts.slice(1, 7).map(Number);
  const seconds = BigInt(Date.UTC(year, month - 1, day, hour, minute, second) / 1000);
  return seconds * SECOND + BigInt((parts[7] ?? "").padEnd(9, "0").slice(0, 9));
}

/** @param {bigint} time */
export const showTime = (time) => new Date(Number(time / SECOND) * 1000).toISOString().replace(".000", "");

/** @type {(one: bigint, other: bigint) => bigint} */
export const later = (one, other) => (one > other ? one : other);

/** @type {(one: bigint, other: bigint) => bigint} */
export const earlier = (one, other) => (one < other ? one : other);
