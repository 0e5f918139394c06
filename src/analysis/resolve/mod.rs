//! The one matcher: turns attempts, events, results and ledger rows into effects.
//!
//! [`walk`] finds the attempts below each action, and [`lanes`] those that the action is for.
//! [`actions`] makes sightings of them. [`pairing`] decides which sightings are of one effect, and
//! [`ledger`] lets the systems of record have the last word.

mod actions;
mod attempt;
mod handlers;
mod lanes;
mod ledger;
mod outside;
mod pairing;
mod results;
mod retries;
mod statements;
mod target;
mod traffic;
mod walk;

use super::Members;
use super::actions::Actions;
use super::classify::{Classifier, KindSource, Nature};
use super::dialect;
use super::events::Events;
use super::layers::Layers;
use super::ledgers::Ledgers;
use super::observe::http;
use super::observe::tool_result::Report;
use super::tree::{Node, Tree};
use crate::model::Effect;
use crate::model::facts::{BlindSpot, Blindness, Effects, Remark, Seen, Sighting, Tracked};
use crate::text::Time;
use actions::ActionReader;
use pairing::Pairing;
use traffic::Traffic;

/// What a run's records show, with the systems of record that may speak of it.
pub struct Records<'r, 'a> {
    pub tree: &'r Tree<'a>,
    pub actions: &'r Actions,
    pub events: &'r Events,
    pub members: &'r Members,
    pub ledgers: &'r Ledgers,
}

