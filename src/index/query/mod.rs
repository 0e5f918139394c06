//! The query language: a parsed query, and the ways to inspect, widen and combine one.

mod matching;
mod mistakes;
mod parse;
mod phrase;
mod related;
mod snippet;
mod spec;

use anyhow::{Result, bail};

use super::extent::Extent;
use super::facets::{FacetTerm, Field};
pub(super) use phrase::Phrase;
pub use snippet::Snippet;
pub use spec::TermSpec;

/// A parsed search, as a list of clauses. Every clause must hold, and a clause holds if any of its
/// terms does.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(super) clauses: Vec<Vec<Term>>,
    pub(super) phrases: Vec<Phrase>,
    /// Something was typed, and none of it can be searched for.
    is_void: bool,
    /// No run with another id matches.
    pub(super) only_run: Option<String>,
    /// It leaves out the routine health checks.
    pub(super) hides_health_checks: bool,
    /// What was probably meant otherwise than it is read.
    mistakes: Vec<String>,
}

/// One term of a clause: a test that a run must pass or, if it is negated, fail.
#[derive(Clone, Debug)]
pub(super) struct Term {
    pub negated: bool,
    pub test: Test,
}

/// What a term looks for: a word or phrase, or a facet.
#[derive(Clone, Debug)]
pub(super) enum Test {
    /// An index into the query's phrases.
    Phrase(usize),
    Facet(FacetTerm),
}

impl Term {
    /// The term that leaves out routine health checks.
    fn no_health_check() -> Self {
        let facet = FacetTerm::typed(Field::Is, Field::HEALTH_CHECK, Extent::Whole);
        Self { negated: true, test: Test::Facet(facet) }
    }

    fn facet(&self) -> Option<&FacetTerm> {
        if let Test::Facet(facet) = &self.test { Some(facet) } else { None }
    }
}

impl Query {
    /// Says what was probably mistyped, such as a field that there is not.
    pub fn mistake(&self) -> Option<&str> {
        self.mistakes.first().map(String::as_str)
    }

    /// For work in which matching the wrong runs, or none, does harm.
    pub fn checked(self) -> Result<Self> {
        match self.mistake() {
            Some(mistake) => bail!("{mistake}"),
            None => Ok(self),
        }
    }

    /// Matches all that it did before runs could be doubtful, and before numbers were found in any
    /// grouping. A hold that was placed then must not lose a run to either.
    pub fn as_in_version_0(mut self) -> Self {
        let is_status = |term: &Term, start: &str| {
            term.facet().is_some_and(|facet| {
                facet.field == Field::Status && facet.value.to_lowercase().starts_with(start)
            })
        };
        // Any run that was not failed may now be, or be doubtful.
        let is_unsure =
            |term: &Term| is_status(term, "") && (term.negated || !is_status(term, "f"));
        self.clauses.retain(|clause| !clause.iter().any(is_unsure));
        for clause in &mut self.clauses {
            if clause.iter().any(|term| is_status(term, "f")) {
                clause.extend(Self::any_of([(Field::Status, "doubtful")]).clauses.concat());
            }
            for term in clause.iter().filter(|term| term.negated) {
                if let Test::Phrase(at) = term.test {
                    self.phrases[at].number = None;
                }
            }
        }
        self
    }

