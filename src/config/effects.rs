//! Settings that say what actions, words and APIs do.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pointer;

fn yes() -> bool {
    true
}

/// Says whether an action has an effect, and where its details are.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedEffect {
    /// The tool's name. `*` stands for any text, and case is ignored.
    pub action: String,
    /// `false` says that it only reads.
    #[serde(default = "yes")]
    pub effect: bool,
    /// What it makes, such as `refund`. Use the ledger's own word. Default: from the tool's name.
    pub kind: Option<String>,
    /// What the effect is about, such as an order's id.
    pub subject: Option<Pointer>,
    pub amount: Option<Pointer>,
    /// The amount counts cents, or whatever the currency's smallest unit is.
    #[serde(default)]
    pub minor_units: bool,
    pub currency: Option<Pointer>,
    /// The idempotency key.
    pub key: Option<Pointer>,
    /// The id of the entry that was made.
    pub id: Option<Pointer>,
    /// The name of the ledger that it belongs to, as `ledger import --ledger` gives it.
    pub ledger: Option<String>,
    /// It hands the matter to a person, so approvals, limits and cancellations do not apply.
    #[serde(default)]
    pub handover: bool,
}

impl NamedEffect {
    /// Whether it says where any detail is. If not, they are all picked by their names.
    pub fn has_paths(&self) -> bool {
        [&self.subject, &self.amount, &self.currency, &self.key, &self.id]
            .into_iter()
            .any(Option::is_some)
    }

    pub(super) fn contradicts_itself(&self) -> bool {
        !self.effect
            && (self.kind.is_some() || self.ledger.is_some() || self.has_paths() || self.handover)
    }
}

/// Words in the names of tools, routes, tables and arguments. Each replaces what the built-in
/// lexicon says of that word. `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Words {
    /// Verbs that only look, such as `get`.
    pub reads: Vec<String>,
    /// Verbs that add something each time, such as `create`.
    pub writes: Vec<String>,
    /// Verbs that set a value, so that a repeat does no harm, such as `update`.
    pub overwrites: Vec<String>,
    /// Verbs that take an effect back, such as `cancel`.
    pub reverses: Vec<String>,
    /// Things that hand the matter to a person, such as `ticket`.
    pub handovers: Vec<String>,
    /// Tables and routes whose writes are no effects, such as `audit`.
    pub bookkeeping: Vec<String>,
    /// Things that an effect is about, such as `order`.
    pub subjects: Vec<String>,
    /// Arguments that hold money, such as `amount`.
    pub amounts: Vec<String>,
    /// Words by which a tool's result turns a request down, such as `declined`.
    pub refusals: Vec<String>,
    /// Kinds of effect that move money or stock, each with the nouns that name it.
    pub kinds: BTreeMap<String, Vec<String>>,
}

/// An API whose routes, ids and units are known.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Api {
    /// Also the name of the ledger that its effects belong to.
    pub name: String,
    /// `*` stands for any text.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Arguments that only its requests have. They tell it where the host does not.
    #[serde(default)]
    pub marks: Vec<String>,
    /// Where each detail may be. The first that has a value counts.
    #[serde(default)]
    pub subject: Vec<Pointer>,
    #[serde(default)]
    pub amount: Vec<Pointer>,
    #[serde(default)]
    pub currency: Vec<Pointer>,
    #[serde(default)]
    pub id: Vec<Pointer>,
    /// Its amounts count each currency's smallest unit.
    #[serde(default)]
    pub minor_units: bool,
    /// Currencies to which it gives another number of decimals than ISO 4217 does.
    #[serde(default)]
    pub decimals: BTreeMap<String, u32>,
    #[serde(default)]
    pub operation: Vec<ApiOperation>,
}

/// Routes of an API that do one thing.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiOperation {
    /// Each is a method and a path, such as `POST /v1/charges/*/refunds`.
    pub routes: Vec<String>,
    /// What it makes. Without one, it changes nothing that counts.
    pub kind: Option<String>,
    /// How the ids of its entries start. Such an id tells the API where the host does not.
    #[serde(default)]
    pub id_prefixes: Vec<String>,
}