/// The result of matching: a run's effects, and what could not be seen or was passed over.
pub struct Resolved {
    pub effects: Effects,
    pub blind_spots: Vec<BlindSpot>,
    /// For each action, whether it is taken to read or to write, and why.
    pub bases: Vec<String>,
    pub natures: Vec<Nature>,
    /// The spans of calls that may have written and are not counted, each with the reason.
    pub passed_over: Vec<(usize, &'static str)>,
}

pub fn resolve(run: &Records, classifier: &Classifier) -> Resolved {
    let Records { tree, actions, events, .. } = *run;
    let layers = Layers::new(tree, actions, events);
    let traffic = Traffic::new(tree, &layers, classifier.lexicon, classifier.packs());
    let models = tree.nodes.iter().filter(|node| node.role.is_model());
    let mut reader = ActionReader {
        traffic: &traffic,
        classifier,
        with_model: models.filter_map(|node| actions.owner[node.parent?]).collect(),
        passed_over: Default::default(),
        steps: Default::default(),
    };
    // Pairing takes the stronger evidence first.
    let mut sightings = recorded(run, &traffic, classifier);
    let mut bases = Vec::new();
    let mut blind_spots = dropped_events(run);
    let mut natures = Vec::new();
    let mut pairing = Pairing::default();
    for (index, action) in actions.list.iter().enumerate() {
        let read = reader.read(index, action);
        let was_turned_down =
            matches!(action.result.report, Report::Deferred | Report::Refused | Report::Errored);
        if read.nature == Nature::Unknown && !action.waits && !was_turned_down {
            let service = tree.nodes[action.anchor].origin.service.clone();
            let at = Remark { text: action.name.clone(), step: action.step.clone(), service };
            blind_spots.push(BlindSpot { cause: Blindness::UnclassifiedAction, at });
            let subject = classifier.tool(action).arguments.subject();
            let start = tree.nodes[action.anchor].span.start;
            pairing.effects.touched.extend(subject.map(|subject| (subject, start)));
        }
        for mut sighting in read.sightings {
            retries::follow_up(&mut sighting, &actions.list, classifier.lexicon);
            sightings.push(sighting);
        }
        bases.push(read.basis);
        natures.push(read.nature);
    }
    retries::share_details(&mut sightings);

    let from_actions = sightings.split_off(events.entries.len());
    sightings.into_iter().for_each(|sighting| pairing.add_from_trace(sighting));
    adopt_request_keys(&mut pairing, tree);
    from_actions.into_iter().for_each(|sighting| pairing.add_from_trace(sighting));
    let mut passed_over = reader.passed_over;
    blind_spots.extend(outside::writes(&traffic, &pairing.effects.tracked, &mut passed_over));
    let end = tree.nodes.iter().map(|node| node.span.end).max().unwrap_or_default();
    ledger::reconcile(&mut pairing, (run.members, end), run.ledgers, classifier);

    let mut effects = pairing.effects;
    for Tracked { effect, sightings: own, .. } in &mut effects.tracked {
        effect.time = Time::known(effects.sightings[own[0]].seen.moment.time);
        effect.amount = effect.amount.map(|amount| amount.padded(effect.currency.as_deref()));
    }
    effects.tracked.sort_by_key(|tracked| tracked.effect.time);
    Resolved { effects, blind_spots, bases, natures, passed_over: passed_over.0 }
}

/// The sightings that `ledger.entry` events are.
fn recorded(run: &Records, traffic: &Traffic, classifier: &Classifier) -> Vec<Sighting> {
    let Records { tree, actions, events, .. } = *run;
    let requests = tree.nearest(|at| tree.nodes[at].is_outgoing_request());
    // One action may record many entries, and its arguments are read once.
    let mut calls = rustc_hash::FxHashMap::default();
    let sighting = |(seen, entry): &(Seen, Effect)| {
        let action =
            seen.node.and_then(|node| traffic.layers.action_of(node).or(actions.owner[node]));
        let asked = action.map(|at| {
            let read = || {
                let tool = classifier.tool(&actions.list[at]);
                (actions::tool_call(at, &tool, traffic), tool.arguments.particulars())
            };
            calls.entry(at).or_insert_with(read).clone()
        });
        let (call, particulars) = asked.unzip();
        let mut effect =
            Effect { step: seen.step.clone(), service: seen.service.clone(), ..entry.clone() };
        effect.traits.particulars = particulars.unwrap_or_default();
        classifier.describe_kind(&mut effect, KindSource::Stated);
        let request = seen.node.and_then(|node| requests[node]);
        Sighting {
            effect,
            seen: seen.clone(),
            call,
            hops: seen.node.map(|node| traffic.layers.hops(tree, node)).unwrap_or_default(),
            unanswered: request.is_some_and(|at| tree.nodes[at].got_no_answer()),
            ..Sighting::default()
        }
    };
    events.entries.iter().map(sighting).collect()
}

/// Gives each recorded entry that names no idempotency key the one in its request's header. This
/// comes after the events are paired, since a service may have ignored that header.
fn adopt_request_keys(pairing: &mut Pairing, tree: &Tree) {
    let header = |at: usize| http::idempotency_key(&tree.nodes[at].span.attributes);
    for at in 0..pairing.effects.tracked.len() {
        let tracked = &pairing.effects.tracked[at];
        let mut hops = pairing.effects.origin(tracked).hops.iter().rev();
        if tracked.effect.idempotency_key.is_none()
            && let Some(key) = hops.find_map(|hop| header(hop.node))
        {
            pairing.give_key(at, key);
        }
    }
}

/// A span that lost events may have lost an entry or an approval. A model call has none of those,
/// and loses only words, unless its events are what tell of its tool calls.
fn dropped_events(run: &Records) -> Vec<BlindSpot> {
    let lossy = run.tree.nodes.iter().filter(|node| node.span.dropped_events > 0);
    let is_told_by_attributes = |node: &Node| {
        let has_messages = node.span.events.iter().any(|it| dialect::is_message_event(&it.name));
        node.role.is_model() && !has_messages && !node.span.events.is_empty()
    };
    let spots = lossy.filter(|node| !is_told_by_attributes(node)).map(|node| BlindSpot {
        cause: Blindness::DroppedEvents,
        at: node.remark(&*node.span.name),
    });
    spots.collect()
}
