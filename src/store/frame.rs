//! The zstd frames in which blocks and packs are stored, and the contents of records inside them.

use std::cell::RefCell;

use bytes::Bytes;
use prost::Message;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

use crate::chain::{Content, format};
use crate::config::limits;

/// No sound frame holds more, so a tampered one cannot exhaust memory.
const MOST_BYTES: usize = 2 * limits::FILE_VALUE_BYTES;

/// How hard compression tries.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    /// While a sender waits: the quickest level that codes literals, with a table large enough to
    /// find a repeated prompt.
    Quick,
    /// For data at rest.
    Thorough,
}

impl Effort {
    fn compressor(self) -> RefCell<Compressor<'static>> {
        use CParameter::*;
        let settings: &[CParameter] = match self {
            Self::Quick => &[CompressionLevel(1), HashLog(15), MinMatch(7)],
            Self::Thorough => &[CompressionLevel(3), ChecksumFlag(true)],
        };
        let mut zstd = Compressor::default();
        for &setting in settings {
            zstd.set_parameter(setting).expect("the settings are valid");
        }
        RefCell::new(zstd)
    }
}

thread_local! {
    static QUICK: RefCell<Compressor<'static>> = Effort::Quick.compressor();
    static THOROUGH: RefCell<Compressor<'static>> = Effort::Thorough.compressor();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub(super) fn compress(message: &impl Message, effort: Effort) -> Vec<u8> {
    let compressor = match effort {
        Effort::Quick => &QUICK,
        Effort::Thorough => &THOROUGH,
    };
    let frame = compressor.with_borrow_mut(|zstd| zstd.compress(&message.encode_to_vec()));
    let mut frame = frame.expect("compressing into memory cannot fail");
    // It was given room for data that does not compress at all.
    frame.shrink_to_fit();
    frame
}

/// The message in a frame, or what is wrong with the frame.
pub(super) fn decompress<M: Message + Default>(frame: &[u8]) -> Result<M, String> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = size.and_then(|size| usize::try_from(size).ok()).filter(|&size| size <= MOST_BYTES);
    let size = size.ok_or("it is not a zstd frame of a possible size")?;
    let plain = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, size));
    M::decode(Bytes::from(plain.map_err(|cause| cause.to_string())?))
        .map_err(|cause| cause.to_string())
}

pub(super) fn to_stored(content: Content) -> format::Content {
    match content {
        Content::Kept { seed, body } => {
            format::Content { seed: seed.to_vec().into(), body, ..Default::default() }
        }
        Content::Erased { body_hash } => {
            format::Content { body_hash: body_hash.to_vec().into(), ..Default::default() }
        }
    }
}

pub(super) fn from_stored(stored: format::Content) -> Result<Content, String> {
    match (stored.seed[..].try_into(), stored.body_hash[..].try_into()) {
        (Ok(seed), Err(_)) => Ok(Content::Kept { seed, body: stored.body }),
        (Err(_), Ok(body_hash)) if stored.body.is_empty() => Ok(Content::Erased { body_hash }),
        _ => Err("a record has neither a seed nor a body hash".to_owned()),
    }
}
