//! The `show` command, which prints one run from its prompt to its final ledger state, or the
//! whole conversation that the run is part of.

use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{Output, TextStyle, notice};
use super::{BAD, Context, runs};
use crate::audit::{self, Runs};
use crate::model::{Finding, Outcome, Run, Session, Severity, Status, StepId, StepKind};
use crate::present::{self, Passage, StoryLine, Tone};
use crate::text::{columns, count, duration, one_line, padded, visible_lines, wrap};

const LABEL_WIDTH: usize = 11;
const DEEPEST_INDENT: usize = 12;

/// The arguments of `show`.
#[derive(clap::Args)]
pub struct Show {
    /// A correlation id, a trace id, or an unambiguous prefix of either
    run: String,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
    /// Walk every span under its real parent, framework noise included
    #[arg(long)]
    spans: bool,
    /// Also say how each action was classified, why each effect is believed, and which writes
    /// were passed over
    #[arg(long)]
    why: bool,
    /// Show the whole conversation that the run is part of, with the ledger as it grows. RUN may
    /// then also be a session's id
    #[arg(long, conflicts_with_all = ["spans", "why"])]
    session: bool,
}

impl Show {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let is_verified =
            if self.session { self.show_session(context)? } else { self.show_run(context)? };
        if is_verified {
            return Ok(ExitCode::SUCCESS);
        }
        std::io::Write::flush(&mut context.out)?;
        notice(
            "error: this run's records do not verify, so do not rely on it; `runproof verify` tells more",
        );
        Ok(ExitCode::from(BAD))
    }

    /// Gives whether all its runs verified.
    fn show_session(&self, context: &mut Context) -> Result<bool> {
        let mut session = audit::session(&mut *context.runs()?, &self.run)?;
        if let Some(masker) = context.masker(self.mask)? {
            session.mask(&masker);
        }
        if context.global.json {
            context.out.json(&session)?;
        } else {
            conversation(&mut context.out, &session)?;
        }
        Ok(session.runs.iter().all(|run| run.verified))
    }

    /// Gives whether the run verified.
    fn show_run(&self, context: &mut Context) -> Result<bool> {
        let mut run = match context.remote()? {
            Some(mut server) => server.run(&self.run)?,
            None => {
                std::thread::spawn(crate::analysis::load_words);
                context.open_as_indexed()?.run_now(&self.run)?
            }
        };
        if let Some(masker) = context.masker(self.mask)? {
            run.mask(&masker);
        }
        let out = &mut context.out;
        if context.global.json {
            out.json(&run)?;
        } else {
            answer(out, &run)?;
            walk(
                out,
                &run,
                &if self.spans { present::span_tree(&run) } else { present::story(&run) },
            )?;
            ledger(out, &run)?;
            if self.why {
                reasons(out, &run)?;
            }
        }
        Ok(run.verified)
    }
}

/// A label and its text, whole, wrapped under itself.
fn labelled(out: &mut Output, style: TextStyle, label: &str, text: &str) -> Result<()> {
    hanging(out, style, &padded(label, LABEL_WIDTH), text)
}

/// A text, whole, that begins after `head` and is wrapped under its own start.
fn hanging(out: &mut Output, style: TextStyle, head: &str, text: &str) -> Result<()> {
    let indent = columns(head);
    let width = out.width.map_or(usize::MAX, |width| width.saturating_sub(indent).max(20));
    let mut head = head;
    for line in visible_lines(text) {
        for part in wrap(&line, width) {
            let head = std::mem::take(&mut head);
            let head = if part.is_empty() { head.to_owned() } else { padded(head, indent) };
            out.styled(&[(style, &head), (TextStyle::Plain, part)])?;
        }
    }
    Ok(())
}

fn conversation(out: &mut Output, session: &Session) -> Result<()> {
    labelled(out, TextStyle::Bold, "Session", &present::session_title(session))?;
    for (run, passages) in present::conversation(session) {
        out.line("")?;
        heading(out, run)?;
        for Passage { label, tone, text } in passages {
            let style = match tone {
                Tone::Spoken => TextStyle::Bold,
                Tone::Plain => TextStyle::Plain,
                Tone::Doubtful => TextStyle::Doubtful,
                Tone::Bad => TextStyle::Bad,
            };
            labelled(out, style, label, &text)?;
        }
    }
    Ok(())
}

