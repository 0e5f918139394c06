#!/usr/bin/env python3
"""Verify a runproof bundle, or an erasure's receipt, by docs/format.md and with none of our code.

    pip install blake3 cryptography
    verify_bundle.py FILE [--key FILE] [--checkpoint FILE] [--witness FILE] [--timestamp-ca FILE]

Exit status: 0 intact; 1 not intact; 2 a file cannot be read, or no saved checkpoint can be checked.
It is one file so that an auditor can copy and read it whole.
"""

import argparse
import json
import re
import sys
import time
from base64 import b64decode
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import new as new_hash
from hashlib import sha256
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile, is_zipfile

from blake3 import blake3
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.x509.oid import ExtendedKeyUsageOID

FILES = {"manifest", "checkpoint", "records.jsonl", "contents.json", "runs.jsonl", "report.html"}
KEY, SPAN, LOG, AUDIT, ADMIN = 1, 3, 4, 7, 9
ERASURE = 5
LOG_KEY, WITNESS_KEY = b"\x01", b"\x04"
NOTE_FORM = r"((?:.+\n)+)\n((?:— \S+ \S+\n)+)"
RECEIPT = "runproof erasure receipt 1\n"

# Times are Unix nanoseconds.
SECOND = 10**9
HOUR, DAY = 3_600 * SECOND, 86_400 * SECOND

# Object identifiers, as DER has them.
DIGESTS = {bytes.fromhex(f"60864801650304020{n}"): f"sha{128 * n + 128}" for n in (1, 2, 3)}
TST_INFO = bytes.fromhex("2a864886f70d0109100104")
CONTENT_TYPE, MESSAGE_DIGEST = (bytes.fromhex(f"2a864886f70d01090{n}") for n in (3, 4))
LONGEST_PATH = 6  # Certificates between an authority and the one that is trusted.

Keys = dict[int, bytes]  # Public keys by position.
NamedKeys = set[tuple[str, bytes]]
Json = dict[str, Any]


class InvalidError(Exception):
    """A rule of the format is broken."""


def need(condition: object, cause: str) -> None:
    if not condition:
        raise InvalidError(cause)


def unbase64(text: str, size: int | None = None) -> bytes:
    # Hashed parts are joined without lengths, so bytes could otherwise move between neighbours.
    data = b64decode(text, validate=True)
    need(size in (None, len(data)), f"a value has {len(data)} bytes instead of {size}")
    return data


def keyed_hash(use: str, data: bytes) -> bytes:
    return blake3(data, key=f"runproof 1 {use}".encode().ljust(32, b"\0")).digest()


def be64(n: int) -> bytes:
    return n.to_bytes(8, "big")


def varints(stream: BytesIO) -> Iterator[int]:
    value = shift = 0
    while byte := stream.read(1):
        value |= (byte[0] & 0x7F) << shift
        shift += 7
        need(shift <= 70 and value < 2**64, "a varint is too long")
        if byte[0] < 0x80:
            yield value
            value = shift = 0
    need(shift == 0, "a varint is cut short")


class Message:
    """The top-level fields of a protobuf message. An absent one reads as 0 or as empty."""

    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.payloads: dict[int, list[bytes]] = {}
        stream = BytesIO(data)
        reader = varints(stream)
        for tag in reader:
            field, wire = divmod(tag, 8)
            need(field and wire in (0, 1, 2, 5), "a protobuf tag is malformed")
            # The value of a varint, or else the size of the payload.
            value = {1: 8, 5: 4}.get(wire) or next(reader, -1)
            fits = wire == 0 or value <= len(data) - stream.tell()
            need(value >= 0 and fits, "a protobuf field is cut short")
            if wire == 0:
                self.numbers[field] = value
            else:
                self.payloads.setdefault(field, []).append(stream.read(value))

    def number(self, field: int) -> int:
        return self.numbers.get(field, 0)

    def time(self, field: int) -> int:
        return int.from_bytes(self.blob(field), "little")

    def blob(self, field: int) -> bytes:
        return self.payloads.get(field, [b""])[-1]

    def packed(self, field: int) -> list[int]:
        return [n for part in self.payloads.get(field, []) for n in varints(BytesIO(part))]


class Record(NamedTuple):
    kind: int
    source: int
    previous: bytes
    link: bytes
    body: bytes  # The disclosed fields only.
    withheld: int
    time: int


class Seal(NamedTuple):
    revisions: list[tuple[int, Message]]  # With their positions, oldest first.
    members: set[int]


class Trusted(NamedTuple):
    """What the auditor got by another route than the bundle."""

    keys: NamedKeys
    checkpoints: list["Checkpoint"]
    witnesses: NamedKeys
    authorities: list[x509.Certificate]


