//! A query as a list of terms, which is how it goes to a server. Its values need no quoting.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Phrase, Query, Term, Test};
use crate::config::limits;
use crate::index::extent::Extent;
use crate::index::facets::{FacetTerm, Field};

/// One term of a query, as JSON carries it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TermSpec {
    /// Without one, the value is a word or a phrase.
    field: Option<String>,
    value: String,
    prefix: bool,
    not: bool,
}

impl Query {
    /// The one run that it is limited to, and its other clauses.
    pub fn to_specs(&self) -> (Option<String>, Vec<Vec<TermSpec>>) {
        let to_spec = |term: &Term| match &term.test {
            Test::Phrase(at) => {
                let phrase = &self.phrases[*at];
                TermSpec {
                    field: None,
                    value: phrase.typed.clone(),
                    prefix: phrase.is_prefix,
                    not: term.negated,
                }
            }
            Test::Facet(facet) => TermSpec {
                field: Some(facet.field.name().to_owned()),
                value: facet.value.trim_end_matches('\n').to_owned(),
                prefix: facet.extent == Extent::Prefix,
                not: term.negated,
            },
        };
        let own = self.clauses.iter().skip(usize::from(self.only_run.is_some()));
        let hiding = self.hides_health_checks.then(|| vec![Term::no_health_check()]);
        let clauses = own.chain(&hiding).map(|clause| clause.iter().map(to_spec).collect());
        (self.only_run.clone(), clauses.chain(self.is_void.then(Vec::new)).collect())
    }

    pub fn from_specs(clauses: &[Vec<TermSpec>]) -> Result<Self> {
        /// The runs related to one are named by many values.
        const MOST_BYTES: usize = 4 * limits::QUERY_BYTES;
        let bytes: usize = clauses.iter().flatten().map(|term| term.value.len() + 1).sum();
        ensure!(bytes <= MOST_BYTES, "the search is longer than the limit of {MOST_BYTES} bytes");
        let mut query = Self::default();
        for clause in clauses {
            if let [TermSpec { field: Some(field), value, prefix: false, not: true }] = &clause[..]
                && (field.as_str(), value.as_str()) == (Field::Is.name(), Field::HEALTH_CHECK)
            {
                query.hides_health_checks = true;
                continue;
            }
            let mut terms = Vec::new();
            for TermSpec { field, value, prefix, not } in clause {
                let extent = if *prefix { Extent::Prefix } else { Extent::Whole };
                let test = match field {
                    Some(name) => {
                        let field = Field::named(name)
                            .with_context(|| format!("there is no field `{name}`"))?;
                        Test::Facet(FacetTerm::recorded(field, value, extent))
                    }
                    None => {
                        let Some(phrase) = Phrase::new(value, extent) else { continue };
                        query.phrases.push(phrase);
                        Test::Phrase(query.phrases.len() - 1)
                    }
                };
                terms.push(Term { negated: *not, test });
            }
            query.clauses.push(terms);
        }
        Ok(query)
    }
}
