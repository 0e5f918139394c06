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
        let is_of_agent = |step: &Step| {
            matches!(
                step.kind,
                StepKind::Prompt | StepKind::Model | StepKind::Action | StepKind::Effect
            )
        };
        let gaps = Vec::from_iter(self.steps_of(StepKind::Gap).map(|gap| &gap.id));
        let is_outermost = |step: &&Step| {
            matches!(step.kind, StepKind::Span | StepKind::Downstream)
                && step.parent.as_ref().is_none_or(|parent| gaps.contains(&parent))
        };
        let mut requests = self.steps.iter().filter(is_outermost).peekable();
        !self.steps.iter().any(is_of_agent)
            && requests.peek().is_some()
            && requests.all(|step| is_probe(&step.name))
    }

    /// Whether it is a health check in which there is nothing for anybody, or any rule, to see.
    pub fn is_routine_health_check(&self) -> bool {
        let is_idle = |call: &Step| {
            let status = call.summary.rsplit(' ').next().and_then(|it| it.parse::<u16>().ok());
            status.is_none_or(|status| status < 400)
                && (is_probe(&call.name) || ["SELECT", "connect"].contains(&call.name.as_str()))
        };
        self.findings.iter().all(|finding| finding.cause.is_none())
            && self.notes.is_empty()
            && self.facets.users.is_empty()
            && self.lost_spans().next().is_none()
            && self.is_health_check()
            && self.steps_of(StepKind::Downstream).all(is_idle)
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

/// Whether a span has the name of a probe, such as `GET /api/v1/health`. Any other word, as in
/// `GET /orders/7/status`, makes it a request about something.
fn is_probe(name: &str) -> bool {
    const PROBES: &str = "health healthz healthy healthcheck ready readyz readiness live livez liveness liveliness alive ping \
        metrics prometheus up status startup startupz heartbeat";
    const FILLERS: &str = "get head options http api v 1 2 v1 v2 actuator internal management q z is check checks \
        probe grpc watch ah stcore";
    let words = words(name);
    let is_among = |list: &str, word: &String| list.split_whitespace().any(|it| it == word);
    let is_named =
        words.iter().any(|word| is_among(PROBES, word)) || name.ends_with(" /") || name == "/";
    is_named && words.iter().all(|word| is_among(PROBES, word) || is_among(FILLERS, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_is_about_nothing_but_the_service() {
        for name in [
            "GET /healthz",
            "HEAD /api/v1/health",
            "GET /actuator/health/liveness",
            "grpc.health.v1.Health/Check",
            "healthCheck",
            "GET /_ah/health",
            "GET /",
        ] {
            assert!(is_probe(name), "{name}");
        }
        for name in
            ["GET /orders/{id}/status", "POST /status", "sign up", "update_status", "GET", "POST /"]
        {
            assert!(!is_probe(name), "{name}");
        }
    }
}
