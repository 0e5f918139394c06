//! Finds every record that tells something of the runs to be erased.

use std::collections::BTreeSet;

use anyhow::Result;

use super::steps::Named;
use super::{Order, Plan};
use crate::analysis::TraceGroup;
use crate::audit::Hold;
use crate::audit::gather::{Gatherer, Revisions};
use crate::chain::format::LedgerImport;
use crate::chain::format::admin::Action;
use crate::chain::{Kind, Position, Problems, Record};
use crate::index::grouping_key_of;

impl Gatherer<'_> {
    /// Members, seals, released holds, and the sources that nothing else uses.
    pub(super) fn reach(
        &self,
        plan: &Plan,
        order: &Order,
        earlier: &Named,
    ) -> Result<BTreeSet<Position>> {
        let view = self.view;
        let chain = self.chain;
        let mut problems = Problems::default();
        let mut going: BTreeSet<Position> = plan.strays.iter().copied().collect();
        let mut sources: BTreeSet<Position> =
            chain.records(going.clone(), &mut problems)?.iter().map(Record::source).collect();
        // Members move when a root comes late, so the seals of earlier names summarise them too.
        let mut names: BTreeSet<String> = plan.runs.iter().cloned().collect();
        let mut facets = Vec::new();
        for id in &plan.runs {
            let gathered = self.gather(id, (None, Revisions::All), &mut problems)?;
            if order.forget {
                let latest = gathered.erasure.as_ref().map(|record| record.position);
                going.extend(earlier.get(id).into_iter().flatten().copied().chain(latest));
            }
            let mut source_ids = Default::default();
            for record in &gathered.members.records {
                going.insert(record.position);
                sources.insert(record.source());
                let key = grouping_key_of(record, chain, &self.config.correlation, &mut source_ids);
                names.extend(key.iter().filter_map(|key| key.own_id()).map(str::to_owned));
            }
            going.extend(gathered.seals.iter().map(|(record, _)| record.position));
            // Rows that it once had stay in the store when their import is withdrawn.
            for former in
                gathered.seals.iter().flat_map(|(_, audit)| Position::list(&audit.removed))
            {
                if view.run_of_row(former)? == Some(None) && !view.counts(former)? {
                    going.insert(former);
                    sources.insert(chain.record(former)?.source());
                }
            }
            let Some(number) = gathered.number else { continue };
            facets.push(view.facets(number)?);
            for group in view.trace_groups_of(number)? {
                names.extend(view.runs_of(&group)?);
                names.extend(view.linked_runs(&group)?);
                names.extend(if let TraceGroup::Trace(trace) = group {
                    Some(hex::encode(trace))
                } else {
                    None
                });
            }
        }
        problems.into_result()?;
        for &position in &going {
            names.extend(view.sealers_of_row(position)?);
        }
        for name in names {
            let seals = chain.seals(&name)?;
            if seals
                .iter()
                .flat_map(|(_, audit)| Position::list(&audit.added))
                .any(|member| going.contains(&member))
            {
                going.extend(seals.iter().map(|(record, _)| record.position));
            }
        }

        let without_sought = order.selection.redactor(&[]);
        let repeats_query = |text: &str| without_sought(text) != text;
        let tells = |hold: &Hold| {
            repeats_query(&hold.query)
                || repeats_query(&hold.reason)
                || facets.iter().any(|facets| hold.names(facets))
        };
        let holds: BTreeSet<Position> = Hold::all(chain)?
            .iter()
            .filter(|hold| hold.released && tells(hold))
            .map(|hold| hold.id)
            .collect();
        let releases = chain
            .admin(Action::Release)?
            .into_iter()
            .filter(|(_, release)| holds.contains(&Position(release.hold)));
        going.extend(releases.map(|(record, _)| record.position).chain(holds.iter().copied()));

        sources.remove(&Position::ZERO);
        for source in sources {
            if view.is_used(source, &going, chain)? {
                continue;
            }
            // What a ledger was declared to cover still bears on other runs.
            let import = chain.record(source)?.message::<LedgerImport>(Kind::LedgerImport);
            going.extend(import.is_none_or(|import| import.coverage.is_none()).then_some(source));
        }
        Ok(going)
    }
}