/// A run's id, status and time, and why it does not verify.
fn heading(out: &mut Output, run: &Run) -> Result<()> {
    let when = present::period(run).map(|period| format!("  {period}")).unwrap_or_default();
    out.styled(&[
        (TextStyle::Bold, &format!("{}  ", run.correlation_id)),
        (runs::style(run.status), run.status.label(run.sealed)),
        (TextStyle::Plain, &when),
    ])?;
    run.problems.iter().try_for_each(|problem| labelled(out, TextStyle::Bad, "UNVERIFIED", problem))
}

fn answer(out: &mut Output, run: &Run) -> Result<()> {
    heading(out, run)?;
    if let Some(erasure) = &run.erasure {
        labelled(out, TextStyle::Bold, "Erasure", &present::erasure(erasure))?;
    }
    if run.status == Status::Erased {
        return Ok(());
    }
    let answer = present::answer(run);
    labelled(out, TextStyle::Bold, "Changed", &answer.changed)?;
    labelled(out, TextStyle::Bold, "Persisted", &answer.persisted)?;
    labelled(
        out,
        TextStyle::Bold,
        "Fix owner",
        answer.owner.as_deref().unwrap_or("Nobody: no fault was found"),
    )?;
    for finding in &run.findings {
        let (style, label) = match finding.severity {
            Severity::Error => (TextStyle::Bad, "Error"),
            Severity::Warning if finding.doubt => (TextStyle::Doubtful, "Doubt"),
            Severity::Warning => (TextStyle::Doubtful, "Warning"),
        };
        labelled(out, style, label, &format!("{}: {}", finding.rule, finding.summary))?;
    }
    if let Some(who) = present::who(run) {
        labelled(out, TextStyle::Bold, "For", &who)?;
    }
    labelled(out, TextStyle::Bold, "Records", &present::records(run))?;
    if let Some(chained) = present::chained(run) {
        let is_late = run.chained.is_some_and(|it| it.late || it.not_before.is_some());
        labelled(
            out,
            if is_late { TextStyle::Doubtful } else { TextStyle::Bold },
            "Chained",
            &chained,
        )?;
    }
    if let Some(review) = present::review(run) {
        labelled(out, TextStyle::Bold, "Review", &review)?;
    }
    for note in &run.notes {
        labelled(out, TextStyle::Bold, "Note", &present::note(note))?;
    }
    out.line("")?;
    if run.prompt.is_none() && run.reply.is_none() && run.llm_calls.is_some_and(|calls| calls > 0) {
        labelled(
            out,
            TextStyle::Bold,
            "Prompt",
            "Not recorded, nor the reply; the instrumentation's content capture may be off",
        )?;
    }
    for (label, text) in
        [("Prompt", &run.prompt), ("Reply", &run.reply), ("Model", &present::usage(run))]
    {
        if let Some(text) = text {
            labelled(out, TextStyle::Bold, label, text)?;
        }
    }
    Ok(())
}

