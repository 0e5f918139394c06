//! Signed notes and checkpoints, as c2sp.org/signed-note and c2sp.org/tlog-checkpoint define them.

use std::fmt;
use std::str::FromStr;

use base64::prelude::*;
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

use super::Hash;

/// Stands before an Ed25519 key in a note's key encoding.
const ED25519: u8 = 1;
const SIGNATURE_MARK: &str = "— ";

/// Why a text is not a valid signed note, checkpoint or key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SignedNoteError(pub(super) &'static str);

/// A log's public key. Written as `origin+id+key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    pub origin: String,
    key: VerifyingKey,
}

impl PublicKey {
    pub fn new(origin: &str, bytes: &[u8]) -> Result<Self, SignedNoteError> {
        let key = VerifyingKey::try_from(bytes)
            .map_err(|_| SignedNoteError("it is not an Ed25519 key"))?;
        Ok(Self { origin: origin.to_owned(), key })
    }

    pub fn bytes(&self) -> &[u8; 32] {
        self.key.as_bytes()
    }

    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.key.verify_strict(message, &signature).is_ok())
    }

    pub fn id(&self) -> [u8; 4] {
        self.id_as(ED25519)
    }

    /// The id that it has as a key of some type, which says how it signs.
    pub(super) fn id_as(&self, key_type: u8) -> [u8; 4] {
        let digest =
            Sha256::digest([self.origin.as_bytes(), &[b'\n', key_type], self.bytes()].concat());
        [digest[0], digest[1], digest[2], digest[3]]
    }

    pub(super) fn written_as(&self, key_type: u8) -> String {
        let key = BASE64_STANDARD.encode([&[key_type][..], self.bytes()].concat());
        format!("{}+{}+{key}", self.origin, hex::encode(self.id_as(key_type)))
    }

    /// Reads `name+id+key`. `None` if the key is of another type.
    pub(super) fn read_as(text: &str, key_type: u8) -> Result<Option<Self>, SignedNoteError> {
        const FORM: SignedNoteError = SignedNoteError("it does not have the form name+id+key");
        let (name, rest) = text.split_once('+').ok_or(FORM)?;
        let (id, encoded) = rest.split_once('+').ok_or(FORM)?;
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| FORM)?;
        let Some(bytes) = bytes.strip_prefix(&[key_type]) else { return Ok(None) };
        let key = Self::new(name, bytes)?;
        if hex::encode(key.id_as(key_type)) != id {
            return Err(SignedNoteError("its id does not match its name and key"));
        }
        Ok(Some(key))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written_as(ED25519))
    }
}

impl FromStr for PublicKey {
    type Err = SignedNoteError;

    fn from_str(text: &str) -> Result<Self, SignedNoteError> {
        Self::read_as(text, ED25519)?.ok_or(SignedNoteError("it is not a log's key"))
    }
}

/// A log's private key.
#[derive(Clone)]
pub struct Signer {
    secret: SigningKey,
    pub public: PublicKey,
}

impl Signer {
    pub fn new(origin: &str, secret: &[u8; 32]) -> Self {
        let secret = SigningKey::from_bytes(secret);
        Self {
            public: PublicKey { origin: origin.to_owned(), key: secret.verifying_key() },
            secret,
        }
    }

    pub fn secret(&self) -> &[u8; 32] {
        self.secret.as_bytes()
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.secret.sign(message).to_bytes()
    }

    /// `text` must end in a newline.
    pub fn sign_note(&self, text: String) -> SignedNote {
        let signature = [&self.public.id()[..], &self.sign(text.as_bytes())].concat();
        SignedNote { text, signatures: vec![(self.public.origin.clone(), signature)] }
    }

    pub fn checkpoint(&self, size: u64, root: Hash) -> Checkpoint {
        let origin = self.public.origin.clone();
        let note = self.sign_note(format!("{origin}\n{size}\n{}\n", BASE64_STANDARD.encode(root)));
        Checkpoint { origin, size, root, note }
    }
}

/// A text with the signatures that were made over it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedNote {
    pub text: String,
    /// Each signer's name, with its key id and signature. Witnesses may have added theirs.
    pub(super) signatures: Vec<(String, Vec<u8>)>,
}

