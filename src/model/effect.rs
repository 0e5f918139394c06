//! An effect: a change in the world, with the evidence for it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amount, StepId};
use crate::text::Time;
use crate::text::named;

named! {
    // What became of an effect.
    #[derive(Default)]
    State {
        /// It may or may not have been made.
        #[default]
        Unknown = "unknown",
        /// Accepted or queued, with no sign yet of the work.
        Pending = "pending",
        Rejected = "rejected",
        Committed = "committed",
        Reversed = "reversed",
    }
}

impl State {
    /// Whether it is known what became of the effect.
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Unknown | Self::Pending)
    }
}

named! {
    // The kind of record that shows an effect.
    /// From weakest to strongest.
    #[derive(Default)]
    Evidence {
        /// Only the tool's own result.
        #[default]
        Claimed = "claimed",
        /// The action's downstream spans.
        Inferred = "inferred",
        /// An event from the service that made the change.
        Recorded = "recorded",
        /// The system of record.
        Ledger = "ledger",
    }
}

// A change in the world that a run made or tried to make, such as a refund.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Effect {
    /// The entry's id in the system that holds it.
    pub id: Option<String>,
    pub kind: String,
    pub subject: Option<String>,
    pub amount: Option<Amount>,
    pub currency: Option<String>,
    pub state: State,
    pub evidence: Evidence,
    /// Why it is believed to be in that state.
    #[serde(default)]
    pub basis: String,
    /// The ledger that it belongs to, if that is known.
    #[serde(default)]
    pub ledger: Option<String>,
    /// The step that first shows it.
    pub step: StepId,
    pub time: Option<Time>,
    pub idempotency_key: Option<String>,
    /// The service that made the change.
    pub service: Option<String>,
    /// It was made before this run, which only got the stored answer again.
    pub replayed: bool,
    /// A ledger that is declared to cover it does not have it.
    pub absent: bool,
    /// It hands the matter to a person.
    pub handover: bool,
    /// Later runs that made the same change again.
    pub repeated_in: Vec<String>,
    /// Its state after each step that showed it.
    pub history: Vec<Change>,
    #[serde(skip)]
    pub traits: Traits,
}

/// The properties of an effect that findings use, and that a run's JSON does not show.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// The arguments that could tell it from a like effect.
    pub particulars: BTreeMap<String, String>,
    /// Doing it twice is no worse than doing it once.
    pub harmless_twice: bool,
    pub write: Write,
    /// Its kind, subject and amount were picked by their names, and nobody stated them.
    pub is_guessed: bool,
    /// Its kind is one that moves money or stock.
    pub moves_value: bool,
    /// A service, a ledger or the settings named its kind.
    pub is_kind_stated: bool,
    /// It takes an earlier effect back.
    pub is_reversal: bool,
    /// It takes money from a customer, which a refund gives back.
    pub is_refundable: bool,
    /// The number that was given for its amount, where the unit is not known.
    pub bare_amount: Option<Amount>,
    /// It is taken for a replay only because no write was seen.
    pub is_unproven_replay: bool,
    /// Its ledger had it as made, and then as failed.
    pub failed_later: bool,
    /// Before a ledger confirmed it, it was known only from a call and its traffic.
    pub was_inferred: bool,
}

/// The way in which an effect was written, as far as the records show. It tells what a repeat would
/// do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    /// A row of this table was added or added to, and would be again.
    Row(String),
    /// The server said that it had created something.
    Created,
    /// An upsert, or a write with a condition, which may have found nothing to do.
    Guarded,
    /// It sets or deletes a value, so a repeat changes nothing more.
    Overwrite,
    /// The records do not say.
    #[default]
    Unseen,
    /// The server answered, and only read.
    Nothing,
}

/// An effect with its traits, as the index keeps it and as a server tells it to a client.
#[derive(Serialize, Deserialize)]
pub struct StoredEffect {
    effect: Effect,
    #[serde(flatten)]
    traits: Traits,
}

impl From<Effect> for StoredEffect {
    /// Keeps the effect without its explanations, which no other run's findings use.
    fn from(mut effect: Effect) -> Self {
        let traits = std::mem::take(&mut effect.traits);
        Self { traits, effect: Effect { history: Vec::new(), basis: String::new(), ..effect } }
    }
}

impl From<StoredEffect> for Effect {
    fn from(StoredEffect { effect, traits }: StoredEffect) -> Self {
        Self { traits, ..effect }
    }
}

/// Whether both are known, and are not the same.
pub fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

// One entry in an effect's history: its state after a step, and the evidence for that.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub step: StepId,
    pub state: State,
    pub evidence: Evidence,
}

impl Effect {
    /// `refund of 49.90 EUR for ORD-7`.
    pub fn describe(&self) -> String {
        let amount = self.money().map(|money| format!(" of {money}"));
        let subject = self.subject.as_ref().map(|subject| format!(" for {subject}"));
        format!("{}{}{}", self.kind, amount.unwrap_or_default(), subject.unwrap_or_default())
    }

