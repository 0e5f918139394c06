//! Tests a query against one run's facets and texts.

use super::{Query, Term, Test};
use crate::index::content::Texts;
use crate::index::facets::{FacetSet, FoldedFacets};

impl Query {
    /// Whether any word or phrase that was asked for stands in these texts.
    pub fn is_in(&self, texts: &Texts) -> bool {
        let documents = texts.documents();
        self.wanted().any(|phrase| phrase.is_in(&documents))
    }

    fn holds(&self, passes: impl Fn(&Test) -> bool) -> bool {
        let is_hidden = self.hides_health_checks && passes(&Term::no_health_check().test);
        !self.is_void
            && !is_hidden
            && self
                .clauses
                .iter()
                .all(|clause| clause.iter().any(|term| passes(&term.test) != term.negated))
    }

    /// Whether a run matches, or `None` if that depends on a phrase which it may or may not have.
    /// `has_phrase` is asked by index into the query's phrases. Health checks are not left out.
    pub(in crate::index) fn matches_with(
        &self,
        facets: &FoldedFacets,
        has_phrase: impl Fn(usize) -> Option<bool>,
    ) -> Option<bool> {
        let passes = |term: &Term| match &term.test {
            Test::Phrase(phrase) => has_phrase(*phrase).map(|has| has != term.negated),
            Test::Facet(facet) => Some(facets.has(facet) != term.negated),
        };
        let mut matches = Some(!self.is_void);
        for clause in &self.clauses {
            if !clause.iter().any(|term| passes(term) == Some(true)) {
                if clause.iter().all(|term| passes(term).is_some()) {
                    return Some(false);
                }
                matches = None;
            }
        }
        matches
    }

    pub fn matches(&self, facets: &FacetSet, texts: &Texts) -> bool {
        let documents = if self.has_words() { texts.documents() } else { Vec::new() };
        let facets = facets.folded();
        self.holds(|test| match test {
            Test::Phrase(phrase) => self.phrases[*phrase].is_in(&documents),
            Test::Facet(facet) => facets.has(facet),
        })
    }

    /// A term is found only if it stands in both the run and its masked form. So neither a match
    /// nor its absence tells what a mask hides.
    pub fn matches_both(&self, forms: [(&FacetSet, &Texts); 2]) -> bool {
        let forms = forms.map(|(facets, texts)| (facets.folded(), texts.documents()));
        self.holds(|test| {
            forms.iter().all(|(facets, documents)| match test {
                Test::Phrase(phrase) => self.phrases[*phrase].is_in(documents),
                Test::Facet(facet) => facets.has(facet),
            })
        })
    }

    /// For what cannot be undone: punctuation and accents count, a field's case counts, and
    /// `ann@example.com` is not found in `jo.ann@example.com`.
    pub fn matches_exactly(&self, facets: &FacetSet, texts: &Texts) -> bool {
        let texts: Vec<String> = if self.has_words() {
            texts.readable().map(|text| text.to_lowercase()).collect()
        } else {
            Vec::new()
        };
        self.holds(|test| match test {
            Test::Phrase(phrase) => {
                texts.iter().any(|text| self.phrases[*phrase].stands_whole_in(text))
            }
            Test::Facet(facet) => facets.has_exactly(facet),
        })
    }

    /// The first `field:value` that it asks for and these facets have.
    pub fn matching_field(&self, facets: &FacetSet) -> Option<String> {
        let found = self.wanted_facets().find(|facet| facets.has_exactly(facet))?;
        Some(format!("{}:{}", found.field, found.value.trim_end()))
    }
}
