//! Draws what every screen has: breadcrumbs above, and the search, the prompt and hints below.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::app::{App, Origin, Prompt};
use super::frame::{self, ScreenLine};
use super::keys::{self, Action, Direction};
use super::screen::Screen;
use super::theme::TextStyle;
use crate::text::{columns, count, one_line, visible};

const SMALLEST: (u16, u16) = (24, 6);

impl App {
    pub fn view(&mut self, frame: &mut Frame) {
        let area = frame.area();
        if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
            return frame::draw(
                frame,
                area,
                ["Too small;", "q goes back"]
                    .map(|text| ScreenLine::new(area.width).put(text, TextStyle::Plain)),
            );
        }
        let filters = self.filters(area.width);
        let entry_rows = Constraint::Length((self.prompt.is_some() || filters.is_some()).into());
        let [top, body, entry, bottom] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            entry_rows,
            Constraint::Length(1),
        ])
        .areas(area);
        match &mut self.top {
            Screen::List(list) => list.view(frame, body),
            Screen::Run(run) => run.view(frame, body),
            Screen::Reader(reader) => reader.view(frame, body),
            Screen::Causes(causes) => causes.view(frame, body),
        }
        frame::draw(frame, top, [self.breadcrumbs(area.width)]);
        match &self.prompt {
            Some(prompt) => draw_prompt(frame, entry, prompt),
            None => frame::draw(frame, entry, filters),
        }
        let message = self
            .message
            .as_ref()
            .map(|(text, style)| ScreenLine::new(area.width).put(text, *style));
        frame::draw(frame, bottom, [message.unwrap_or_else(|| self.hints(area.width))]);
    }

    fn breadcrumbs(&self, width: u16) -> ScreenLine {
        let (status, style) = match &self.top {
            Screen::List(list) => (list.status(), TextStyle::Plain),
            Screen::Run(run) => run.status(),
            Screen::Causes(causes) => (causes.status(), TextStyle::Plain),
            Screen::Reader(reader) => (reader.status(), TextStyle::Plain),
        };
        let name = |screen: &Screen| match screen {
            Screen::List(list) => match (&list.scope, self.origin) {
                (Some(scope), _) => scope.title.clone(),
                (None, Origin::Store) => "Runs".to_owned(),
                (None, Origin::Bundle) => "Bundle".to_owned(),
            },
            Screen::Causes(_) => "Causes".to_owned(),
            Screen::Run(run) => one_line(&run.label, 40),
            Screen::Reader(reader) => one_line(&reader.page.title(), 40),
        };
        let mut crumbs: Vec<String> = self.below.iter().map(name).collect();
        crumbs.insert(0, if self.is_masked { "runproof (masked)" } else { "runproof" }.to_owned());
        let own = name(&self.top);
        let way = |crumbs: &[String]| {
            crumbs.iter().map(|crumb| format!("{crumb} › ")).collect::<String>()
        };
        while !crumbs.is_empty()
            && columns(&way(&crumbs)) + columns(&own) + columns(&status) + 2 > width.into()
        {
            crumbs.remove(usize::from(crumbs.len() > 1));
        }
        let screen_line = ScreenLine::new(width)
            .put(&way(&crumbs), TextStyle::Label)
            .put(&own, TextStyle::Strong);
        let status = one_line(&status, screen_line.left().saturating_sub(2));
        screen_line.right(&status, style)
    }

    /// The search and filters in force, with how much they hide.
    fn filters(&self, width: u16) -> Option<ScreenLine> {
        let mut search =
            crate::text::non_empty(self.top.search_text()).map(|text| format!("/{text}"));
        let (filters, note) = match &self.top {
            Screen::List(list) => {
                let found = list.found.as_ref();
                if let Some(search) = &mut search
                    && found.is_some_and(|found| found.widened)
                {
                    search.push('*');
                }
                let hidden = found.map_or(0, |found| found.total.saturating_sub(found.hits.len()));
                let mistake = found.and_then(|found| found.query.mistake());
                (
                    list.filters(),
                    mistake.map_or(format!("hides {hidden}; Esc drops"), str::to_owned),
                )
            }
            Screen::Causes(_) => {
                let Some(Screen::List(list)) = self.below.last() else { return None };
                search = crate::text::non_empty(&list.search).map(|text| format!("/{text}"));
                (list.filters(), "of these runs only".to_owned())
            }
            Screen::Run(run) => (
                Vec::new(),
                format!("in {}", count(run.hits.iter().filter(|hit| **hit).count(), "step")),
            ),
            Screen::Reader(reader) => (
                Vec::new(),
                if reader.can(Action::NextHit(Direction::Forward)) { "" } else { "not here" }
                    .to_owned(),
            ),
        };
        let all = crate::text::non_empty(
            &filters.into_iter().chain(search).collect::<Vec<_>>().join("  "),
        )?;
        Some(ScreenLine::new(width).put(&all, TextStyle::Doubtful).right(&note, TextStyle::Plain))
    }

    /// The keys that work now, as many as fit. Help and the way out always do.
    fn hints(&self, width: u16) -> ScreenLine {
        let hints: Vec<(&str, &str)> = match self.prompt.as_ref().map(|prompt| prompt.purpose) {
            Some(Action::Search) => vec![("↑↓", "select"), ("Enter", "keep"), ("Esc", "cancel")],
            Some(Action::Export) => {
                vec![("Enter", "write (.zip .html .jsonl .csv .sqlite)"), ("Esc", "cancel")]
            }
            Some(_) => vec![("Enter", "chain it, for good"), ("Esc", "cancel")],
            None => {
                let working = keys::of_screen(self.top.kind())
                    .filter(|binding| !binding.hint.is_empty() && self.can(binding.action));
                let hint = |binding: &'static keys::Binding| {
                    let quits = binding.action == Action::Back && self.below.is_empty();
                    (
                        binding.keys.split(' ').next().unwrap_or_default(),
                        if quits { "quit" } else { binding.hint },
                    )
                };
                working.map(hint).collect()
            }
        };
        let (optional, always) = hints.split_at(hints.len().saturating_sub(2));
        let size = |(key, hint): &(&str, &str)| columns(key) + hint.len() + 3;
        let mut room = (usize::from(width) + 2).checked_sub(always.iter().map(size).sum());
        let fitting = optional.iter().take_while(|hint| {
            room = room.and_then(|room| room.checked_sub(size(hint)));
            room.is_some()
        });
        let put = |screen_line: ScreenLine, (key, hint): &(&str, &str)| {
            let screen_line =
                screen_line.put(key, TextStyle::Strong).put(&format!(" {hint}"), TextStyle::Label);
            let left = screen_line.left().saturating_sub(2);
            screen_line.skip_to(left)
        };
        fitting.chain(always).fold(ScreenLine::new(width), put)
    }
}

