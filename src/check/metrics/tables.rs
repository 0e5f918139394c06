//! Metrics as tables of text, which the command and the UI both show.

use std::time::Duration;

use super::objectives::Budget;
use super::{Figures, Metrics, Ratio, Series, Times};
use crate::present::percent;
use crate::text::{Time, aligned, columns, count, duration, sparkline};

/// A titled table of text, not yet aligned.
pub struct Table {
    pub title: &'static str,
    /// The header first.
    pub rows: Vec<Vec<String>>,
    /// How many columns at the left say what a row is about.
    keys: usize,
}

impl Table {
    /// The table in parts that each fit a width, with some of its columns in each.
    pub fn parts(&self, width: usize) -> Vec<Vec<Vec<String>>> {
        let part = |columns: std::ops::Range<usize>| -> Vec<Vec<String>> {
            self.rows
                .iter()
                .map(|row| [&row[..self.keys], &row[columns.clone()]].concat())
                .collect()
        };
        let fits = |rows: &[Vec<String>]| aligned(rows).iter().all(|line| columns(line) <= width);
        let header = &self.rows[0];
        // A chart has no heading, and stays with the figure before it.
        let ends = (self.keys + 1..=header.len())
            .filter(|&end| header.get(end).is_none_or(|next| !next.is_empty()));
        let (mut parts, mut start, mut fitting) = (Vec::new(), self.keys, self.keys);
        for end in ends {
            if fitting > start && !fits(&part(start..end)) {
                parts.push(part(start..fitting));
                start = fitting;
            }
            fitting = end;
        }
        parts.push(part(start..fitting));
        parts
    }

    fn has_rows(&self) -> bool {
        self.rows.len() > 1
    }
}

const UNKNOWN: &str = "-";

fn ratio(ratio: Ratio) -> String {
    ratio.rate().map_or(UNKNOWN.to_owned(), |rate| format!("{} ({})", percent(rate), ratio.count))
}

fn times<const N: usize>(times: &Times) -> [String; N] {
    let all = times.percentiles();
    std::array::from_fn(|at| all.map_or(UNKNOWN.to_owned(), |all| duration(all[at])))
}

fn known(number: Option<u64>) -> String {
    number.map_or(UNKNOWN.to_owned(), |number| number.to_string())
}

fn table(title: &'static str, header: &str, rows: impl Iterator<Item = Vec<String>>) -> Table {
    const KEYS: [&str; 4] = ["KIND", "ADDRESS", "FROM", "NAME"];
    Table {
        title,
        keys: usize::from(KEYS.iter().any(|key| header.starts_with(key))),
        rows: [header.split('|').map(str::to_owned).collect()].into_iter().chain(rows).collect(),
    }
}

impl Metrics {
    pub fn heading(&self) -> String {
        let mut runs = count(self.all.total.runs, "run");
        if self.erased > 0 {
            runs += &format!(", and {} erased,", self.erased);
        }
        let each = duration(Duration::from_secs_f64(self.period_seconds))
            .replace(" 0 s", "")
            .replace(" 0 min", "");
        format!(
            "{runs} from {} to {} UTC; a bar is {each}",
            self.from.to_seconds(),
            self.until.to_seconds()
        )
    }

