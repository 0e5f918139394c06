//! `/metrics`, in Prometheus's text format.

use std::time::{Duration, Instant};

use anyhow::Result;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::ServerState;
use super::health::{Count, State, Timings};
use crate::audit::{self, AuditLog};
use crate::check::Budget;
use crate::check::metrics::{Figures, Meter, Times};
use crate::text::visible;

pub(super) const MEDIA: &str = prometheus_text::CONTENT_TYPE;
/// Prometheus waits ten seconds. What is not read by now is left for the next scrape.
const MEASURING_TIME: Duration = Duration::from_secs(4);

/// What reads the store for `/metrics`. It is made at the first scrape, so that a server that is never scraped pays nothing.
#[derive(Default)]
pub(super) struct Scraper(Option<(AuditLog, Meter)>);

/// The series of one scrape. Each is made anew, since the kinds of effect and the gateways vary.
struct Page(Registry);

/// The gauges of one name.
#[derive(Debug)]
struct Gauges {
    name: &'static str,
    help: &'static str,
    values: Vec<(Vec<(&'static str, String)>, f64)>,
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut family =
            encoder.encode_descriptor(self.name, self.help, None, MetricType::Gauge)?;
        for (labels, value) in &self.values {
            // A count is written as `3`, and not as `3.0`.
            let write = |series: &mut MetricEncoder| match *value as i64 {
                whole if whole as f64 == *value => series.encode_gauge(&whole),
                _ => series.encode_gauge(value),
            };
            if labels.is_empty() {
                write(&mut family)?
            } else {
                write(&mut family.encode_family(labels)?)?
            }
        }
        Ok(())
    }
}

type Labels<'l> = Vec<(&'static str, &'l str)>;

impl Scraper {
    /// The server's own health is told even when the store cannot be read.
    pub fn scrape(&mut self, state: &ServerState, queued_bytes: usize) -> String {
        let mut page = Page(Registry::with_prefix("runproof"));
        state.health.note("measuring", self.measure(state, &mut page).err());
        let health = state.health.state().clone();
        page.health(&health, queued_bytes);
        let leads = state.leads.load(std::sync::atomic::Ordering::Relaxed);
        page.one(
            "leader",
            "1 on the one server of a chain that seals, expires and alerts.",
            Some(f64::from(leads)),
        );
        page.timings(&state.timings);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &page.0).expect("a string takes any text");
        text
    }

    fn measure(&mut self, state: &ServerState, page: &mut Page) -> Result<()> {
        let (log, meter) = match &mut self.0 {
            Some(made) => made,
            None => {
                let meter = Meter::new(state.objectives.clone(), state.config.metrics.window.0);
                self.0.insert((AuditLog::open_as_indexed(&state.location, &state.config)?, meter))
            }
        };
        let deadline = Instant::now() + MEASURING_TIME;
        let is_late = || Instant::now() > deadline;
        log.help_index(&is_late)?;
        let is_whole = meter.follow(log, &is_late)?;
        log.clear_cache();
        page.store(&audit::status(&state.location, &state.config)?);
        page.one(
            "measuring",
            "1 while runs are still being read, and their figures are held back.",
            Some(f64::from(!is_whole)),
        );
        if is_whole {
            page.runs(&meter.figures());
            page.objectives(&meter.budgets());
        }
        Ok(())
    }
}

