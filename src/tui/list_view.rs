//! Draws the list of runs.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::columns::{Column, Columns};
use super::frame::{self, ScreenLine};
use super::list::List;
use super::theme::{self, TextStyle};
use super::worker::SearchResult;
use crate::audit::Listed;
use crate::index::{Hit, Sort};
use crate::model::Summary;
use crate::present;
use crate::text::{count, duration};

const NO_RUNS: &str = "No runs yet. They appear here as they arrive.\n\n\
    runproof serve receives them over OTLP, on ports 4317 and 4318.\n\
    runproof import FILE reads a trace file.\n\
    runproof demo shows a day of examples.\n\n\
    Health checks are listed only by the search is:health-check.";
const NO_MATCH: &str =
    "No run matches. Esc drops the search and the filters; ? explains the search.";

/// The rows that the selected run has at least, on a screen that is not very low.
const DETAIL_ROWS: usize = 5;
/// From this width the list has room for more of each value.
const WIDE: usize = 110;
/// What is kept for the prompt: more if it shows a match.
const PROMPT_WIDTH: [usize; 2] = [8, 36];

impl List {
    pub fn status(&self) -> String {
        let Some(found) = &self.found else { return "reading…".to_owned() };
        let of = if found.hits.len() < found.total {
            format!("{} of ", found.hits.len())
        } else {
            String::new()
        };
        let order = match self.arrivals {
            _ if self.is_changing => "searching…".to_owned(),
            _ if self.is_following() => "following".to_owned(),
            arrivals @ 1.. if self.sort == Sort::Newest => format!("{arrivals} new (g)"),
            _ => self.sort.name().to_owned(),
        };
        let doubtful = match found.histogram.doubtful {
            0 => String::new(),
            runs => format!(", {runs} doubtful"),
        };
        let order = match self.picked.len() {
            0 => order,
            picked => format!("{picked} picked"),
        };
        let new = if found.new > 0 { format!(", {} new", found.new) } else { String::new() };
        format!(
            "{of}{}, {} failed{doubtful}{new}, {order}",
            count(found.total.max(found.hits.len()), "run"),
            found.histogram.failed
        )
    }

    pub fn view(&mut self, frame: &mut Frame, area: Rect) {
        let found = match (&self.error, &self.found) {
            (Some(error), _) => return frame::explain(frame, area, error),
            (_, None) => return,
            (_, Some(found)) if found.hits.is_empty() => {
                return frame::explain(
                    frame,
                    area,
                    if found.total == 0 { NO_RUNS } else { NO_MATCH },
                );
            }
            (_, Some(found)) => found,
        };
        let from = |least: u16, rows: usize| if area.height >= least { rows } else { 0 };
        let (chart_rows, header_rows) = (from(18, 2), from(3, 1));
        let room = usize::from(area.height) - chart_rows - header_rows;
        // What few runs leave free goes to their prompts, and then to the selected one.
        let lines_each = (room.saturating_sub(2 * DETAIL_ROWS) / found.hits.len()).clamp(1, 3);
        let spare = room.saturating_sub(lines_each * found.hits.len());
        let detail_rows = from(14, spare.max(DETAIL_ROWS.max(room / 6)));
        let [chart, header, table, detail] = Layout::vertical(
            [chart_rows, header_rows, room - detail_rows, detail_rows]
                .map(|rows| Constraint::Length(rows as u16)),
        )
        .areas(area);
        let window = self.cursor.window(found.hits.len(), table.height / lines_each as u16);
        let rows: Vec<(&Hit, Option<&Listed>)> = found.hits[window.clone()]
            .iter()
            .map(|hit| (hit, self.rows.get(&hit.run).and_then(|(_, row)| row.as_ref())))
            .collect();
        let query = &found.query;
        let columns = self.columns(&rows, area.width.into(), query.has_words());

        frame::draw(frame, chart, found.histogram.screen_lines(area.width));
        let last = if query.has_words() { "MATCH" } else { "PROMPT" };
        frame::draw(
            frame,
            header,
            [columns.header(ScreenLine::new(area.width)).put(last, TextStyle::Strong)],
        );
        let lines = rows.iter().enumerate().flat_map(|(at, (_, row))| {
            let line = columns.row(ScreenLine::new(area.width), at);
            let lines_each = if line.left() < PROMPT_WIDTH[1] { 1 } else { lines_each };
            let text = match row {
                Some(Listed { snippet: Some(snippet), .. }) if query.has_words() => {
                    snippet.within(line.left() * lines_each)
                }
                Some(row) => present::headline(&row.summary),
                None => "…".to_owned(),
            };
            let is_selected = window.start + at == self.cursor.at;
            let lines = line.hanging(&text, TextStyle::Plain, query, lines_each).into_iter();
            lines.map(move |line| if is_selected { line.selected() } else { line })
        });
        frame::draw(frame, table, lines);
        if let Some(row) = self.selected() {
            frame::draw(frame, detail, details(row, found, detail));
        }
    }

