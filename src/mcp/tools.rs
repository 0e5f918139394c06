//! The tools. The comment on each one's arguments is the description that a client shows its model.

use anyhow::{Context, Result, anyhow};
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::audit::{self, Listed, Runs, Source};
use crate::check::diff::compare;
use crate::index::{Hit, Search};
use crate::mask::Masker;
use crate::model::Run;
use crate::present::{self, StoryLine};
use crate::text::{Time, one_line};

/// The runs or causes in one answer, and the steps of a story.
const LIST_PAGE: usize = 20;
const STORY_PAGE: usize = 60;
/// Of a step's result in a story. `show_step` has the rest.
const RESULT_COLUMNS: usize = 200;

/// Where the tools read, and what they hide.
pub struct Reader {
    pub runs: Box<dyn Runs>,
    pub masker: Option<Masker>,
}

/// One tool, as the server lists and calls it.
pub struct Entry {
    pub name: &'static str,
    pub describe: fn() -> rmcp::model::Tool,
    pub call: fn(&mut Reader, Value) -> Result<Value>,
}

pub static TOOLS: [Entry; 5] = [
    entry::<ListCauses>(),
    entry::<SearchRuns>(),
    entry::<ShowRun>(),
    entry::<ShowStep>(),
    entry::<DiffRuns>(),
];

/// The arguments of a tool.
trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;

    fn call(self, reader: &mut Reader) -> Result<Value>;
}

const fn entry<T: Tool>() -> Entry {
    fn describe<T: Tool>() -> rmcp::model::Tool {
        let schema = schemars::schema_for!(T);
        let description = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        rmcp::model::Tool::new(T::NAME, description.replace('\n', " "), serde_json::Map::new())
            .with_input_schema::<T>()
            .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
    }
    fn call<T: Tool>(reader: &mut Reader, arguments: Value) -> Result<Value> {
        let tool: T = serde_json::from_value(arguments).context("the arguments are wrong")?;
        if let Source::Store(log) = reader.runs.source() {
            log.refresh()?;
        }
        tool.call(reader)
    }
    Entry { name: T::NAME, describe: describe::<T>, call: call::<T> }
}

impl Reader {
    pub fn hidden(&self, text: &str) -> String {
        self.masker.as_ref().map_or(text.into(), |masker| masker.text(text)).into_owned()
    }

    /// A name such as `#12` is the handle that a search gave to a run whose id is masked.
    fn run(&mut self, name: &str) -> Result<Run> {
        let handle = name.strip_prefix('#').and_then(|number| number.parse().ok());
        let listed = handle.map(|run| self.runs.listed(run, &Default::default())).transpose()?;
        let mut run = self.runs.run(listed.flatten().as_ref().map_or(name, |row| &row.id))?;
        if let Some(masker) = &self.masker {
            run.mask(masker);
        }
        Ok(run)
    }
}

/// The arguments that choose runs.
#[derive(Deserialize, JsonSchema)]
struct Selection {
    /// Words, "phrases", -word, OR, and the fields run: status: finding: tool: model: service: user: session: subject: cause: owner: verdict: assignee: is:open. Empty is every run.
    #[serde(default)]
    query: String,
    /// A date, a time or an age such as 2h.
    since: Option<String>,
    /// A date, a time or an age.
    until: Option<String>,
    /// The `next_offset` of the answer before.
    #[serde(default)]
    offset: usize,
    /// At most 20.
    limit: Option<usize>,
}

impl Selection {
    fn search(&self, runs: &mut dyn Runs) -> Result<Search> {
        let since = self.since.as_deref().map(Time::parse_start).transpose();
        let until = self.until.as_deref().map(Time::parse_end).transpose();
        Ok(Search {
            query: runs.select(&self.query)?,
            since: since.map_err(|cause| anyhow!("since: {cause}"))?,
            until: until.map_err(|cause| anyhow!("until: {cause}"))?,
            limit: None,
        })
    }

    fn page<'a, T>(&self, all: &'a [T]) -> (&'a [T], Option<usize>) {
        page(all, self.offset, self.limit.unwrap_or(LIST_PAGE).clamp(1, LIST_PAGE))
    }
}

/// Some items from an offset, and the offset of those after them.
fn page<T>(all: &[T], offset: usize, size: usize) -> (&[T], Option<usize>) {
    let end = offset.saturating_add(size).min(all.len());
    (&all[offset.min(end)..end], (end < all.len()).then_some(end))
}

/// Groups failed and doubtful runs by cause, the worst first. Each cause has its owner, the money at
/// stake, and the versions, models and prompts in which it is over-represented.
#[derive(Deserialize, JsonSchema)]
struct ListCauses {
    #[serde(flatten)]
    selection: Selection,
}

impl Tool for ListCauses {
    const NAME: &str = "list_causes";

