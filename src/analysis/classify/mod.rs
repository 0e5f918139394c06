//! Says, once for each action, whether it reads or writes, and with what kind, subject and amount.
//!
//! The settings come first, then what protocols show, then packs of known APIs, then the tool's
//! definition and the lexicon. Every answer carries its basis.

pub mod api;
pub mod definitions;
mod details;
mod nature;
mod path;

pub use nature::{Nature, Shown};

use super::actions::Action;
use super::arguments::Arguments;
use super::lexicon::{Intent, Lexicon, Name, Sense, normal_kind};
use super::observe::http::Http;
use crate::config::{Config, NamedEffect};
use crate::model::Effect;
use crate::text::fits;
use api::Packs;
use definitions::Definitions;

/// The settings, words and tool definitions by which a run's actions are classified.
pub struct Classifier<'r, 'a> {
    pub config: &'r Config,
    pub lexicon: &'r Lexicon,
    pub definitions: Definitions<'r, 'a>,
}

/// What is known of an action before its traffic is looked at.
pub struct Tool<'r> {
    pub action: &'r Action,
    pub arguments: Arguments<'r>,
    pub name: &'r Name,
    pub setting: Option<&'r NamedEffect>,
}

/// How an effect's kind is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KindSource {
    /// A setting, a pack, an event or a ledger row says it.
    Stated,
    /// It was read from a name.
    Guessed,
}

/// Where an action's effect was sent.
#[derive(Clone, Copy, Default)]
pub struct Destination<'r> {
    /// The names of its routes, queues and tables, the outermost first.
    pub names: &'r [Name],
    /// The innermost HTTP request that carried it.
    pub http: Option<&'r Http>,
}

impl<'r> Classifier<'r, '_> {
    pub fn packs(&self) -> Packs<'r> {
        Packs(&self.config.api)
    }

    pub fn tool(&self, action: &'r Action) -> Tool<'r> {
        let arguments = Arguments::new(&action.params, self.lexicon);
        let settings = &self.config.effects;
        let name = action.name.to_lowercase();
        let by_pattern = || settings.iter().find(|named| fits(&named.action.to_lowercase(), &name));
        Tool {
            action,
            arguments,
            name: &action.words,
            setting: settings.iter().find(|named| named.action == action.name).or_else(by_pattern),
        }
    }

    /// The effect that a writing action asks for, in no state yet.
    pub fn effect(&self, tool: &Tool, destination: Destination) -> Effect {
        let Tool { action, arguments, name, setting, .. } = tool;
        let guess = guessed_kind(name, destination);
        let pack = (destination.http.and_then(|http| self.packs().by_host(http)))
            .or_else(|| self.packs().by_content(action, destination.http, &guess));
        let stated = setting.and_then(|named| named.kind.as_deref()).map(normal_kind);
        let kind = stated.clone().or_else(|| pack?.kind()).unwrap_or(guess);
        let mut effect = match setting.filter(|named| named.has_paths()) {
            Some(named) => details::stated(action, arguments, named),
            None => details::picked(action, arguments, (&kind, pack), self.lexicon),
        };
        let has_amount = effect.amount.or(effect.traits.bare_amount).is_some();
        let only_sets = name.intent().is_some_and(|intent| {
            matches!(intent, Intent::Overwrites | Intent::Deletes)
                || (intent == Intent::Reverses && !has_amount)
        });
        let is_idempotent =
            self.definitions.hints(&action.name, &action.nodes).idempotent == Some(true);
        effect.traits.harmless_twice = stated.is_none() && (only_sets || is_idempotent);
        effect.handover =
            setting.is_some_and(|named| named.handover) || nature::passes_to_person(name);
        effect.kind = kind;
        effect.ledger = setting.and_then(|named| named.ledger.clone()).or(effect.ledger);
        let source = if stated.is_some() { KindSource::Stated } else { KindSource::Guessed };
        self.describe_kind(&mut effect, source);
        effect
    }

    /// Sets the traits that follow from an effect's kind.
    pub fn describe_kind(&self, effect: &mut Effect, source: KindSource) {
        const REFUNDABLE: [&str; 3] = ["charge", "payment", "purchase"];
        let is_stated = source == KindSource::Stated;
        let kind = self.lexicon.name(&effect.kind);
        let traits = &mut effect.traits;
        // A change to a booking is not a booking.
        traits.moves_value = kind.known_kind().is_some() && (is_stated || kind.words().len() == 1);
        traits.is_kind_stated = is_stated;
        traits.is_reversal =
            kind.has(Sense::Reversals) || kind.has(Sense::Releases) || kind.is_reversal();
        traits.is_refundable = REFUNDABLE.contains(&effect.kind.as_str());
        let is_named = |named: &NamedEffect| {
            named.handover && named.kind.as_deref().map(normal_kind).as_ref() == Some(&effect.kind)
        };
        // A ticket with a price is for a flight, not for a colleague.
        let is_new_matter = is_stated || kind.ends_with(Sense::Handovers);
        effect.handover |= (effect.amount.is_none() && kind.has(Sense::Handovers) && is_new_matter)
            || self.config.effects.iter().any(is_named);
    }
}

/// A word for what is made. A route such as `/v1/entries` says less than a tool named for a refund.
pub fn guessed_kind(tool: &Name, destination: Destination) -> String {
    let destinations = destination.names;
    if nature::passes_to_person(tool) {
        return "handover".to_owned();
    }
    let undoes = destinations.first().is_some_and(Name::is_reversal) && tool.known_kind().is_none();
    let own = if tool.intent().is_some_and(|intent| intent != Intent::Reads) {
        tool.kind()
    } else {
        None
    };
    let adds = matches!(tool.intent(), None | Some(Intent::Adds | Intent::Reads));
    let known =
        |name: &Name| if name.is_reversal() { None } else { name.known_kind().map(str::to_owned) };
    let by_tool = || if tool.only_reads() { None } else { known(tool) };
    let route = if destination.http.is_some() { destinations.first() } else { None };
    let familiar =
        route.and_then(known).or_else(by_tool).or_else(|| destinations.iter().find_map(known));
    (undoes.then(|| "cancellation".to_owned()))
        .or(if adds && !tool.is_notice() { familiar } else { None })
        .or(own)
        .or_else(|| destinations.iter().find_map(Name::kind))
        .or_else(|| tool.kind())
        .unwrap_or_else(|| "write".to_owned())
}
