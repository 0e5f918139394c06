//! Records, their hashes, the tree over them, and signed checkpoints. No I/O: callers pass bytes in.
//!
//! `docs/format.md` specifies every hashed and signed byte.

mod attestation;
mod checkpoint;
mod closing;
mod cosignature;
pub mod hash;
mod keys;
pub mod merkle;
mod position;
mod problem;
mod receipt;
mod record;
mod seal;
pub mod timestamp;

/// The messages of `proto/runproof/v1/record.proto`.
pub mod format {
    include!(concat!(env!("OUT_DIR"), "/runproof.v1.rs"));
}

pub use attestation::{Attestation, Attested, Attesters, Signed};
pub use checkpoint::{Checkpoint, PublicKey, SignedNote, SignedNoteError, Signer};
pub use cosignature::WitnessKey;
pub use format::{Header, Kind};
pub use hash::Hash;
pub use keys::Lineage;
pub use position::Position;
pub use problem::{Problem, Problems};
pub use receipt::Receipt;
pub use record::{Content, Draft, FORMAT_VERSION, Record};
pub use seal::Seal;

/// Bytes from the operating system's generator.
///
/// # Panics
/// If the system has none. Nothing could then be salted or signed safely.
pub fn fill_random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the operating system provides random numbers");
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    fill_random(&mut bytes);
    bytes
}
