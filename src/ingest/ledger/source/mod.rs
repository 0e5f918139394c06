//! Gets the rows of a `[[ledger]]` source, as a file that is then read like any other.

pub mod command;
pub mod database;
pub mod folder;
