//! The chart of a report: its runs over time, in bars that are stacked by status.

use std::time::Duration;

use maud::{Markup, html};

use super::text::minute;
use crate::model::Status;
use crate::text::Time;

const MOST_BARS: u64 = 48;
/// A bar is the first of these lengths, in seconds, that gives few enough.
const BAR_LENGTHS: [(u64, &str); 7] = [
    (60, "minute"),
    (600, "10 minutes"),
    (3_600, "hour"),
    (21_600, "6 hours"),
    (86_400, "day"),
    (604_800, "7 days"),
    (2_592_000, "30 days"),
];
/// From the bottom up, so that the eye can compare the failures.
const STACK: [Status; 5] =
    [Status::Failed, Status::Doubtful, Status::Incomplete, Status::Erased, Status::Ok];
/// The room for the bars, and that for the labels to their left and below.
const PLOT: [f64; 2] = [420.0, 110.0];
const MARGIN: [f64; 2] = [40.0, 18.0];

/// The start of the first bar, the length of each with its name, and the runs of each by status.
fn bars(runs: &[(Time, Status)]) -> Option<(Time, Duration, String, Vec<[usize; 5]>)> {
    let seconds = |time: Time| time.since(Time(0)).as_secs();
    let starts = runs.iter().map(|(start, _)| seconds(*start));
    let (first, last) = starts.clone().min().zip(starts.max())?;
    let fitting = BAR_LENGTHS.iter().find(|(length, _)| (last - first) / length < MOST_BARS);
    let days = (last - first) / MOST_BARS / 86_400 + 1;
    let (length, name) = fitting
        .map_or((days * 86_400, format!("{days} days")), |(length, name)| {
            (*length, (*name).to_owned())
        });
    let first = first - first % length.min(86_400);
    let mut bars = vec![[0; 5]; ((last - first) / length + 1) as usize];
    for (start, status) in runs {
        let layer = STACK.iter().position(|it| it == status)?;
        bars[((seconds(*start) - first) / length) as usize][layer] += 1;
    }
    Some((Time(0).plus(Duration::from_secs(first)), Duration::from_secs(length), name, bars))
}

pub fn chart(runs: &[(Time, Status)]) -> Markup {
    let Some((from, length, name, bars)) = bars(runs) else { return Markup::default() };
    let ([width, height], [left, below]) = (PLOT, MARGIN);
    let highest = bars.iter().map(|bar| bar.iter().sum::<usize>()).max().unwrap_or(1);
    let step = width / bars.len().max(6) as f64;
    let scaled = |runs: usize| runs as f64 * (height - 6.0) / highest as f64;
    let start_of = |bar: usize| minute(from.plus(length * bar as u32)).replace(" 00:00", "");
    html! {
        h2 { "Runs for each " (name) }
        svg viewBox={ "0 0 " (left + width) " " (height + below) } role="img" aria-label="Runs over time, by status" {
            text x=(left - 6.0) y="14" text-anchor="end" { (highest) }
            text x=(left - 6.0) y=(height) text-anchor="end" { "0" }
            line x1=(left) x2=(left + width) y1=(height) y2=(height) {}
            @for (at, bar) in bars.iter().enumerate() {
                @for (layer, status) in STACK.iter().enumerate().filter(|(layer, _)| bar[*layer] > 0) {
                    rect.(status)
                        x=(format!("{:.1}", left + at as f64 * step))
                        y=(format!("{:.1}", height - scaled(bar[..=layer].iter().sum())))
                        width=(format!("{:.1}", step * 0.85))
                        height=(format!("{:.1}", scaled(bar[layer])))
                    { title { (start_of(at)) ": " (bar[layer]) " " (status) } }
                }
            }
            text x=(left) y=(height + 14.0) { (start_of(0)) }
            @if bars.len() > 2 {
                text x=(left + bars.len() as f64 * step) y=(height + 14.0) text-anchor="end" { (start_of(bars.len())) " UTC" }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_run_is_in_one_of_few_bars_whatever_the_period() {
        for days in [0, 1, 45, 90, 800, 20_000] {
            let start = |run: u32| Time(7).plus(Duration::from_secs(days * 86_400) / 99 * run);
            let runs = Vec::from_iter((0..100).map(|run| (start(run), STACK[run as usize % 5])));
            let (.., bars) = bars(&runs).unwrap();
            assert!(bars.len() <= MOST_BARS as usize + 1, "{days}");
            assert_eq!(bars.as_flattened().iter().sum::<usize>(), 100);
        }
    }
}
