//! The list of causes: its selection, and the ways from it to runs and notes.

use anyhow::Result;

use super::cursor::Cursor;
use super::keys::Action;
use super::worker::{Reply, Request, ticket};
use crate::audit::ListedCause;
use crate::index::Search;
use crate::text::Time;

/// The state of the screen that lists causes.
#[derive(Default)]
pub struct Causes {
    pub ticket: u64,
    /// That of the list from which it was opened.
    pub search: Search,
    pub last_look: Option<Time>,
    pub found: Option<Vec<ListedCause>>,
    pub error: Option<String>,
    pub cursor: Cursor,
    pub is_stale: bool,
    is_reading: bool,
}

impl Causes {
    pub fn new(search: Search, last_look: Option<Time>) -> Self {
        Self { search, last_look, is_stale: true, ..Self::default() }
    }

    pub fn selected(&self) -> Option<&ListedCause> {
        self.found.as_ref()?.get(self.cursor.at)
    }

    pub fn is_loading(&self) -> bool {
        self.found.is_none() && self.error.is_none()
    }

    pub fn act(&mut self, action: Action) {
        if let Action::Move(motion) = action {
            self.cursor.go(motion, self.found.as_ref().map_or(0, Vec::len));
        }
    }

    pub fn requests(&mut self) -> Vec<Request> {
        if self.is_reading || !std::mem::take(&mut self.is_stale) {
            return Vec::new();
        }
        (self.ticket, self.is_reading) = (ticket(), true);
        vec![Request::Causes { ticket: self.ticket, search: self.search.clone() }]
    }

    /// The selection stays on its cause. If that was just closed, it goes on to the next.
    pub fn reply(&mut self, reply: Result<Reply>) {
        self.is_reading = false;
        match reply {
            Ok(Reply::Causes(found)) => {
                let is_still = |old: &ListedCause, new: &ListedCause| {
                    new.id == old.id && (new.open > 0 || old.open == 0)
                };
                let kept =
                    self.selected().and_then(|old| found.iter().position(|it| is_still(old, it)));
                self.cursor.at = kept.unwrap_or(self.cursor.at).min(found.len().saturating_sub(1));
                (self.found, self.error) = (Some(found), None);
            }
            Ok(_) => {}
            Err(error) => self.error = Some(format!("{error:#}")),
        }
    }
}
