//! Takes one run's records through the stages, and assembles what is shown of it.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::approvals::Approvals;
use super::arguments::Arguments;
use super::classify::Classifier;
use super::classify::definitions::Definitions;
use super::dialect::{self, Field};
use super::dialogue::DialogueReader;
use super::events::Events;
use super::findings::{self, Case, Context};
use super::ledgers::Ledgers;
use super::lexicon::Lexicon;
use super::observe::Call;
use super::particulars::Particulars;
use super::steps::Detail;
use super::{
    Claimed, Members, actions, bounded_id, calls, conversation, facts, resolve, review, simulation,
    steps, tree,
};
use crate::chain::{Kind, Position};
use crate::config::Config;
use crate::model::facts::{Carried, CarriedPart, Confirmation, Facts, Tracked};
use crate::model::{
    Action, Approval, Effect, Evidence, Facets, Finding, Net, PROMPT_VERSIONS, PassedOver, Run,
    Setup, Severity, Status, Step, Summary, Timestamps,
};
use crate::text::{Time, json};

/// All that can be understood of a run from its own records.
pub struct Reading<'a> {
    members: &'a Members,
    config: &'a Config,
    lexicon: Lexicon,
    tree: tree::Tree<'a>,
    log_steps: Vec<String>,
    calls: Vec<calls::ModelCall>,
    conversation: conversation::Conversation,
    actions: actions::Actions,
    /// For each action, whether it is taken to read or to write, and why.
    bases: Vec<String>,
    /// The spans of calls that may have written and are not counted, each with the reason.
    passed_over: Vec<(usize, &'static str)>,
    facts: Facts,
}

impl<'a> Reading<'a> {
    pub fn new(members: &'a Members, ledgers: &Ledgers, config: &'a Config) -> Self {
        let lexicon = Lexicon::new(&config.lexicon);
        let tree = tree::Tree::new(members);
        let log_steps = steps::log_ids(&tree);
        let calls = calls::ModelCall::all(&tree);
        let conversation = conversation::Conversation::new(&tree, &calls);
        let actions = actions::Actions::new(&tree, &calls, &lexicon);
        let events = Events::new(&tree, &log_steps);
        let classifier =
            Classifier { config, lexicon: &lexicon, definitions: Definitions::new(&tree) };
        let records =
            resolve::Records { tree: &tree, actions: &actions, events: &events, members, ledgers };
        let resolve::Resolved { effects, blind_spots, bases, natures, passed_over } =
            resolve::resolve(&records, &classifier);
        let mut authority = events.authority;
        Approvals {
            tree: &tree,
            calls: &calls,
            actions: &actions,
            natures: &natures,
            lexicon: &lexicon,
        }
        .complete(&mut authority);
        let dialogue = DialogueReader {
            tree: &tree,
            calls: conversation::own_calls(&tree, &calls),
            conversation: &conversation,
            actions: &actions,
            natures: &natures,
            effects: &effects,
            authority: &authority,
            classifier: &classifier,
        };
        let dialogue = dialogue.read();
        let facts = facts::gather(facts::Stages {
            run: &members.id,
            tree: &tree,
            calls: &calls,
            actions: &actions,
            dialogue,
            authority,
            effects,
            blind_spots,
        });
        Self {
            members,
            config,
            lexicon,
            tree,
            log_steps,
            calls,
            conversation,
            actions,
            bases,
            passed_over,
            facts,
        }
    }

    pub fn effects(&self) -> Vec<Effect> {
        self.facts.effects.tracked.iter().map(|tracked| tracked.effect.clone()).collect()
    }

    pub fn claims(&self) -> Vec<Claimed> {
        Claimed::all(&self.facts)
    }

    /// The effects for which it matters whether a ledger is complete: those that only the trace
    /// has, and those that only a ledger has.
    pub fn unpaired_effects(&self) -> impl Iterator<Item = &Effect> {
        let effects = &self.facts.effects;
        let is_unpaired = |it: &&Tracked| {
            it.awaits_a_row() || effects.origin(it).effect.evidence == Evidence::Ledger
        };
        effects.tracked.iter().filter(is_unpaired).map(|tracked| &tracked.effect)
    }

    /// For each ledger row that is of one of its effects, by position, what the trace said of that.
    pub fn paired_rows(&self) -> impl Iterator<Item = (Position, Option<&Effect>)> {
        let effects = &self.facts.effects;
        effects.tracked.iter().flat_map(|tracked| {
            let seen = tracked.sightings.iter().map(|&at| &effects.sightings[at]);
            let rows = seen.filter(|it| it.effect.evidence == Evidence::Ledger);
            rows.filter_map(|row| Some((row.seen.record?, tracked.traced.as_ref())))
        })
    }

    /// The positions of its ledger rows that are of none of its effects.
    pub fn stray_rows(&self) -> BTreeSet<Position> {
        let rows = self.facts.effects.strays.iter().flat_map(|stray| &stray.rows);
        rows.filter_map(|row| row.seen.record).collect()
    }

