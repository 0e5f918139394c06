// SHA-256 and keyed BLAKE3. Browsers have no BLAKE3, and their SHA-256 takes neither a stream nor
// millions of small inputs in good time.

/** @import { Bytes } from "./bytes.js" */
import { utf8 } from "./bytes.js";

const BLOCK_BYTES = 64;

const PRIMES = Array.from({ length: 310 }, (_, at) => at + 2).filter((number, _, all) =>
  all.every((other) => other >= number || number % other),
);

/** @type {(root: number) => number} */
const fraction = (root) => ((root % 1) * 2 ** 32) | 0;

/** Both hashes start from these. */
const INITIAL = Int32Array.from(PRIMES.slice(0, 8), (prime) => fraction(Math.sqrt(prime)));
const ROUND_CONSTANTS = Int32Array.from(PRIMES, (prime) => fraction(Math.cbrt(prime)));

/** @type {(word: number, bits: number) => number} */
const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));

const schedule = new Int32Array(64);

/** A SHA-256 that takes its input in parts. */
export class Sha256 {
  #state = INITIAL.slice();
  #block = new Uint8Array(BLOCK_BYTES);
  #length = 0;

  /** @param {Bytes} bytes */
  update(bytes) {
    let filled = this.#length % BLOCK_BYTES;
    for (let at = 0; at < bytes.length; at++) {
      this.#block[filled++] = bytes[at];
      if (filled === BLOCK_BYTES) {
        this.#compress();
        filled = 0;
      }
    }
    this.#length += bytes.length;
    return this;
  }

  digest() {
    const block = this.#block;
    const filled = this.#length % BLOCK_BYTES;
    block.fill(0, filled)[filled] = 0x80;
    if (filled >= BLOCK_BYTES - 8) {
      this.#compress();
      block.fill(0);
    }
    for (let at = BLOCK_BYTES - 1, bits = this.#length * 8; bits > 0; at--, bits = Math.floor(bits / 256)) {
      block[at] = bits % 256;
    }
    this.#compress();
    const digest = new Uint8Array(32);
    for (let at = 0; at < 32; at++) digest[at] = this.#state[at >> 2] >>> (24 - 8 * (at & 3));
    return digest;
  }

  #compress() {
    const block = this.#block;
    const state = this.#state;
    for (let at = 0; at < 16; at++) {
      schedule[at] = (block[4 * at] << 24) | (block[4 * at + 1] << 16) | (block[4 * at + 2] << 8) | block[4 * at + 3];
    }
    for (let at = 16; at < 64; at++) {
      const far = schedule[at - 15];
      const near = schedule[at - 2];
      const mixed = (rotate(far, 7) ^ rotate(far, 18) ^ (far >>> 3)) + (rotate(near, 17) ^ rotate(near, 19) ^ (near >>> 10));
      schedule[at] = schedule[at - 16] + schedule[at - 7] + mixed;
    }
    let a = state[0], b = state[1], c = state[2], d = state[3];
    let e = state[4], f = state[5], g = state[6], h = state[7];
    for (let at = 0; at < 64; at++) {
      const chosen = (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g));
      const first = (h + chosen + ROUND_CONSTANTS[at] + schedule[at]) | 0;
      const second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g; g = f; f = e; e = (d + first) | 0;
      d = c; c = b; b = a; a = (first + second) | 0;
    }
    state[0] += a; state[1] += b; state[2] += c; state[3] += d;
    state[4] += e; state[5] += f; state[6] += g; state[7] += h;
  }
}

/** @param {Bytes[]} parts */
export const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), new Sha256()).digest();

const CHUNK_BYTES = 1024;
const [CHUNK_START, CHUNK_END, PARENT, ROOT, KEYED] = [1, 2, 4, 8, 16];

/** For each of BLAKE3's seven rounds, the order in which it takes the words of a block. */
const WORD_ORDERS = [Array.from({ length: 16 }, (_, at) => at)];
while (WORD_ORDERS.length < 7) {
  const before = WORD_ORDERS[WORD_ORDERS.length - 1];
  WORD_ORDERS.push([2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8].map((at) => before[at]));
}

