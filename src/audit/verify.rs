//! Verifies a whole store: the chain, then the seals and the index against a fresh grouping.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::anchors::saved_problem;
use super::attest::check_kept;
use super::{Anchors, Verdict};
use crate::analysis::Grouped;
use crate::chain::format::Audit;
use crate::chain::{Hash, Kind, Position, Problem, Problems, Record, Seal, merkle};
use crate::config::Config;
use crate::index::{Contribution, Depth, Index, Regrouping};
use crate::store::{Location, Snapshot, Store};

/// Changes nothing: a damaged index is reported, not rebuilt.
pub fn verify_store(
    location: &Location,
    config: &Config,
    anchors: &Anchors,
    deep: bool,
) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let checked = Store::open(location)
        .map_err(Into::into)
        .and_then(|store| check(&store, config, anchors, deep, &mut verdict));
    let has_data = match checked {
        Ok(has_data) => has_data,
        Err(error) => {
            verdict.problems.add(error.downcast::<crate::store::Error>()?.into_problem()?);
            true
        }
    };
    ensure!(
        has_data || !verdict.problems.is_empty(),
        "the store in {location} has received nothing yet, so there is nothing to verify"
    );
    Ok(verdict.concluded())
}

/// Gives whether the store has ever received anything.
fn check(
    store: &Store,
    config: &Config,
    anchors: &Anchors,
    deep: bool,
    verdict: &mut Verdict,
) -> Result<bool> {
    let frozen =
        Index::freeze(store, config, if deep { Depth::Everything } else { Depth::Grouping });
    let chain = store.snapshot()?;
    let mut regrouping = Regrouping::default();
    let mut seals = Seals::default();
    let mut has_data = false;
    let extract = |record: &Record| Contribution::in_record(record, &config.correlation);
    chain.verify(&mut verdict.problems, extract, |record, sighted| {
        has_data |= matches!(record.kind(), Kind::Span | Kind::Log | Kind::LedgerRow);
        regrouping.add(record, sighted);
        seals.add(record);
    })?;
    verdict.records = chain.size()?;
    // Over a damaged chain these would only repeat the same fault in other words.
    if verdict.problems.is_empty() {
        seals.check(&regrouping, config, chain.last_erasure()?, &mut verdict.problems);
        frozen.compare(&chain, &regrouping, &mut verdict.problems)?;
    }
    check_anchors(&chain, anchors, verdict)?;
    if let Err(error) = check_kept(&chain, &anchors.outsiders, verdict) {
        verdict.problems.add(error.downcast()?);
    }
    Ok(has_data)
}

fn check_anchors(chain: &Snapshot, anchors: &Anchors, verdict: &mut Verdict) -> Result<()> {
    let head = chain.head()?;
    let size = head.checkpoint.size;
    let origin = &head.checkpoint.origin;
    verdict.origin = Some(origin.clone());
    verdict.pin(anchors, &head.lineage, super::LogAge::Current);
    let mut tree = chain.tree();
    for saved in &anchors.checkpoints {
        if saved.size > size && saved.origin == *origin {
            verdict.problems.add(saved_problem(
                saved,
                format!("the store has only {size}, so it was rolled back"),
            ));
        } else {
            let extends = merkle::subtree(0..saved.size.min(size), &mut tree)? == saved.root;
            verdict.anchor(saved, &head.lineage, extends);
        }
    }
    Ok(())
}

/// Every run's seal, replayed in the order of the chain.
#[derive(Default)]
struct Seals {
    /// By position. `None` after erasure.
    links: Vec<Option<Hash>>,
    runs: BTreeMap<String, Latest>,
    problems: Problems,
}

#[derive(Default)]
struct Latest {
    seal: Seal,
    as_of: Position,
    grouping: String,
}

impl Seals {
    fn add(&mut self, record: &Record) {
        self.links.push(record.body().map(|_| record.link));
        let Some(audit) = record.message::<Audit>(Kind::Audit) else { return };
        let latest = self.runs.entry(audit.correlation_id.clone()).or_default();
        let link = |member: Position| *self.links.get(member.0 as usize)?;
        let applied = latest
            .seal
            .apply(record.position, &audit)
            .and_then(|()| latest.seal.check_digest(&audit, link));
        self.problems.extend(applied.err());
        (latest.as_of, latest.grouping) = (Position(audit.as_of), audit.grouping);
    }

    /// A seal must name all of the run's records that it considered.
    fn check(
        self,
        regrouping: &Regrouping,
        config: &Config,
        last_erasure: Option<Position>,
        problems: &mut Problems,
    ) {
        problems.extend(self.problems.iter().cloned());
        let grouping = config.grouping_fingerprint();
        for (_, last, Grouped { parts: shares, is_joined, .. }) in regrouping.grouped() {
            let without_links = grouping.strip_suffix(Config::FOLLOWS_LINKS).filter(|_| !is_joined);
            for (id, share) in shares {
                // Other settings, a later record in the trace, or an erasure may each move members.
                let is_comparable = |latest: &&Latest| {
                    (latest.grouping == grouping || Some(latest.grouping.as_str()) == without_links)
                        && last < latest.as_of
                        && last_erasure < Some(latest.as_of)
                };
                let Some(Latest { seal, .. }) = self.runs.get(&id).filter(is_comparable) else {
                    continue;
                };
                if let Some(left_out) =
                    share.members.iter().find(|member| !seal.members.contains(member))
                {
                    problems.add(Problem::at(
                        seal.position,
                        format!("the seal of run {id} leaves out record {left_out}"),
                    ));
                }
            }
        }
    }
}