    /// The users that it asks for by their whole id.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.wanted_facets()
            .filter(|facet| facet.field == Field::User && facet.extent == Extent::Whole)
            .map(|facet| facet.value.as_str())
    }

    /// The words and phrases that it asks for, as typed but for their case.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.wanted().map(|phrase| phrase.typed.as_str())
    }

    /// The same, but where it asks for a user, a run that has that id in its text matches too.
    pub fn or_mentioning_users(&self) -> Self {
        let mut wider = self.clone();
        for clause in &mut wider.clauses {
            let alone = Self { clauses: vec![clause.clone()], ..Self::default() };
            for phrase in alone.users().filter_map(|user| Phrase::new(user, Extent::Whole)) {
                clause.push(Term { negated: false, test: Test::Phrase(wider.phrases.len()) });
                wider.phrases.push(phrase);
            }
        }
        wider
    }

    /// Matches the runs in which one of these fields has that whole value, whatever it holds.
    pub fn any_of<'v>(values: impl IntoIterator<Item = (Field, &'v str)>) -> Self {
        let term = |(field, value)| Term {
            negated: false,
            test: Test::Facet(FacetTerm::recorded(field, value, Extent::Whole)),
        };
        Self { clauses: vec![values.into_iter().map(term).collect()], ..Self::default() }
    }

    /// The same for a list, a gate or a measure, where a monitor's requests would drown the agent's
    /// runs. They stay if the query asks for them: by `is:health-check`, by a word, or by id.
    pub fn without_health_checks(self) -> Self {
        let is_asked = self.names_health_checks()
            || self.wanted().next().is_some()
            || self.wanted_facets().any(|facet| facet.field == Field::Run);
        Self { hides_health_checks: !is_asked, ..self }
    }

    /// Whether it asks for `is:health-check`.
    pub fn names_health_checks(&self) -> bool {
        self.wanted_facets()
            .any(|facet| facet.field == Field::Is && facet.fits(Field::HEALTH_CHECK))
    }

    /// Matches every run that was not erased.
    pub fn unerased() -> Self {
        let mut query = Self::any_of([(Field::Status, crate::model::Status::Erased.name())]);
        query.clauses[0][0].negated = true;
        query
    }

    /// Matches the one run with this correlation id.
    pub fn run(id: &str) -> Self {
        Self { only_run: Some(id.to_owned()), ..Self::any_of([(Field::Run, id)]) }
    }

    /// Matches the runs that match both.
    pub fn and(mut self, mut other: Self) -> Self {
        for term in other.clauses.iter_mut().flatten() {
            if let Test::Phrase(phrase) = &mut term.test {
                *phrase += self.phrases.len();
            }
        }
        self.clauses.extend(other.clauses);
        self.phrases.extend(other.phrases);
        self.mistakes.extend(other.mistakes);
        // A query for one run by its id always finds it, as one for health checks finds those.
        let is_named =
            self.only_run.is_some() || other.only_run.is_some() || self.names_health_checks();
        let hides_health_checks =
            (self.hides_health_checks || other.hides_health_checks) && !is_named;
        Self { is_void: self.is_void || other.is_void, hides_health_checks, ..self }
    }

    /// The words, phrases and values that were asked for, as typed but for their case.
    pub fn sought(&self) -> impl Iterator<Item = &str> {
        let wanted = self.clauses.iter().flatten().filter(|term| !term.negated);
        wanted.map(|term| match &term.test {
            Test::Phrase(phrase) => self.phrases[*phrase].typed.as_str(),
            Test::Facet(facet) => facet.value.trim_end(),
        })
    }

    /// The same, without what only describes a run and cannot be a person's: its status, findings,
    /// tools, models and services, and the start of a field's value.
    pub fn sought_data(&self) -> impl Iterator<Item = &str> {
        let is_data = |term: &&Term| match &term.test {
            Test::Phrase(_) => true,
            Test::Facet(facet) => facet.extent == Extent::Whole && facet.field.is_data(),
        };
        let wanted = self.clauses.iter().flatten().filter(|term| !term.negated);
        wanted.zip(self.sought()).filter(move |(term, _)| is_data(term)).map(|(_, sought)| sought)
    }

    pub fn has_open_word(&self) -> bool {
        self.wanted().any(|phrase| phrase.is_prefix)
    }

    /// Whether it names something that a run must have, and so cannot match nearly everything.
    pub fn is_selective(&self) -> bool {
        let is_open = |facet: &FacetTerm| {
            facet.extent == Extent::Prefix && (facet.value.is_empty() || facet.value.ends_with(':'))
        };
        let names_something = |term: &Term| !term.negated && !term.facet().is_some_and(is_open);
        self.clauses.iter().any(|clause| clause.iter().all(names_something))
    }

    /// Whether it matches every run, health checks aside.
    pub fn is_empty(&self) -> bool {
        self.clauses.is_empty() && !self.is_void
    }

    fn wanted(&self) -> impl Iterator<Item = &Phrase> {
        self.clauses.iter().flatten().filter_map(|term| match term.test {
            Test::Phrase(phrase) if !term.negated => Some(&self.phrases[phrase]),
            _ => None,
        })
    }

    fn wanted_facets(&self) -> impl Iterator<Item = &FacetTerm> {
        self.clauses.iter().flatten().filter(|term| !term.negated).filter_map(Term::facet)
    }

    pub fn has_words(&self) -> bool {
        !self.phrases.is_empty()
    }

    pub(super) fn has_facets(&self) -> bool {
        self.clauses.iter().flatten().any(|term| matches!(term.test, Test::Facet(_)))
    }

    /// Whether it tests a run's id, user, session or subject.
    pub fn has_data_field(&self) -> bool {
        let tests_data = |term: &Term| term.facet().is_some_and(|facet| facet.field.is_data());
        self.clauses.iter().flatten().any(tests_data)
    }

    /// Whether it tests only what no mask changes.
    pub fn is_impersonal(&self) -> bool {
        let is_impersonal = |term: &Term| {
            term.facet().is_some_and(|facet| {
                matches!(facet.field, Field::Status | Field::Finding | Field::Is)
            })
        };
        self.clauses.iter().flatten().all(is_impersonal)
    }

    /// Sets of phrases. A record in no run matches only if it has one phrase of each, so an empty
    /// set means that none can.
    pub(super) fn needs_of_strays(&self) -> Vec<Vec<Phrase>> {
        // `None` if a term can hold without any phrase.
        let needs = |term: &Term| match &term.test {
            _ if term.negated => None,
            Test::Phrase(at) => Some(Some(self.phrases[*at].clone())),
            Test::Facet(facet) if !Field::OF_LEDGER_ROWS.contains(&facet.field) => Some(None),
            Test::Facet(facet) => Phrase::new(&facet.value, facet.extent).map(Some),
        };
        let of_clause = |clause: &Vec<Term>| {
            Some(
                clause
                    .iter()
                    .map(needs)
                    .collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect(),
            )
        };
        self.clauses.iter().filter_map(of_clause).collect()
    }

    /// Without the clauses that exclude something, so it finds all that [`Self::matches_both`] can.
    pub fn without_exclusions(&self) -> Self {
        let mut wider = self.clone();
        wider.clauses.retain(|clause| clause.iter().all(|term| !term.negated));
        wider
    }
}