class Note(NamedTuple):
    text: str
    signatures: str


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes
    note: Note


def read_note(data: bytes) -> Note:
    if match := re.fullmatch(NOTE_FORM, data.decode()):
        return Note(*match.groups())
    raise InvalidError("a signed note is malformed")


def read_checkpoint(note: Note) -> Checkpoint:
    if match := re.fullmatch(r"(.+)\n([1-9][0-9]*)\n(.+)\n", note.text):
        return Checkpoint(match[1], int(match[2]), unbase64(match[3], 32), note)
    raise InvalidError("a checkpoint is malformed")


def signed(key: bytes, signature: bytes, data: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, data)
    except (InvalidSignature, ValueError):
        return False
    return True


def key_id(name: str, key_type: bytes, key: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + key_type + key).digest()[:4]


def lines_by(note: Note, name: str, key_type: bytes, key: bytes) -> list[bytes]:
    """What follows the key's id on each of its signature lines."""
    lines = [unbase64(s) for n, s in re.findall(r"— (\S+) (\S+)\n", note.signatures) if n == name]
    return [line[4:] for line in lines if line[:4] == key_id(name, key_type, key)]


def note_signed(note: Note, origin: str, key: bytes) -> bool:
    return any(signed(key, it, note.text.encode()) for it in lines_by(note, origin, LOG_KEY, key))


def cosigned(note: Note, witnesses: NamedKeys) -> list[tuple[int, str]]:
    """When each of the witnesses cosigned a note, with its name."""
    found = []
    for name, key in witnesses:
        for line in lines_by(note, name, WITNESS_KEY, key):
            seconds = int.from_bytes(line[:8], "big")
            message = f"cosignature/v1\ntime {seconds}\n{note.text}".encode()
            need(
                seconds and signed(key, line[8:], message), f"the cosignature of {name!a} is false"
            )
            found.append((seconds * SECOND, name))
    return found


class Der(NamedTuple):
    tag: int
    content: bytes
    whole: bytes

    def parts(self) -> list["Der"]:
        return read_der(self.content)


def read_der(data: bytes) -> list[Der]:
    values, at = [], 0
    while at < len(data):
        size, start = data[at + 1], at + 2
        if size >= 0x80:
            start += size - 0x80
            size = int.from_bytes(data[at + 2 : start], "big")
        need(start + size <= len(data), "a timestamp is cut short")
        values.append(Der(data[at], data[start : start + size], data[at : start + size]))
        at = start + size
    return values


def signed_with(certificate: x509.Certificate, signature: bytes, data: bytes) -> bool:
    key = certificate.public_key()
    for digest in (hashes.SHA256(), hashes.SHA384(), hashes.SHA512()):
        for scheme in (padding.PKCS1v15(), padding.PSS(padding.MGF1(digest), digest.digest_size)):
            with suppress(InvalidSignature):
                if isinstance(key, rsa.RSAPublicKey):
                    key.verify(signature, data, scheme, digest)
                    return True
                if isinstance(key, ec.EllipticCurvePublicKey):
                    key.verify(signature, data, ec.ECDSA(digest))
                    return True
    return False


def is_certified(
    signer: x509.Certificate, at: int, sent: list[x509.Certificate], roots: list[x509.Certificate]
) -> bool:
    """Whether an authority was one at that time, by a path to one of the roots."""

    def values(it: x509.Certificate, kind: type[Any]) -> list[Any]:
        return [each.value for each in it.extensions if isinstance(each.value, kind)]

    def is_fit(it: x509.Certificate) -> bool:
        purposes = values(it, x509.ExtendedKeyUsage)
        valid = [t.timestamp() for t in (it.not_valid_before_utc, it.not_valid_after_utc)]
        stamps = all(ExtendedKeyUsageOID.TIME_STAMPING in each for each in purposes)
        return stamps and valid[0] <= at // SECOND <= valid[1]

    def issued(issuer: x509.Certificate, it: x509.Certificate) -> bool:
        is_named = issuer.subject == it.issuer
        return is_named and signed_with(issuer, it.signature, it.tbs_certificate_bytes)

    between = [c for c in sent if is_fit(c) and any(b.ca for b in values(c, x509.BasicConstraints))]
    reached = [signer] if is_fit(signer) and values(signer, x509.ExtendedKeyUsage) else []
    for _ in range(LONGEST_PATH + 1):
        if any(it == root or issued(root, it) for it in reached for root in roots):
            return True
        reached = [issuer for issuer in between if any(issued(issuer, it) for it in reached)]
    return False