    /// One part of what it hands on to its session's later runs. `None` if it has nothing of it.
    pub fn carried(&self, part: CarriedPart) -> Option<Carried> {
        self.facts.carried(part)
    }

    /// The ids of the sessions that it is a turn of.
    pub fn sessions(&self) -> BTreeSet<String> {
        let nodes = self.tree.nodes.iter();
        nodes.filter_map(|node| dialect::facet(node, Field::Session)).collect()
    }

    /// Names the trial of a scenario that the run is of. Its effects are unrelated to any outside it.
    pub fn trial(&self) -> Option<&str> {
        simulation::trial(&self.tree)
    }

    pub fn is_complete(&self) -> bool {
        self.tree.is_complete()
    }

    fn steps(&self, detail: Detail) -> (Vec<Step>, Vec<Map<String, Value>>) {
        steps::build(&steps::Parts {
            tree: &self.tree,
            log_steps: &self.log_steps,
            calls: &self.calls,
            conversation: &self.conversation,
            actions: &self.actions,
            facts: &self.facts,
            detail,
        })
    }

    /// The run's outline with bare steps, which is enough to list and to measure it.
    pub fn skeleton(&self, context: &Context) -> Run {
        Run { steps: self.steps(Detail::Bare).0, ..self.outline(context) }
    }

    /// The run with its steps.
    pub fn run(&self, context: &Context) -> Run {
        let (steps, resources) = self.steps(Detail::Full);
        let mut run =
            Run { steps, resources, passed_over: self.passed_over(), ..self.outline(context) };
        let retries: rustc_hash::FxHashMap<_, _> =
            run.steps.iter().filter_map(|step| Some((&step.id, step.retry_of.as_ref()?))).collect();
        for (shown, action) in run.actions.iter_mut().zip(&self.actions.list) {
            shown.params = action.params.clone();
            shown.response =
                action.response.as_ref().map(|response| json::plain(response).into_owned());
            shown.retry_of = retries.get(&action.step).map(|&earlier| earlier.clone());
        }
        run
    }

    /// The line of a list, for the run's outline.
    pub fn summary(&self, outline: &Run) -> Summary {
        outline.summary(
            self.tree
                .nodes
                .iter()
                .find(|node| !node.is_missing())
                .map_or("", |node| &node.span.name),
        )
    }

    /// The run without its steps and its actions' content, which cost far more than the rest.
    pub fn outline(&self, context: &Context) -> Run {
        let tree = &self.tree;
        let case = Case::new(&self.facts, context, self.config.findings.duplicate_window.0);
        let mut ledger = self.effects();
        for effect in &mut ledger {
            effect.repeated_in = findings::later_runs(effect, &case);
        }
        let [input_tokens, output_tokens] = [Field::InputTokens, Field::OutputTokens]
            .map(|field| calls::total_tokens(tree, &self.calls, field));
        let count = |kind| {
            self.members.records.iter().filter(|record| record.kind() == kind).count() as u64
        };
        let action = |(at, action): (usize, &actions::Action)| Action {
            name: action.name.clone(),
            params: Value::Null,
            result: action.outcome,
            response: None,
            step: action.step.clone(),
            retry_of: None,
            basis: self.bases[at].clone(),
            waits: action.waits,
            confirmed: self.facts.dialogue.confirmations[at].map(
                |confirmation| match confirmation {
                    Confirmation::Given => true,
                    Confirmation::Unasked => context.earlier.has_runs,
                    Confirmation::Lacking => false,
                },
            ),
        };
        let facets = self.facets(&ledger);
        let findings = findings::all(&case, || {
            Particulars::of(&self.members.id, &facets, &self.actions, &self.conversation)
        });
        let mut run = Run {
            correlation_id: self.members.id.clone(),
            status: self.status(&findings),
            sealed: context.sealed,
            timestamps: self.timestamps(),
            prompt: self.conversation.prompts.first().map(|said| said.text.clone()),
            prompt_hash: self.conversation.prompt_hash.clone(),
            reply: self.conversation.replies.last().map(|said| said.text.clone()),
            llm_model: self.conversation.model.clone(),
            // Tokens without calls show that the calls were not traced, not that there were none.
            llm_calls: Some(self.calls.len() as u64)
                .filter(|&calls| calls > 0 || input_tokens.is_none()),
            input_tokens,
            output_tokens,
            spans: count(Kind::Span),
            logs: count(Kind::Log),
            approvals: approvals(&case, &facets),
            facets,
            actions: self.actions.list.iter().enumerate().map(action).collect(),
            net: Net::of(ledger.iter().map(|effect| (effect, effect.state))),
            ledger,
            findings,
            ..Run::default()
        };
        review::apply(&self.members.records, &mut run);
        run
    }

