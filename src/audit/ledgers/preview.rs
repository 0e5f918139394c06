//! Tries a ledger against the store's runs, and stores nothing.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::imports::Period;
use super::row::Row;
use crate::analysis::ledgers::{Ledgers, kinds};
use crate::analysis::{Members, Reading};
use crate::audit::{AuditLog, Mistake};
use crate::chain::format::LedgerRow;
use crate::chain::{Draft, Kind, Position, Problems, hash};
use crate::config::Config;
use crate::index::{RunNumber, View};
use crate::ingest::ledger::{Format, Ledger};
use crate::mask::Masker;
use crate::model::{Amount, Effect, minor_digits};
use crate::store::Snapshot;
use crate::text::{Time, count};

/// The rows that a preview shows of those that would match, and again of the others.
const MOST_SHOWN: usize = 10;
/// The rows that are read together with their runs. Any more that find a run count as matched.
const MOST_TRIED: usize = 20_000;
/// Enough rows to tell that a file counts cents.
const MOST_COMPARED: usize = 200;

/// How a file would be read and matched.
#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub ledger: String,
    pub format: Format,
    pub rows: u64,
    pub kinds: BTreeMap<String, u64>,
    pub oldest: Option<Time>,
    pub newest: Option<Time>,
    pub complete: Option<Period>,
    /// The rows that would be of some run's effects, and the others.
    pub matched: u64,
    pub unmatched: u64,
    /// The first of each. Those that disagree with their traces come first.
    pub examples: Vec<Match>,
    /// How many runs have an effect that it is declared complete for, and would get no row.
    pub runs_without_row: u64,
    pub notices: Vec<String>,
}

/// A row, and the run that it would go to.
#[derive(Serialize, Deserialize)]
pub struct Match {
    pub row: Row,
    pub run: Option<String>,
    /// What the trace says, if that is something else.
    pub traced: Option<String>,
}

impl Preview {
    pub(super) fn of(
        mut ledger: Ledger,
        log: Option<&mut AuditLog>,
        config: &Config,
    ) -> Result<Self> {
        let (oldest, newest) = ledger.times().unzip();
        let mut preview = Self {
            ledger: ledger.name.clone(),
            format: ledger.format.clone(),
            rows: ledger.count(),
            kinds: ledger.kind_counts().map(|(kind, rows)| (kind.to_owned(), rows)).collect(),
            oldest,
            newest,
            complete: ledger.coverage.clone().map(Period::from),
            matched: 0,
            unmatched: ledger.count(),
            examples: Vec::new(),
            runs_without_row: 0,
            notices: ledger.notices.clone(),
        };
        let Some(log) = log else {
            for row in ledger.rows(&Masker::for_ingest(config)?)?.take(MOST_SHOWN) {
                let [_, row] = row?;
                preview.examples.push(Match { row: row.into(), run: None, traced: None });
            }
            return Ok(preview);
        };
        let masker =
            if log.is_read_only()? { Masker::for_ingest(config)? } else { log.ingest_mask()? };
        log.check_unit(&mut ledger, &masker)?;
        preview.try_rows(
            &mut ledger,
            &masker,
            (&log.index.view()?, &log.store.snapshot()?),
            config,
        )?;
        Ok(preview)
    }

    fn try_rows(
        &mut self,
        ledger: &mut Ledger,
        masker: &Masker,
        (view, chain): (&View, &Snapshot),
        config: &Config,
    ) -> Result<()> {
        let mut awaiting = ledger
            .coverage
            .as_ref()
            .map(|it| view.runs_awaiting(it))
            .transpose()?
            .unwrap_or_default();
        let mut by_run: BTreeMap<RunNumber, Vec<LedgerRow>> = BTreeMap::new();
        let (mut tried, mut others) = (0, Vec::new());
        let mut keep_other = |row: LedgerRow| {
            if others.len() < MOST_SHOWN {
                others.push(Match { row: row.into(), run: None, traced: None });
            }
        };
        for row in ledger.rows(masker)? {
            let [_, row] = row?;
            match run_of(&row, view, chain)? {
                Some(run) if tried < MOST_TRIED => {
                    tried += 1;
                    by_run.entry(run).or_default().push(row);
                }
                Some(run) => {
                    self.matched += 1;
                    awaiting.remove(&run);
                }
                None => keep_other(row),
            }
        }
        let ledgers = Ledgers { holdings: view.holdings()?, ..Ledgers::default() };
        for (run, rows) in by_run {
            let mut members = traced_members(run, view, chain)?;
            let positions = || Position::each(Position(u64::MAX / 2)..Position::MAX);
            let record = |(row, position)| {
                Draft::of(Kind::LedgerRow, row).place(
                    position,
                    hash::NO_LINK,
                    Time::now(),
                    Position::ZERO,
                )
            };
            members.records.extend(rows.iter().zip(positions()).map(record));
            let reading = Reading::new(&members, &ledgers, config);
            let paired = BTreeMap::from_iter(reading.paired_rows());
            for (row, position) in rows.into_iter().zip(positions()) {
                let Some(traced) = paired.get(&position) else {
                    keep_other(row);
                    continue;
                };
                self.matched += 1;
                awaiting.remove(&run);
                let traced = difference(*traced, &Effect::of_row(&row));
                self.examples.push(Match {
                    row: row.into(),
                    run: Some(members.id.clone()),
                    traced,
                });
            }
        }
        self.examples.sort_by_key(|example| example.traced.is_none());
        self.examples.truncate(MOST_SHOWN);
        self.examples.extend(others);
        self.unmatched -= self.matched;
        self.runs_without_row = awaiting.len() as u64;
        Ok(())
    }
}