    /// Its subject, unless that is only its own id, which would be another if it were made again.
    pub fn given_subject(&self) -> Option<&str> {
        self.subject.as_deref().filter(|_| self.subject != self.id)
    }

    pub fn money(&self) -> Option<String> {
        self.amount.map(|amount| amount.with(self.currency.as_deref()))
    }

    /// The sizes that its amount may have in whole units. There are several if the unit is not known.
    pub fn sizes(&self) -> Vec<Amount> {
        /// The decimals that a currency may have, for an amount whose unit is not known.
        const DECIMALS: [u32; 3] = [0, 2, 3];
        let bare =
            self.traits.bare_amount.iter().flat_map(|bare| DECIMALS.map(|it| bare.shifted(it)));
        self.amount.into_iter().chain(bare).map(Amount::size).collect()
    }

    /// Whether this run made it, and it still stands.
    pub fn persists(&self) -> bool {
        self.state == State::Committed && !self.replayed
    }

    /// Whether it moves money or stock. A ticket or an unfamiliar write may well be meant, however
    /// often it is made.
    pub fn is_weighty(&self) -> bool {
        self.amount.or(self.traits.bare_amount).is_some()
            || ((self.traits.moves_value || self.traits.is_kind_stated) && !self.handover)
    }

    /// Whether approvals, limits and cancellations apply to it. They do not to hand-overs, to the
    /// notes and messages that follow a refusal, or to what undoes something.
    pub fn is_governed(&self) -> bool {
        self.persists()
            && self.subject.is_some()
            && self.is_weighty()
            && !self.handover
            && !self.traits.is_reversal
    }

    /// A key that is equal for effects that could be duplicates. `None` if a repeat is harmless or
    /// the subject is unknown.
    pub fn fingerprint(&self) -> Option<String> {
        if self.traits.harmless_twice {
            return None;
        }
        let amount = self.amount.or(self.traits.bare_amount).map(|amount| amount.size().normal());
        Some(format!("{}\n{}\n{}", self.kind, self.subject.as_ref()?, amount.unwrap_or_default()))
    }

    /// Whether an effect of its kind takes back one of the kind of `earlier`.
    pub fn undoes(&self, earlier: &Self) -> bool {
        !earlier.traits.is_reversal
            && (self.traits.is_reversal || (self.kind == "refund" && earlier.traits.is_refundable))
    }

    /// Whether it is a cancellation, which stands, of the entry that `earlier` made.
    pub fn cancels(&self, earlier: &Self) -> bool {
        self.persists()
            && self.kind == "cancellation"
            && earlier.id.is_some()
            && self.subject == earlier.id
    }

    /// Whether an argument that both were given, such as a seat, has another value in each.
    pub fn differs_in_particulars(&self, other: &Self) -> bool {
        let theirs = &other.traits.particulars;
        let mut own = self.traits.particulars.iter();
        own.any(|(name, value)| theirs.get(name).is_some_and(|other| other != value))
    }
}

/// The sum of what a run committed and did not reverse. Currencies are never added together.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Net {
    pub subject: Option<String>,
    pub kind: String,
    /// Null if any of the entries has none.
    pub amount: Option<Amount>,
    pub currency: Option<String>,
    /// How many entries stand.
    pub entries: u64,
}

impl Net {
    /// Adds up effects by subject, kind and currency. Each is given with the state to count it in.
    pub fn of<'e>(effects: impl IntoIterator<Item = (&'e Effect, State)>) -> Vec<Self> {
        let mut sums: BTreeMap<_, (Option<Amount>, u64)> = BTreeMap::new();
        for (effect, state) in effects {
            if effect.replayed || !matches!(state, State::Committed | State::Reversed) {
                continue;
            }
            let group = (&effect.subject, &effect.kind, &effect.currency);
            let (sum, entries) =
                sums.entry(group).or_insert((effect.amount.map(|_| Amount::default()), 0));
            if state == State::Committed {
                *sum = sum.zip(effect.amount).map(|(sum, amount)| sum.plus(amount));
                *entries += 1;
            }
        }
        sums.into_iter()
            .map(|((subject, kind, currency), (sum, entries))| Self {
                subject: subject.clone(),
                kind: kind.clone(),
                amount: sum.map(|sum| sum.padded(currency.as_deref())),
                currency: currency.clone(),
                entries,
            })
            .collect()
    }

    /// `ORD-7: 2 refunds, 99.80 EUR`.
    pub fn about(&self) -> String {
        self.subject
            .as_ref()
            .map_or_else(|| self.describe(), |subject| format!("{subject}: {}", self.describe()))
    }

    /// `2 refunds, 99.80 EUR`.
    pub fn describe(&self) -> String {
        let money =
            self.amount.map(|amount| format!(", {}", amount.with(self.currency.as_deref())));
        format!("{}{}", crate::text::count(self.entries, &self.kind), money.unwrap_or_default())
    }
}
