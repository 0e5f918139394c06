//! The kinds of screen, and what each of them can be asked.

use super::causes::Causes;
use super::keys::{self, Action, Screens};
use super::list::List;
use super::notes::Target;
use super::reader::Reader;
use super::run::RunScreen;
use crate::text::count;

/// One screen on the stack.
pub enum Screen {
    List(Box<List>),
    Run(Box<RunScreen>),
    Reader(Box<Reader>),
    Causes(Box<Causes>),
}

impl Screen {
    pub fn kind(&self) -> Screens {
        match self {
            Self::List(_) => keys::LIST,
            Self::Run(_) => keys::RUN,
            Self::Reader(_) => keys::READER,
            Self::Causes(_) => keys::CAUSES,
        }
    }

    pub fn ticket(&self) -> u64 {
        match self {
            Self::List(list) => list.ticket,
            Self::Run(run) => run.ticket,
            Self::Reader(reader) => reader.ticket,
            Self::Causes(causes) => causes.ticket,
        }
    }

    pub fn search_text(&self) -> &str {
        match self {
            Self::List(list) => &list.search,
            Self::Run(run) => &run.search,
            Self::Reader(reader) => &reader.search,
            Self::Causes(_) => "",
        }
    }

    pub fn search(&mut self, text: &str) {
        match self {
            _ if self.search_text() == text => {}
            Self::List(list) => list.search(text),
            Self::Run(run) => run.search(text),
            Self::Reader(reader) => reader.search(text),
            Self::Causes(_) => {}
        }
    }

    /// Whether an action is for a selection that is not known yet, but will be.
    pub fn must_wait(&self, action: Action) -> bool {
        use Action::*;
        match self {
            Self::List(list) => {
                matches!(action, Open | Causes | Pick | PickAll | Verdict(_) | Assign)
                    && list.is_loading()
            }
            Self::Causes(causes) => {
                matches!(action, Open | Move(_) | Verdict(_) | Assign) && causes.is_loading()
            }
            _ => false,
        }
    }

    /// The runs that a note would be on, and what to call them.
    pub fn target(&self) -> Option<(Target, String)> {
        Some(match self {
            Self::List(list) if !list.picked.is_empty() => (
                Target::Picked(list.picked.iter().copied().collect()),
                count(list.picked.len(), "run"),
            ),
            Self::List(list) => {
                let row = list.selected()?;
                (Target::Run(row.id.clone()), row.summary.correlation_id.clone())
            }
            Self::Run(run) => (Target::Run(run.id.clone()), run.label.clone()),
            Self::Causes(causes) => {
                let cause = causes.selected()?;
                (Target::Cause(cause.id.clone(), causes.search.clone()), count(cause.runs, "run"))
            }
            Self::Reader(_) => return None,
        })
    }
}
