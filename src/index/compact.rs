//! Values that the index keeps as JSON in a zstd frame.
//!
//! Each is a few hundred bytes, and most of those are the names of members, so they are compressed
//! against `vocabulary.txt`. That was written from our own types. A dictionary that was trained on
//! runs would hold their text beyond erasure's reach.

use std::cell::RefCell;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

use crate::config::limits;

const VOCABULARY: &[u8] = include_bytes!("vocabulary.txt");
const LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::with_dictionary(LEVEL, VOCABULARY).expect("any text is a dictionary").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> =
        Decompressor::with_dictionary(VOCABULARY).expect("any text is a dictionary").into();
}

/// Equal values give equal bytes.
pub(super) fn compact(value: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    let json = serde_json::to_vec(value)?;
    Ok(COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&json))?)
}

/// A value that is read from a column which [`compact`] has filled.
pub(super) struct Compact<T>(pub T);

impl<T: DeserializeOwned> FromSql for Compact<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let frame = value.as_blob()?;
        let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
        let size = size.map(|size| size as usize).filter(|&size| size <= limits::FILE_VALUE_BYTES);
        let size = size.ok_or(FromSqlError::InvalidType)?;
        let json = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, size));
        let json = json.map_err(FromSqlError::other)?;
        serde_json::from_slice(&json).map(Self).map_err(FromSqlError::other)
    }
}
