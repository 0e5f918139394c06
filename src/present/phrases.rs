//! The short phrases in which `show`, the UI and reports all describe the parts of a run.

use std::time::Duration;

use crate::analysis::without_envelopes;
use crate::model::{
    Chained, Effect, Erasure, Note, Outcome, Run, State, Status, Step, StepKind, Summary, Verdict,
};
use crate::text::{Time, brief, count, duration, json, one_line};

/// `2026-03-01 14:30:00 UTC, 2.1 s`.
pub fn period(run: &Run) -> Option<String> {
    let (start, end) = run.timestamps.start.zip(run.timestamps.end)?;
    Some(format!("{} UTC, {}", start.to_seconds(), duration(end.since(start))))
}

/// How long after the run's start a step began: `+1.250 s`, or coarser once that is minutes.
pub fn offset(run: &Run, step: &Step) -> Option<String> {
    let offset = step.start?.since(run.timestamps.start?);
    Some(if offset.as_secs() < 100 {
        format!("+{:.3} s", offset.as_secs_f64())
    } else {
        format!("+{}", duration(offset))
    })
}

/// `31 spans, verified against the signed head, sealed`.
pub fn records(run: &Run) -> String {
    let logs =
        if run.logs > 0 { format!(" and {}", count(run.logs, "log")) } else { String::new() };
    let checked = if run.verified { "verified against the signed head" } else { "NOT VERIFIED" };
    format!(
        "{}{logs}, {checked}, {}",
        count(run.spans, "span"),
        if run.sealed { "sealed" } else { "not yet sealed" }
    )
}

/// [`time_of_chaining`] and [`dating`] in one line.
pub fn chained(run: &Run) -> Option<String> {
    let time = time_of_chaining(run)?;
    Some(match dating(run) {
        Some(dating) => format!("{time}; {dating}"),
        None => time,
    })
}

/// `2026-12-01 09:00:00 UTC, 273 days after it happened`.
pub fn time_of_chaining(run: &Run) -> Option<String> {
    /// Records that came within this time are one delivery, and get one time.
    const AT_ONCE: Duration = Duration::from_secs(60);
    let Chained { first, last, not_before, lag_seconds, late, .. } = run.chained?;
    let [from, to] = [first, last].map(Time::to_seconds);
    let mut text = if first.apart(last) < AT_ONCE {
        format!("{to} UTC")
    } else {
        format!("{from} to {to} UTC")
    };
    if let Some(time) = not_before {
        let time = time.to_seconds();
        text +=
            &format!(" by a wrong clock, since outsiders signed the log without it at {time} UTC");
    }
    if late {
        text += &format!(", {} after it happened", duration(Duration::from_secs(lag_seconds)));
    }
    Some(text)
}

/// `proved to have existed by 2026-12-01 09:05:00 UTC`.
pub fn dating(run: &Run) -> Option<String> {
    match run.chained?.existed_by {
        Some(time) => Some(format!("proved to have existed by {} UTC", time.to_seconds())),
        None if run.status == Status::Erased => None,
        None => Some("no outsider has dated it".to_owned()),
    }
}

