//! The API's routes, each as a type for its request and one for its answer. `docs/access.md`
//! describes the same in words.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::analysis::ledgers::Ledgers;
use crate::audit::{self, ListedCause, ListedRow, Role, Token, ledgers};
use crate::bundle::{Encoded, Entry};
use crate::chain::{Hash, Position};
use crate::config::{Api, Findings, NamedEffect, Words};
use crate::index::{self, Hit, TermSpec};
use crate::mask::Recipient;
use crate::model::facts::Carried;
use crate::model::{self, StoredEffect};
use crate::text::Time;

/// What the path of every route starts with.
pub const PREFIX: &str = "/api/v1/";
/// The header of an export that says how many runs it has.
pub const RUNS_HEADER: &str = "runproof-runs";
/// The header of an export that says how many runs of other people were left out.
pub const SET_APART_HEADER: &str = "runproof-set-apart";
/// The header of an export that says how many witnesses and authorities failed to sign it.
pub const UNSIGNED_HEADER: &str = "runproof-unsigned";

/// The request of one route.
pub trait Route: Serialize + DeserializeOwned {
    /// The end of its path.
    const NAME: &str;
    /// The least role that may ask it.
    const ROLE: Role;
}

/// A route that answers in JSON, which all but [`Export`] do.
pub trait JsonRoute: Route {
    type Answer: Serialize + DeserializeOwned;
}

macro_rules! routes {
    ($($request:ident: $name:literal, $role:ident $(=> $answer:ty)?;)+) => {$(
        impl Route for $request {
            const NAME: &str = $name;
            const ROLE: Role = Role::$role;
        }
        $(impl JsonRoute for $request {
            type Answer = $answer;
        })?
    )+};
}

routes! {
    GetHead: "head", Review => Nothing;
    Search: "search", Review => Hits;
    GetRows: "rows", Review => Rows;
    GetCauses: "causes", Review => Causes;
    GetRun: "run", Review => RunAnswer;
    AddNote: "note", Review => Chained;
    Export: "export", Audit;
    ListImports: "ledger/list", Audit => ImportList;
    ListUnmatched: "ledger/unmatched", Audit => UnmatchedRows;
    ImportLedger: "ledger/import", Admin => ImportOutcome;
    WithdrawImports: "ledger/withdraw", Admin => ImportList;
    ListTokens: "tokens", Admin => TokenList;
    AddToken: "tokens/add", Admin => NewToken;
    RevokeToken: "tokens/revoke", Admin => Nothing;
}

/// The member that any request may have beside its own.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Known {
    /// The size of a checkpoint that the answer is to prove that it extends.
    pub known: Option<u64>,
}

/// The member that every JSON answer has beside its own.
#[derive(Serialize, Deserialize)]
pub struct WithHead {
    pub head: Head,
}

/// Two objects written as one. Each half is read by itself, since serde's flattening would round
/// the numbers in a run.
#[derive(Serialize)]
pub struct Joined<A, B> {
    #[serde(flatten)]
    pub common: A,
    #[serde(flatten)]
    pub own: B,
}

/// The chain's signed head, with what a client needs to check it.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub checkpoint: String,
    pub keys: Vec<Entry>,
    /// The consistency proof from `known`.
    pub extension: Vec<Encoded<Hash>>,
    /// Whether this token gets only masked runs.
    pub masked: bool,
    /// A counter that changes whenever any run may have, and not when one is only read.
    #[serde(rename = "clock")]
    pub changes: u64,
    /// The token's name.
    #[serde(default)]
    pub name: String,
}

/// The body of an answer that is a failure.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// Whether what the server read is not sound.
    #[serde(default)]
    pub tampering: bool,
}

/// Asks for the head alone.
#[derive(Serialize, Deserialize)]
pub struct GetHead {}

/// An answer with no member but the head.
#[derive(Serialize, Deserialize)]
pub struct Nothing {}

/// Asks which runs match.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// As a person types it.
    pub query: String,
    /// Each must hold too, and one holds if any of its terms does.
    pub clauses: Vec<Vec<TermSpec>>,
    /// Limits it to one run: an id, the start of one, or `#` and a hit's number.
    pub run: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub limit: Option<usize>,
}

impl From<&index::Search> for Search {
    fn from(search: &index::Search) -> Self {
        let (run, clauses) = search.query.to_specs();
        let index::Search { since, until, limit, .. } = *search;
        Self { query: String::new(), clauses, run, since, until, limit }
    }
}

impl Search {
    /// The search, apart from `run`, which only the store can resolve.
    pub fn parsed(&self) -> Result<index::Search, audit::Mistake> {
        let query = parse(&self.query, &self.clauses)?;
        Ok(index::Search { query, since: self.since, until: self.until, limit: self.limit })
    }
}

/// A typed query and a spelt-out one, which must both hold.
pub fn parse(query: &str, clauses: &[Vec<TermSpec>]) -> Result<index::Query, audit::Mistake> {
    let both = || anyhow::Ok(index::Query::parse(query)?.and(index::Query::from_specs(clauses)?));
    both().map_err(audit::Mistake::new)
}

/// The runs that match, newest first.
#[derive(Serialize, Deserialize)]
pub struct Hits {
    pub hits: Vec<Hit>,
}

