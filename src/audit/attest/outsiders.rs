//! The witnesses and the timestamping authority that the settings name.

use anyhow::Result;

use super::authority::{self, Authority};
use super::witness::Witness;
use crate::chain::{Checkpoint, WitnessKey};
use crate::config::Config;

/// Those who are asked to sign the head.
#[derive(Clone, Default)]
pub struct Outsiders {
    pub(super) witnesses: Vec<Witness>,
    pub(super) authority: Option<Authority>,
}

impl Outsiders {
    /// Fails on a key, a URL or a certificate that cannot be used. Nothing is sent yet.
    pub fn of(config: &Config) -> Result<Self> {
        Ok(Self {
            witnesses: config.witness.iter().map(Witness::new).collect::<Result<_>>()?,
            authority: config.timestamps.as_ref().map(Authority::new).transpose()?,
        })
    }

    pub fn count(&self) -> usize {
        self.witnesses.len() + usize::from(self.authority.is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.witnesses.is_empty() && self.authority.is_none()
    }

    /// Those whose replies would have a name for which `is_wanted` holds.
    pub fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        Self {
            witnesses: self
                .witnesses
                .iter()
                .filter(|it| is_wanted(it.key.name()))
                .cloned()
                .collect(),
            authority: self.authority.clone().filter(|_| is_wanted(authority::NAME)),
        }
    }

    /// The keys of the witnesses that have cosigned a checkpoint.
    pub fn cosigners(&self, checkpoint: &Checkpoint) -> Vec<WitnessKey> {
        let keys = self.witnesses.iter().map(|witness| witness.key.clone());
        keys.filter(|key| matches!(key.cosigned(&checkpoint.note), Ok(Some(_)))).collect()
    }
}
