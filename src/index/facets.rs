//! Facets: the `field:value` pairs by which a run is searched for, such as `status:failed`.
//!
//! A run's facets are stored as one string, with a line break before and after each pair, so that
//! testing one is a substring search. Only this file knows that form.

use std::collections::BTreeSet;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};

use super::extent::Extent;
use crate::chain::format::LedgerRow;
use crate::model::Run;
use crate::text::named;

/// Stands before and after each `field:value`.
const END: char = '\n';

named! {
    /// A field that a query can name, such as `user` in `user:ann`.
    Field {
        Run = "run",
        Status = "status",
        Finding = "finding",
        Tool = "tool",
        Model = "model",
        Service = "service",
        User = "user",
        Session = "session",
        Subject = "subject",
        Cause = "cause",
        Owner = "owner",
        Verdict = "verdict",
        Assignee = "assignee",
        Is = "is",
    }
}

impl Field {
    /// The values of `is:`.
    pub const OPEN: &str = "open";
    pub const HEALTH_CHECK: &str = "health-check";
    /// The fields that a ledger row has by itself.
    pub(super) const OF_LEDGER_ROWS: [Self; 2] = [Self::Run, Self::Subject];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|field| field.name() == name)
    }

    /// Whether its values are ids from the recorded data, which may be a person's.
    pub fn is_data(self) -> bool {
        matches!(self, Self::Run | Self::User | Self::Session | Self::Subject)
    }

    /// The text that stands before each of its values in the stored form.
    pub(super) fn marker(self) -> String {
        format!("{END}{self}:")
    }
}

/// The facets of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FacetSet(String);

impl FacetSet {
    pub fn of_run(run: &Run) -> Self {
        let mut set = Self::default();
        let facets = &run.facets;
        set.add(Field::Run, [&run.correlation_id]);
        set.add(Field::Run, facets.traces.iter().filter(|trace| **trace != run.correlation_id));
        set.add(Field::Finding, BTreeSet::from_iter(run.findings.iter().map(|it| &it.rule)));
        let faults = || run.findings.iter().filter_map(|it| Some((it.cause.as_ref()?, &it.owner)));
        set.add(Field::Cause, BTreeSet::from_iter(faults().map(|(cause, _)| &cause.id)));
        set.add(Field::Owner, BTreeSet::from_iter(faults().flat_map(|(_, owner)| owner)));
        set.add(Field::Verdict, &run.verdict);
        set.add(Field::Assignee, &run.assignee);
        set.add(Field::Is, run.open.then_some(Field::OPEN));
        set.add(Field::Is, run.is_routine_health_check().then_some(Field::HEALTH_CHECK));
        set.add(Field::Tool, &facets.tools);
        set.add(Field::Model, &facets.models);
        set.add(Field::Service, &facets.services);
        set.add(Field::User, &facets.users);
        set.add(Field::Session, &facets.sessions);
        set.add(Field::Subject, &facets.subjects);
        set.add(Field::Status, BTreeSet::from([run.status.name(), run.status.label(run.sealed)]));
        set
    }

    /// The facets of a ledger row that belongs to no run.
    pub fn of_ledger_row(row: &LedgerRow) -> Self {
        let run = Field::Run.marker();
        let subject = Field::Subject.marker();
        Self(format!("{run}{}{subject}{}{END}", row.correlation_id, row.subject))
    }

    /// The same facets, and these values of a field as well.
    pub fn with(mut self, field: Field, values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.add(field, values);
        self
    }

    fn add(&mut self, field: Field, values: impl IntoIterator<Item: AsRef<str>>) {
        if self.0.is_empty() {
            self.0.push(END);
        }
        for value in values {
            self.0.extend([field.name(), ":", &as_stored(value.as_ref())]);
            self.0.push(END);
        }
    }

    pub fn values(&self, field: Field) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(field.name())?.strip_prefix(':'))
    }

    /// Whether it has the facet, with the very same case.
    pub(super) fn has_exactly(&self, term: &FacetTerm) -> bool {
        self.0.contains(&term.needle)
    }

    pub(super) fn folded(&self) -> FoldedFacets {
        FoldedFacets(self.0.to_lowercase())
    }
}

impl ToSql for FacetSet {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for FacetSet {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        Ok(Self(value.as_str()?.to_owned()))
    }
}

/// A run's facets in lower case, for tests that ignore case.
pub(super) struct FoldedFacets(String);

impl FoldedFacets {
    pub fn has(&self, term: &FacetTerm) -> bool {
        self.0.contains(&term.folded_needle)
    }
}

impl FromSql for FoldedFacets {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        Ok(Self(value.as_str()?.to_lowercase()))
    }
}

/// A facet that a query asks for: a field, and a whole value or the start of one.
#[derive(Clone, Debug)]
pub(super) struct FacetTerm {
    pub field: Field,
    pub value: String,
    pub extent: Extent,
    /// What the stored form contains if it has this facet.
    needle: String,
    folded_needle: String,
}

impl FacetTerm {
    /// A term whose value is taken as it was typed.
    pub fn typed(field: Field, value: &str, extent: Extent) -> Self {
        let mut needle = field.marker() + value;
        if extent == Extent::Whole {
            needle.push(END);
        }
        Self {
            field,
            value: value.to_owned(),
            extent,
            folded_needle: needle.to_lowercase(),
            needle,
        }
    }

    /// Whether it finds this value, in any case.
    pub fn fits(&self, value: &str) -> bool {
        format!("{}{value}{END}", self.field.marker()).contains(&self.folded_needle)
    }

    /// A term for a value from recorded data, which may hold line breaks.
    pub fn recorded(field: Field, value: &str, extent: Extent) -> Self {
        Self::typed(field, &as_stored(value), extent)
    }
}

fn as_stored(value: &str) -> String {
    value.replace(END, " ")
}