/// Asks for the causes of the runs that match.
#[derive(Serialize, Deserialize)]
pub struct GetCauses(pub Search);

/// The worst first.
#[derive(Serialize, Deserialize)]
pub struct Causes {
    pub causes: Vec<ListedCause>,
}

/// Asks for some runs' lines of a list.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GetRows {
    pub runs: Vec<String>,
    /// With `clauses`, the search whose words the snippets show.
    pub query: String,
    pub clauses: Vec<Vec<TermSpec>>,
}

/// A line for each run that was asked for, or a null if it is not there.
#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub rows: Vec<Option<ListedRow>>,
}

/// Asks for one run.
#[derive(Serialize, Deserialize)]
pub struct GetRun {
    pub run: String,
    /// Asks for its records, from which the client can build it.
    #[serde(default)]
    pub proofs: bool,
    /// Asks for the findings that it would have if nothing more came.
    #[serde(default)]
    pub as_ended: bool,
}

/// A run, its records, or both.
#[derive(Serialize, Deserialize)]
pub struct RunAnswer {
    /// Left out if `proofs` has all that it is built from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<model::Run>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proofs: Option<Proofs>,
}

/// Asks to chain a note on a run, or on each of several.
#[derive(Serialize, Deserialize)]
pub struct AddNote {
    pub run: Option<String>,
    #[serde(default)]
    pub runs: Vec<String>,
    #[serde(flatten)]
    pub note: model::NewNote,
}

/// The position of the record that was chained.
#[derive(Serialize, Deserialize)]
pub struct Chained {
    pub record: Position,
}

/// Asks for an export. The answer is the file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Export {
    #[serde(flatten)]
    pub search: Search,
    pub format: Option<String>,
    pub mask: bool,
    pub mentions: bool,
    /// Takes along the other run of each duplicate, whoever's it is.
    pub duplicates: bool,
    /// The person whom it is for. It then has her runs, with other people masked.
    pub recipient: Option<Recipient>,
    /// Saved checkpoints, which a bundle then proves that it extends.
    pub checkpoints: Vec<String>,
}

/// Asks for a page of the ledger imports.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListImports {
    pub from: Position,
}

/// Some imports, and where the next page starts if there is one.
#[derive(Serialize, Deserialize)]
pub struct ImportList {
    pub imports: Vec<ledgers::ImportedLedger>,
    pub next: Option<Position>,
}

/// Asks for a page of the ledger rows that no run explains.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListUnmatched {
    pub from: Position,
}

/// Some such rows, and where the next page starts if there is one.
#[derive(Serialize, Deserialize)]
pub struct UnmatchedRows {
    pub rows: Vec<ledgers::Row>,
    pub next: Option<Position>,
}

/// Asks to import a ledger. It is the first line of the body, and the file is the rest.
#[derive(Serialize, Deserialize)]
pub struct ImportLedger {
    pub import: ledgers::Request,
}

/// What an import came to, or would.
#[derive(Serialize, Deserialize)]
pub struct ImportOutcome {
    pub outcome: ledgers::Outcome,
}

/// Asks to take imports back.
#[derive(Serialize, Deserialize)]
pub struct WithdrawImports {
    pub ids: Vec<Position>,
    pub reason: String,
}

/// Asks for the tokens in force.
#[derive(Serialize, Deserialize)]
pub struct ListTokens {}

/// The tokens in force, without their secrets.
#[derive(Serialize, Deserialize)]
pub struct TokenList {
    pub tokens: Vec<Token>,
}

/// Asks for a new token.
#[derive(Serialize, Deserialize)]
pub struct AddToken {
    pub name: String,
    pub role: Role,
}

/// A new token's secret, which is shown only this once.
#[derive(Serialize, Deserialize)]
pub struct NewToken {
    pub token: String,
}

/// Asks to revoke a token.
#[derive(Serialize, Deserialize)]
pub struct RevokeToken {
    pub name: String,
}

/// A run's records as a bundle has them. For the `review` role, no member has a field disclosed.
#[derive(Serialize, Deserialize)]
pub struct Proofs {
    pub correlation_id: String,
    /// Whether the last of `seals` names exactly `members`.
    pub sealed: bool,
    pub members: Vec<Entry>,
    pub seals: Vec<Entry>,
    pub sources: Vec<Entry>,
    pub erasure: Option<Entry>,
    /// What the server itself found wrong.
    pub problems: Vec<String>,
    pub context: Option<RunContext>,
    /// By the server's word.
    #[serde(default)]
    pub chained: Option<model::Chained>,
}

/// What a run's findings depend on besides its own records.
#[derive(Serialize, Deserialize)]
pub struct RunContext {
    /// Ledger imports that declare a period complete, with only that disclosed.
    pub coverage: Vec<Entry>,
    #[serde(default)]
    pub ledgers: Ledgers,
    pub heads: Vec<Position>,
    pub findings: Findings,
    pub effects: Vec<NamedEffect>,
    #[serde(default)]
    pub lexicon: Words,
    #[serde(default)]
    pub api: Vec<Api>,
    pub neighbours: BTreeMap<String, Vec<StoredEffect>>,
    /// What the earlier runs of its session hand on.
    #[serde(default)]
    pub earlier: Carried,
}
