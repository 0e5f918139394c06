//! The stored part of the Merkle tree.

use std::collections::BTreeSet;
use std::convert::Infallible;

use super::engine::Row;
use super::rows::Rows;
use super::{Error, Result, Snapshot};
use crate::chain::merkle::{self, Node, Nodes};
use crate::chain::{Hash, Position, Problem};

/// Subtrees of 16 leaves and more are stored, which takes an eighth of a row for each record.
pub(super) const LOWEST_STORED_LEVEL: u32 = 4;
/// A snapshot remembers this many nodes.
const REMEMBERED_NODES: usize = 1 << 17;

/// A reader of the Merkle tree's nodes in one snapshot.
pub struct Tree<'a>(&'a Snapshot<'a>);

/// Stands in for the tree, to learn which nodes a proof needs.
#[derive(Default)]
struct Wanted(BTreeSet<(u32, u64)>);

impl Nodes for Wanted {
    type Error = Infallible;

    fn hash(&mut self, node: Node) -> Result<Hash, Infallible> {
        self.0.insert((node.level, node.index));
        Ok(Hash::default())
    }
}

impl Snapshot<'_> {
    pub fn tree(&self) -> Tree<'_> {
        Tree(self)
    }

    /// Fetches at once the nodes that [`Self::check`] will need for each of these sets of records.
    pub fn expect_proofs(&self, sets: &[Vec<Position>]) -> Result<()> {
        // With SQLite a node is as cheap to read when it is wanted.
        if self.db().postgres().is_none() {
            return Ok(());
        }
        let size = self.head()?.checkpoint.size;
        let mut wanted = Wanted::default();
        for set in sets {
            let within = set.iter().filter(|position| position.is_within(size));
            let mut leaves = Vec::from_iter(within.map(|at| (at.0, Hash::default())));
            leaves.sort_unstable();
            let Ok(_) = merkle::root_with(0..size, &leaves, &mut wanted);
        }
        let nodes = wanted.0.into_iter().map(|(level, index)| Node { level, index });
        let (stored, mut small): (Vec<_>, Vec<_>) =
            nodes.partition(|node| node.level >= LOWEST_STORED_LEVEL);
        small.sort_unstable_by_key(|node| node.leaves().start);
        let leaves = |node: &Node| Position(node.leaves().start)..Position(node.leaves().end);
        let rows = Rows::read(self.db(), small.iter().map(leaves))?;
        // What is damaged is left for the proof that needs it to report.
        let computed = small.into_iter().filter_map(|it| Some((it, small_node(it, &rows).ok()?)));
        let stored = self.stored_nodes(&stored)?;
        self.nodes.borrow_mut().extend(computed.chain(stored));
        Ok(())
    }

    /// Those of the nodes that are there and well formed.
    fn stored_nodes(&self, nodes: &[Node]) -> Result<Vec<(Node, Hash)>> {
        let sql = "SELECT level, ordinal, hash FROM tree WHERE level = ?1 AND ordinal = ?2";
        let keys = nodes.iter().map(|node| [node.level.into(), node.index.cast_signed()]);
        let read = |row: &Row| {
            let node = Node { level: row.get(0)?, index: row.get::<i64>(1)?.cast_unsigned() };
            Ok(row.get(2).ok().map(|hash| (node, hash)))
        };
        Ok(self.db().all_for_each(sql, keys, read)?.into_iter().flatten().collect())
    }

    pub(super) fn stored_node(&self, node: Node) -> Result<Hash> {
        let found = self.stored_nodes(&[node])?.pop();
        Ok(found.ok_or_else(|| problem(node, "it is missing or malformed"))?.1)
    }
}

/// A node below the stored levels, from the links under it.
fn small_node(node: Node, rows: &Rows) -> Result<Hash, Problem> {
    let mut subtree = merkle::Frontier::default();
    for leaf in node.leaves() {
        subtree.push(&rows.link(Position(leaf))?, |_, _| {});
    }
    Ok(subtree.root())
}

pub(super) fn problem(node: Node, what: &str) -> Problem {
    let leaves = node.leaves();
    Problem::new(format!("tree node over records {} to {}", leaves.start, leaves.end - 1), what)
}

impl Nodes for Tree<'_> {
    type Error = Error;

    fn hash(&mut self, node: Node) -> Result<Hash> {
        let Self(chain) = self;
        if let Some(hash) = chain.nodes.borrow().get(&node) {
            return Ok(*hash);
        }
        let hash = if node.level >= LOWEST_STORED_LEVEL {
            chain.stored_node(node)?
        } else {
            small_node(node, &Rows::at(chain.db(), node.leaves().map(Position))?)?
        };
        let mut known = chain.nodes.borrow_mut();
        if known.len() >= REMEMBERED_NODES {
            known.clear();
        }
        known.insert(node, hash);
        Ok(hash)
    }
}