    fn call(self, reader: &mut Reader) -> Result<Value> {
        let search = self.selection.search(&mut *reader.runs)?;
        let causes = audit::causes(&mut *reader.runs, &search, reader.masker.as_ref())?;
        let (shown, next) = self.selection.page(&causes);
        Ok(json!({"total": causes.len(), "next_offset": next, "causes": shown}))
    }
}

/// Lists the runs that match a query, newest first, each with its status and findings.
#[derive(Deserialize, JsonSchema)]
struct SearchRuns {
    #[serde(flatten)]
    selection: Selection,
}

impl Tool for SearchRuns {
    const NAME: &str = "search_runs";

    fn call(self, reader: &mut Reader) -> Result<Value> {
        let mut search = self.selection.search(&mut *reader.runs)?;
        search.query = search.query.without_health_checks();
        let hits = reader.runs.find(&search)?;
        let (shown, next) = self.selection.page(&hits);
        let mut rows = Vec::new();
        for &Hit { run, start, .. } in shown {
            let row = audit::listed(&mut *reader.runs, run, &search.query, reader.masker.as_ref())?;
            let Some(Listed { id, summary, snippet }) = row else { continue };
            let findings = summary.findings.iter().map(|it| {
                let cause = it.cause.as_ref().map(|cause| &cause.id);
                json!({"rule": it.rule, "summary": it.summary, "owner": it.owner, "cause": cause})
            });
            rows.push(json!({
                "run": if id == summary.correlation_id { id } else { format!("#{run}") },
                "status": summary.status, "start": start, "prompt": summary.title,
                "changes": summary.changes, "findings": Vec::from_iter(findings),
                "verdict": summary.verdict, "assignee": summary.assignee, "open": summary.open,
                "match": snippet.map(|snippet| snippet.text),
            }));
        }
        Ok(json!({"total": hits.len(), "next_offset": next, "runs": rows}))
    }
}

/// Tells what one run changed, whether that persisted, and who owns the fix; then its findings, its
/// effects, and its story step by step.
#[derive(Deserialize, JsonSchema)]
struct ShowRun {
    /// A correlation id or a trace id, or the start of one.
    run: String,
    /// For a long story, the `next_offset` of the answer before.
    #[serde(default)]
    offset: usize,
}

impl Tool for ShowRun {
    const NAME: &str = "show_run";

    fn call(self, reader: &mut Reader) -> Result<Value> {
        let run = reader.run(&self.run)?;
        let (answer, story) = (present::answer(&run), present::story(&run));
        let (shown, next) = page(&story, self.offset, STORY_PAGE);
        let line = |&StoryLine { step, depth, .. }: &StoryLine| {
            let step = &run.steps[step];
            json!({
                "step": step.id, "depth": depth, "service": step.service, "result": step.result,
                "what": format!("{}: {}", present::step_title(step), present::step_remark(step)),
                "returned": present::step_result(step).map(|it| one_line(&it, RESULT_COLUMNS)),
            })
        };
        Ok(json!({
            "correlation_id": run.correlation_id, "status": run.status, "verified": run.verified,
            "problems": run.problems, "start": run.timestamps.start, "changed": answer.changed,
            "persisted": answer.persisted, "owner": answer.owner, "findings": run.findings,
            "prompt": run.prompt, "reply": run.reply, "model": run.llm_model,
            "versions": run.service_versions(), "ledger": run.ledger, "notes": run.notes,
            "next_offset": next, "story": Vec::from_iter(shown.iter().map(line)),
        }))
    }
}

/// Gives all that was recorded of one step: a model's messages, a tool's arguments and result, and
/// the span's attributes and events, such as an exception's stack.
#[derive(Deserialize, JsonSchema)]
struct ShowStep {
    /// As for show_run.
    run: String,
    /// A step's id, from the run's story or a finding.
    step: String,
}

impl Tool for ShowStep {
    const NAME: &str = "show_step";

    fn call(self, reader: &mut Reader) -> Result<Value> {
        let run = reader.run(&self.run)?;
        let step = run.steps.iter().find(|step| step.id.as_str() == self.step);
        let step = step.context("the run has no such step; show_run lists them")?;
        let resource = step.resource.and_then(|at| run.resources.get(at));
        Ok(json!({"verified": run.verified, "step": step, "resource": resource}))
    }
}

/// Tells what differs between two runs: versions, model and prompt, the first action at which they
/// part, and their effects.
#[derive(Deserialize, JsonSchema)]
struct DiffRuns {
    /// A run, as for show_run.
    first: String,
    /// Another.
    second: String,
}

impl Tool for DiffRuns {
    const NAME: &str = "diff_runs";

    fn call(self, reader: &mut Reader) -> Result<Value> {
        let runs = [reader.run(&self.first)?, reader.run(&self.second)?];
        let comparison = compare(runs.each_ref());
        let verified = runs.iter().all(|run| run.verified);
        Ok(json!({"conclusion": comparison.conclusion(), "verified": verified, "diff": comparison}))
    }
}