def timestamped(response: bytes, data: bytes, roots: list[x509.Certificate]) -> int | None:
    """The time of an RFC 3161 response on `data`. None if it is by a stranger."""
    status, token = read_der(response)[0].parts()
    need(status.parts()[0].content in (b"\0", b"\1"), "a timestamp was refused")
    _, _, content, *optional, signers = token.parts()[1].parts()[0].parts()
    content_type, wrapped = content.parts()
    info = wrapped.parts()[0].content
    _, _, imprint, _, stated, *_ = read_der(info)[0].parts()
    algorithm, digest = imprint.parts()
    is_of_data = DIGESTS.get(algorithm.parts()[0].content) == "sha256"
    need(is_of_data and digest.content == sha256(data).digest(), "a timestamp is of something else")
    at = read_time(f"{stated.content[:8].decode()}T{stated.content[8:].decode()}")

    (signer,) = signers.parts()
    _, _, algorithm, attributes, _, signature, *_ = signer.parts()
    named = {it.parts()[0].content: it.parts()[1].parts()[0].content for it in attributes.parts()}
    digest_of_info = new_hash(DIGESTS[algorithm.parts()[0].content], info).digest()
    is_of_info = named.get(CONTENT_TYPE) == content_type.content == TST_INFO
    need(is_of_info and named.get(MESSAGE_DIGEST) == digest_of_info, "a timestamp was altered")
    sets = [part for part in optional if part.tag == 0xA0]
    sent = [
        x509.load_der_x509_certificate(c.whole) for s in sets for c in s.parts() if c.tag == 0x30
    ]
    message = b"\x31" + attributes.whole[1:]  # They are signed as a SET.
    own = [it for it in sent + roots if signed_with(it, signature.content, message)]
    need(own or not sent, "the signature of a timestamp is false")
    return at if any(is_certified(it, at, sent, roots) for it in own) else None


def read_time(text: str) -> int:
    if match := re.fullmatch(r"([-:T0-9]+)(?:\.([0-9]+))?Z", text):
        seconds = int(datetime.fromisoformat(match[1] + "Z").timestamp())
        return seconds * SECOND + int((match[2] or "").ljust(9, "0")[:9])
    raise InvalidError(f"{text!a} is no time")


def show_time(at: int) -> str:
    return f"{datetime.fromtimestamp(at // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}"


def checkpoint_signed(head: Checkpoint, keys: Keys) -> bool:
    return note_signed(head.note, head.origin, keys[max(p for p in keys if p < head.size)])


def node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def split(size: int) -> int:
    """The number of leaves in a tree's left half: the largest power of two below its size."""
    return 1 << ((size - 1).bit_length() - 1)


def included_root(link: bytes, index: int, size: int, proof: list[bytes]) -> bytes:
    """The root that an inclusion proof leads to."""
    need(bool(proof) == (size > 1), "an inclusion proof has the wrong length")
    if size == 1:
        return sha256(b"\x00" + link).digest()
    half = split(size)
    if index < half:
        return node(included_root(link, index, half, proof[:-1]), proof[-1])
    return node(proof[-1], included_root(link, index - half, size - half, proof[:-1]))


def both_roots(old: int, new: int, proof: list[bytes], known: list[bytes]) -> tuple[bytes, bytes]:
    """The old and the new root that a consistency proof leads to.

    A proof leaves out the old root if that is a node of the new tree, so `known` supplies it.
    """
    if old == new:
        need(len(known + proof) == 1, "a consistency proof has the wrong length")
        return (known + proof)[0], (known + proof)[0]
    need(proof, "a consistency proof has the wrong length")
    half = split(new)
    if old <= half:
        before, after = both_roots(old, half, proof[:-1], known)
        return before, node(after, proof[-1])
    before, after = both_roots(old - half, new - half, proof[:-1], [])
    return node(proof[-1], before), node(proof[-1], after)


def range_root(
    wanted: range, leaves: range, links: Iterator[bytes], proof: Iterator[bytes]
) -> bytes:
    """The hash over `leaves`, from the links of those that are wanted and a proof of the rest."""
    if max(wanted.start, leaves.start) >= min(wanted.stop, leaves.stop):
        return next(proof)
    if len(leaves) == 1:
        return sha256(b"\x00" + next(links)).digest()
    half = split(len(leaves))
    left = range_root(wanted, leaves[:half], links, proof)
    return node(left, range_root(wanted, leaves[half:], links, proof))


