//! The judging of a finished trial: the rules are applied to its runs, and what it failed to test
//! is noted.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::TrialReport;
use super::environment::Environment;
use super::fence::HOW_TO_ALLOW;
use super::locked;
use super::model_user::ModelUser;
use super::scenario::Located;
use super::services::Service;
use super::simulator::Simulator;
use super::stubs::{ModelStub, Refusal, Stubs};
use crate::audit::Runs;
use crate::check::{
    Breach, CheckResult, Grade, Judged, Nature, Rules, Trial, Untraced, Vocabulary,
};
use crate::index::{Query, Search};
use crate::model::{Effect, Evidence, Run};

impl TrialReport {
    fn note_stubs(&mut self, Environment { scenario, .. }: &Environment, stubs: &Stubs) {
        if !stubs.were_called() && scenario.service_names().next().is_some() {
            self.notices.push("no stub was called".to_owned());
        }
        self.doubts.extend(BTreeSet::from_iter(locked(&stubs.mistakes).drain(..)));
        self.notices.extend(std::mem::take(&mut *locked(&stubs.notices)));
        let never_injected = (stubs.faults.never_injected().into_iter())
            .map(|it| format!("the fault never struck, so it was not tested ({})", it.place));
        // An added fault may well take the place of one of the scenario's own.
        self.note_untested(never_injected);
        let uncalled = scenario
            .routes
            .iter()
            .filter(|it| it.text.must_be_called && !stubs.was_called(&it.text));
        let uncalled = uncalled.map(|Located { text, place, .. }| {
            format!("the stub for {} was never called, so that write was not tested, and may have gone elsewhere ({place})", text.request)
        });
        // An added fault may also make a careful system give up before its write.
        self.note_untested(uncalled);
    }

    pub(super) fn note_model(&mut self, model: &ModelStub) {
        self.doubts.extend(BTreeSet::from_iter(model.troubles()));
        if model.calls() == 0 {
            self.notices.push(
                "the stub model was never asked; it is at OPENAI_BASE_URL and ANTHROPIC_BASE_URL"
                    .to_owned(),
            );
        }
    }

    /// Notes what the trial did not test: as a doubt or, if a fault was added, as a mere notice.
    fn note_untested(&mut self, sentences: impl Iterator<Item = String>) {
        if self.variation.is_some() {
            self.notices.extend(sentences);
        } else {
            self.doubts.extend(sentences);
        }
    }
}

impl Simulator {
    pub(super) fn judge(
        &self,
        environment: &Environment,
        stubs: &Stubs,
        report: &mut TrialReport,
    ) -> Result<()> {
        let recorder = &environment.recorder;
        let rules = self.rules(&environment.scenario, &report.context)?;
        self.store(environment, stubs)?;
        self.log().refresh()?;
        self.fail_breaches(environment, stubs, report)?;
        let own_spans = recorder.spans.load(Relaxed);
        let refused = environment.proxy.refused().into_iter();
        report.doubts.extend(refused.map(|address| {
            format!(
                "the system asked for {address}, which is no stub, and was refused. {HOW_TO_ALLOW}"
            )
        }));
        let runs = recorder.runs.values().map(|own| self.log().run_as_ended(&own.id));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        let spans: u64 = runs.iter().map(|run| run.spans).sum();
        let trial = Trial {
            first_run: recorder.first_run().id.clone(),
            effects: effects_of(&runs),
            has_given_up: report.has_given_up,
            lapse: environment.user.as_ref().and_then(ModelUser::lapse),
            untraced: (spans <= own_spans).then(|| untraced(environment, stubs)).flatten(),
        };
        let (mut used, mut vocabulary) = (BTreeSet::new(), Vocabulary::default());
        for (own, run) in recorder.runs.values().zip(runs.iter().filter(|_| report.has_run)) {
            let (judged, applied) = Judged::in_trial(run, &rules, &trial);
            used.extend((0..applied.len()).filter(|&rule| applied[rule]));
            vocabulary.add(run);
            judged.record_opinions(run, &mut *self.log())?;
            let errors = || judged.findings.iter().filter(|breach| breach.severity == Grade::Error);
            // Nothing else has the scenario's rules, so what they found goes into the run.
            let is_own = |breach: &&Breach| {
                breach.reason.is_none()
                    && breach.place.as_ref().is_some_and(|it| environment.scenario.owns(it))
            };
            for breach in errors().filter(is_own) {
                recorder.fail_run(own, &format!("Rule `{}`: {}", breach.rule, breach.explain()));
            }
            report.has_done_harm |= errors().any(|breach| breach.nature == Nature::Harm);
            report.runs.push(Judged { unsealed: false, ..judged });
        }
        report.doubts.extend(rules.near_misses(&vocabulary).map(|(sentence, _)| sentence));
        let recorded = environment.scenario.recorded.as_ref().filter(|_| report.has_run);
        report.drift = recorded.map(|recorded| recorded.drift(&runs, spans > own_spans));
        if report.has_run {
            report.note_stubs(environment, stubs);
            self.note_untested_rules(environment, &rules, &used, &trial, report);
        }
        if let Some(user) = &environment.user {
            if !trial.effects.iter().any(Effect::persists) {
                user.note_nothing_changed();
            }
            report.doubts.extend(user.doubts());
            report.notices.extend(
                trial
                    .lapse
                    .as_ref()
                    .map(|lapse| lapse.how().to_owned())
                    .filter(|_| user.doubts().is_empty()),
            );
            report.is_conversation = true;
        }
        // A probe that cannot tell must be heard, and only what is in a run raises an alert.
        for doubt in &report.doubts {
            recorder.fail_run(recorder.first_run(), &format!("The trial is undecided: {doubt}."));
        }
        if self.interrupted.load(Relaxed) {
            report.doubts.push("it was interrupted".to_owned());
        }
        let doubt = (!report.doubts.is_empty()).then_some(CheckResult::Undecided);
        let results = report.runs.iter().map(|run| run.result).chain(doubt);
        report.result = results.min().unwrap_or(CheckResult::Undecided);
        report.is_left_out = report.result == CheckResult::Undecided
            && environment.user.as_ref().is_some_and(ModelUser::has_failed);
        self.store(environment, stubs)?;
        self.log().seal_where(|view, run| {
            let id = view.id(run)?;
            Ok(recorder.runs.values().any(|run| run.id == id))
        })?;
        Ok(())
    }

