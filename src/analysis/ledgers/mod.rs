//! What is known of the imported ledgers, and how their rows are compared with effects.
//!
//! Which row is of which effect is decided in `resolve/ledger`.

pub mod copies;
pub mod kinds;
pub mod means;
pub mod names;
pub mod timing;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::chain::format::{Coverage, LedgerImport, LedgerRow};
use crate::chain::{Kind, Position, Record};
use crate::model::facts::{Seen, Sighting};
use crate::model::{Amount, Effect, State, StepId, differ};
use timing::RowTime;

/// The name of a ledger that was imported without one. It may be any effect's own.
pub const UNNAMED: &str = "ledger";

/// What a run's effects depend on besides its own ledger rows.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledgers {
    pub holdings: Vec<Holding>,
    /// Those that bear on the run. A client of a server reads them from proved records.
    #[serde(skip)]
    pub declarations: Vec<Declaration>,
    /// The steps of effects for which a ledger has a row that could be theirs.
    pub lookalikes: Vec<StepId>,
}

/// An imported ledger, and one family of kinds that it has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub ledger: String,
    pub vendor: String,
    pub family: String,
}

/// An import's word that its ledger is complete for a period.
#[derive(Clone)]
pub struct Declaration {
    pub ledger: String,
    pub coverage: Coverage,
    /// When it was chained, and where.
    pub time: u64,
    pub position: Position,
}

/// What the ledgers make of an effect for which none has a row.
pub enum Absence {
    /// No ledger that could have it is complete for its time.
    Meaningless,
    /// Its own ledger is complete for its time.
    Proved,
    /// These are complete for its time, and it may belong to another.
    Unsure(Vec<String>),
    /// Its own ledger is complete for its time, but may book it later than that.
    Early(String),
}

impl Declaration {
    pub fn of(record: &Record) -> Option<Self> {
        let LedgerImport { ledger, coverage, .. } = record.message(Kind::LedgerImport)?;
        let (time, position) = (record.time().0, record.position);
        Some(Self { ledger, coverage: coverage?, time, position })
    }

    /// The end of what it can vouch for. A file that is declared complete "to the end of today"
    /// knows nothing of what was done, and sent to us, after it was imported.
    fn end_for(&self, seen: &Seen) -> u64 {
        let came_later = seen.record.is_some_and(|record| record > self.position);
        if came_later { self.coverage.to.min(self.time) } else { self.coverage.to }
    }
}

impl Ledgers {
    /// Whether a trace that says `name` means this ledger.
    pub fn is_called(&self, ledger: &str, name: &str) -> bool {
        let is_its_vendor =
            |it: &Holding| it.ledger == ledger && it.vendor.eq_ignore_ascii_case(name);
        ledger.eq_ignore_ascii_case(name) || self.holdings.iter().any(is_its_vendor)
    }

    /// Whether the ledger that a trace names was imported, and is another than `ledger`.
    pub fn is_another(&self, ledger: &str, name: &str) -> bool {
        !self.is_called(ledger, name) && self.names().any(|other| self.is_called(other, name))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.holdings.iter().map(|holding| holding.ledger.as_str())
    }

    /// Whether a ledger is complete for a family of kinds, from a request until its entry is due.
    pub fn covers(&self, ledger: &str, family: &str, seen: &Seen) -> bool {
        self.is_complete(ledger, family, seen, |coverage| coverage.lag)
    }

    /// `length` gives the time after the request for which it must be complete.
    fn is_complete(
        &self,
        ledger: &str,
        family: &str,
        seen: &Seen,
        length: fn(&Coverage) -> u64,
    ) -> bool {
        let is_for_it = |it: &&Declaration| {
            let mut declared = it.coverage.kinds.iter().map(|kind| kinds::family(kind));
            it.ledger == ledger && declared.any(|own| kinds::agree(&own, family))
        };
        let mut periods = Vec::from_iter(self.declarations.iter().filter(is_for_it));
        periods.sort_by_key(|it| it.coverage.from);
        let mut reached = seen.moment.time;
        for period in periods {
            if period.coverage.from <= reached {
                reached = reached.max(period.end_for(seen));
                if reached > seen.moment.time.saturating_add(length(&period.coverage)) {
                    return true;
                }
            }
        }
        false
    }