def check_extension(old: Checkpoint, head: Checkpoint, proof: list[str], what: str) -> None:
    need(old.origin == head.origin, f"{what} is of another log")
    need(old.size <= head.size, f"{what} is larger than the bundle's")
    roots = both_roots(old.size, head.size, [unbase64(p, 32) for p in proof], [old.root])
    need(roots == (old.root, head.root), f"the bundle does not extend {what}")


def check_files(bundle: ZipFile, names: list[str], manifest: Note) -> None:
    """Step 1."""
    title, *lines = manifest.text.split("\n")[:-1]
    need(title == "runproof bundle 1", "the manifest is not that of a version 1 bundle")
    listed = [line[66:] for line in lines]
    need(sorted([*listed, "manifest"]) == sorted(names), "the manifest and the zip differ in names")
    for line, name in zip(lines, listed, strict=True):
        digest = sha256(bundle.read(name)).hexdigest()
        need(line == f"{digest}  {name}", f"{name!a} does not have its hash in the manifest")


def read_records(bundle: ZipFile, head: Checkpoint) -> dict[int, Record]:
    """Step 2."""
    records: dict[int, Record] = {}
    for line in map(json.loads, bundle.open("records.jsonl")):
        at = line["position"]
        need(type(at) is int and 0 <= at < head.size, f"position {at!a} is outside the checkpoint")
        need(at not in records, f"record {at} comes twice")
        parts, disclosed = [], []
        for field in line["fields"]:
            if field.keys() == {"hash"}:
                parts.append(unbase64(field["hash"], 32))
            else:
                need(field.keys() == {"salt", "data"}, f"record {at} has a malformed field")
                disclosed.append(unbase64(field["data"]))
                parts.append(keyed_hash("field", unbase64(field["salt"], 16) + disclosed[-1]))
        previous, raw = unbase64(line["previous"], 32), unbase64(line["header"])
        link = keyed_hash("link", previous + be64(at) + keyed_hash("body", b"".join(parts)) + raw)
        root = included_root(link, at, head.size, [unbase64(p, 32) for p in line["proof"]])
        need(root == head.root, f"record {at} is not in the checkpoint's tree")
        header = Message(raw)
        need(header.number(1) == 1, f"record {at} is not of version 1")
        body, withheld = b"".join(disclosed), len(parts) - len(disclosed)
        kind, source = header.number(2), header.number(4)
        records[at] = Record(kind, source, previous, link, body, withheld, header.time(3))
    return records


def read_keys(records: dict[int, Record], origin: str) -> Keys:
    """Step 3: the public keys, each vouched for by the one before."""
    need(0 in records and records[0].kind == KEY, "the first key, record 0, is missing")
    keys: Keys = {}
    for at in sorted(p for p in records if records[p].kind == KEY):
        body = Message(records[at].body)
        key, name = body.blob(2), body.blob(1)
        need(name == origin.encode(), f"key {at} and the checkpoint differ in origin")
        statement = b"runproof 1 key\0" + be64(at) + records[at].previous + key + name
        need(signed(key, body.blob(3), statement), f"key {at} is not signed by itself")
        vouched = not keys or signed(keys[max(keys)], body.blob(4), statement)
        need(vouched, f"key {at} is not signed by the key before it")
        keys[at] = key
    return keys


def read_revisions(at: int, records: dict[int, Record]) -> list[tuple[int, Message]]:
    """The revisions of the seal whose latest is at a position, oldest first."""
    revisions: list[tuple[int, Message]] = []
    while at or not revisions:
        need(type(at) is int and at in records and records[at].kind == AUDIT, f"no seal is at {at}")
        seal = Message(records[at].body)
        need(seal.number(3) < at, f"seal {at} does not come after its previous revision")
        revisions.append((at, seal))
        at = seal.number(3)
    return revisions[::-1]


def apply_revision(members: set[int], number: int, at: int, seal: Message) -> None:
    need(seal.number(2) == number, f"seal {at} is not revision {number}")
    for p in seal.packed(5):
        need(p in members, f"seal {at} removes {p}, which is no member")
        members.remove(p)
    for p in seal.packed(4):
        need(p not in members and p < at, f"seal {at} cannot add {p}")
        members.add(p)


def check_digest(members: set[int], at: int, seal: Message, records: dict[int, Record]) -> None:
    for p in members:
        need(p in records, f"seal {at} lacks its member {p}")
    digest = keyed_hash("members", b"".join(be64(p) + records[p].link for p in sorted(members)))
    need(digest == seal.blob(6), f"seal {at} does not match its members")