    /// The tables of totals. Those without rows are left out.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables = vec![
            self.by_group("Runs", "RUNS||FAILED||DOUBTFUL|ESCALATED|RETRIES", |series| {
                vec![self.runs(series)]
            }),
            self.by_group("Latency", "RUN P50|P95|P99||MODEL P50|P95|WAITING P50|P95", |series| {
                vec![self.latency(series)]
            }),
            self.by_group("Tokens", "IN|OUT|", |series| self.tokens(series).into_iter().collect()),
            self.by_group(
                "Effects",
                "KIND|TRIED|SUCCEEDED||DUPLICATES|CONFIRM P50|P95",
                |series| self.effects(series),
            ),
            self.by_group("Gateways", "ADDRESS|CALLS|FAILED||P50|P95", |series| {
                self.gateways(series)
            }),
            Budget::table(&self.objectives),
        ];
        tables.retain(Table::has_rows);
        tables
    }

    /// A table with a row for each period. `None` if there is none.
    pub fn periods_table(&self) -> Option<Table> {
        let header = "FROM|RUNS|FAILED|DOUBTFUL|ESCALATED|RETRIES|P50|P95|TOKENS IN|OUT";
        let rows = |series: &Series| series.periods.iter().map(period).collect();
        Some(self.by_group("Periods", header, rows)).filter(Table::has_rows)
    }

    fn by_group(
        &self,
        title: &'static str,
        header: &str,
        rows: impl Fn(&Series) -> Vec<Vec<String>>,
    ) -> Table {
        let Some(by) = &self.by else { return table(title, header, rows(&self.all).into_iter()) };
        let named = self.groups.iter().flat_map(|(name, series)| {
            rows(series).into_iter().map(|row| [vec![name.clone()], row].concat())
        });
        let mut table = table(title, header, named);
        table.rows[0].insert(0, by.to_uppercase());
        Table { keys: table.keys + 1, ..table }
    }

    /// A sparkline of one figure over the periods. `top` is the value of a full bar, by default the
    /// greatest.
    fn trend(
        &self,
        series: &Series,
        top: Option<f64>,
        value: impl Fn(&Figures) -> Option<f64>,
    ) -> String {
        /// More would not fit beside the figures.
        const MOST_BARS: usize = 40;
        let step = Duration::from_secs_f64(self.period_seconds);
        let starts = std::iter::successors(Some(self.from), |start| Some(start.plus(step)));
        let values: Vec<_> = starts
            .take_while(|start| *start < self.until)
            .map(|start| series.periods.get(&start).and_then(&value))
            .collect();
        let shown = &values[values.len().saturating_sub(MOST_BARS)..];
        format!("{}{}", if shown.len() < values.len() { "…" } else { "" }, sparkline(shown, top))
    }

    fn runs(&self, series: &Series) -> Vec<String> {
        let total = &series.total;
        vec![
            total.runs.to_string(),
            self.trend(series, None, |figures| Some(figures.runs as f64)),
            ratio(total.failed),
            self.trend(series, Some(1.0), |figures| figures.failed.rate()),
            ratio(total.doubtful),
            ratio(total.escalated),
            total.retries.to_string(),
        ]
    }

    fn latency(&self, series: &Series) -> Vec<String> {
        let trend = self
            .trend(series, None, |figures| Some(figures.latency.percentiles()?[1].as_secs_f64()));
        let total = &series.total;
        [
            &times::<3>(&total.latency)[..],
            &[trend],
            &times::<2>(&total.model_latency),
            &times::<2>(&total.waiting),
        ]
        .concat()
    }

    fn tokens(&self, series: &Series) -> Option<Vec<String>> {
        let trend = self.trend(series, None, |it| {
            Some(it.input_tokens? as f64 + it.output_tokens.unwrap_or(0) as f64)
        });
        Some(vec![series.total.input_tokens?.to_string(), known(series.total.output_tokens), trend])
    }

    fn effects(&self, series: &Series) -> Vec<Vec<String>> {
        let rows = series.total.effects.iter().map(|(kind, effect)| {
            let trend = self
                .trend(series, Some(1.0), |figures| figures.effects.get(kind)?.succeeded.rate());
            let [p50, p95] = times(&effect.time_to_confirm);
            let tried = effect.succeeded.of.to_string();
            vec![
                kind.clone(),
                tried,
                ratio(effect.succeeded),
                trend,
                ratio(effect.duplicates),
                p50,
                p95,
            ]
        });
        rows.collect()
    }

    fn gateways(&self, series: &Series) -> Vec<Vec<String>> {
        let rows = series.total.gateways.iter().map(|(address, gateway)| {
            let trend = self
                .trend(series, Some(1.0), |figures| figures.gateways.get(address)?.failed.rate());
            let name = gateway
                .service
                .as_ref()
                .map_or(address.clone(), |service| format!("{address} ({service})"));
            let [p50, p95] = times(&gateway.latency);
            vec![name, gateway.failed.of.to_string(), ratio(gateway.failed), trend, p50, p95]
        });
        rows.collect()
    }
}

fn period((start, figures): (&Time, &Figures)) -> Vec<String> {
    let [p50, p95] = times(&figures.latency);
    let [input, output] = [figures.input_tokens, figures.output_tokens].map(known);
    let [runs, retries] = [figures.runs, figures.retries].map(|number| number.to_string());
    vec![
        start.to_seconds(),
        runs,
        ratio(figures.failed),
        ratio(figures.doubtful),
        ratio(figures.escalated),
        retries,
        p50,
        p95,
        input,
        output,
    ]
}

impl Budget {
    pub fn table(budgets: &[Self]) -> Table {
        let row = |budget: &Self| {
            let left = budget.budget_left.map_or(UNKNOWN.to_owned(), |left| {
                if left < 0.0 { "none".to_owned() } else { percent(left) }
            });
            let measured = budget.measured.rate().map_or(UNKNOWN.to_owned(), |rate| {
                format!("{} ({} of {})", percent(rate), budget.measured.count, budget.measured.of)
            });
            vec![budget.title(), budget.target.clone(), measured, left, budget.state.to_string()]
        };
        table("Objectives", "NAME|TARGET|MEASURED|BUDGET LEFT|STATE", budgets.iter().map(row))
    }
}
