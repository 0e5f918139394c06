//! What a seal says of a run.

use prost::Message;

use super::Members;
use crate::chain::Seal;
use crate::chain::format::{Audit, SealedAction, SealedEffect};
use crate::model::{Action, Effect, Run};

/// The entries of one page of a seal's lists, and the bytes of a page's digest.
const PAGE: usize = 128;
const DIGEST_BYTES: usize = 16;

impl Run {
    /// The revision that follows `seal`, whose latest is `before`. The caller adds how far it has read, and by which settings.
    pub fn next_seal(&self, seal: &Seal, before: &Audit, members: &Members) -> Audit {
        let links: Vec<_> =
            members.records.iter().map(|record| (record.position, record.link)).collect();
        let action = |action: &Action| SealedAction {
            r#type: action.name.clone(),
            result: action.result.to_string(),
        };
        let (actions, action_pages) =
            changed_pages(self.actions.iter().map(action).collect(), &before.action_pages);
        let (ledger, ledger_pages) =
            changed_pages(self.ledger.iter().map(sealed_effect).collect(), &before.ledger_pages);
        Audit {
            sealed_by: crate::RELEASE.to_owned(),
            prompt_hash: self.prompt_hash.clone().unwrap_or_default(),
            llm_model: self.llm_model.clone().unwrap_or_default(),
            start: self.timestamps.start.unwrap_or_default().0,
            end: self.timestamps.end.unwrap_or_default().0,
            actions,
            ledger,
            action_pages: action_pages.into(),
            ledger_pages: ledger_pages.into(),
            ..seal.revise(&members.id, &links)
        }
    }
}

/// A list without the full pages that the revision before has too, and the digests of all full ones.
fn changed_pages<M: Message + Clone>(all: Vec<M>, before: &[u8]) -> (Vec<M>, Vec<u8>) {
    let (pages, rest) = all.as_chunks::<PAGE>();
    let mut known = before.chunks(DIGEST_BYTES);
    let (mut listed, mut digests) = (Vec::new(), Vec::new());
    for page in pages {
        let encoded = Vec::from_iter(page.iter().flat_map(M::encode_length_delimited_to_vec));
        let hash = blake3::hash(&encoded);
        let digest = &hash.as_bytes()[..DIGEST_BYTES];
        if known.next() != Some(digest) {
            listed.extend_from_slice(page);
        }
        digests.extend_from_slice(digest);
    }
    listed.extend_from_slice(rest);
    (listed, digests)
}

fn sealed_effect(effect: &Effect) -> SealedEffect {
    SealedEffect {
        id: effect.id.clone().unwrap_or_default(),
        kind: effect.kind.clone(),
        subject: effect.subject.clone().unwrap_or_default(),
        amount: effect.amount.map(|amount| amount.to_string()).unwrap_or_default(),
        currency: effect.currency.clone().unwrap_or_default(),
        state: effect.state.to_string(),
        evidence: effect.evidence.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_lists_the_pages_that_changed_and_the_last_one() {
        let mut all = Vec::from_iter((0..3 * PAGE + 2).map(|number| number.to_string()));
        let (listed, first) = changed_pages(all.clone(), &[]);
        assert_eq!((&listed, first.len()), (&all, 3 * DIGEST_BYTES));
        all.push("heartbeat".to_owned());
        assert_eq!(changed_pages(all.clone(), &first), (all[3 * PAGE..].to_vec(), first.clone()));
        all[PAGE + 5] = "reversed".to_owned();
        let (listed, second) = changed_pages(all.clone(), &first);
        assert_eq!(listed, [&all[PAGE..2 * PAGE], &all[3 * PAGE..]].concat());
        assert_ne!(first, second);
    }
}