def check_run(name: str, at: int, records: dict[int, Record]) -> Seal | None:
    """Step 4. None for a run that was erased."""
    run = f"run {name!a}"
    need(type(at) is int and at in records, f"{run} lacks its record")
    if records[at].kind == ADMIN:
        erasure = Message(records[at].body)
        need(erasure.number(1) == ERASURE, f"the record of {run} is no erasure")
        # Otherwise one erasure would account for any run.
        ids = erasure.payloads.get(5, [])
        need(name.encode() in ids or (records[at].withheld and not ids), f"{run} was not erased")
        return None
    sealed = Seal(read_revisions(at, records), set())
    for number, (at, seal) in enumerate(sealed.revisions, 1):
        hidden = records[at].withheld and 1 not in seal.payloads
        need(hidden or seal.blob(1) == name.encode(), f"seal {at} is not that of {run}")
        apply_revision(sealed.members, number, at, seal)
    check_digest(sealed.members, *sealed.revisions[-1], records)
    for p in sealed.members:
        need(records[p].source in records, f"record {p} lacks its source")
    return sealed


def check_saved(old: Checkpoint, head: Checkpoint, keys: Keys, extends: list[Json]) -> bool:
    """Step 6. False if the bundle holds nothing to check this checkpoint by."""
    what = f"the saved checkpoint of {old.size} records"
    need(old.origin == head.origin, f"{what} is of another log")
    proofs = (
        [[]] if old.size == head.size else [e["proof"] for e in extends if e["size"] == old.size]
    )
    if not proofs:
        return False
    check_extension(old, head, proofs[0], what)
    need(checkpoint_signed(old, keys), f"{what} is not signed by the key then in force")
    return True


class Dating:
    """Step 7: what trusted outsiders have signed of the log, and when."""

    def __init__(self, bundle: ZipFile, head: Checkpoint, trusted: Trusted, created: int) -> None:
        names, self.trusted = bundle.namelist(), trusted
        self.marks: list[tuple[int, int]] = []  # A size, and a time at which it was signed.
        self.bordering: list[tuple[int, int]] = []  # Those by witnesses, if any is trusted.
        earlier = bundle.open("attestations.jsonl") if "attestations.jsonl" in names else BytesIO()
        for line in map(json.loads, earlier):
            old = read_checkpoint(read_note(line["checkpoint"].encode()))
            check_extension(old, head, line["proof"], f"the attested checkpoint of {old.size}")
            self.add(old, unbase64(line["timestamp"] or ""))
        response = bundle.read("checkpoint.tsr") if "checkpoint.tsr" in names else b""
        self.cosignatures, self.timestamp = self.add(head, response)
        need(self.cosignatures or not trusted.witnesses, "no given witness cosigned the checkpoint")
        need(
            self.timestamp or not trusted.authorities, "the authority did not stamp the checkpoint"
        )
        self.own = [at for size, at in self.marks if size == head.size]
        self.signed = max((at for size, at in self.bordering if size == head.size), default=0)
        is_fresh = all(created - at <= HOUR for at in self.own)
        need(is_fresh, "the checkpoint was signed long before the bundle was made")
        self.marks.sort()
        self.latest = list(accumulate((at for _, at in self.marks), max))
        self.earliest = list(accumulate((at for _, at in reversed(self.marks)), min))[::-1]

    def add(self, signed: Checkpoint, response: bytes) -> tuple[list[tuple[int, str]], int | None]:
        cosignatures = sorted(cosigned(signed.note, self.trusted.witnesses))
        roots, text = self.trusted.authorities, signed.note.text.encode()
        timestamp = timestamped(response, text, roots) if response and roots else None
        times = [at for at, _ in cosignatures] + ([timestamp] if timestamp else [])
        self.marks += [(signed.size, at) for at in times]
        bordering = [at for at, _ in cosignatures] if self.trusted.witnesses else times
        self.bordering += [(signed.size, at) for at in bordering]
        return cosignatures, timestamp

    def is_late(self, run: Seal, records: dict[int, Record]) -> bool:
        """Whether any of a run was chained, or it is first proved to exist, over a day late."""
        positions = sorted(p for p in run.members if records[p].kind in (SPAN, LOG))
        sent = [records[p] for p in positions]
        at, seal = run.revisions[-1]
        if not sent or not seal.time(14):
            return bool(sent and records[at].withheld)
        last = sent[-1].time
        without = bisect_right(self.marks, positions[-1], key=lambda mark: mark[0])
        wrong = [t for t in self.latest[without - 1 : without] if without and t - last > DAY]
        proved = max(last, *wrong, *self.earliest[without : without + 1], 0)
        waits = [(proved, min(seal.time(14), last)), (sent[0].time, seal.time(13))]
        waits += [(it.time, Message(it.body).time(8)) for it in sent if it.kind == SPAN]
        return any(happened and chained - happened > DAY for chained, happened in waits)