    /// What [`Run::setup`] gives, without the cost of the run's steps.
    pub fn setup(&self) -> Setup {
        let nodes = &self.tree.nodes;
        let mut origins: Vec<_> = nodes.iter().map(|node| &node.origin).collect();
        origins.dedup_by(|a, b| std::rc::Rc::ptr_eq(a, b));
        let resources = || origins.iter().map(|origin| &origin.resource.attributes);
        let versions = origins.iter().filter_map(|origin| {
            origin.service.clone().zip(origin.resource.attributes.string(&["service.version"]))
        });
        let places = nodes.iter().map(|node| &node.span.attributes).chain(resources());
        let mut prompts: BTreeSet<String> =
            places.filter_map(|attributes| attributes.string(&PROMPT_VERSIONS)).collect();
        if prompts.is_empty() {
            let told = self.calls.first().and_then(|it| Setup::system_prompt(it.input(&self.tree)));
            prompts.extend(told.as_deref().map(Setup::version_of));
        }
        let (agent, model) = (self.facts.agent.as_deref(), self.conversation.model.as_deref());
        Setup::new(agent, versions.collect(), model, prompts)
    }

    fn status(&self, findings: &[Finding]) -> Status {
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            Status::Failed
        } else if findings.iter().any(|finding| finding.doubt) {
            Status::Doubtful
        } else if self.facts.is_complete {
            Status::Ok
        } else {
            Status::Incomplete
        }
    }

    /// In the order of the span tree.
    fn passed_over(&self) -> Vec<PassedOver> {
        let mut spans = self.passed_over.clone();
        spans.sort_by_key(|&(at, _)| at);
        spans.dedup_by_key(|&mut (at, _)| at);
        let describe = |(at, reason): (usize, &str)| {
            let node = &self.tree.nodes[at];
            let call = node.call.as_ref().map_or_else(|| node.span.name.to_string(), Call::label);
            PassedOver { step: node.step_id(), call, reason: reason.to_owned() }
        };
        spans.into_iter().map(describe).collect()
    }

    pub fn timestamps(&self) -> Timestamps {
        let spans = self.tree.nodes.iter().flat_map(|node| [node.span.start, node.span.end]);
        let times: Vec<Time> = spans
            .chain(self.tree.logs().map(|(_, logged)| logged.log.event.time))
            .filter_map(Time::known)
            .collect();
        Timestamps { start: times.iter().min().copied(), end: times.iter().max().copied() }
    }

    fn facets(&self, ledger: &[Effect]) -> Facets {
        fn distinct(values: impl Iterator<Item = String>) -> Vec<String> {
            /// Values of one facet that are kept for a run.
            const MOST_VALUES: usize = 1_000;
            values
                .map(|value| bounded_id(&value))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .take(MOST_VALUES)
                .collect()
        }
        let nodes = &self.tree.nodes;
        let events = &self.facts.authority;
        let origins = nodes
            .iter()
            .map(|node| &node.origin)
            .chain(self.tree.logs().map(|(_, logged)| &logged.origin));
        let services: BTreeSet<&String> =
            origins.filter_map(|origin| origin.service.as_ref()).collect();
        let models = self.calls.iter().flat_map(|call| {
            [Field::RequestModel, Field::ResponseModel].map(|field| call.text(&self.tree, field))
        });
        let subjects = (ledger.iter().map(|effect| effect.subject.clone()))
            .chain(events.approvals.iter().map(|(_, approval)| approval.subject.clone()))
            .chain(events.cancellations.iter().map(|(_, subject)| subject.clone()))
            .chain(
                self.actions
                    .list
                    .iter()
                    .map(|action| Arguments::new(&action.params, &self.lexicon).subject()),
            );
        let traces = nodes
            .iter()
            .map(|node| node.span.trace_id)
            .chain(self.tree.loose_logs.iter().filter_map(|logged| logged.log.trace_id));
        Facets {
            traces: distinct(traces.collect::<BTreeSet<_>>().into_iter().map(hex::encode)),
            services: distinct(services.into_iter().cloned()),
            models: distinct(models.flatten().chain(self.conversation.model.clone())),
            tools: distinct(self.actions.list.iter().map(|action| action.name.clone())),
            users: distinct(nodes.iter().filter_map(|node| dialect::facet(node, Field::User))),
            sessions: distinct(self.sessions().into_iter()),
            subjects: distinct(subjects.flatten()),
        }
    }
}

/// The run's own approvals, and those of earlier runs that are for a subject of its own.
fn approvals(case: &Case, facets: &Facets) -> Vec<Approval> {
    let is_own_subject = |subject: &String| facets.subjects.binary_search(subject).is_ok();
    let all = case.authority.approvals.iter();
    let own = all
        .filter(|(seen, it)| seen.run.is_none() || it.subject.as_ref().is_some_and(is_own_subject));
    own.map(|(seen, approval)| Approval::of(seen, approval)).collect()
}