/// `gpt-4o, 5 calls, 4468 tokens in, 125 out`.
pub fn usage(run: &Run) -> Option<String> {
    let parts = [
        run.llm_model.clone(),
        run.llm_calls.filter(|&calls| calls > 0).map(|calls| count(calls, "call")),
        run.input_tokens.map(|tokens| format!("{} in", count(tokens, "token"))),
        run.output_tokens.map(|tokens| format!("{tokens} out")),
    ];
    crate::text::non_empty(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// `2026-03-01 14:30:00 UTC, ann [confirmed]: refund reversed`.
pub fn note(note: &Note) -> String {
    let verdict = note.verdict.as_ref().map(|verdict| format!(" [{verdict}]")).unwrap_or_default();
    let assignee = note.assignee.as_ref().map(|name| format!(" [to {name}]")).unwrap_or_default();
    let text = if note.text.is_empty() { String::new() } else { format!(": {}", note.text) };
    format!("{} UTC, {}{verdict}{assignee}{text}", note.time.to_seconds(), note.author)
}

/// `erased 2026-03-01 14:30:00 UTC by ann: on request`.
pub fn erasure(erasure: &Erasure) -> String {
    format!("erased {} UTC by {}: {}", erasure.time.to_seconds(), erasure.by, erasure.reason)
}

/// A step's name, after its kind where the name alone would not tell that.
pub fn step_title(step: &Step) -> String {
    let is_plain = matches!(
        step.kind,
        StepKind::Downstream | StepKind::Span | StepKind::Gap | StepKind::Policy
    );
    match step.name.as_str() {
        "" => format!("unnamed {}", step.kind),
        name if is_plain || name == step.kind.name() => name.to_owned(),
        name => format!("{} {name}", step.kind),
    }
}

/// What happened in a step, with its error and what a reader must know of its place in the run.
pub fn step_remark(step: &Step) -> String {
    let failure = step
        .error
        .as_deref()
        .map(brief)
        .or((step.result == Outcome::Error && step.kind != StepKind::Effect)
            .then(|| "failed".to_owned()));
    let parts = [
        step.retry_of.as_ref().map(|_| "retry".to_owned()),
        failure.filter(|failure| !step.summary.contains(failure)),
        crate::text::non_empty(&step.summary),
        step.guess.then(|| "(placed by a guess)".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// The start of what an action returned, if that says more than its error does.
pub fn step_result(step: &Step) -> Option<String> {
    /// Enough for a record of a booking or an order. The step's own page has the rest.
    const MOST_COLUMNS: usize = 1_000;
    let response = without_envelopes(step.response.as_ref()?);
    let reason =
        response.as_object().filter(|members| members.len() == 1).and_then(|it| it.get("error"));
    let response = json::plain(reason.unwrap_or(&response));
    let is_its_error = step.error.as_deref().is_some_and(|error| brief(error).contains(&*response));
    let words: Vec<&str> = response.split_whitespace().take(MOST_COLUMNS).collect();
    (!is_its_error && !words.is_empty()).then(|| one_line(&words.join(" "), MOST_COLUMNS))
}

/// `user kim, session s-42`.
pub fn who(run: &Run) -> Option<String> {
    let facets = [("user", &run.facets.users), ("session", &run.facets.sessions)];
    let known = facets.into_iter().filter(|(_, values)| !values.is_empty());
    let parts: Vec<String> =
        known.map(|(name, values)| format!("{name} {}", values.join(" and "))).collect();
    crate::text::non_empty(&parts.join(", "))
}

/// An effect's state, with what qualifies it.
pub fn effect_state(effect: &Effect) -> &'static str {
    match effect.state {
        _ if effect.absent => "not in ledger",
        State::Committed if effect.replayed => "replayed",
        state => state.name(),
    }
}

/// The rules of a run's findings, each once, errors first.
pub fn finding_rules(summary: &Summary) -> String {
    let mut rules: Vec<&str> =
        summary.findings.iter().map(|finding| finding.rule.as_str()).collect();
    rules.dedup();
    rules.join(", ")
}

/// What a run was about, or why that is no longer known.
pub fn headline(summary: &Summary) -> String {
    match &summary.erasure {
        Some(erased) if summary.status == Status::Erased => erasure(erased),
        _ => summary.title.clone(),
    }
}

/// `99.5%`, with more digits where rounding would make it look like none or all.
pub fn percent(rate: f64) -> String {
    let is_telling = |text: &String| {
        rate == 0.0 || rate == 1.0 || text.parse().is_ok_and(|it: f64| it != 0.0 && it != 100.0)
    };
    let text = (1..=6).map(|digits| format!("{:.digits$}", rate * 100.0)).find(is_telling);
    format!("{}%", text.unwrap_or_else(|| (rate * 100.0).to_string()).trim_end_matches(".0"))
}

/// A run's latest verdict, or that something in it is open in spite of that.
pub fn verdict(word: Option<&str>, is_open: bool) -> &str {
    match word {
        Some(word) if is_open && Verdict::closes(word) => "still open",
        word => word.unwrap_or_default(),
    }
}

/// `resolved, assigned to ann`.
pub fn review(run: &Run) -> Option<String> {
    let parts = [
        crate::text::non_empty(verdict(run.verdict.as_deref(), run.open)),
        run.assignee.as_ref().map(|name| format!("assigned to {name}")),
    ];
    crate::text::non_empty(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
