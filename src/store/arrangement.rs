//! Decides which records of a stretch share a pack, and in what order.

use rustc_hash::FxHashMap;

use crate::chain::{Kind, Position};

/// A pack of runs ends at about this size. Larger ones compress better, and make a run dearer to read.
const RUN_PACK_BYTES: usize = 2 * 1024 * 1024;
/// Seals, sources, ledger rows and the like are read one at a time, so their packs are small.
const OTHER_PACK_BYTES: usize = 96 * 1024;
/// Each record of a pack is decoded when any is read.
const PACK_RECORDS: usize = 4_096;

/// The records that one is best compressed beside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Family {
    /// The spans and logs of one conversation, under any number that tells it from others.
    Conversation(u64),
    Kind(Kind),
}

/// What packing needs to know of a record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    pub position: Position,
    pub family: Family,
    pub bytes: usize,
}

/// Divides ascending items among packs. Families follow each other as they began, so the runs of
/// one period share packs, and a family is cut only if it is larger than a pack.
pub(super) fn arrange(items: &[Item]) -> Vec<Vec<Item>> {
    let mut places = FxHashMap::default();
    let mut families: Vec<Vec<Item>> = Vec::new();
    for &item in items {
        let place = *places.entry(item.family).or_insert(families.len());
        families.resize_with(families.len().max(place + 1), Vec::new);
        families[place].push(item);
    }
    let (conversations, others): (Vec<_>, Vec<_>) =
        families.into_iter().partition(|it| matches!(it[0].family, Family::Conversation(_)));
    let mut packs = cut(conversations, RUN_PACK_BYTES);
    packs.extend(cut(others, OTHER_PACK_BYTES));
    packs
}

fn cut(families: Vec<Vec<Item>>, most_bytes: usize) -> Vec<Vec<Item>> {
    let mut packs = Vec::new();
    let (mut open, mut open_bytes) = (Vec::new(), 0);
    for family in families {
        // The first record brings its whole family, and each later one only itself.
        let mut coming = Some((family.len(), family.iter().map(|item| item.bytes).sum()));
        for item in family {
            let (records, bytes) = coming.take().unwrap_or((1, item.bytes));
            let fits = open_bytes + bytes <= most_bytes && open.len() + records <= PACK_RECORDS;
            if !fits && !open.is_empty() {
                packs.push(std::mem::take(&mut open));
                open_bytes = 0;
            }
            open_bytes += item.bytes;
            open.push(item);
        }
    }
    packs.extend((!open.is_empty()).then_some(open));
    packs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item is its conversation, or 0 for a seal, and its size in tenths of a pack of runs.
    fn packs(items: &[(u64, usize)]) -> Vec<Vec<u64>> {
        let item = |(&(family, tenths), position): (&(u64, usize), u64)| Item {
            position: Position(position),
            family: if family == 0 {
                Family::Kind(Kind::Audit)
            } else {
                Family::Conversation(family)
            },
            bytes: tenths * (RUN_PACK_BYTES / 10),
        };
        let packs = arrange(&Vec::from_iter(items.iter().zip(0..).map(item)));
        packs.iter().map(|pack| pack.iter().map(|item| item.position.0).collect()).collect()
    }

    #[test]
    fn conversations_stay_whole_and_apart_from_other_records() {
        assert_eq!(packs(&[(7, 1), (3, 1), (0, 0), (7, 1), (3, 1)]), [vec![0, 3, 1, 4], vec![2]]);
        assert_eq!(packs(&[(7, 3), (3, 3), (7, 3), (3, 3)]), [[0, 2], [1, 3]]);
    }

    #[test]
    fn a_conversation_that_is_larger_than_a_pack_is_cut() {
        assert_eq!(packs(&[(7, 5), (7, 5), (7, 30), (7, 1)]), [vec![0, 1], vec![2], vec![3]]);
        let sizes = packs(&[(7, 0); PACK_RECORDS + 1]).into_iter().map(|pack| pack.len());
        assert_eq!(Vec::from_iter(sizes), [PACK_RECORDS, 1]);
    }
}