    /// Absence counts only in an effect's own ledger. `shown` has the ledgers in which like effects
    /// of the run were found, which tells whose they are whatever the trace calls it.
    pub fn absence(&self, effect: &Effect, origin: &Sighting, shown: &BTreeSet<&str>) -> Absence {
        let seen = &origin.seen;
        let family = kinds::family(&effect.kind);
        let having = |fits: &dyn Fn(&Holding) -> bool| -> BTreeSet<&str> {
            let holdings = self.holdings.iter().filter(|it| kinds::agree(&it.family, &family));
            holdings.filter(|it| fits(it)).map(|it| it.ledger.as_str()).collect()
        };
        let mut is_sure = true;
        let (tool, arguments) = origin.request().unwrap_or_default();
        let is_imported = |name: &str| self.names().any(|ledger| self.is_called(ledger, name));
        let in_name = means::named_in(tool);
        let possible = match effect.ledger.as_deref().or(in_name.filter(|name| is_imported(name))) {
            Some(name) if is_imported(name) => having(&|it| self.is_called(&it.ledger, name)),
            _ if !shown.is_empty() => shown.clone(),
            Some(name) => {
                // `stripe-eu` may be the file that was imported as `stripe`, or another account.
                let akin = having(&|it| names::extends(&it.ledger, name));
                is_sure = akin.is_empty();
                if is_sure { having(&|it| it.ledger == UNNAMED) } else { akin }
            }
            // The file of a vendor has nothing that went by other means.
            None if in_name.is_some() => having(&|it| it.vendor.is_empty()),
            None => {
                let with_its_kind = having(&|it| it.family == family);
                // A bank's statement has all money that left, but not a card's refunds one by one.
                let in_arguments = arguments.and_then(means::named_in);
                let went_otherwise = in_arguments.is_some_and(|means| {
                    !having(&|it| !it.vendor.is_empty() && it.vendor != means).is_empty()
                });
                is_sure = !with_its_kind.is_empty() && !went_otherwise;
                if with_its_kind.is_empty() { having(&|_| true) } else { with_its_kind }
            }
        };
        let complete =
            possible.iter().filter(|ledger| self.is_complete(ledger, &family, seen, |_| 0));
        match Vec::from_iter(complete.map(ToString::to_string)) {
            complete if complete.is_empty() => Absence::Meaningless,
            mut complete if is_sure && possible.len() == 1 => {
                let own = complete.remove(0);
                if self.covers(&own, &family, seen) { Absence::Proved } else { Absence::Early(own) }
            }
            complete => Absence::Unsure(complete),
        }
    }
}

/// Whether a row that was found by an effect's id or key is its entry, and was made.
pub fn is_same_entry(row: &LedgerRow, effect: &Effect) -> bool {
    let entry = Effect::of_row(row);
    let ids = entry.id.as_ref().zip(effect.id.as_ref());
    let is_of_its_ledger =
        effect.ledger.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(&row.ledger));
    let is_its_own = is_of_its_ledger || entry.id.as_deref().is_some_and(names::is_distinctive);
    is_its_own
        && entry.state == State::Committed
        && kinds::resemble(&row.kind, &effect.kind)
        && !ids.is_some_and(|(own, theirs)| names::conflict(own, theirs))
        && !differ(&entry.amount.map(Amount::size), &effect.amount.map(Amount::size))
}

/// Whether a row that no run explains could be an effect's, though nothing ties the two. The
/// effect is then not said to be missing.
pub fn could_be_of(row: &LedgerRow, effect: &Effect, ledgers: &Ledgers) -> bool {
    let declared = ledgers.declarations.iter().filter(|it| it.ledger == row.ledger);
    let is_elsewhere =
        effect.ledger.as_ref().is_some_and(|own| ledgers.is_another(&row.ledger, own));
    let Some(lag) = declared.map(|it| it.coverage.lag).max().filter(|_| !is_elsewhere) else {
        return false;
    };
    let entry = Effect::of_row(row);
    let own_names = || entry.subject.iter().chain(&row.references);
    let is_about_it =
        effect.subject.as_ref().is_some_and(|it| own_names().any(|own| names::are_same(own, it)));
    let is_about_another =
        effect.subject.as_ref().is_some_and(|it| own_names().any(|own| names::conflict(own, it)));
    let is_another_entry =
        entry.id.as_ref().zip(effect.id.as_ref()).is_some_and(|(a, b)| names::conflict(a, b));
    let time = effect.time.unwrap_or_default().0;
    let is_at_its_time = RowTime(row.time).may_lie_within(time, time.saturating_add(lag));
    let has_its_amount =
        entry.amount.map(Amount::size).is_some_and(|it| effect.sizes().contains(&it));
    // A system's own word, such as `RFND`, may mean anything but another kind that is known.
    let may_have_its_kind = kinds::resemble(&row.kind, &effect.kind)
        || (is_about_it && is_at_its_time && !kinds::is_unmistakable(&row.kind));
    may_have_its_kind
        && has_its_amount
        && !differ(&entry.currency, &effect.currency)
        && entry.state != State::Rejected
        && if is_about_it {
            is_at_its_time || !RowTime(row.time).is_before(time)
        } else {
            is_at_its_time && !is_about_another && !is_another_entry
        }
}
