//! The one table from which keys are looked up, and the hints and the help are drawn.

use crate::model::Status;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// A movement of the selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    HalfUp,
    HalfDown,
    PageUp,
    PageDown,
    First,
    Last,
}

/// Something that a key does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Move(Motion),
    Open,
    Back,
    /// As `Back`, but it first drops the search and the filters, and never quits.
    Escape,
    Quit,
    Suspend,
    Redraw,
    Help,
    Search,

    NextHit(Direction),
    OnlyStatus(Status),
    OnlyFinding,
    OnlyOpen,
    OnlyMine,
    OnlyNew,
    Causes,
    /// Adds the selected run to those that the next note is on, or takes it out.
    Pick,
    PickAll,
    Within(Option<Duration>),
    Sort,
    Metrics,
    /// Marks a run, or compares with the one that is marked.
    Compare,
    Regroup,
    Evidence(Direction),
    SpanTree,
    Related,
    Session,
    Answer,

    Fold(Folding),
    NextStep(Direction),
    Copy,
    Page,
    Note,
    /// Asks for a verdict, and begins it with these words.
    Verdict(&'static str),
    Assign,
    Export,
}

/// Which way to go to the next match, step or piece of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// What to do with the rows under the selected one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folding {
    Fold,
    Unfold,
    Toggle,
}

/// A set of screens.
pub type Screens = u8;
pub const LIST: Screens = 1;
pub const RUN: Screens = 2;
pub const READER: Screens = 4;
pub const CAUSES: Screens = 8;
const ALL: Screens = LIST | RUN | READER | CAUSES;
/// Those on which runs can be given a verdict.
const QUEUES: Screens = LIST | RUN | CAUSES;

/// One row of the table of keys: an action, its keys, and the screens on which they work.
pub struct Binding {
    /// Separated by spaces. A hint shows the first.
    pub keys: &'static str,
    pub action: Action,
    pub screens: Screens,
    /// Empty for a key that only the help lists.
    pub hint: &'static str,
    pub help: &'static str,
}

const fn bind(
    keys: &'static str,
    action: Action,
    screens: Screens,
    hint: &'static str,
    help: &'static str,
) -> Binding {
    Binding { keys, action, screens, hint, help }
}

const fn within(minutes: u64) -> Action {
    Action::Within(Some(Duration::from_secs(minutes * 60)))
}

