//! Draws one run: the answer first, then the story, the ledger, and where there is room the step.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::frame::{self, ScreenLine};
use super::opened::OpenedRun;
use super::run::{RunScreen, Shown};
use super::theme::{self, TextStyle};
use super::{ledger_pane, pages, reader};
use crate::model::{Run, Status, Step};
use crate::present::{self, StoryLine};
use crate::text::{clip, count, duration};

/// From this width the ledger and the selected step stand beside the story.
const TWO_COLUMNS: u16 = 130;
const LABEL_WIDTH: usize = 10;
const DEEPEST_INDENT: usize = 10;
const MOST_LINES_OF_A_STEP: usize = 6;

impl RunScreen {
    pub fn status(&self) -> (String, TextStyle) {
        let Some(OpenedRun { run, .. }) = self.opened.as_deref() else {
            return (String::new(), TextStyle::Plain);
        };
        let (status, style) = theme::status(run.status, run.sealed);
        (present::period(run).map_or(status.clone(), |period| format!("{status}  {period}")), style)
    }

    pub fn view(&mut self, frame: &mut Frame, area: Rect) {
        let Some(opened) = self.opened.clone() else {
            return frame::explain(
                frame,
                area,
                self.error.as_deref().unwrap_or("Reading and verifying…"),
            );
        };
        let finding = self.evidence.and_then(|at| opened.evidence[at].0).unwrap_or(0);
        let answer = answer(&opened, finding, area.width, usize::from(area.height) / 8);
        let [top, rest] = Layout::vertical([
            Constraint::Length((answer.len() as u16).min(area.height / 2)),
            Constraint::Fill(1),
        ])
        .areas(area);
        frame::draw(frame, top, answer);
        if opened.run.steps.is_empty() {
            return;
        }

        let wanted = ledger_pane::height(&opened).min(usize::from(rest.height) / 3 + 1) as u16;
        let (story, ledger) = if area.width >= TWO_COLUMNS {
            let [story, side] = Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)])
                .spacing(2)
                .areas(rest);
            let [ledger, step] =
                Layout::vertical([Constraint::Length(wanted + 1), Constraint::Fill(1)]).areas(side);
            if let Some(at) = self.selected() {
                self.preview(frame, step, &opened, at);
            }
            (story, ledger)
        } else {
            let wanted = if rest.height < 6 || opened.run.ledger.is_empty() { 0 } else { wanted };
            Layout::vertical([Constraint::Fill(1), Constraint::Length(wanted)]).areas(rest).into()
        };
        frame::draw(
            frame,
            ledger,
            ledger_pane::screen_lines(&opened, self.selected(), ledger.width, wanted.into()),
        );
        let title = frame::rule(
            story.width,
            if self.shown == Shown::SpanTree { "Span tree" } else { "Story" },
            &self.outline.place(),
        );
        let rows = self.outline.window(story.height.saturating_sub(1));
        let spare = usize::from(story.height).saturating_sub(1 + rows.len());
        let lines = self.wrapped(&opened, &rows, story.width, spare);
        frame::draw(frame, story, [title].into_iter().chain(lines));
    }

    /// The rows of the story. Those that are cut share the `spare` lines of the screen.
    fn wrapped(
        &self,
        opened: &OpenedRun,
        rows: &[usize],
        width: u16,
        mut spare: usize,
    ) -> Vec<ScreenLine> {
        let mut heights = vec![1; rows.len()];
        for height in 2..=MOST_LINES_OF_A_STEP {
            for (at, &row) in rows.iter().enumerate() {
                if spare > 0 && self.step_lines(opened, row, width, height).len() == height {
                    (heights[at], spare) = (height, spare - 1);
                }
            }
        }
        rows.iter()
            .zip(heights)
            .flat_map(|(&row, most)| self.step_lines(opened, row, width, most))
            .collect()
    }

    fn preview(&self, frame: &mut Frame, area: Rect, opened: &OpenedRun, step: usize) {
        let document = pages::preview(opened, step, area.width, area.height);
        let title = frame::rule(area.width, "Step", "Enter shows all");
        frame::draw(
            frame,
            area,
            [title].into_iter().chain(
                document
                    .rows
                    .iter()
                    .map(|row| reader::screen_line(row, None, area.width, &self.query)),
            ),
        );
    }

    fn step_lines(
        &self,
        opened: &OpenedRun,
        row: usize,
        width: u16,
        most: usize,
    ) -> Vec<ScreenLine> {
        let StoryLine { step: at, depth, after_wait } = self.lines()[row];
        let step = &opened.run.steps[at];
        let (mark, mark_style) = match (opened.is_evidence[at], self.hits.get(at)) {
            (_, Some(true)) => ("*", TextStyle::Hit),
            (true, _) => ("!", TextStyle::Bad),
            _ => (" ", TextStyle::Plain),
        };
        let (symbol, style) = theme::step(step);
        let style =
            if opened.is_faulty[at] && style == TextStyle::Good { TextStyle::Bad } else { style };
        let symbol = if self.outline.is_folded(row) == Some(true) { "▸" } else { symbol };
        let bar_width = if width < 60 { 0 } else { usize::from(width) / 8 };
        let right = if bar_width == 0 { 0 } else { bar_width + 9 };
        let wait =
            after_wait.map(|wait| format!("(after {}) ", duration(wait))).unwrap_or_default();
        let result = present::step_result(step).map(|result| format!(" → {result}"));
        let left = ScreenLine::new(usize::from(width) - right)
            .put(mark, mark_style)
            .put(&format!("{}{symbol} ", "  ".repeat(depth.min(DEEPEST_INDENT))), style)
            .put(&wait, TextStyle::Doubtful)
            .put_marked(&present::step_title(step), style, &self.query)
            .put("  ", TextStyle::Plain);
        let text = format!("{}{}", present::step_remark(step), result.unwrap_or_default());
        let mut lines =
            left.hanging(text.trim_start(), TextStyle::Plain, &self.query, most).into_iter();
        let left = lines.next().unwrap_or_else(|| ScreenLine::new(0_u16));
        let took = step.length().map(duration).unwrap_or_default();
        let timing =
            format!(" {:>7} ", took.split_inclusive(' ').take(2).collect::<String>().trim_end());
        let screen_line = ScreenLine::new(width).join(left.skip_to(0));
        let screen_line = screen_line.put(&clip(&timing, right), TextStyle::Plain).put(
            &bar(&opened.run, step, bar_width),
            if style == TextStyle::Bad { style } else { TextStyle::Label },
        );
        let is_selected = self.outline.selected() == Some(row);
        let all =
            [screen_line].into_iter().chain(lines.map(|line| ScreenLine::new(width).join(line)));
        all.map(|line| if is_selected { line.selected() } else { line }).collect()
    }
}