    fn columns(&self, rows: &[(&Hit, Option<&Listed>)], width: usize, has_words: bool) -> Columns {
        let styled = |shape, cell: &dyn Fn(&Hit, &Summary) -> (String, TextStyle)| {
            let cells = rows.iter().map(|(hit, row)| row.map(|row| cell(hit, &row.summary)));
            Column::new(shape, cells.map(Option::unwrap_or_default))
        };
        let plain = |shape, text: &dyn Fn(&Hit, &Summary) -> String| {
            styled(shape, &|hit, summary| (text(hit, summary), TextStyle::Plain))
        };
        let mark = |hit: &Hit, _: &Summary| {
            let is_new = self.last_look.is_some_and(|look| hit.arrived > look);
            let marks = [(self.picked.contains(&hit.run), "●"), (is_new, "+"), (true, "")];
            (
                marks.iter().find(|(holds, _)| *holds).map_or("", |it| it.1).to_owned(),
                TextStyle::Hit,
            )
        };
        let findings = |_: &Hit, summary: &Summary| {
            let first = summary.findings.first();
            let style = first.map_or(TextStyle::Plain, |finding| theme::severity(finding.severity));
            (present::finding_rules(summary), style)
        };
        let is_wide = width >= WIDE;
        let (time_header, time_end) = if is_wide { ("START (UTC)", 19) } else { ("START UTC", 16) };
        let mut all = vec![
            styled(("", 0, 1), &mark),
            styled(("STATUS", 0, 12), &|_, it| theme::status(it.status, it.sealed)),
            plain((time_header, 6, 14), &|hit, _| {
                hit.start.to_seconds()["2026-".len()..time_end].to_owned()
            }),
            plain(("TOOK", 7, if width > WIDE + 20 { 8 } else { 0 }), &|hit, _| {
                duration(hit.end.since(hit.start))
            }),
            plain(("RUN", 1, (width / 6).clamp(8, 36)), &|_, it| it.correlation_id.clone()),
            styled(("FINDINGS", 2, 16.max(width / 5)), &findings),
            plain(("VERDICT", 4, 11), &|_, it| {
                present::verdict(it.verdict.as_deref(), it.open).to_owned()
            }),
            plain(("ASSIGNEE", 5, width / 10), &|_, it| it.assignee.clone().unwrap_or_default()),
        ];
        let effects = if is_wide {
            plain(("EFFECTS", 3, width / 5), &|_, it| it.changes.clone())
        } else {
            plain(("AMOUNT", 3, 14), &|_, it| it.amounts.clone()).at_the_right()
        };
        all.insert(all.len() - 2, effects);
        let kept = PROMPT_WIDTH[usize::from(has_words)].min(width / 2);
        Columns::fitting(all, width - kept)
    }
}

/// What the selected row had no room for.
fn details(Listed { summary, .. }: &Listed, found: &SearchResult, area: Rect) -> Vec<ScreenLine> {
    let start = |symbol, style| ScreenLine::new(area.width).put(symbol, style);
    let rows = usize::from(area.height);
    let findings = summary.findings.iter().take(rows).flat_map(|finding| {
        let owner = finding.owner.as_ref().map(|owner| format!(" Owner: {owner}."));
        let text = format!("{}{}", finding.summary, owner.unwrap_or_default());
        start("! ", theme::severity(finding.severity)).hanging(
            &text,
            TextStyle::Plain,
            &Default::default(),
            rows,
        )
    });
    let findings: Vec<ScreenLine> = findings.collect();
    let room = rows.saturating_sub(1 + findings.len());
    let headline = present::headline(summary);
    [frame::rule(area.width, &summary.correlation_id, &summary.changes)]
        .into_iter()
        .chain(start("» ", TextStyle::Strong).hanging(
            &headline,
            TextStyle::Plain,
            &found.query,
            room,
        ))
        .chain(findings)
        .collect()
}