/// In the order of the hints, whose end is dropped where they do not fit.
#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    bind("Enter", Action::Open, LIST, "run", "Open the run"),
    bind("c", Action::Causes, LIST, "causes", "Group the runs listed by cause, with the money at stake"),
    bind("Enter", Action::Open, CAUSES, "runs", "List the runs with this cause"),
    bind("R", Action::Verdict("resolved "), CAUSES, "resolve", "Close it as resolved"),
    bind("X", Action::Verdict("false-alarm "), CAUSES, "false alarm", "Close it as a false alarm, which `check` then passes"),
    bind("Enter", Action::Open, RUN, "step", "Open the step"),
    bind("Enter Space", Action::Fold(Folding::Toggle), READER, "fold", "Fold or unfold"),
    bind("e", Action::Evidence(Direction::Forward), RUN, "evidence", "Go to a finding's evidence, or the next failure"),
    bind("E", Action::Evidence(Direction::Backward), RUN, "", "The same, backwards"),
    bind("n", Action::NextHit(Direction::Forward), RUN | READER, "next hit", "Go to the next match"),
    bind("N", Action::NextHit(Direction::Backward), RUN | READER, "", "Go to the previous match"),
    bind("/", Action::Search, LIST, "search", "Search as you type"),
    bind("f", Action::OnlyStatus(Status::Failed), LIST, "failed", "Only failed runs"),
    bind("o", Action::OnlyOpen, LIST, "open", "Only runs with an error or a doubt that no verdict has closed"),
    bind("n", Action::OnlyNew, LIST, "new", "Only what is new since you last looked"),
    bind("M", Action::OnlyMine, LIST, "mine", "Only runs that are assigned to you"),
    bind("D", Action::OnlyStatus(Status::Doubtful), LIST, "", "Only doubtful runs"),
    bind("F", Action::OnlyFinding, LIST, "finding", "Only runs with this run's finding, or with any"),
    bind("1", within(15), LIST, "", "Only the last 15 minutes"),
    bind("2", within(60), LIST, "last hour", "Only the last hour"),
    bind("3", within(24 * 60), LIST, "", "Only the last day"),
    bind("4", within(7 * 24 * 60), LIST, "", "Only the last week"),
    bind("0", Action::Within(None), LIST, "", "Any time"),
    bind("s", Action::Sort, LIST, "sort", "Sort: newest, oldest, failed first, longest"),
    bind("m", Action::Metrics, LIST, "metrics", "Rates, times and objectives of the runs listed"),
    bind("d", Action::Compare, LIST, "diff", "Mark this run; on a second, show the two side by side"),
    bind("b", Action::Regroup, READER, "group", "Group metrics by model, prompt version or service"),
    bind("t", Action::SpanTree, RUN, "spans", "Switch between the story and the raw span tree"),
    bind("s", Action::Session, RUN, "session", "Read the whole conversation, across its runs"),
    bind("r", Action::Related, RUN, "related", "List runs with the same subject, session or user"),
    bind("]", Action::NextStep(Direction::Forward), READER, "next step", "Show the next step"),
    bind("[", Action::NextStep(Direction::Backward), READER, "", "Show the previous step"),
    bind("c", Action::Note, RUN, "note", "Chain a comment on the run"),
    bind("x", Action::Export, RUN, "export", "Export the run as .zip, .html, .jsonl, .csv or .sqlite"),
    bind("R", Action::Verdict("resolved "), LIST | RUN, "resolve", "Close it as resolved"),
    bind("X", Action::Verdict("false-alarm "), LIST | RUN, "", "Close it as a false alarm, which `check` then passes"),
    bind("@", Action::Assign, QUEUES, "assign", "Assign it to somebody, or to nobody"),
    bind("v", Action::Verdict(""), QUEUES, "verdict", "Chain any verdict on it"),
    bind("Space", Action::Pick, LIST, "pick", "Pick this run; R, X, @ and v then act on all that are picked"),
    bind("*", Action::PickAll, LIST, "", "Pick all the runs listed, or none"),
    bind("y", Action::Copy, CAUSES, "copy id", "Copy the cause's id"),
    bind("a", Action::Answer, RUN, "answer", "Read the whole answer, every finding and the notes"),
    bind("y", Action::Copy, LIST, "copy id", "Copy the run's id"),
    bind("y", Action::Copy, RUN | READER, "copy", "Copy the whole value"),
    bind("p", Action::Page, RUN | READER, "pager", "Read the whole value in $PAGER"),
    bind("/", Action::Search, RUN | READER, "find", "Find text here"),
    bind("Space", Action::Fold(Folding::Toggle), RUN, "", "Fold or unfold"),
    bind("← h", Action::Fold(Folding::Fold), RUN | READER, "", "Fold, or go to the parent"),
    bind("→ l", Action::Fold(Folding::Unfold), RUN | READER, "", "Unfold"),
    bind("↑ k", Action::Move(Motion::Up), ALL, "", "Up"),
    bind("↓ j", Action::Move(Motion::Down), ALL, "", "Down"),
    bind("Ctrl-U", Action::Move(Motion::HalfUp), ALL, "", "Half a page up"),
    bind("Ctrl-D", Action::Move(Motion::HalfDown), ALL, "", "Half a page down"),
    bind("PgUp Ctrl-B", Action::Move(Motion::PageUp), ALL, "", "A page up"),
    bind("PgDn Ctrl-F", Action::Move(Motion::PageDown), ALL, "", "A page down"),
    bind("g Home", Action::Move(Motion::First), LIST, "", "To the top, and follow new runs"),
    bind("g Home", Action::Move(Motion::First), RUN | READER | CAUSES, "", "To the top"),
    bind("G End", Action::Move(Motion::Last), ALL, "", "To the bottom"),
    bind("? F1", Action::Help, ALL, "help", "This help"),
    bind("q", Action::Back, ALL, "back", "Go back; at the top, quit"),
    bind("Esc", Action::Escape, ALL, "", "Drop what is picked, then the search and filters, or go back"),
    bind("Ctrl-C", Action::Quit, ALL, "", "Quit"),
    bind("Ctrl-Z", Action::Suspend, ALL, "", "Suspend"),
    bind("Ctrl-L", Action::Redraw, ALL, "", "Draw the screen again"),
];

pub fn action(screen: Screens, key: KeyEvent) -> Option<Action> {
    let name = match key.code {
        _ if key.modifiers.contains(KeyModifiers::ALT) => return None,
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            format!("Ctrl-{}", c.to_ascii_uppercase())
        }
        KeyCode::Char(' ') => "Space".to_owned(),
        KeyCode::Char(c) => c.to_string(),
        KeyCode::Up => "↑".to_owned(),
        KeyCode::Down => "↓".to_owned(),
        KeyCode::Left => "←".to_owned(),
        KeyCode::Right => "→".to_owned(),
        KeyCode::PageUp => "PgUp".to_owned(),
        KeyCode::PageDown => "PgDn".to_owned(),
        KeyCode::Enter => "Enter".to_owned(),
        other => other.to_string(),
    };
    of_screen(screen)
        .find(|binding| binding.keys.split(' ').any(|key| key == name))
        .map(|binding| binding.action)
}

pub fn of_screen(screen: Screens) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(move |binding| binding.screens & screen != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_on_one_screen() {
        for screen in [LIST, RUN, READER, CAUSES] {
            let keys: Vec<&str> =
                of_screen(screen).flat_map(|binding| binding.keys.split(' ')).collect();
            assert_eq!(keys.iter().collect::<std::collections::BTreeSet<_>>().len(), keys.len());
        }
    }
}
