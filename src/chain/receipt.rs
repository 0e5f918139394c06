//! The receipt for an erasure: a signed note that a person can read, and that names its own key.

use std::fmt;

use super::{Problem, PublicKey, SignedNote, Signer};
use crate::text::visible;

const TITLE: &str = "runproof erasure receipt 1";
const KEY_LABEL: &str = "Key: ";

/// A receipt, whose signature is yet to be checked.
pub struct Receipt(SignedNote);

impl Receipt {
    /// Each fact is a line. White space is made plain, so that a mail program has none to change.
    pub fn sign<'f>(signer: &Signer, facts: impl Iterator<Item = (&'f str, String)>) -> Self {
        let mut text = format!("{TITLE}\n{KEY_LABEL}{}\n", signer.public);
        for (label, fact) in facts {
            let line = format!("{label}: {fact}");
            text.extend([&*visible(&Vec::from_iter(line.split_whitespace()).join(" ")), "\n"]);
        }
        Self(signer.sign_note(text))
    }

    /// `None` if the text is something else.
    pub fn read(text: &str) -> Option<Result<Self, Problem>> {
        text.trim_start().starts_with(TITLE).then(|| {
            let notes = SignedNote::parse_all(text).map_err(problem)?;
            let [note] = notes.try_into().map_err(|_| problem("text follows its signature"))?;
            Ok(Self(note))
        })
    }

    /// The key that it names, if that has signed it.
    pub fn signer(&self) -> Result<PublicKey, Problem> {
        let named = self.0.text.lines().nth(1).and_then(|line| line.strip_prefix(KEY_LABEL));
        let key = named.and_then(|key| key.parse().ok()).filter(|key| self.0.is_signed_by(key));
        key.ok_or_else(|| problem("altered: it is not signed by the key that it names"))
    }
}

fn problem(what: impl ToString) -> Problem {
    Problem::new("receipt", what)
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_survives_the_mail_and_no_change_to_its_words() {
        let signer = Signer::new("log", &[1; 32]);
        let facts = [("Reason", " two\n\n— lines \u{1b}[2J ".to_owned()), ("Runs", "2".to_owned())];
        let text = Receipt::sign(&signer, facts.into_iter()).to_string();
        let signed_by = |text: &str| Receipt::read(text).unwrap().and_then(|it| it.signer());
        assert_eq!(signed_by(&text.replace('\n', " \r\n\r\n  ")), Ok(signer.public));
        assert!(signed_by(&text.replace("Runs: 2", "Runs: 3")).is_err());
        assert!(signed_by(&format!("{text}Runs: 3\n")).is_err());
        assert!(Receipt::read("log\n7\n").is_none());
    }
}
