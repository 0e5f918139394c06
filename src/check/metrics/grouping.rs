//! What runs are grouped by, and the groups that one run is in.

use std::collections::BTreeSet;

use crate::analysis::bounded_id;
use crate::index::{FacetSet, Field, Sampled};
use crate::model::{Run, Setup, Status};

/// The group of the runs that have no value.
pub(super) const NONE: &str = "(none)";

/// What `--by` names.
pub(super) enum Grouping<'n> {
    /// A part of a run's [`Setup`].
    Setup(&'static str),
    Field(Field),
    /// The index does not have these.
    Attribute(&'n str),
}

impl<'n> Grouping<'n> {
    pub fn named(name: &'n str) -> Self {
        use Field::*;
        let fields = [Service, Tool, User, Session, Subject, Status, Finding];
        match name {
            "model" => Self::Setup(Setup::MODEL),
            "prompt" | "prompt_version" | "prompt-version" => Self::Setup(Setup::PROMPT),
            _ => fields
                .into_iter()
                .find(|it| it.name() == name)
                .map_or(Self::Attribute(name), Self::Field),
        }
    }

    pub fn of_run(&self, run: &Run) -> BTreeSet<String> {
        match self {
            Self::Attribute(name) => groups(run.attribute(name).iter().map(String::as_str)),
            _ => self.among(&FacetSet::of_run(run), &run.setup().0),
        }
    }

    pub fn of_sampled(&self, run: &Sampled) -> BTreeSet<String> {
        self.among(&run.facets, &run.setup)
    }

    fn among(&self, facets: &FacetSet, setup: &str) -> BTreeSet<String> {
        // An unsealed run has the facet `status:running` beside its status.
        let is_status = |value: &&str| Status::ALL.iter().any(|status| status.name() == *value);
        match *self {
            Self::Setup(part) => {
                groups(Setup::parts(setup).filter(|it| it.0 == part).map(|it| it.1))
            }
            Self::Field(Field::Status) => groups(facets.values(Field::Status).filter(is_status)),
            Self::Field(field) => groups(facets.values(field)),
            Self::Attribute(_) => groups([].into_iter()),
        }
    }
}

fn groups<'v>(values: impl Iterator<Item = &'v str>) -> BTreeSet<String> {
    let groups = BTreeSet::from_iter(values.map(bounded_id));
    if groups.is_empty() { [NONE.to_owned()].into() } else { groups }
}