fn draw_prompt(frame: &mut Frame, area: Rect, Prompt { purpose, input, target, .. }: &Prompt) {
    let runs = target.as_ref().map(|(_, name)| one_line(name, 14)).unwrap_or_default();
    let label = &match purpose {
        Action::Note => "Note: ".to_owned(),
        Action::Verdict(_) => format!("Verdict on {runs}, then why: "),
        Action::Assign => format!("Assign {runs} to: "),
        Action::Export => "Export to: ".to_owned(),
        _ => "/".to_owned(),
    };
    let screen_line = ScreenLine::new(area.width)
        .put(&one_line(label, usize::from(area.width) / 2), TextStyle::Strong);
    let split =
        input.value().char_indices().nth(input.cursor()).map_or(input.value().len(), |(at, _)| at);
    let before = visible(&input.value()[..split]);
    let after = &input.value()[split..];
    // A long text scrolls, so that the cursor stays in view.
    let starts = before.char_indices().rev().map(|(at, _)| at);
    let start = starts
        .take(4 * screen_line.left())
        .take_while(|&at| columns(&before[at..]) + 1 < screen_line.left())
        .last()
        .unwrap_or(before.len());
    let screen_line = screen_line.put(&before[start..], TextStyle::Plain);
    frame.set_cursor_position((area.right() - (screen_line.left() as u16).max(1), area.y));
    frame::draw(frame, area, [screen_line.put(after, TextStyle::Plain)]);
}
