// Checks an RFC 3161 response.

/** @import { Bytes } from "./bytes.js" */
/** @import { Signed } from "./notes.js" */
import { equal, fromUtf8, hex, join, need, readTime } from "./bytes.js";
import { Certificate, isCertified, partsOf, readDer } from "./certificates.js";
import { sha256 } from "./hashes.js";

// Object identifiers, as DER has them.
/** @type {Record<string, string>} */
const DIGESTS = { "608648016503040201": "SHA-256", "608648016503040202": "SHA-384", "608648016503040203": "SHA-512" };
const [TST_INFO, CONTENT_TYPE, MESSAGE_DIGEST] = ["2a864886f70d0109100104", "2a864886f70d010903", "2a864886f70d010904"];
const [DER_SEQUENCE, DER_SET, CERTIFICATES_TAG] = [0x30, 0x31, 0xa0];

/**
 * Who timestamped some data, and when. Null if that was a stranger.
 * @type {(response: Bytes, data: Bytes, roots: Certificate[]) => Promise<Signed | null>}
 */
export async function timestampOf(response, data, roots) {
  const [status, token] = partsOf(readDer(response)[0]);
  need(["00", "01"].includes(hex(partsOf(status)[0].content)), "a timestamp was refused");
  const [, , content, ...rest] = partsOf(partsOf(partsOf(token)[1])[0]);
  const [contentType, wrapped] = partsOf(content);
  const info = partsOf(wrapped)[0].content;
  const [, , imprint, , stated] = partsOf(readDer(info)[0]);
  const [algorithm, digest] = partsOf(imprint);
  const isOfData = DIGESTS[hex(partsOf(algorithm)[0].content)] === "SHA-256" && equal(digest.content, sha256(data));
  need(isOfData, "a timestamp is of something else");
  const time = readTime(fromUtf8(stated.content));

  const signers = partsOf(rest[rest.length - 1]);
  need(signers.length === 1, "a timestamp does not have one signer");
  const [, , hashing, attributes, , signature] = partsOf(signers[0]);
  const named = new Map(partsOf(attributes).map(partsOf).map(([id, values]) => [hex(id.content), hex(partsOf(values)[0].content)]));
  const ofInfo = new Uint8Array(await crypto.subtle.digest(DIGESTS[hex(partsOf(hashing)[0].content)], info));
  const isOfInfo = hex(contentType.content) === TST_INFO && named.get(CONTENT_TYPE) === TST_INFO;
  need(isOfInfo && named.get(MESSAGE_DIGEST) === hex(ofInfo), "a timestamp was altered");

  const sent = rest
    .filter(({ tag }) => tag === CERTIFICATES_TAG)
    .flatMap(partsOf)
    .filter(({ tag }) => tag === DER_SEQUENCE)
    .map(({ whole }) => new Certificate(whole));
  // The attributes are signed as a set, whatever their tag is here.
  const message = join([Uint8Array.of(DER_SET), attributes.whole.subarray(1)]);
  let holds = sent.length === 0;
  for (const signer of [...sent, ...roots]) {
    if (!(await signer.signed(signature.content, message))) continue;
    if (await isCertified(signer, time, sent, roots)) return { time, by: signer.name };
    holds = true;
  }
  need(holds, "the signature of a timestamp is false");
  return null;
}
