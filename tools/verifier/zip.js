// Reads the files of a zip as streams, so that a bundle need not fit in memory unpacked.

/** @import { Bytes } from "./bytes.js" */
import { equal, fromUtf8, join, need } from "./bytes.js";

/** @typedef {{ name: Bytes, method: number, size: number, offset: number }} ZipEntry */

const [ZIP_END, ZIP64_LOCATOR, ZIP_CENTRAL, ZIP_LOCAL] = [0x06054b50, 0x07064b50, 0x02014b50, 0x04034b50];
const [ZIP_END_BYTES, ZIP64_LOCATOR_BYTES, ZIP_COMMENT_BYTES] = [22, 20, 0xffff];
/** Stands for a number that is given in 64 bits elsewhere. */
const IN_ZIP64 = 0xffffffff;
const [STORED, DEFLATED] = [0, 8];
/** A line, or a file that is read whole. No browser holds a much longer string. */
const MOST_BYTES = 500 * 1024 * 1024;

/** @type {(file: Blob, start: number, length: number) => Promise<DataView<ArrayBuffer>>} */
const viewOf = async (file, start, length) => new DataView(await file.slice(start, start + length).arrayBuffer());

/**
 * The list of files at the end of a zip.
 * @param {Blob} file
 */
async function centralDirectory(file) {
  const length = Math.min(file.size, ZIP64_LOCATOR_BYTES + ZIP_END_BYTES + ZIP_COMMENT_BYTES);
  const tail = await viewOf(file, file.size - length, length);
  let end = length - ZIP_END_BYTES;
  while (end >= 0 && tail.getUint32(end, true) !== ZIP_END) end--;
  need(end >= 0, "the zip file is cut short");
  const locator = end - ZIP64_LOCATOR_BYTES;
  if (locator < 0 || tail.getUint32(locator, true) !== ZIP64_LOCATOR) {
    return viewOf(file, tail.getUint32(end + 16, true), tail.getUint32(end + 12, true));
  }
  const large = await viewOf(file, Number(tail.getBigUint64(locator + 8, true)), 56);
  return viewOf(file, Number(large.getBigUint64(48, true)), Number(large.getBigUint64(40, true)));
}

/**
 * One file's entry in that list, and where the next begins.
 * @param {DataView<ArrayBuffer>} list
 * @param {number} at
 * @returns {[ZipEntry, number]}
 */
function readEntry(list, at) {
  need(list.getUint32(at, true) === ZIP_CENTRAL, "the zip file is damaged");
  const [nameBytes, extraBytes, commentBytes] = [28, 30, 32].map((field) => list.getUint16(at + field, true));
  const extras = at + 46 + nameBytes;
  let extra = extras;
  while (extra < extras + extraBytes && list.getUint16(extra, true) !== 1) extra += 4 + list.getUint16(extra + 2, true);
  const [, size, offset] = [24, 20, 42].map((field) => {
    const number = list.getUint32(at + field, true);
    return number === IN_ZIP64 ? Number(list.getBigUint64((extra += 8) - 4, true)) : number;
  });
  const name = new Uint8Array(list.buffer, at + 46, nameBytes);
  return [{ name, method: list.getUint16(at + 10, true), size, offset }, extras + extraBytes + commentBytes];
}

export class Zip {
  /**
   * @param {Blob} file
   * @param {Map<string, ZipEntry>} entries
   */
  constructor(file, entries) {
    this.file = file;
    this.entries = entries;
  }

  /** @param {Blob} file */
  static async open(file) {
    const list = await centralDirectory(file);
    const entries = new Map();
    for (let at = 0, entry; at < list.byteLength; ) {
      [entry, at] = readEntry(list, at);
      // Tools differ in which of two files with one name they unpack.
      need(!entries.has(fromUtf8(entry.name)), "a name comes twice in the zip");
      entries.set(fromUtf8(entry.name), entry);
    }
    return new Zip(file, entries);
  }

  /**
   * @param {string} name
   * @returns {AsyncGenerator<Bytes>}
   */
  async *parts(name) {
    const entry = this.entries.get(name);
    need(entry, `${name} is missing from the bundle`);
    const local = await viewOf(this.file, entry.offset, 30 + entry.name.length);
    const isIts = local.getUint32(0, true) === ZIP_LOCAL && equal(new Uint8Array(local.buffer, 30), entry.name);
    need(isIts && [STORED, DEFLATED].includes(entry.method), `${name} cannot be unpacked`);
    const start = entry.offset + 30 + local.getUint16(26, true) + local.getUint16(28, true);
    const packed = this.file.slice(start, start + entry.size).stream();
    const stream = entry.method === STORED ? packed : packed.pipeThrough(new DecompressionStream("deflate-raw"));
    const reader = stream.getReader();
    for (let part = await reader.read(); !part.done; part = await reader.read()) yield part.value;
  }

  /** @param {string} name */
  async bytes(name) {
    const parts = [];
    let length = 0;
    for await (const part of this.parts(name)) {
      need((length += part.length) <= MOST_BYTES, `${name} is too large for a browser`);
      parts.push(part);
    }
    return join(parts);
  }

  /** @param {string} name */
  async text(name) {
    return fromUtf8(await this.bytes(name));
  }

  /** @param {string} name */
  async *lines(name) {
    const decoder = new TextDecoder("utf-8", { fatal: true });
    let open = "";
    for await (const part of this.parts(name)) {
      const lines = decoder.decode(part, { stream: true }).split("\n");
      lines[0] = open + lines[0];
      open = lines.pop() ?? "";
      need(open.length <= MOST_BYTES, `a line of ${name} is too long for a browser`);
      yield* lines;
    }
    if (open) yield open;
  }
}