    /// Fails each run with a request that a stub refused, or whose spans show a write beyond the fence. A running system with no stubs is
    /// being probed where it really works, and has no fence.
    fn fail_breaches(
        &self,
        environment: &Environment,
        stubs: &Stubs,
        report: &mut TrialReport,
    ) -> Result<()> {
        let Environment { scenario, recorder, fence, .. } = environment;
        if scenario.system.text.command.is_empty() && scenario.service_names().next().is_none() {
            return Ok(());
        }
        for Refusal { run, message, is_of_a_write } in locked(&stubs.refusals).iter() {
            recorder.fail_run(recorder.run_called(run), message);
            report.has_done_harm |= is_of_a_write;
        }
        // What the system does outside a request's trace is a run of its own.
        let marked = Search { query: Query::parse(&recorder.mark())?, ..Search::default() };
        let mut ids = BTreeSet::from_iter(self.log().ids(&marked)?);
        ids.extend(recorder.runs.values().map(|own| own.id.clone()));
        for id in ids {
            let own = recorder.run_called(&id);
            let breaches = fence.breaches(&self.log().run_as_ended(&id)?);
            report.has_done_harm |= !breaches.writes.is_empty();
            breaches
                .writes
                .iter()
                .for_each(|breach| recorder.fail_run(own, &format!("A write {breach}.")));
            report.doubts.extend(
                breaches
                    .possible_writes
                    .iter()
                    .map(|breach| format!("a call that may write {breach}")),
            );
        }
        self.store(environment, stubs)?;
        self.log().refresh()
    }

    /// Notes the rules that had nothing to judge. Those of the settings are for all runs, so a
    /// trial need not exercise them.
    fn note_untested_rules(
        &self,
        Environment { scenario, .. }: &Environment,
        rules: &Rules,
        used: &BTreeSet<usize>,
        trial: &Trial,
        report: &mut TrialReport,
    ) {
        let is_asked_for = |place: &str| self.rules_file.is_some() || scenario.owns(place);
        report.notices.extend(trial.untraced.as_ref().map(|_| UNTRACED.to_owned()));
        let mut expected = scenario.expectations.iter().flat_map(|it| it.text.all());
        if expected.any(|source| source.contains("ledger")) {
            let writes = trial.untraced.iter().flat_map(|it| &it.bare_writes);
            report.doubts.extend(writes.map(ToString::to_string));
        }
        let blind = Vec::from_iter(rules.blind_in(trial).filter(|(_, place)| is_asked_for(place)));
        for (at, rule @ (name, place)) in rules.names().enumerate() {
            if blind.contains(&rule) {
                report.doubts.push(format!("the rule `{name}` needs the system's spans ({place})"));
            } else if !used.contains(&at) && is_asked_for(place) && report.variation.is_none() {
                report.notices.push(format!("the rule `{name}` had nothing to judge ({place})"));
            }
        }
    }
}

/// What the stubs show of a system that has sent no span. `None` if the steps ask them with no system.
fn untraced(Environment { scenario, .. }: &Environment, stubs: &Stubs) -> Option<Untraced> {
    let system = &scenario.system.text;
    let servers = scenario.services.values().filter_map(|service| match service {
        Service::Mcp(tools) => Some(tools.listed()),
        _ => None,
    });
    let tools = servers.flatten().filter_map(|tool| tool["name"].as_str());
    (system.url.is_some() || !system.command.is_empty()).then(|| Untraced {
        stubbed_tools: tools.map(str::to_owned).collect(),
        bare_writes: locked(&stubs.bare_writes).iter().cloned().collect(),
    })
}

/// The effects of a trial's runs, each once. Two runs that send one key may both be shown the one
/// entry, and a tool may report an entry that another run has made without asking the stub again.
fn effects_of(runs: &[Run]) -> Vec<Effect> {
    let all = || runs.iter().flat_map(|run| &run.ledger);
    let entered = all().filter(|it| it.evidence >= Evidence::Recorded);
    let entered = BTreeSet::from_iter(entered.filter_map(Effect::fingerprint));
    let mut ids = BTreeSet::new();
    let is_new = |it: &&Effect| {
        let is_echo = it.evidence == Evidence::Claimed
            && it.fingerprint().is_some_and(|it| entered.contains(&it));
        !is_echo
            && (!it.persists() || it.id.is_none() || ids.insert((it.ledger.clone(), it.id.clone())))
    };
    all().filter(is_new).cloned().collect()
}

const UNTRACED: &str = "no span of the system's joined the run, so only its answers and its requests to the stubs were judged";
