//! Draws the list of causes.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::causes::Causes;
use super::columns::{Column, Columns};
use super::frame::{self, ScreenLine};
use super::theme::TextStyle;
use crate::audit::ListedCause;
use crate::model::Money;
use crate::present;
use crate::text::count;

const NO_CAUSES: &str = "None of the runs listed has failed, or is in doubt.";
/// Up to this width, a row has no room for its sentence.
const NARROW: usize = 120;
const LABEL_WIDTH: usize = 9;
/// The rows that the selected cause has at least, on a screen that is not very low.
const DETAIL_ROWS: usize = 7;

impl Causes {
    pub fn status(&self) -> String {
        let Some(found) = &self.found else { return "reading…".to_owned() };
        let open = found.iter().filter(|cause| cause.open > 0).count();
        format!("{}, {open} open", count(found.len(), "cause"))
    }

    pub fn view(&mut self, frame: &mut Frame, area: Rect) {
        let (found, selected) = match (&self.error, &self.found, self.selected()) {
            (Some(error), ..) => return frame::explain(frame, area, error),
            (_, Some(found), Some(selected)) => (found, selected),
            (_, Some(_), None) => return frame::explain(frame, area, NO_CAUSES),
            (_, None, _) => return,
        };
        let details = details(selected, area.width);
        let room = usize::from(area.height).saturating_sub(1);
        // Where there is room, each cause's sentence has a line of its own.
        let lines_each = if 2 * found.len() + DETAIL_ROWS <= room { 2 } else { 1 };
        let spare = room.saturating_sub(lines_each * found.len());
        let detail_rows = spare.max(DETAIL_ROWS.min(room / 2)) as u16;
        let [header, table, detail] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(detail_rows),
        ])
        .areas(area);
        let window = self.cursor.window(found.len(), table.height / lines_each as u16);
        let shown = &found[window.clone()];
        let columns = self.columns(shown, area.width.into(), lines_each == 2);

        let heading = columns.header(ScreenLine::new(area.width));
        let has_sentences = lines_each == 1
            && usize::from(area.width) > NARROW
            && heading.left() > "WHAT HAPPENED".len();
        frame::draw(
            frame,
            header,
            [heading.put(if has_sentences { "WHAT HAPPENED" } else { "" }, TextStyle::Strong)],
        );
        let lines = shown.iter().enumerate().flat_map(|(at, cause)| {
            let sentence = present::cause_sentence(cause);
            let first = columns.row(ScreenLine::new(area.width), at);
            let first = if has_sentences { first.put(&sentence, TextStyle::Plain) } else { first };
            let second =
                ScreenLine::new(area.width).put(&format!("  {sentence}"), TextStyle::Plain);
            let is_selected = window.start + at == self.cursor.at;
            let lines = [first, second].into_iter().take(lines_each);
            lines.map(move |line| if is_selected { line.selected() } else { line })
        });
        frame::draw(frame, table, lines);
        frame::draw(frame, detail, details);
    }

    /// `has_sentences` if each cause's sentence has a line of its own, and so takes no room here.
    fn columns(&self, shown: &[ListedCause], width: usize, has_sentences: bool) -> Columns {
        let money_width = if has_sentences && width > NARROW { width / 2 } else { width / 3 + 1 };
        let column = |shape, style, text: &dyn Fn(&ListedCause) -> String| {
            Column::new(shape, shown.iter().map(|cause| (text(cause), style)))
        };
        let rule = |cause: &ListedCause| {
            let (symbol, style) = match (cause.open, cause.doubt) {
                (0, _) => ('✓', TextStyle::Good),
                (_, true) => ('?', TextStyle::Doubtful),
                (_, false) => ('✗', TextStyle::Bad),
            };
            // Rows that all read `run-failed` would be told apart only by their errors.
            let error =
                cause.summary.split_once("”: ").filter(|_| width <= NARROW && !has_sentences);
            (format!("{symbol} {}", error.map_or(&*cause.rule, |(_, error)| error)), style)
        };
        let state = |cause: &ListedCause| {
            let is_new = |at: usize| self.last_look.is_some_and(|look| cause.arrived[at] > look);
            match present::cause_state(cause) {
                "" if is_new(0) => "new",
                "" if is_new(1) => "more",
                state => state,
            }
            .to_owned()
        };
        let (plain, strong) = (TextStyle::Plain, TextStyle::Strong);
        let all = vec![
            Column::new(("CAUSE", 0, (width / 4).max(12)), shown.iter().map(rule)),
            column(("OPEN", 3, 13), plain, &|it| format!("{}/{}", it.open, it.runs)).at_the_right(),
            column(("USERS", 7, 7), plain, &|it| it.users.to_string()).at_the_right(),
            column(("AT STAKE", 1, money_width), strong, &|it| money_within(it, money_width))
                .at_the_right(),
            column(("OWNER", 2, width / 5), plain, &|it| it.owner.clone().unwrap_or_default()),
            column(("STATE", 4, 11), TextStyle::Doubtful, &state),
            column(("ASSIGNEE", 5, 12), plain, &|it| it.assignees.join(", ")),
            column(("TREND", 6, 12), TextStyle::Label, &present::trend),
        ];
        Columns::fitting(all, width + 1)
    }
}

/// The greatest sums that fit, since a number that is cut would mislead.
fn money_within(cause: &ListedCause, width: usize) -> String {
    let (sums, all) = (&cause.at_stake, present::at_stake(cause));
    let greatest =
        |shown| format!("{} + {} more", Money::describe(&sums[..shown]), sums.len() - shown);
    let mut texts = [all.clone()].into_iter().chain((1..sums.len()).rev().map(greatest));
    texts.find(|text| text.len() <= width).unwrap_or(all)
}

fn details(cause: &ListedCause, width: u16) -> Vec<ScreenLine> {
    let assignees = cause.assignees.iter().map(|name| format!(" @{name}"));
    let title = format!("{} {}{}", cause.rule, cause.id, String::from_iter(assignees));
    let mut lines = vec![frame::rule(width, &title, &present::trend(cause))];
    let facts = [("What", present::cause_sentence(cause))]
        .into_iter()
        .chain((!cause.at_stake.is_empty()).then(|| ("At stake", present::at_stake(cause))))
        .chain(present::cause_facts(cause))
        .chain(cause.owner.clone().map(|owner| ("Fix owner", owner)))
        .chain([("As CSV", format!("runproof affected {}", cause.id))]);
    for (label, text) in facts {
        let label = ScreenLine::new(width).cell(label, TextStyle::Label, LABEL_WIDTH);
        lines.extend(label.hanging(&text, TextStyle::Plain, &Default::default(), DETAIL_ROWS));
    }
    lines
}
