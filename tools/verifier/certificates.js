// DER, and as much of X.509 as it takes to tell whether a timestamping authority is certified.

/** @import { Bytes } from "./bytes.js" */
import { SECOND, equal, fromUtf8, hex, join, need, readTime } from "./bytes.js";

/** @typedef {{ tag: number, content: Bytes, whole: Bytes }} Der */

// Object identifiers, as DER has them.
const [EXTENDED_KEY_USAGE, BASIC_CONSTRAINTS, TIME_STAMPING] = ["551d25", "551d13", "2b06010505070308"];
/** @type {Record<string, [string, number]>} Each curve's name, and the bytes of its numbers. */
const CURVES = { "2a8648ce3d030107": ["P-256", 32], "2b81040022": ["P-384", 48] };
const [DER_BOOLEAN, UTC_TIME, VERSION_TAG, EXTENSIONS_TAG] = [0x01, 0x17, 0xa0, 0xa3];
/** Certificates between an authority and the one that is trusted. */
const LONGEST_PATH = 6;

/**
 * The values that stand one after another in some bytes.
 * @param {Bytes} bytes
 */
export function readDer(bytes) {
  /** @type {Der[]} */
  const values = [];
  for (let at = 0; at < bytes.length; ) {
    let [size, start] = [bytes[at + 1], at + 2];
    if (size >= 0x80) {
      start += size - 0x80;
      size = parseInt(hex(bytes.subarray(at + 2, start)), 16);
    }
    need(start + size <= bytes.length, "a timestamp or a certificate is cut short");
    values.push({ tag: bytes[at], content: bytes.subarray(start, start + size), whole: bytes.subarray(at, start + size) });
    at = start + size;
  }
  return values;
}

/** @param {Der} value */
export const partsOf = (value) => readDer(value.content);

/** @param {Der} time */
function certificateTime({ tag, content }) {
  const text = fromUtf8(content);
  return readTime((tag !== UTC_TIME ? "" : text < "50" ? "20" : "19") + text);
}

export class Certificate {
  /** @param {Bytes} bytes */
  constructor(bytes) {
    const [body, , signature] = partsOf(readDer(bytes)[0]);
    const [, , issuer, validity, subject, key, ...rest] = partsOf(body).filter(({ tag }) => tag !== VERSION_TAG);
    const extensions = rest.filter(({ tag }) => tag === EXTENSIONS_TAG).flatMap(partsOf).flatMap(partsOf).map(partsOf);
    const valuesOf = (/** @type {string} */ name) =>
      extensions.filter(([id]) => hex(id.content) === name).map((parts) => partsOf(partsOf(parts[parts.length - 1])[0]));
    this.bytes = bytes;
    this.body = body.whole;
    this.signature = signature.content.subarray(1);
    this.issuer = issuer.whole;
    this.subject = subject;
    this.key = key;
    this.validity = partsOf(validity).map(certificateTime);
    this.purposes = valuesOf(EXTENDED_KEY_USAGE)[0]?.map((purpose) => hex(purpose.content));
    this.isAuthority = valuesOf(BASIC_CONSTRAINTS).some(([first]) => first?.tag === DER_BOOLEAN && first.content[0] > 0);
  }

  /** The values of its subject, such as a country and a common name. */
  get name() {
    const values = partsOf(this.subject).flatMap(partsOf).map((pair) => partsOf(pair)[1]);
    return values.map(({ content }) => new TextDecoder().decode(content)).join(", ");
  }

  /**
   * Whether its key signed some data, by RSA or ECDSA with any SHA-2.
   * @param {Bytes} signature
   * @param {Bytes} data
   */
  async signed(signature, data) {
    const [namedCurve, size] = CURVES[hex(partsOf(partsOf(this.key)[0])[1]?.content ?? new Uint8Array())] ?? [];
    for (const bits of [256, 384, 512]) {
      for (const name of namedCurve ? ["ECDSA"] : ["RSASSA-PKCS1-v1_5", "RSA-PSS"]) {
        const scheme = { name, hash: `SHA-${bits}`, namedCurve, saltLength: bits / 8 };
        const holds = async () => {
          const key = await crypto.subtle.importKey("spki", this.key.whole, scheme, false, ["verify"]);
          return crypto.subtle.verify(scheme, key, namedCurve ? asTwoNumbers(signature, size) : signature, data);
        };
        // A key or a signature of another kind is an error to the browser, and only a no to us.
        if (await holds().catch(() => false)) return true;
      }
    }
    return false;
  }

  /** @param {Certificate} other */
  async issued(other) {
    return equal(this.subject.whole, other.issuer) && this.signed(other.signature, other.body);
  }

  /** @param {bigint} time */
  mayStampAt(time) {
    const [from, to] = this.validity;
    return (this.purposes?.includes(TIME_STAMPING) ?? true) && from <= time && time < to + SECOND;
  }
}

/**
 * An ECDSA signature as a browser wants it: its two numbers, each of the curve's size.
 * @type {(signature: Bytes, size: number) => Bytes}
 */
const asTwoNumbers = (signature, size) =>
  join(partsOf(readDer(signature)[0]).map(({ content }) => join([new Uint8Array(size), content]).subarray(-size)));

/**
 * Whether an authority was one at some time, by a path through `sent` to one of the roots.
 * @type {(signer: Certificate, time: bigint, sent: Certificate[], roots: Certificate[]) => Promise<boolean>}
 */
export async function isCertified(signer, time, sent, roots) {
  const between = sent.filter((it) => it.isAuthority && it.mayStampAt(time));
  let reached = new Set(signer.purposes && signer.mayStampAt(time) ? [signer] : []);
  for (let step = 0; step <= LONGEST_PATH; step++) {
    const issuers = new Set();
    for (const it of reached) {
      for (const root of roots) if (equal(root.bytes, it.bytes) || (await root.issued(it))) return true;
      for (const issuer of between) if (await issuer.issued(it)) issuers.add(issuer);
    }
    reached = issuers;
  }
  return false;
}