class Census:
    """Step 8: that no run of the period is left out."""

    def __init__(self, population: Json, runs: list[Seal], records: dict[int, Record]) -> None:
        need(population["census"] and not population["omitted"], "a whole period lacks its proof")
        self.census, self.records, self.runs = population["census"], records, runs
        self.since = read_time(population["since"]) if population["since"] else 0
        self.until = read_time(population["until"]) if population["until"] else 2**64
        self.shown = {p for run in runs for p in (*run.members, *dict(run.revisions))}
        admins = (Message(record.body) for record in records.values() if record.kind == ADMIN)
        self.erased = {p for it in admins if it.number(1) == ERASURE for p in it.packed(6)}
        self.elsewhere: dict[int, int] = {}  # The members of other runs, with their latest seals.
        self.claimed: set[int] = set()  # What a seal once put into the period.
        for latest in set(self.census["others"]):
            self.add_other(latest)
        self.counts: Counter[str] = Counter()
        self.met: set[int] = set()
        self.latest = 0

    def excludes(self, revision: Message) -> bool:
        start, end = revision.time(13), revision.time(14)
        return bool(start and end and (end < self.since or start >= self.until))

    def add_other(self, latest: int) -> None:
        members: set[int] = set()
        for number, (at, seal) in enumerate(read_revisions(latest, self.records), 1):
            self.shown.add(at)
            apply_revision(members, number, at, seal)
            if not self.excludes(seal):
                check_digest(members, at, seal, self.records)
                self.claimed |= members
        self.elsewhere |= dict.fromkeys(members, latest)

    def links(self, file: IO[bytes], positions: range, stretch: range) -> Iterator[bytes]:
        link = unbase64(self.census["previous"], 32)
        for at in positions:
            raw = file.read(file.read(1)[0])
            body, header = file.read(32), Message(raw)
            need(len(body) == 32, "the headers are cut short")
            self.latest = max(self.latest, header.time(3))
            need(at >= stretch.start or header.time(3) < self.since, "the census begins too late")
            if at in stretch and header.number(2) in (SPAN, LOG, AUDIT) and at not in self.shown:
                self.account_for(at, header.number(2), header.time(3))
            link = keyed_hash("link", link + be64(at) + body + raw)
            yield link

    def account_for(self, at: int, kind: int, chained: int) -> None:
        is_within = kind != AUDIT and self.since <= chained < self.until
        if at in self.erased:
            self.counts["erased"] += is_within
            return
        is_excused = kind == LOG or (kind == SPAN and at in self.elsewhere)
        need(is_excused and at not in self.claimed, f"runs are left out, such as record {at}")
        if at not in self.elsewhere:
            self.counts["loose_logs"] += is_within
        elif is_within:
            self.met.add(self.elsewhere[at])

    def check(self, bundle: ZipFile, head: Checkpoint, as_of: int) -> None:
        stretch = range(self.census["first"], self.census["end"])
        need(0 <= stretch.start < stretch.stop <= head.size, "the census is of no stretch")
        positions = range(max(stretch.start - 1, 0), min(stretch.stop + 1, head.size))
        file, proof = bundle.open("headers.bin"), (unbase64(p, 32) for p in self.census["proof"])
        root = range_root(positions, range(head.size), self.links(file, positions, stretch), proof)
        is_used_up = not file.read(1) and next(proof, None) is None
        need(root == head.root and is_used_up, "the headers do not lead to the checkpoint's root")
        is_far_enough = stretch.stop == head.size or self.latest >= min(self.until, as_of)
        need(is_far_enough, "the census ends too early")
        for run in self.runs:
            is_reached = any(p in stretch for p in (*run.members, *dict(run.revisions)))
            need(is_reached, f"the census does not reach seal {run.revisions[-1][0]}")

    def was_chained_outside(self, run: Seal) -> bool:
        sent = (self.records[p] for p in run.members if self.records[p].kind in (SPAN, LOG))
        is_within = any(self.since <= record.time < self.until for record in sent)
        return not is_within and not self.excludes(run.revisions[-1][1])

    def is_bordered(self, dating: Dating, size: int) -> bool:
        """Whether outsiders' clocks, and not only the store's, put the period in the stretch."""
        first, end = self.census["first"], self.census["end"]
        needed = self.until if self.until <= dating.signed else dating.signed - HOUR
        opens = any(signed >= first and at < self.since for signed, at in dating.bordering)
        closes = any(signed <= end and at >= needed for signed, at in dating.bordering)
        return bool((first == 0 or opens) and (end == size or closes))


