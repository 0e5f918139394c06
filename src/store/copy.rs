//! Copies a chain, row for row, so that its checkpoints and proofs still hold.

use super::engine::{Engine, Mode, PACKS, TABLES};
use super::{Error, Location, Result, Store};
use crate::files::private_file;

impl Store {
    /// Copies the chain as of one commit to where there is none. Writers are not held up.
    /// `before_commit` runs once nothing else is likely to fail.
    pub fn copy_to<E: From<Error>>(
        &self,
        dest: &Location,
        before_commit: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        if self.location.postgres.is_none() && dest.postgres.is_none() {
            self.copy_file(dest)?;
            return before_commit();
        }
        let copy = Engine::open_or_create(dest)?;
        let writing = copy.begin(Mode::Write)?;
        if !copy.migrate()? {
            return Err(Error::Occupied(dest.to_string()).into());
        }
        let chain = self.snapshot()?;
        for table in TABLES.into_iter().chain(chain.db().has_packs()?.then_some(PACKS)) {
            chain.db().scan(&format!("SELECT * FROM {}", table.name), |row| {
                copy.insert(table, row.0).map(|()| true)
            })?;
        }
        drop(chain);
        before_commit()?;
        Ok(writing.commit()?)
    }

    fn copy_file(&self, dest: &Location) -> Result<()> {
        let path = dest.database();
        private_file(&path).map_err(Error::io("create", &path))?;
        self.engine.execute("VACUUM INTO ?1", &[path.to_string_lossy().as_ref().into()])?;
        Ok(rusqlite::Connection::open(path)?.pragma_update(None, "journal_mode", "WAL")?)
    }
}
