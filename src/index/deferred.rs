//! Reads a run that a pass has put off for its size. The lock is held only to store what was found,
//! so other runs are indexed and sealed meanwhile.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::{Transaction, TransactionBehavior};

use super::files::Files;
use super::pass::{KnownFacts, Pass};
use super::summarise::Cause;
use super::tables::{RunNumber, Tables};
use crate::config::Config;
use crate::store::Store;

/// Gives the runs that must now be read: those which this reading has changed, and the run itself
/// if another reader or an erasure came between.
pub(super) fn read(
    run: RunNumber,
    files: &Files,
    store: &Store,
    config: &Config,
) -> Result<BTreeSet<RunNumber>> {
    let tables = Tables(&files.db);
    let view = Transaction::new_unchecked(&files.db, TransactionBehavior::Deferred)?;
    let Some(deferral) = tables.deferral(run)? else { return Ok(BTreeSet::new()) };
    let chain = store.snapshot()?;
    let last_erasure = chain.last_erasure()?;
    let cause = if deferral.is_changed { Cause::Changed } else { Cause::Stale };
    let loaded = tables.load((run, cause), tables.positions(run)?, &chain)?;
    let read = tables.read(&loaded, &chain, config)?;
    drop((view, chain));

    let mut taken = deferral.taken;
    let mut to_read = BTreeSet::new();
    // One short pass. False if it could not be made, since what was read may be out of date.
    let mut in_a_pass = |work: &mut dyn FnMut(&mut Pass) -> Result<()>| {
        let transaction = Transaction::new_unchecked(&files.db, TransactionBehavior::Immediate)?;
        let chain = store.snapshot()?;
        if tables.deferral(run)?.map(|now| now.taken) != Some(taken)
            || chain.last_erasure()? != last_erasure
        {
            return anyhow::Ok(false);
        }
        let mut pass = Pass::begin(files, &chain, config)?;
        taken = pass.generation;
        files.db.execute("UPDATE deferred SET taken = ?2 WHERE run = ?1", [run, taken])?;
        work(&mut pass)?;
        pass.summarise_all()?;
        to_read.extend(pass.deferred.take().unwrap_or_default());
        files.db.execute("UPDATE state SET generation = ?1", [taken])?;
        transaction.commit()?;
        Ok(true)
    };

    let mut is_stored = in_a_pass(&mut |pass| pass.publish(&read))?;
    if is_stored {
        let view = Transaction::new_unchecked(&files.db, TransactionBehavior::Deferred)?;
        tables.state()?;
        let mut conclusion =
            Some(tables.conclude(&read, &store.snapshot()?, &mut KnownFacts::default())?);
        drop(view);
        is_stored = in_a_pass(&mut |pass| {
            pass.restated.extend(deferral.restated.map(|position| (run, position)));
            conclusion.take().map_or(Ok(()), |conclusion| pass.store(&read, conclusion))?;
            // It stays deferred if it has changed again meanwhile.
            let sql = "DELETE FROM deferred WHERE run = ?1 AND marked = ?2";
            Ok(files.db.execute(sql, [run, deferral.marked]).map(drop)?)
        })?;
    }
    to_read.extend((!is_stored).then_some(run));
    Ok(to_read)
}