/// What the trace says of a row's effect, unless that is what the row says.
fn difference(traced: Option<&Effect>, row: &Effect) -> Option<String> {
    let Some(traced) = traced else { return Some("nothing".to_owned()) };
    let sizes = traced.sizes();
    let has_other_amount =
        row.amount.is_some_and(|it| !sizes.is_empty() && !sizes.contains(&it.size()));
    let said = [
        (traced.state != row.state).then(|| traced.state.to_string()),
        traced.money().filter(|_| has_other_amount),
    ];
    crate::text::non_empty(&Vec::from_iter(said.into_iter().flatten()).join(", "))
}

fn run_of(row: &LedgerRow, view: &View, chain: &Snapshot) -> Result<Option<RunNumber>> {
    view.run_for(&[(Position::MAX, row.clone())], chain)
}

/// A run's records without any ledger's.
fn traced_members(run: RunNumber, view: &View, chain: &Snapshot) -> Result<Members> {
    let mut members = view.positions(run)?.load(chain, &mut Problems::default())?;
    members.records.retain(|record| record.kind() != Kind::LedgerRow);
    Ok(members)
}

impl AuditLog {
    /// Fails if every amount that can be compared with a trace's is that in cents. One refund of a
    /// hundred times too much looks the same, so the user must say which it is.
    pub(super) fn check_unit(&mut self, ledger: &mut Ledger, masker: &Masker) -> Result<()> {
        if !ledger.may_count_cents() {
            return Ok(());
        }
        self.await_index()?;
        let (view, chain) = (self.index.view()?, self.store.snapshot()?);
        let mut in_cents = Vec::new();
        let has_effects = view.has_effects_between(Time(0), Time(u64::MAX))?;
        let mut agrees = false;
        for row in ledger.rows(masker)?.take_while(|_| has_effects) {
            let [_, row] = row?;
            let entry = Effect::of_row(&row);
            let Some(size) =
                entry.amount.map(Amount::size).filter(|size| *size != Amount::default())
            else {
                continue;
            };
            let Some(run) = run_of(&row, &view, &chain)? else { continue };
            let members = traced_members(run, &view, &chain)?;
            let mut effects = Reading::new(&members, &Ledgers::default(), &self.config).effects();
            effects.retain(|effect| {
                kinds::resemble(&row.kind, &effect.kind)
                    || (effect.id.is_some() && effect.id == entry.id)
            });
            let whole = |effect: &Effect| {
                size.shifted(
                    minor_digits(entry.currency.as_deref().or(effect.currency.as_deref())).max(2),
                )
            };
            if effects.iter().any(|effect| effect.sizes().contains(&size)) {
                agrees = true;
                break;
            }
            let same = effects.iter().find(|effect| effect.sizes().contains(&whole(effect)));
            in_cents.extend(same.map(|effect| {
                format!("it has {size} where run {} has a {}", members.id, effect.describe())
            }));
            if in_cents.len() >= MOST_COMPARED {
                break;
            }
        }
        ledger.format.is_unit_known = agrees;
        ensure!(
            agrees || in_cents.is_empty(),
            Mistake::new(format!(
                "its amounts seem to count cents: {}, and of {} that can be compared, none agrees. \
                 Give --minor-units if they do, or --minor-units=false if that much was really moved",
                in_cents[0],
                count(in_cents.len(), "row")
            ))
        );
        Ok(())
    }
}
