//! How far a run can be judged: what it has lost, whether it is an agent's at all, and what is
//! left of its findings without other runs.

use super::{Run, Severity, Status, Step, StepKind};
use crate::text::words;

impl Run {
    /// The missing spans that could have shown some of its work.
    pub fn lost_spans(&self) -> impl Iterator<Item = &Step> {
        self.steps_of(StepKind::Gap).filter(|gap| gap.name != Step::UNTRACED_CALLER)
    }

    /// Whether it is only a monitor's request, which says nothing of the agent.
    pub fn is_health_check(&self) -> bool {
        const PATHS: &str = "health healthz healthcheck ready readyz readiness live livez liveness alive ping metrics up status";
        let is_probe = |step: &Step| {
            let path = step.name.rsplit(' ').next().unwrap_or_default().trim_matches('/');
            path.is_empty() || words(path).iter().any(|word| PATHS.split(' ').any(|it| it == word))
        };
        let is_of_agent = |step: &Step| {
            matches!(
                step.kind,
                StepKind::Prompt | StepKind::Model | StepKind::Action | StepKind::Effect
            )
        };
        let first = self.steps.iter().find(|step| step.kind != StepKind::Gap);
        !self.steps.iter().any(is_of_agent) && first.is_some_and(is_probe)
    }

    /// Takes out the findings that it has only because of other runs, for which `is_apart` holds.
    pub fn set_apart(&mut self, mut is_apart: impl FnMut(&str) -> bool) {
        let ledger = &self.ledger;
        let before = self.findings.len();
        self.findings.retain_mut(|finding| {
            let had_others = !finding.runs.is_empty();
            finding.runs.retain(|other| !is_apart(other));
            let own = ledger.iter().filter(|effect| finding.steps.contains(&effect.step));
            !had_others || !finding.runs.is_empty() || own.count() > 1
        });
        if self.findings.len() < before {
            self.open = self.findings.iter().any(|finding| finding.is_open());
            self.status = if self.findings.iter().any(|it| it.severity == Severity::Error) {
                Status::Failed
            } else if self.findings.iter().any(|it| it.doubt) {
                Status::Doubtful
            } else if self.steps_of(StepKind::Gap).next().is_some() {
                Status::Incomplete
            } else {
                Status::Ok
            };
        }
    }
}
