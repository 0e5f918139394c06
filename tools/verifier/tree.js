// The proofs of an RFC 6962 tree.

/** @import { Bytes } from "./bytes.js" */
/** @import { Checkpoint } from "./notes.js" */
import { equal, need, unbase64 } from "./bytes.js";
import { sha256 } from "./hashes.js";

const [LEAF_MARK, NODE_MARK] = [Uint8Array.of(0), Uint8Array.of(1)];

/** @type {(left: Bytes, right: Bytes) => Bytes} */
const node = (left, right) => sha256(NODE_MARK, left, right);

/**
 * The number of leaves in a tree's left half: the largest power of two below its size.
 * @param {number} size
 */
function split(size) {
  let half = 1;
  while (2 * half < size) half *= 2;
  return half;
}

/** @param {string[]} proof */
export const readProof = (proof) => proof.map((hash) => unbase64(hash, 32));

/**
 * The root that an inclusion proof leads to. It takes the hashes from the end of `proof`.
 * @type {(link: Bytes, index: number, size: number, proof: Bytes[]) => Bytes}
 */
export function includedRoot(link, index, size, proof) {
  const beside = proof.pop();
  need(Boolean(beside) === size > 1, "an inclusion proof has the wrong length");
  if (!beside) return sha256(LEAF_MARK, link);
  const half = split(size);
  if (index < half) return node(includedRoot(link, index, half, proof), beside);
  return node(beside, includedRoot(link, index - half, size - half, proof));
}

/**
 * The old and the new root that a consistency proof leads to. It leaves out the old root if that
 * is a node of the new tree, so `known` supplies it.
 * @type {(old: number, size: number, proof: Bytes[], known: Bytes[]) => [Bytes, Bytes]}
 */
function bothRoots(old, size, proof, known) {
  if (old === size) {
    const [only, ...rest] = [...known, ...proof];
    need(only && rest.length === 0, "a consistency proof has the wrong length");
    return [only, only];
  }
  const [beside, half] = [proof.pop(), split(size)];
  need(beside, "a consistency proof has the wrong length");
  if (old <= half) {
    const [before, after] = bothRoots(old, half, proof, known);
    return [before, node(after, beside)];
  }
  const [before, after] = bothRoots(old - half, size - half, proof, []);
  return [node(beside, before), node(beside, after)];
}

/** @type {(old: Checkpoint, head: Checkpoint, proof: string[], what: string) => void} */
export function checkExtension(old, head, proof, what) {
  need(old.origin === head.origin, `${what} is of another log`);
  need(old.size <= head.size, `${what} is larger than the bundle's`);
  const [before, after] = bothRoots(old.size, head.size, readProof(proof), [old.root]);
  need(equal(before, old.root) && equal(after, head.root), `the bundle does not extend ${what}, so history was rewritten`);
}

/**
 * The hash over the leaves from `start` to `end`, from the links of those that are wanted and a
 * proof of the rest. It takes the hashes from the start of `proof`.
 * @type {(wanted: [number, number], start: number, end: number, linkAt: (at: number) => Bytes, proof: Bytes[]) => Bytes}
 */
export function rangeRoot(wanted, start, end, linkAt, proof) {
  if (Math.max(wanted[0], start) >= Math.min(wanted[1], end)) {
    const beside = proof.shift();
    need(beside, "the proof of the headers is too short");
    return beside;
  }
  if (end - start === 1) return sha256(LEAF_MARK, linkAt(start));
  const middle = start + split(end - start);
  return node(rangeRoot(wanted, start, middle, linkAt, proof), rangeRoot(wanted, middle, end, linkAt, proof));
}
