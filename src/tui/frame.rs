//! Lines as every screen draws them. All recorded text passes through here, and is made visible.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::theme::TextStyle;
use crate::index::Query;
use crate::text::{columns, one_line, wrap};

/// One line of the screen, which is filled from the left until its width is used up.
pub struct ScreenLine {
    spans: Vec<Span<'static>>,
    width: usize,
    left: usize,
}

impl ScreenLine {
    pub fn new(width: impl Into<usize>) -> Self {
        let width = width.into();
        Self { spans: Vec::new(), width, left: width }
    }

    /// Columns still free.
    pub fn left(&self) -> usize {
        self.left
    }

    pub fn put(mut self, text: &str, style: TextStyle) -> Self {
        let text = one_line(text, self.left);
        self.left = self.left.saturating_sub(columns(&text));
        self.spans.push(Span::styled(text, style));
        self
    }

    /// Marks the words that `query` asks for.
    pub fn put_marked(mut self, text: &str, style: TextStyle, query: &Query) -> Self {
        let text = one_line(text, self.left);
        let mut done = 0;
        for hit in query.hits(&text) {
            self = self.put(&text[done..hit.start], style).put(&text[hit.clone()], TextStyle::Hit);
            done = hit.end;
        }
        self.put(&text[done..], style)
    }

    /// Goes on with a text over at most so many lines. The later ones start under its first word.
    pub fn hanging(self, text: &str, style: TextStyle, query: &Query, most: usize) -> Vec<Self> {
        let (width, room) = (self.width, self.left);
        let text = one_line(text, room * most.max(1) * 2);
        let mut parts: Vec<String> =
            wrap(&text, room.max(1)).into_iter().map(str::to_owned).collect();
        let rest = parts.split_off(parts.len().clamp(1, most.max(1)) - 1).join(" ");
        let starts =
            [self].into_iter().chain(std::iter::repeat_with(|| Self::new(width).skip_to(room)));
        parts
            .iter()
            .chain([&rest])
            .zip(starts)
            .map(|(part, line)| line.put_marked(part, style, query))
            .collect()
    }

    /// Takes exactly `width` columns, and a space after them.
    pub fn cell(self, text: &str, style: TextStyle, width: usize) -> Self {
        let end = self.left.saturating_sub(width + 1);
        self.put(&one_line(text, width), style).skip_to(end)
    }

    /// Leaves `left` columns free.
    pub fn skip_to(mut self, left: usize) -> Self {
        self.spans.push(Span::raw(" ".repeat(self.left.saturating_sub(left))));
        self.left = self.left.min(left);
        self
    }

    /// Puts text at the right edge, if there is room.
    pub fn right(self, text: &str, style: TextStyle) -> Self {
        if columns(text) < self.left { self.skip_to(columns(text)).put(text, style) } else { self }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.left = self.left.saturating_sub(other.spans.iter().map(Span::width).sum());
        self.spans.extend(other.spans);
        self
    }

    /// A selected line is plain reverse video, which reads well in any theme.
    pub fn selected(mut self) -> Self {
        self = self.skip_to(0);
        self.spans
            .iter_mut()
            .for_each(|span| span.style = Style { fg: None, ..span.style }.reversed());
        self
    }
}

/// `── Title ──────── note`.
pub fn rule(width: u16, title: &str, note: &str) -> ScreenLine {
    let screen_line = ScreenLine::new(width)
        .put("── ", TextStyle::Label)
        .put(title, TextStyle::Strong)
        .put(" ", TextStyle::Plain);
    let note = if note.is_empty() || columns(note) + 2 > screen_line.left() {
        String::new()
    } else {
        format!(" {note}")
    };
    let dashes = "─".repeat(screen_line.left() - columns(&note));
    screen_line.put(&dashes, TextStyle::Label).put(&note, TextStyle::Plain)
}

pub fn draw(frame: &mut Frame, area: Rect, screen_lines: impl IntoIterator<Item = ScreenLine>) {
    for (row, screen_line) in area.rows().zip(screen_lines) {
        frame.render_widget(Line::from(screen_line.spans), row);
    }
}

/// Says why a screen is empty, and what to do.
pub fn explain(frame: &mut Frame, area: Rect, text: &str) {
    let lines = text.lines().flat_map(|line| wrap(line, usize::from(area.width).saturating_sub(2)));
    draw(
        frame,
        area,
        [""].into_iter().chain(lines).map(|line| {
            ScreenLine::new(area.width).put(" ", TextStyle::Plain).put(line, TextStyle::Plain)
        }),
    );
}