def check_population(
    census: Census, head: Checkpoint, dating: Dating, created: int, runs: dict[int, Json]
) -> Json:
    """What a census that holds has shown. `runs` has the listed ones, by their latest seals."""
    outside = (run for run in census.runs if census.was_chained_outside(run))
    proof = {
        "borders_attested": census.is_bordered(dating, head.size) if dating.own else None,
        "records": census.census["end"] - census.census["first"],
        "erased": census.counts["erased"],
        "loose_logs": census.counts["loose_logs"],
        "chained_outside": [runs[run.revisions[-1][0]]["correlation_id"] for run in outside],
        "happened_outside": [{"record": at} for at in sorted(census.met)],
    }
    # A store that was rolled back can still give a sound bundle of an earlier day.
    is_outdated = min(created, dating.signed or created) < census.until < time.time_ns()
    return {"complete": proof["borders_attested"] is not False and not is_outdated, "proof": proof}


def verify_bundle(bundle: ZipFile, trusted: Trusted) -> Json:
    names = [entry.orig_filename for entry in bundle.infolist()]
    need(len(set(names)) == len(names), "a name comes twice in the zip")
    need(set(names) >= FILES, f"the zip lacks {', '.join(sorted(FILES - set(names)))}")
    manifest = read_note(bundle.read("manifest"))
    check_files(bundle, names, manifest)
    head = read_checkpoint(read_note(bundle.read("checkpoint")))
    records = read_records(bundle, head)
    keys = read_keys(records, head.origin)
    need(checkpoint_signed(head, keys), "the checkpoint is not signed by the last key")
    last = keys[max(keys)]
    need(note_signed(manifest, head.origin, last), "the manifest is not signed by the last key")
    contents = json.loads(bundle.read("contents.json"))
    need(contents["runs"], "the bundle lists no runs")
    seals = [check_run(it["correlation_id"], it["record"], records) for it in contents["runs"]]
    runs, sealed = {it["record"]: it for it in contents["runs"]}, [it for it in seals if it]
    known = any((head.origin, key) in trusted.keys for key in keys.values())
    need(known or not trusted.keys, "none of the saved keys is among the bundle's")
    saved = [
        it.size for it in trusted.checkpoints if check_saved(it, head, keys, contents["extends"])
    ]

    created = read_time(contents["created"])
    dating = Dating(bundle, head, trusted, created)
    late = (runs[run.revisions[-1][0]] for run in sealed if dating.is_late(run, records))
    stated = contents.get("population") or {}
    population = {name: stated.get(name) for name in ("omitted", "narrowed", "since", "until")}
    population |= {"complete": False, "as_of": contents["created"], "proof": None}
    if stated and not stated["narrowed"]:
        census = Census(stated, sealed, records)
        census.check(bundle, head, max([created, *(at - HOUR for at in dating.own)]))
        population |= check_population(census, head, dating, created, runs)
    return {
        "records": len(records),
        "origin": head.origin,
        "runs": len(contents["runs"]),
        "withheld_fields": sum(record.withheld for record in records.values()),
        "key_pinned": known,
        "anchored_to": max(saved, default=None),
        "witnessed_to": head.size if dating.cosignatures else None,
        "witnessed_by": [name for _, name in dating.cosignatures],
        "timestamped_at": dating.timestamp and show_time(dating.timestamp),
        "population": population,
        "late": [{"correlation_id": run["correlation_id"]} for run in late],
    }


def verify_receipt(text: str, trusted: Trusted) -> Json:
    lines = [line + "\n" for line in text.splitlines() if line]
    note = read_note("".join([*lines[:-1], "\n", lines[-1]]).encode())
    ((origin, key),) = read_named_keys(lines[1].removeprefix("Key: "), LOG_KEY)
    need(note_signed(note, origin, key), "the receipt is not signed by the key that it names")
    need(not trusted.keys or (origin, key) in trusted.keys, "none of the saved keys signed it")
    return {"receipt": True, "origin": origin, "key_pinned": bool(trusted.keys)}


