//! Which rows the closing of a ledger import lists.

use std::ops::Range;

use super::Position;
use super::format::Closing;

impl Closing {
    /// Lists the rows at these positions, which may be in any order and may repeat.
    pub fn list(&mut self, mut rows: Vec<Position>) {
        rows.sort_unstable();
        rows.dedup();
        self.ranges.clear();
        let mut end = Position::ZERO;
        for range in rows.chunk_by(|&before, &row| row == before + 1) {
            self.ranges.extend([range[0].since(end), range.len() as u64]);
            end = range[range.len() - 1] + 1;
        }
    }

    /// The positions of its rows, ascending.
    pub fn rows(&self) -> impl Iterator<Item = Range<Position>> {
        self.ranges.as_chunks().0.iter().scan(0_u64, |end, &[gap, length]| {
            let start = end.checked_add(gap)?;
            *end = start.checked_add(length)?;
            Some(Position(start)..Position(*end))
        })
    }

    pub fn count(&self) -> u64 {
        self.rows().map(|range| range.end.since(range.start)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_listed_once_and_as_ranges() {
        let mut closing = Closing::default();
        closing.list(Position::list(&[9, 3, 4, 20, 5, 4, 10]).collect());
        assert_eq!(closing.ranges, [3, 3, 3, 2, 9, 1]);
        let rows = closing.rows().flat_map(Position::each).map(u64::from);
        assert_eq!((Vec::from_iter(rows), closing.count()), (vec![3, 4, 5, 9, 10, 20], 6));
    }
}
