//! The ledger as it stood at one moment of the story, so that walking a run replays the money.

use super::frame::{self, ScreenLine};
use super::opened::OpenedRun;
use super::theme::TextStyle;
use crate::model::{Change, Effect, Net, State};
use crate::present;
use crate::text::{columns, count, one_line};

/// Rows that the pane would like: its rule, the effects, and their sum.
pub fn height(opened: &OpenedRun) -> usize {
    opened.run.ledger.len() + 2
}

pub fn screen_lines(
    opened: &OpenedRun,
    step: Option<usize>,
    width: u16,
    height: usize,
) -> Vec<ScreenLine> {
    let ledger = &opened.run.ledger;
    let moment = step.map_or(usize::MAX, |step| opened.moments[step]);
    let is_final = opened.changes.iter().flatten().all(|(at, _)| *at <= moment);
    let as_of = |(effect, changes): (&'_ Effect, &'_ Vec<(usize, Change)>)| {
        let latest = changes.iter().rfind(|(at, _)| *at <= moment)?;
        let is_settled = changes.iter().all(|(at, _)| *at <= moment);
        let (state, evidence) = if is_settled {
            (effect.state, effect.evidence)
        } else {
            (latest.1.state, latest.1.evidence)
        };
        Some((state, evidence, is_settled, latest.0 == moment))
    };
    let seen: Vec<_> = ledger
        .iter()
        .zip(&opened.changes)
        .filter_map(|pair| Some((pair.0, as_of(pair)?)))
        .collect();
    let later = ledger.len() - seen.len();
    let room = height.saturating_sub(2).max(1);
    let shown = &seen[seen.len().saturating_sub(room)..];
    let notes = [(seen.len() - shown.len(), "earlier (a)"), (later, "to come (G)")]
        .map(|(more, when)| (more > 0).then(|| format!("{more} {when}")));
    let title = if is_final { "Ledger, final state" } else { "Ledger as of this step" };
    let mut screen_lines = vec![frame::rule(
        width,
        title,
        &notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
    )];

    let cells = |effect: &Effect| {
        [effect.id.clone(), Some(effect.kind.clone()), effect.subject.clone(), effect.money()]
            .map(Option::unwrap_or_default)
    };
    let most = usize::from(width) / 4;
    let widths: [usize; 4] = std::array::from_fn(|at| {
        shown
            .iter()
            .map(|(effect, _)| columns(&one_line(&cells(effect)[at], most)))
            .max()
            .unwrap_or(0)
    });
    for &(effect, (state, evidence, is_settled, is_new)) in shown {
        let fault = opened.run.fault_in(effect);
        let style = match state {
            _ if fault.is_some() => TextStyle::Bad,
            State::Committed => TextStyle::Good,
            State::Rejected => TextStyle::Bad,
            State::Unknown | State::Pending | State::Reversed => TextStyle::Doubtful,
        };
        let standing = if is_settled || effect.replayed {
            present::effect_state(effect)
        } else {
            state.name()
        };
        let screen_line = ScreenLine::new(width)
            .put(if is_new { "▶ " } else { "  " }, TextStyle::Strong)
            .cell(standing, style, standing.len().max("committed".len()));
        let filled = cells(effect).into_iter().zip(widths).filter(|(_, width)| *width > 0);
        let line = filled
            .fold(screen_line, |line, (text, width)| line.cell(&text, TextStyle::Plain, width));
        // The finding is named above too, so its mark will do where its name would be cut.
        let mark = fault.map(|it| {
            if it.rule.len() + "✗ ".len() < line.left() {
                format!("✗ {} ", it.rule)
            } else {
                "✗ ".to_owned()
            }
        });
        let line = line.put(&mark.unwrap_or_default(), TextStyle::Bad);
        screen_lines.push(line.put(&format!("({evidence})"), TextStyle::Plain));
    }
    let net = Net::of(seen.iter().map(|(effect, (state, ..))| (*effect, *state)));
    let standing = net.iter().filter(|net| net.entries > 0);
    let sums: Vec<String> = standing
        .clone()
        .take(3)
        .map(Net::about)
        .chain(
            standing
                .count()
                .checked_sub(3)
                .filter(|&more| more > 0)
                .map(|more| count(more, "other")),
        )
        .collect();
    let nothing = if is_final { "nothing changed" } else { "nothing has changed yet" };
    let sums = if sums.is_empty() { nothing.to_owned() } else { sums.join("; ") };
    screen_lines.push(
        ScreenLine::new(width).put("  net       ", TextStyle::Label).put(&sums, TextStyle::Strong),
    );
    screen_lines
}
