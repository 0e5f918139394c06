//! The RFC 6962 tree whose leaves are the chain's links.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::Hash;

pub fn leaf(link: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(link).finalize().into()
}

pub fn parent(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// The complete subtree over the `2^level` leaves that start at `index * 2^level`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub level: u32,
    pub index: u64,
}

impl Node {
    pub fn leaves(self) -> Range<u64> {
        self.index << self.level..(self.index + 1) << self.level
    }
}

/// A source of the hashes of complete subtrees, so that the maths here does no I/O.
pub trait Nodes {
    type Error;
    fn hash(&mut self, node: Node) -> Result<Hash, Self::Error>;
}

/// The right edge of a tree: all that is needed to extend it.
#[derive(Clone, Debug, Default)]
pub struct Frontier {
    size: u64,
    /// The largest complete subtrees, from left to right.
    peaks: Vec<Hash>,
}

impl Frontier {
    pub fn load<N: Nodes>(size: u64, nodes: &mut N) -> Result<Self, N::Error> {
        Ok(Self {
            size,
            peaks: peaks(0..size).map(|node| nodes.hash(node)).collect::<Result<_, _>>()?,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Adds a link, and reports each subtree that it completes.
    pub fn push(&mut self, link: &Hash, mut completed: impl FnMut(Node, &Hash)) {
        let mut node = Node { level: 0, index: self.size };
        let mut hash = leaf(link);
        completed(node, &hash);
        while node.index % 2 == 1
            && let Some(left) = self.peaks.pop()
        {
            hash = parent(&left, &hash);
            node = Node { level: node.level + 1, index: node.index / 2 };
            completed(node, &hash);
        }
        self.peaks.push(hash);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        fold(&self.peaks)
    }
}

fn fold(peaks: &[Hash]) -> Hash {
    let root = peaks.iter().rev().copied().reduce(|right, left| parent(&left, &right));
    root.unwrap_or_else(|| Sha256::digest([]).into())
}

/// The complete subtrees that make up a range, which must itself be a subtree.
fn peaks(mut leaves: Range<u64>) -> impl Iterator<Item = Node> {
    std::iter::from_fn(move || {
        let level = (leaves.end - leaves.start).checked_ilog2()?;
        let node = Node { level, index: leaves.start >> level };
        leaves.start += 1 << level;
        Some(node)
    })
}

/// The hash of the subtree over `leaves`; for `0..n`, the root that the tree had at size `n`.
pub fn subtree<N: Nodes>(leaves: Range<u64>, nodes: &mut N) -> Result<Hash, N::Error> {
    Ok(fold(&peaks(leaves).map(|node| nodes.hash(node)).collect::<Result<Vec<_>, _>>()?))
}

/// Divides two or more leaves as RFC 6962 section 2.1 does.
fn split(leaves: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let middle = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
    (leaves.start..middle, middle..leaves.end)
}

/// The hash over `leaves` with these links, ascending by position, in place of the stored ones.
/// If it equals a signed root, all of them are proved at once.
pub fn root_with<N: Nodes>(
    leaves: Range<u64>,
    links: &[(u64, Hash)],
    nodes: &mut N,
) -> Result<Hash, N::Error> {
    match links {
        [] => subtree(leaves, nodes),
        [(_, link), ..] if leaves.end - leaves.start == 1 => Ok(leaf(link)),
        _ => {
            let (left, right) = split(&leaves);
            let (before, after) =
                links.split_at(links.partition_point(|(at, _)| *at < right.start));
            Ok(parent(&root_with(left, before, nodes)?, &root_with(right, after, nodes)?))
        }
    }
}

/// The subtrees beside the path from the root towards leaf `index`, lowest first, and the subtree
/// at which `arrived` ended the descent.
fn descend(
    size: u64,
    index: u64,
    arrived: impl Fn(&Range<u64>) -> bool,
) -> (Vec<Range<u64>>, Range<u64>) {
    let mut siblings = Vec::new();
    let mut leaves = 0..size;
    while !arrived(&leaves) {
        let (left, right) = split(&leaves);
        let (towards, beside) = if index < left.end { (left, right) } else { (right, left) };
        siblings.push(beside);
        leaves = towards;
    }
    siblings.reverse();
    (siblings, leaves)
}

fn inclusion_path(index: u64, size: u64) -> Vec<Range<u64>> {
    descend(size, index, |leaves| leaves.end - leaves.start == 1).0
}

/// RFC 6962 section 2.1.1. `index` must be less than `size`.
pub fn prove_inclusion<N: Nodes>(
    index: u64,
    size: u64,
    nodes: &mut N,
) -> Result<Vec<Hash>, N::Error> {
    inclusion_path(index, size).into_iter().map(|leaves| subtree(leaves, nodes)).collect()
}

pub fn verify_inclusion(leaf: &Hash, index: u64, size: u64, proof: &[Hash], root: &Hash) -> bool {
    if index >= size {
        return false;
    }
    let path = inclusion_path(index, size);
    let climb = |hash: Hash, (beside, sibling): (&Range<u64>, &Hash)| {
        if beside.start > index { parent(&hash, sibling) } else { parent(sibling, &hash) }
    };
    path.len() == proof.len() && path.iter().zip(proof).fold(*leaf, climb) == *root
}

/// RFC 6962 section 2.1.2. `old` must be from 1 to `new`.
pub fn prove_consistency<N: Nodes>(
    old: u64,
    new: u64,
    nodes: &mut N,
) -> Result<Vec<Hash>, N::Error> {
    let (siblings, shared) = descend(new, old - 1, |leaves| leaves.end == old);
    // If the shared subtree is the whole old tree, the verifier has its hash already.
    let shared = (shared.start > 0).then_some(shared);
    shared.into_iter().chain(siblings).map(|leaves| subtree(leaves, nodes)).collect()
}

/// Whether the tree of `new` size and root extends the tree of `old` size and root.
pub fn verify_consistency(old: (u64, &Hash), new: (u64, &Hash), mut proof: &[Hash]) -> bool {
    // Everything extends the empty tree, so saying so would prove nothing.
    if old.0 == 0 || old.0 > new.0 {
        return false;
    }
    let (siblings, shared) = descend(new.0, old.0 - 1, |leaves| leaves.end == old.0);
    let Some(&start) = (if shared.start > 0 { proof.split_off_first() } else { Some(old.1) })
    else {
        return false;
    };
    let (mut old_root, mut new_root) = (start, start);
    for (beside, sibling) in siblings.iter().zip(proof) {
        if beside.start >= old.0 {
            new_root = parent(&new_root, sibling);
        } else {
            old_root = parent(sibling, &old_root);
            new_root = parent(sibling, &new_root);
        }
    }
    siblings.len() == proof.len() && old_root == *old.1 && new_root == *new.1
}

/// The hashes of the largest subtrees that lie outside a range of leaves, from left to right. With
/// the range's links they give the root.
pub fn prove_range<N: Nodes>(
    range: &Range<u64>,
    leaves: Range<u64>,
    nodes: &mut N,
) -> Result<Vec<Hash>, N::Error> {
    if is_apart(range, &leaves) {
        return Ok(vec![subtree(leaves, nodes)?]);
    } else if range.start <= leaves.start && leaves.end <= range.end {
        return Ok(Vec::new());
    }
    let (left, right) = split(&leaves);
    Ok([prove_range(range, left, nodes)?, prove_range(range, right, nodes)?].concat())
}

/// The hash over `leaves` that such a proof leads to. `None` if it or the links run out.
pub fn root_of_range(
    range: &Range<u64>,
    leaves: Range<u64>,
    links: &mut impl Iterator<Item = Hash>,
    proof: &mut impl Iterator<Item = Hash>,
) -> Option<Hash> {
    if is_apart(range, &leaves) {
        return proof.next();
    } else if leaves.end - leaves.start == 1 {
        return Some(leaf(&links.next()?));
    }
    let (left, right) = split(&leaves);
    let left = root_of_range(range, left, links, proof)?;
    Some(parent(&left, &root_of_range(range, right, links, proof)?))
}

fn is_apart(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start.max(other.start) >= one.end.min(other.end)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::convert::Infallible;

    use super::*;

    const LARGEST: u64 = 40;

    impl Nodes for HashMap<Node, Hash> {
        type Error = Infallible;
        fn hash(&mut self, node: Node) -> Result<Hash, Infallible> {
            Ok(self[&node])
        }
    }

    fn link(position: u64) -> Hash {
        blake3::hash(&position.to_be_bytes()).into()
    }

    /// Every node of a tree, and the root at each of its sizes.
    fn tree() -> (HashMap<Node, Hash>, Vec<Hash>) {
        let (mut nodes, mut frontier) = (HashMap::new(), Frontier::default());
        let mut roots = vec![frontier.root()];
        for position in 0..LARGEST {
            frontier.push(&link(position), |node, hash| _ = nodes.insert(node, *hash));
            roots.push(frontier.root());
        }
        (nodes, roots)
    }

    fn spoilt(proof: &[Hash]) -> Vec<Vec<Hash>> {
        let flipped = (0..proof.len()).map(|at| {
            let mut proof = proof.to_vec();
            proof[at][at] ^= 1;
            proof
        });
        let shorter = proof.split_last().map(|(_, rest)| rest.to_vec());
        flipped.chain(shorter).chain([[proof, &[[0; 32]]].concat()]).collect()
    }

    #[test]
    fn every_leaf_is_proved_at_every_size_and_no_spoilt_proof_passes() {
        let (mut nodes, roots) = tree();
        for (size, root) in (0..).zip(&roots) {
            assert_eq!(Frontier::load(size, &mut nodes).unwrap().root(), *root);
            for index in 0..size {
                let passes = |proof: &[Hash]| {
                    verify_inclusion(&leaf(&link(index)), index, size, proof, root)
                };
                let proof = prove_inclusion(index, size, &mut nodes).unwrap();
                assert!(passes(&proof), "{index} of {size}");
                assert!(!spoilt(&proof).iter().any(|proof| passes(proof)), "{index} of {size}");
            }
        }
    }

    #[test]
    fn every_size_is_proved_to_extend_every_smaller_one() {
        let (mut nodes, roots) = tree();
        for (old, new) in (1..=LARGEST).flat_map(|new| (1..=new).map(move |old| (old, new))) {
            let trees = ((old, &roots[old as usize]), (new, &roots[new as usize]));
            let proof = prove_consistency(old, new, &mut nodes).unwrap();
            assert!(verify_consistency(trees.0, trees.1, &proof), "{old} to {new}");
            assert!(
                !spoilt(&proof).iter().any(|proof| verify_consistency(trees.0, trees.1, proof))
            );
        }
    }

    #[test]
    fn every_range_is_proved_with_its_own_links_alone() {
        let (mut nodes, roots) = tree();
        for size in [1, 2, 7, 16, 37] {
            for range in (0..size).flat_map(|start| (start + 1..=size).map(move |end| start..end)) {
                let proof = prove_range(&range, 0..size, &mut nodes).unwrap();
                let root = |shift| {
                    let links = &mut range.clone().map(|position| link(position + shift));
                    root_of_range(&range, 0..size, links, &mut proof.iter().copied())
                };
                assert_eq!(root(0), Some(roots[size as usize]), "{range:?} of {size}");
                assert_ne!(root(1), root(0));
            }
        }
    }

    #[test]
    fn several_links_are_proved_together() {
        let (mut nodes, roots) = tree();
        let mut links = [0, 7, 8, 36].map(|position| (position, link(position)));
        assert_eq!(root_with(0..37, &links, &mut nodes), Ok(roots[37]));
        links[2].1 = link(9);
        assert_ne!(root_with(0..37, &links, &mut nodes), Ok(roots[37]));
    }
}
