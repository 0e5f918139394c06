//! The columns of a list, of which as many are shown as fit.

use super::frame::ScreenLine;
use super::theme::TextStyle;
use crate::text::{columns, one_line};

/// One column, with a cell for each row on the screen.
pub struct Column {
    header: &'static str,
    /// Where there is not room for all, the columns with the lowest numbers are shown.
    rank: u8,
    cells: Vec<(String, TextStyle)>,
    width: usize,
    is_number: bool,
}

impl Column {
    /// It is as wide as its cells, up to `most`. If they are all empty, it is not shown.
    pub fn new(
        (header, rank, most): (&'static str, u8, usize),
        cells: impl Iterator<Item = (String, TextStyle)>,
    ) -> Self {
        let cells: Vec<_> = cells.map(|(text, style)| (one_line(&text, most), style)).collect();
        let widest = cells.iter().map(|(text, _)| columns(text)).max().unwrap_or(0);
        let width = if widest == 0 { 0 } else { widest.max(header.len()) };
        Self { header, rank, cells, width, is_number: false }
    }

    pub fn at_the_right(self) -> Self {
        Self { is_number: true, ..self }
    }

    fn put(&self, line: ScreenLine, text: &str, style: TextStyle) -> ScreenLine {
        let indent = if self.is_number { self.width.saturating_sub(columns(text)) } else { 0 };
        line.cell(&format!("{:indent$}{text}", ""), style, self.width)
    }
}

/// The columns that are shown, from left to right.
pub struct Columns(Vec<Column>);

impl Columns {
    pub fn fitting(mut all: Vec<Column>, mut room: usize) -> Self {
        let mut by_rank: Vec<&mut Column> = all.iter_mut().filter(|it| it.width > 0).collect();
        by_rank.sort_by_key(|column| column.rank);
        for column in by_rank {
            match room.checked_sub(column.width + 1) {
                Some(left) => room = left,
                None => column.width = 0,
            }
        }
        all.retain(|column| column.width > 0);
        Self(all)
    }

    pub fn header(&self, line: ScreenLine) -> ScreenLine {
        self.0.iter().fold(line, |line, column| column.put(line, column.header, TextStyle::Strong))
    }

    pub fn row(&self, line: ScreenLine, at: usize) -> ScreenLine {
        self.0.iter().fold(line, |line, it| it.put(line, &it.cells[at].0, it.cells[at].1))
    }
}