const mixing = new Int32Array(16);

/** @type {(a: number, b: number, c: number, d: number, first: number, second: number) => void} */
function quarterRound(a, b, c, d, first, second) {
  mixing[a] += mixing[b] + first;
  mixing[d] = rotate(mixing[d] ^ mixing[a], 16);
  mixing[c] += mixing[d];
  mixing[b] = rotate(mixing[b] ^ mixing[c], 12);
  mixing[a] += mixing[b] + second;
  mixing[d] = rotate(mixing[d] ^ mixing[a], 8);
  mixing[c] += mixing[d];
  mixing[b] = rotate(mixing[b] ^ mixing[c], 7);
}

/** @type {(value: Int32Array, block: Int32Array, counter: number, length: number, flags: number) => Int32Array} */
function compressBlock(value, block, counter, length, flags) {
  mixing.set(value);
  mixing.set([INITIAL[0], INITIAL[1], INITIAL[2], INITIAL[3], counter, 0, length, flags | KEYED], 8);
  for (const order of WORD_ORDERS) {
    for (let at = 0; at < 4; at++) {
      quarterRound(at, 4 + at, 8 + at, 12 + at, block[order[2 * at]], block[order[2 * at + 1]]);
    }
    for (let at = 0; at < 4; at++) {
      const first = block[order[8 + 2 * at]];
      quarterRound(at, 4 + ((at + 1) & 3), 8 + ((at + 2) & 3), 12 + ((at + 3) & 3), first, block[order[9 + 2 * at]]);
    }
  }
  const next = new Int32Array(8);
  for (let at = 0; at < 8; at++) next[at] = mixing[at] ^ mixing[at + 8];
  return next;
}

/**
 * Little-endian words, padded with zeros.
 * @type {(bytes: Bytes, start: number, end: number, count: number) => Int32Array}
 */
function wordsOf(bytes, start, end, count) {
  const words = new Int32Array(count);
  for (let at = 0; at < end - start; at++) words[at >> 2] |= bytes[start + at] << (8 * (at & 3));
  return words;
}

/**
 * The value of the subtree over a part of the input. `root` is the flag of the whole tree's.
 * @type {(key: Int32Array, bytes: Bytes, start: number, end: number, root: number) => Int32Array}
 */
function subtreeValue(key, bytes, start, end, root) {
  if (end - start > CHUNK_BYTES) {
    let left = CHUNK_BYTES;
    while (2 * left < end - start) left *= 2;
    const children = new Int32Array(16);
    children.set(subtreeValue(key, bytes, start, start + left, 0));
    children.set(subtreeValue(key, bytes, start + left, end, 0), 8);
    return compressBlock(key, children, 0, BLOCK_BYTES, PARENT | root);
  }
  let value = key;
  for (let from = start; from === start || from < end; from += BLOCK_BYTES) {
    const to = Math.min(from + BLOCK_BYTES, end);
    const flags = (from === start ? CHUNK_START : 0) | (to === end ? CHUNK_END | root : 0);
    value = compressBlock(value, wordsOf(bytes, from, to, 16), start / CHUNK_BYTES, to - from, flags);
  }
  return value;
}

/** @type {Map<string, Int32Array>} */
const keysByUse = new Map();

/**
 * The format's `H(use, data)`.
 * @param {string} use
 * @param {Bytes} data
 */
export function keyedHash(use, data) {
  let key = keysByUse.get(use);
  if (!key) {
    const name = utf8(`runproof 1 ${use}`);
    keysByUse.set(use, (key = wordsOf(name, 0, name.length, 8)));
  }
  const value = subtreeValue(key, data, 0, data.length, ROOT);
  const hash = new Uint8Array(32);
  for (let at = 0; at < 32; at++) hash[at] = value[at >> 2] >>> (8 * (at & 3));
  return hash;
}
