//! Witnesses' keys and their Ed25519 cosignatures, as c2sp.org/tlog-cosignature defines them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{PublicKey, SignedNote, SignedNoteError};
use crate::text::Time;

/// Stands before a cosigner's Ed25519 key in a note's key encoding.
const COSIGNATURE_V1: u8 = 4;

/// A witness's public key. Written as `name+id+key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WitnessKey(PublicKey);

/// The bytes of a cosignature's line, taken apart.
struct Cosignature<'n> {
    seconds: u64,
    signature: &'n [u8; 64],
}

impl<'n> Cosignature<'n> {
    fn read(bytes: &'n [u8]) -> Option<Self> {
        let (_key_id, rest) = bytes.split_first_chunk::<4>()?;
        let (seconds, signature) = rest.split_first_chunk()?;
        let seconds = u64::from_be_bytes(*seconds);
        Some(Self { seconds, signature: signature.try_into().ok()? })
    }

    fn time(&self) -> Time {
        Time(0).plus(Duration::from_secs(self.seconds))
    }
}

impl WitnessKey {
    pub fn name(&self) -> &str {
        &self.0.origin
    }

    /// When it cosigned the note, if it did. A line in its name that does not hold is an error.
    pub fn cosigned(&self, note: &SignedNote) -> Result<Option<Time>, SignedNoteError> {
        let mut earliest = None;
        for (_, bytes) in note.signatures.iter().filter(|line| self.owns(line)) {
            let holds = |it: &Cosignature| {
                let message = format!("cosignature/v1\ntime {}\n{}", it.seconds, note.text);
                it.seconds > 0 && self.0.signed(message.as_bytes(), it.signature)
            };
            let sound = Cosignature::read(bytes).filter(holds);
            let time = sound.ok_or(SignedNoteError("its cosignature does not hold"))?.time();
            earliest = earliest.into_iter().chain([time]).min();
        }
        Ok(earliest)
    }

    /// Adds to a note its own line from among those that it answered with, and gives its time.
    pub fn take_answer(&self, note: &mut SignedNote, lines: &str) -> Result<Time, SignedNoteError> {
        let answer: SignedNote = format!("{}\n{}\n", note.text, lines.trim_end()).parse()?;
        let time = self.cosigned(&answer)?;
        note.signatures.extend(answer.signatures.into_iter().find(|line| self.owns(line)));
        time.ok_or(SignedNoteError("it has no cosignature by the key in the settings"))
    }

    fn owns(&self, (name, bytes): &(String, Vec<u8>)) -> bool {
        name == self.name() && bytes.starts_with(&self.0.id_as(COSIGNATURE_V1))
    }
}

impl SignedNote {
    /// The name and the time on each line that has a cosignature's form, unchecked.
    pub fn cosignatures(&self) -> impl Iterator<Item = (&str, Time)> {
        self.signatures.iter().filter_map(|(name, bytes)| {
            Cosignature::read(bytes).map(|it| (name.as_str(), it.time()))
        })
    }
}

impl fmt::Display for WitnessKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.written_as(COSIGNATURE_V1))
    }
}

impl FromStr for WitnessKey {
    type Err = SignedNoteError;

    fn from_str(text: &str) -> Result<Self, SignedNoteError> {
        const OTHER: SignedNoteError = SignedNoteError(
            "it is a log's key, or of another type than a witness's Ed25519 key, which is type 4",
        );
        PublicKey::read_as(text, COSIGNATURE_V1)?.map(Self).ok_or(OTHER)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;
    use crate::chain::Signer;

    fn line(witness: &Signer, seconds: u64, text: &str) -> String {
        let signature = witness.sign(format!("cosignature/v1\ntime {seconds}\n{text}").as_bytes());
        let id = witness.public.id_as(COSIGNATURE_V1);
        let bytes = [&id[..], &seconds.to_be_bytes(), &signature].concat();
        format!("— {} {}\n", witness.public.origin, BASE64_STANDARD.encode(bytes))
    }

    #[test]
    fn only_the_witnesss_own_line_on_this_text_is_taken() {
        let [log, witness, namesake] =
            [("log", 1), ("w", 2), ("w", 3)].map(|(name, byte)| Signer::new(name, &[byte; 32]));
        let key: WitnessKey = witness.public.written_as(COSIGNATURE_V1).parse().unwrap();
        let bare = log.checkpoint(7, [9; 32]).note;
        let other = log.checkpoint(8, [9; 32]).note;
        for wrong in [
            line(&namesake, 5, &bare.text),
            line(&witness, 5, &other.text),
            line(&witness, 0, &bare.text),
            "<html>".to_owned(),
        ] {
            let mut note = bare.clone();
            assert!(key.take_answer(&mut note, &wrong).is_err(), "{wrong}");
            assert_eq!(note, bare);
        }
        let mut note = bare.clone();
        let both = line(&namesake, 4, &bare.text) + &line(&witness, 5, &bare.text);
        assert_eq!(key.take_answer(&mut note, &both), Ok(Time(5_000_000_000)));
        assert_eq!((note.cosignatures().count(), key.cosigned(&bare)), (1, Ok(None)));
        assert!(log.public.to_string().parse::<WitnessKey>().is_err());
    }
}