def describe(verdict: Json) -> Iterator[str]:
    what = "a receipt" if "receipt" in verdict else f"{verdict['records']} records"
    yield f"Intact: {what} of the log {verdict['origin']!a}"
    yield f"  saved key: {'matches' if verdict['key_pinned'] else 'none given'}"
    if "receipt" in verdict:
        return
    yield f"  runs: {verdict['runs']}; fields withheld: {verdict['withheld_fields']}"
    yield f"  extends the saved checkpoint of: {verdict['anchored_to'] or 'none given'}"
    yield f"  cosigned by: {', '.join(map(ascii, verdict['witnessed_by'])) or 'no witness given'}"
    yield f"  timestamped at: {verdict['timestamped_at'] or 'no authority given'}"
    population, proof = verdict["population"], verdict["population"]["proof"]
    since, until, as_of = (
        ascii(population[name] or "any time")[1:-1] for name in ("since", "until", "as_of")
    )
    yield f"  period: since {since}, until {until}, as of {as_of}"
    if population["narrowed"]:
        yield f"  NARROWED by a query: its signer counts {population['omitted']!a} runs left out"
    else:
        yield f"  every run of the period: {'proved' if population['complete'] else 'NOT PROVED'}"
    if proof and proof["borders_attested"] is False:
        yield "  its proof begins or ends where no outsider of those given dates the log"
    if proof:
        yield f"  chained in it, erased: {proof['erased']}; logs in no run: {proof['loose_logs']}"
        yield f"  of the period, chained outside it: {proof['chained_outside']!a}"
        yield f"  chained in it, of another: {[it['record'] for it in proof['happened_outside']]}"
    if verdict["late"]:
        yield f"  LATE, by over a day: {[run['correlation_id'] for run in verdict['late']]!a}"


def read_text(path: Path) -> str:
    """A file that a person saved, without its indentation and in whichever Unicode encoding."""
    data = path.read_bytes()
    lines = data.decode(json.detect_encoding(data)).strip().splitlines()
    return "".join(line.strip() + "\n" for line in lines)


def read_named_keys(text: str, key_type: bytes) -> NamedKeys:
    keys = set()
    for word in re.sub(r"(?<!\S)#.*", "", text).split():
        need(word.count("+") >= 2, f"{word!a} is no key")
        name, identifier, encoded = word.split("+", 2)  # Base64 has plus signs of its own.
        key = unbase64(encoded, 33)
        need(key[:1] == key_type, f"{name!a} has another type of key: a log's, or a witness's")
        need(key_id(name, key_type, key[1:]).hex() == identifier, "a key is malformed")
        keys.add((name, key[1:]))
    need(keys, "a file of keys holds none")
    return keys


def read_checkpoints(text: str) -> list[Checkpoint]:
    notes, rest = re.findall(NOTE_FORM, text), re.sub(NOTE_FORM, "", text)
    need(notes and not rest.strip(), "a file is no list of checkpoints")
    return [read_checkpoint(Note(*parts)) for parts in notes]


def read_trusted(args: argparse.Namespace) -> Trusted:
    ca = args.timestamp_ca
    return Trusted(
        read_named_keys(read_text(args.key), LOG_KEY) if args.key else set(),
        read_checkpoints(read_text(args.checkpoint)) if args.checkpoint else [],
        read_named_keys(read_text(args.witness), WITNESS_KEY) if args.witness else set(),
        x509.load_pem_x509_certificates(read_text(ca).encode()) if ca else [],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description="Verify a runproof bundle, or a receipt.")
    parser.add_argument("file", type=Path, metavar="FILE")
    for flag, source in [
        ("--key", "from `runproof key`"),
        ("--checkpoint", "from `runproof checkpoint`"),
        ("--witness", "witnesses' keys, of which one must have cosigned"),
        ("--timestamp-ca", "the certificate of the authority that must have timestamped it"),
    ]:
        parser.add_argument(flag, type=Path, metavar="FILE", help=source)
    parser.add_argument("--json", action="store_true", help="print JSON if it is intact")
    args = parser.parse_args()
    try:
        trusted = read_trusted(args)
        subject = ZipFile(args.file) if is_zipfile(args.file) else read_text(args.file)
        if isinstance(subject, str):
            need(subject.startswith(RECEIPT), "it is neither a bundle nor a receipt")
            need(not any(trusted[1:]), "a receipt is checked with --key alone")
    except (OSError, ValueError, BadZipFile, NotImplementedError, InvalidError) as error:
        print(f"error: cannot read a given file: {error}", file=sys.stderr)
        return 2
    try:
        if isinstance(subject, str):
            verdict = verify_receipt(subject, trusted)
        else:
            verdict = verify_bundle(subject, trusted)
    except InvalidError as error:
        print(f"NOT INTACT: {error}")
        return 1
    except Exception as error:  # Zip, zlib, JSON and base64 each fail in ways of their own.
        print(f"NOT INTACT: the file is malformed: {type(error).__name__}: {str(error)!a}")
        return 1
    if trusted.checkpoints and not verdict["anchored_to"]:
        print("error: the bundle holds no proof for any saved checkpoint", file=sys.stderr)
        return 2
    print(json.dumps({"intact": True} | verdict) if args.json else "\n".join(describe(verdict)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