impl SignedNote {
    /// Reads notes that stand one after another, as they do in a file that a person keeps: stray
    /// blank lines, indentation and line endings do not matter.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, SignedNoteError> {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
        let mut notes = Vec::new();
        while lines.peek().is_some() {
            let mut take = |signatures: bool| -> String {
                let wanted =
                    || lines.next_if(|line| line.starts_with(SIGNATURE_MARK) == signatures);
                std::iter::from_fn(wanted).flat_map(|line| [line, "\n"]).collect()
            };
            notes.push(format!("{}\n{}", take(false), take(true)).parse()?);
        }
        Ok(notes)
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        let mut own = self.signatures.iter().filter(|(name, _)| *name == key.origin);
        own.any(|(_, bytes)| {
            bytes
                .strip_prefix(&key.id())
                .is_some_and(|signature| key.signed(self.text.as_bytes(), signature))
        })
    }
}

impl fmt::Display for SignedNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.text)?;
        self.signatures.iter().try_for_each(|(name, signature)| {
            writeln!(f, "{SIGNATURE_MARK}{name} {}", BASE64_STANDARD.encode(signature))
        })
    }
}

impl FromStr for SignedNote {
    type Err = SignedNoteError;

    fn from_str(note: &str) -> Result<Self, SignedNoteError> {
        let (text, lines) =
            note.rsplit_once("\n\n").ok_or(SignedNoteError("it has no signature"))?;
        let signature = |line: &str| {
            let (name, encoded) = line.strip_prefix(SIGNATURE_MARK)?.split_once(' ')?;
            Some((name.to_owned(), BASE64_STANDARD.decode(encoded).ok()?))
        };
        let signatures =
            lines.strip_suffix('\n').and_then(|lines| lines.split('\n').map(signature).collect());
        Ok(Self {
            text: format!("{text}\n"),
            signatures: signatures.ok_or(SignedNoteError("a signature line is malformed"))?,
        })
    }
}

/// A signed statement of a log's size and root hash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
    pub note: SignedNote,
}

impl Checkpoint {
    /// Reads a file of them, as [`SignedNote::parse_all`] does.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, SignedNoteError> {
        SignedNote::parse_all(text)?.into_iter().map(Self::of).collect()
    }

    fn of(note: SignedNote) -> Result<Self, SignedNoteError> {
        let mut lines = note.text.lines();
        let origin = lines.next().unwrap_or_default().to_owned();
        let size = lines.next().and_then(|line| line.parse().ok());
        let root = lines.next().and_then(|line| BASE64_STANDARD.decode(line).ok()?.try_into().ok());
        let size = size.ok_or(SignedNoteError("its second line is not a number of records"))?;
        let root = root.ok_or(SignedNoteError("its third line is not a hash in base64"))?;
        Ok(Self { origin, size, root, note })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.note.fmt(f)
    }
}

impl FromStr for Checkpoint {
    type Err = SignedNoteError;

    fn from_str(text: &str) -> Result<Self, SignedNoteError> {
        Self::of(text.parse()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_of_a_checkpoint_can_change() {
        let signer = Signer::new("example.com/log", &[1; 32]);
        let key: PublicKey = signer.public.to_string().parse().unwrap();
        let text = signer.checkpoint(42, [9; 32]).to_string();
        let holds =
            |text: &str| text.parse::<Checkpoint>().is_ok_and(|read| read.note.is_signed_by(&key));
        assert!(holds(&text));
        for (at, c) in text.char_indices() {
            let other = if c == '1' { '2' } else { '1' };
            assert!(
                !holds(&format!("{}{other}{}", &text[..at], &text[at + c.len_utf8()..])),
                "byte {at}"
            );
        }
    }

    #[test]
    fn a_file_may_hold_many_with_any_line_ending() {
        let signer = Signer::new("example.com/log", &[1; 32]);
        let both = [signer.checkpoint(1, [1; 32]), signer.checkpoint(2, [2; 32])];
        let file = format!("{}\n\n{}", both[0], both[1]).replace('\n', "\r\n");
        assert_eq!(Checkpoint::parse_all(file.trim_end()).unwrap(), both);
        assert!(Checkpoint::parse_all("hello\n").is_err());
    }
}