fn walk(out: &mut Output, run: &Run, lines: &[StoryLine]) -> Result<()> {
    if !lines.is_empty() {
        out.line("")?;
    }
    // The one prompt and reply of a single turn stand whole above.
    let has_turns = run.steps_of(StepKind::Prompt).nth(1).is_some();
    let mut marks: HashMap<&StepId, Vec<&Finding>> = HashMap::new();
    for finding in &run.findings {
        finding
            .steps
            .last()
            .into_iter()
            .for_each(|step| marks.entry(step).or_default().push(finding));
    }
    let faulty = present::faulty_effects(run);
    for line in lines {
        let step = &run.steps[line.step];
        if let Some(wait) = line.after_wait {
            out.line(format_args!("{:LABEL_WIDTH$}… waited {}", "", duration(wait)))?;
        }
        let style = match (step.result, step.kind) {
            (Outcome::Error, _) => TextStyle::Bad,
            (Outcome::Unknown, _) => TextStyle::Doubtful,
            (_, StepKind::Effect) if faulty.contains(&step.id) => TextStyle::Bad,
            (_, StepKind::Effect) => TextStyle::Good,
            _ => TextStyle::Bold,
        };
        let at = format!(
            "{:>9}  {}",
            present::offset(run, step).unwrap_or_default(),
            "  ".repeat(line.depth.min(DEEPEST_INDENT))
        );
        let name = one_line(&present::step_title(step), 80);
        let took =
            step.length().map(|length| format!(" ({})", duration(length))).unwrap_or_default();
        let is_spoken = matches!(step.kind, StepKind::Prompt | StepKind::Reply);
        if let Some(words) = step.text.as_deref().filter(|_| is_spoken && has_turns) {
            hanging(out, style, &format!("{at}{name:6}  "), words)?;
        } else {
            let used = columns(&at) + columns(&name) + took.len() + 2;
            let remark = out.rest_of_line(&present::step_remark(step), used);
            out.styled(&[
                (TextStyle::Plain, &at),
                (style, &name),
                (TextStyle::Plain, format!("{took}  {remark}").trim_end()),
            ])?;
        }
        let under = " ".repeat(columns(&at) + 2);
        if let Some(result) = present::step_result(step) {
            hanging(out, TextStyle::Plain, &format!("{under}→ "), &result)?;
        }
        for finding in marks.get(&step.id).into_iter().flatten() {
            let style = if finding.severity == Severity::Error {
                TextStyle::Bad
            } else {
                TextStyle::Doubtful
            };
            out.styled(&[(style, &format!("{under}▲ {} ({})", finding.rule, finding.label()))])?;
        }
    }
    Ok(())
}

fn ledger(out: &mut Output, run: &Run) -> Result<()> {
    if run.ledger.is_empty() {
        return Ok(());
    }
    out.line("")?;
    out.styled(&[(
        TextStyle::Bold,
        &format!("Final ledger state: {}", count(run.ledger.len(), "effect")),
    )])?;
    let known = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let rows: Vec<_> = run
        .ledger
        .iter()
        .map(|effect| {
            let [id, subject, money] =
                [effect.id.clone(), effect.subject.clone(), effect.money()].map(known);
            [
                id,
                effect.kind.clone(),
                subject,
                money,
                present::effect_state(effect).to_owned(),
                effect.evidence.to_string(),
            ]
        })
        .collect();
    out.table("  ", ["ENTRY", "KIND", "SUBJECT", "AMOUNT", "STATE", "EVIDENCE"], &rows)?;
    run.net.iter().try_for_each(|net| out.line(format_args!("  net {}", net.about())))
}

/// The basis of each action and effect, and the writes that were not counted.
fn reasons(out: &mut Output, run: &Run) -> Result<()> {
    let steps: HashMap<&StepId, _> = run.steps.iter().map(|step| (&step.id, step)).collect();
    let offset =
        |id: &StepId| steps.get(id).and_then(|step| present::offset(run, step)).unwrap_or_default();
    let actions = run.actions.iter().map(|it| (&it.step, format!("{} {}", it.name, it.basis)));
    let effects = run.ledger.iter().map(|it| {
        (
            &it.step,
            format!(
                "{} is {} ({}): {}",
                it.describe(),
                present::effect_state(it),
                it.evidence,
                it.basis
            ),
        )
    });
    let passed_over =
        run.passed_over.iter().map(|it| (&it.step, format!("{}: {}", it.call, it.reason)));
    for (heading, lines) in [
        ("How each action was classified", actions.collect::<Vec<_>>()),
        ("Why each effect is believed", effects.collect()),
        ("Writes that were passed over", passed_over.collect()),
    ] {
        out.line("")?;
        out.styled(&[
            (TextStyle::Bold, heading),
            (TextStyle::Plain, if lines.is_empty() { ": none" } else { "" }),
        ])?;
        for (step, text) in lines {
            labelled(out, TextStyle::Plain, &format!("{:>9}", offset(step)), &text)?;
        }
    }
    Ok(())
}