/// Where the step lies within the run's time.
fn bar(run: &Run, step: &Step, width: usize) -> String {
    if width == 0 {
        return String::new();
    }
    let Some(((first, last), start)) = run.timestamps.start.zip(run.timestamps.end).zip(step.start)
    else {
        return String::new();
    };
    let column = |time: crate::text::Time| {
        (time.since(first).as_nanos() * width as u128 / (last.since(first).as_nanos() + 1))
            .min(width as u128 - 1) as usize
    };
    let from = column(start);
    let to = column(step.end.unwrap_or(start).max(start));
    format!(
        "{}{}",
        " ".repeat(from),
        if step.length().is_some() { "━".repeat(to - from + 1) } else { "╹".to_owned() }
    )
}

/// `extra` is how many lines a long text may take. The answer page has everything.
fn answer(
    OpenedRun { run, answer, .. }: &OpenedRun,
    finding: usize,
    width: u16,
    extra: usize,
) -> Vec<ScreenLine> {
    let mut screen_lines = Vec::new();
    let mut say = |label: &str, label_style, text: &str, style, most: usize| {
        let label = ScreenLine::new(width).cell(label, label_style, LABEL_WIDTH - 1);
        screen_lines.extend(label.hanging(text, style, &Default::default(), most));
    };
    if let Some(problem) = run.problems.first() {
        say(
            "UNSOUND",
            TextStyle::Bad,
            &format!("Do not rely on this run: {problem}"),
            TextStyle::Bad,
            2,
        );
    }
    if let Some(erasure) = &run.erasure {
        say("Erasure", TextStyle::Label, &present::erasure(erasure), TextStyle::Plain, 4);
    }
    if run.status != Status::Erased {
        say("Changed", TextStyle::Label, &answer.changed, TextStyle::Strong, extra / 2);
        say("Persisted", TextStyle::Label, &answer.persisted, TextStyle::Plain, extra / 2);
        let (owner, style) = answer
            .owner
            .as_deref()
            .map_or(("Nobody: no fault was found", TextStyle::Plain), |owner| {
                (owner, TextStyle::Strong)
            });
        say("Fix owner", TextStyle::Label, owner, style, 1);
        for (at, found) in run.findings.iter().enumerate().skip(finding).take((extra / 2).max(1)) {
            let label = if run.findings.len() == 1 {
                if found.doubt { "Doubt" } else { "Finding" }.to_owned()
            } else {
                format!("{} of {}", at + 1, run.findings.len())
            };
            say(
                &label,
                theme::severity(found.severity),
                &format!("{}: {}", found.rule, found.summary),
                TextStyle::Plain,
                extra + 1,
            );
        }
        if let Some(review) = present::review(run) {
            say("Review", TextStyle::Label, &review, TextStyle::Plain, 1);
        }
        if let Some(who) = present::who(run) {
            say("For", TextStyle::Label, &who, TextStyle::Plain, 1);
        }
        say(
            "Records",
            TextStyle::Label,
            &present::records(run),
            if run.verified { TextStyle::Plain } else { TextStyle::Bad },
            1,
        );
    }
    if let Some(note) = run.notes.last() {
        let label =
            if run.notes.len() == 1 { "Note".to_owned() } else { count(run.notes.len(), "note") };
        say(&label, TextStyle::Label, &present::note(note), TextStyle::Plain, extra / 2);
    }
    screen_lines
}