impl Page {
    fn family<'l>(
        &mut self,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels<'l>, Option<f64>)>,
    ) {
        let series = |(labels, value): (Labels, Option<f64>)| {
            let labels =
                labels.into_iter().map(|(name, value)| (name, visible(value).into_owned()));
            Some((labels.collect(), value?))
        };
        let values = values.into_iter().filter_map(series).collect();
        self.0.register_collector(Box::new(Gauges { name, help, values }));
    }

    fn one(&mut self, name: &'static str, help: &'static str, value: Option<f64>) {
        self.family(name, help, [(Vec::new(), value)]);
    }

    fn times<'l>(
        &mut self,
        name: &'static str,
        help: &'static str,
        all: impl IntoIterator<Item = (Labels<'l>, &'l Times)>,
    ) {
        let values = all.into_iter().flat_map(|(labels, times)| {
            let each =
                ["50", "95", "99"].into_iter().zip(times.percentiles().into_iter().flatten());
            each.map(move |(rank, time)| {
                ([&labels[..], &[("percentile", rank)]].concat(), Some(time.as_secs_f64()))
            })
        });
        self.family(name, help, values);
    }

    fn health(&mut self, health: &State, queued_bytes: usize) {
        let total = |count| health.counts.get(&count).copied().unwrap_or(0);
        let counted = |label, counts: &[(&'static str, Count)]| {
            let family = Family::<[(&str, &str); 1], Counter>::default();
            for (value, count) in counts {
                family.get_or_create(&[(label, *value)]).inc_by(total(*count));
            }
            family
        };
        let requests = [
            ("stored", Count::StoredRequests),
            ("refused", Count::RefusedRequests),
            ("deferred", Count::DeferredRequests),
        ];
        self.0.register(
            "requests",
            "OTLP requests. A deferred one was to be sent again",
            counted("outcome", &requests),
        );
        let items = [
            ("span", Count::Spans),
            ("log", Count::Logs),
            ("duplicate", Count::Duplicates),
            ("rejected", Count::Rejected),
        ];
        self.0.register("received", "Items in those that were stored", counted("item", &items));
        self.0.register("alerts", "Alerts handed over", ConstCounter::new(total(Count::Alerts)));
        self.one("queued_bytes", "Received and not yet stored.", Some(queued_bytes as f64));
        let jobs = health
            .jobs
            .iter()
            .map(|(job, failure)| (vec![("task", *job)], Some(f64::from(failure.is_some()))));
        self.family("task_failing", "1 while a task of the server fails.", jobs);
    }

    fn timings(&mut self, Timings { acknowledge, index, seal }: &Timings) {
        for (name, help, histogram) in [
            ("acknowledge_seconds", "From a request's last byte to its being durable", acknowledge),
            ("index_seconds", "One round of indexing that had something to take in", index),
            ("seal_seconds", "One round of sealing that sealed something", seal),
        ] {
            self.0.register(name, help, histogram.clone());
        }
    }

    fn store(&mut self, status: &audit::Status) {
        for (name, help, value) in [
            ("store_records", "Records in the chain.", status.records),
            (
                "store_unindexed_records",
                "Records that the index has yet to take in.",
                status.unindexed,
            ),
            ("store_unsealed_runs", "Runs with records that no seal names yet.", status.unsealed),
            ("store_bytes", "The size of the store.", status.bytes),
        ] {
            self.one(name, help, Some(value as f64));
        }
    }

    fn runs(&mut self, figures: &Figures) {
        let number = |number: u64| Some(number as f64);
        self.one(
            "runs",
            "Sealed runs within metrics.window, which the figures of runs cover.",
            number(figures.runs),
        );
        self.one("run_failure_ratio", "Runs that failed.", figures.failed.rate());
        self.one("run_doubt_ratio", "Runs that are doubtful.", figures.doubtful.rate());
        self.one(
            "run_escalation_ratio",
            "Runs that were handed to a person.",
            figures.escalated.rate(),
        );
        self.one("retries", "Repeated actions and calls.", number(figures.retries));
        let tokens = [("input", figures.input_tokens), ("output", figures.output_tokens)];
        self.family(
            "tokens",
            "Tokens of model calls.",
            tokens.map(|(way, sum)| (vec![("direction", way)], sum.and_then(number))),
        );
        self.times(
            "run_latency_seconds",
            "From a run's start to its end.",
            [(Vec::new(), &figures.latency)],
        );
        self.times(
            "model_latency_seconds",
            "Of one model call.",
            [(Vec::new(), &figures.model_latency)],
        );
        self.times("waiting_seconds", "Of the runs that waited.", [(Vec::new(), &figures.waiting)]);

        let effects =
            || figures.effects.iter().map(|(kind, effect)| (vec![("kind", kind.as_str())], effect));
        self.family(
            "effects",
            "Effects that were tried.",
            effects().map(|(kind, it)| (kind, number(it.succeeded.of))),
        );
        self.family(
            "effects_pending",
            "Those that were accepted for later, with no sign yet of the work.",
            effects().map(|(kind, it)| (kind, number(it.pending))),
        );
        self.family(
            "effect_success_ratio",
            "Those that were committed.",
            effects().map(|(kind, it)| (kind, it.succeeded.rate())),
        );
        self.family(
            "effect_duplicate_ratio",
            "Committed effects that repeat another.",
            effects().map(|(kind, it)| (kind, it.duplicates.rate())),
        );
        self.times(
            "effect_confirm_seconds",
            "From a run's start to the commit.",
            effects().map(|(kind, it)| (kind, &it.time_to_confirm)),
        );

        let gateways = || {
            figures
                .gateways
                .iter()
                .map(|(name, gateway)| (vec![("gateway", name.as_str())], gateway))
        };
        self.family(
            "gateway_calls",
            "Outgoing calls.",
            gateways().map(|(name, it)| (name, number(it.failed.of))),
        );
        self.family(
            "gateway_failure_ratio",
            "Those that failed.",
            gateways().map(|(name, it)| (name, it.failed.rate())),
        );
        self.times(
            "gateway_latency_seconds",
            "Of one outgoing call.",
            gateways().map(|(name, it)| (name, &it.latency)),
        );
    }

    fn objectives(&mut self, budgets: &[Budget]) {
        let each = |value: fn(&Budget) -> Option<f64>| {
            budgets.iter().map(move |budget| {
                let gateway = budget.gateway.as_deref().map(|gateway| ("gateway", gateway));
                (
                    [("objective", budget.name.as_str())].into_iter().chain(gateway).collect(),
                    value(budget),
                )
            })
        };
        self.family(
            "objective_ratio",
            "What an objective measures, over its window.",
            each(|it| it.measured.rate()),
        );
        self.family(
            "objective_budget_left_ratio",
            "Below 0 beyond the target.",
            each(|it| it.budget_left),
        );
        self.family(
            "objective_missed",
            "1 while it is missed.",
            each(|it| Some(f64::from(it.is_missed()))),
        );
    }
}
