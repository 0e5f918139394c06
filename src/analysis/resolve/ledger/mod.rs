//! Lets the systems of record have the last word on a run's effects.
//!
//! For each ledger, [`pairs`] finds the effect that each entry is of, and [`leftovers`] decides
//! what the other entries are. Then [`absence`] judges the effects that no ledger has.

mod absence;
mod leftovers;
mod pairs;
mod traced;
mod verdict;

use super::pairing::Pairing;
use crate::analysis::classify::{Classifier, KindSource};
use crate::analysis::ledgers::Ledgers;
use crate::analysis::observe::ledger_row;
use crate::analysis::{Members, bounded_id};
use traced::Comparison;

/// `end` is when the run's last span ended.
pub(super) fn reconcile(
    pairing: &mut Pairing,
    (members, end): (&Members, u64),
    ledgers: &Ledgers,
    classifier: &Classifier,
) {
    let by_ledger = ledger_row::entries(members, |id| bounded_id(id) == members.id);
    let has_rows = !by_ledger.is_empty();
    for (ledger, mut entries) in by_ledger {
        for row in entries.iter_mut().flat_map(|entry| &mut entry.rows) {
            classifier.describe_kind(&mut row.effect, KindSource::Stated);
        }
        let mut comparison = Comparison::new(&pairing.effects, (&ledger, ledgers), &entries, end);
        let left = pairs::pair(pairing, &mut comparison, entries);
        leftovers::place(pairing, &comparison, left);
    }
    absence::judge(&mut pairing.effects, ledgers, has_rows);
}
