//! The `key` and `checkpoint` commands, which print the public keys and the signed head.

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use base64::prelude::*;
use serde_json::json;

use super::Context;
use super::output::notice;
use crate::audit::{ChainOnly, Outsiders, Reply};
use crate::chain::{Checkpoint, Lineage};

/// The arguments of `key`.
#[derive(clap::Args)]
pub struct Key {
    #[command(subcommand)]
    action: Option<Action>,
}

/// The subcommands of `key`.
#[derive(clap::Subcommand)]
enum Action {
    /// Put a new key in force, signed by the old one, and destroy the old one
    Rotate,
    /// Print the key that the next rotation will put in force, for witnesses to learn beforehand
    Next,
}

impl Key {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        if let Some(Action::Rotate) = self.action {
            rotate(context)?;
        }
        let keys: Vec<String> = match self.action {
            Some(Action::Next) => vec![ChainOnly::next_key(&context.location()?)?.to_string()],
            _ => head(context)?.1.keys().map(ToString::to_string).collect(),
        };
        if context.global.json {
            return context.tell(&json!({"keys": keys}), "");
        }
        keys.iter().try_for_each(|key| context.out.line(key))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Outsiders sign the last head of the old key, and then show whether they know the new one.
fn rotate(context: &Context) -> Result<()> {
    let outsiders = Outsiders::of(&context.config()?)?;
    let anchor = || match outsiders.is_empty() {
        true => Ok(Vec::new()),
        false => anyhow::Ok(context.open_as_indexed()?.anchor(&outsiders)?.replies),
    };
    // A witness that keeps one key for each log may have only the new one by now, and refuse this
    // head. Any fault that matters shows again on the next.
    anchor()?;
    ChainOnly::rotate_key(&context.location()?)?;
    notice(
        "The last key below is now in force. Replace the copy of these that you keep elsewhere.",
    );
    let replies = anchor().context("the key was rotated, but the new head was not anchored")?;
    replies.iter().filter_map(Reply::fault).for_each(|it| notice(format_args!("warning: {it}")));
    Ok(())
}

fn head(context: &Context) -> Result<(Checkpoint, Lineage)> {
    if let Some(mut remote) = context.remote()? {
        return remote.head().map(|head| (head.checkpoint, head.lineage));
    }
    let head = ChainOnly::open(&context.location()?)?.head()?;
    Ok((head.checkpoint, head.lineage))
}

pub fn checkpoint(context: &mut Context) -> Result<ExitCode> {
    let (checkpoint, _) = head(context)?;
    let text = checkpoint.to_string();
    if context.global.json {
        let root = BASE64_STANDARD.encode(checkpoint.root);
        return context.tell(&json!({"origin": checkpoint.origin, "size": checkpoint.size, "root": root, "checkpoint": text}), "");
    }
    text.lines().try_for_each(|line| context.out.line(line))?;
    Ok(ExitCode::SUCCESS)
}
