//! A scenario, read with the files that it names, and found sound before anything is sent.

mod cases;
mod files;
mod graph;
pub mod services;
mod soundness;
pub mod syntax;
pub mod text;
pub mod writing;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

pub use text::ScenarioText;

use super::context;
use super::services::Service;
use super::template::{self, Variables};
use crate::check::{MeaningText, Names, RuleText, Rules, RulesText};
use crate::config::{Config, TomlSource, read_toml, with_suggestion};
use crate::text::nearest;
use services::Library;
use text::{FaultText, ModelText, RecordedText, RouteText, StepText, SystemText};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(60);

/// The parts of a scenario that the command line replaces.
#[derive(Default)]
pub struct Overrides {
    pub context: Vec<(String, String)>,
    pub url: Option<String>,
    pub command: Vec<String>,
    /// Added to those that the scenario allows.
    pub allow: Vec<String>,
    pub live_after: Option<usize>,
}

/// The values of one case, by name.
type Case = BTreeMap<String, Value>;

/// A table of a scenario, with the file and line where it was written, for use in messages.
#[derive(Clone)]
pub struct Located<T> {
    pub text: T,
    pub place: String,
    pub file: PathBuf,
}

/// A scenario that has been read and checked: a system, the steps that drive it, and the stubs and
/// faults around it.
pub struct Scenario {
    pub name: String,
    pub path: PathBuf,
    pub(super) time_limit: Duration,
    pub(super) context: BTreeMap<String, Located<Value>>,
    cases: Vec<Located<Case>>,
    pub(super) model: Option<ModelText>,
    pub(super) recorded: Option<RecordedText>,
    pub(super) system: Located<SystemText>,
    pub(super) ports: BTreeMap<String, u16>,
    /// The stub services that are more than their routes, by name.
    pub(super) services: BTreeMap<String, Service>,
    pub(super) routes: Vec<Located<RouteText>>,
    pub(super) faults: Vec<Located<FaultText>>,
    pub(super) steps: Vec<Located<StepText>>,
    /// For each step, those that it waits for.
    pub(super) needs: Vec<Vec<usize>>,
    pub(super) expectations: Vec<Located<Names>>,
    /// What is left of each file: its rules, which are built for each trial.
    files: Vec<(ScenarioText, TomlSource)>,
}

impl<T> Located<T> {
    fn new(table: Spanned<T>, source: &TomlSource) -> Self {
        Self {
            place: source.place(table.span()),
            text: table.into_inner(),
            file: source.path.clone(),
        }
    }
}

fn gather<T>(
    files: &mut [(ScenarioText, TomlSource)],
    part: fn(&mut ScenarioText) -> &mut Vec<Spanned<T>>,
) -> Vec<Located<T>> {
    let each = files.iter_mut().flat_map(|(text, source)| {
        std::mem::take(part(text)).into_iter().map(|table| Located::new(table, source))
    });
    each.collect()
}

/// False for a file that is only for including, and for one of another program.
fn is_meant_to_run(file: &Path) -> Result<bool> {
    let keys = read_toml::<toml::Table>(file)?.0;
    let has = |names: &[&str]| keys.keys().any(|key| names.contains(&&*key.to_lowercase()));
    // A misspelt `[[step]]` must not take a test out of the suite.
    Ok(has(&["step", "steps", "include", "based_on"])
        || (has(&["system", "route", "fault", "context"])
            && read_toml::<ScenarioText>(file).is_err()))
}

impl Scenario {
    /// The scenario in a file, or those in a folder. There, files of other kinds are passed over.
    pub fn load_all(path: &Path, overrides: &Overrides) -> Result<Vec<Self>> {
        let library = &mut Library::default();
        if !path.is_dir() {
            return Self::load(path, overrides, library);
        }
        let mut all = Vec::new();
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let file = entry?.into_path();
            if file.extension().is_some_and(|it| it == "toml") && is_meant_to_run(&file)? {
                all.extend(Self::load(&file, overrides, library)?);
            }
        }
        ensure!(!all.is_empty(), "{} has no .toml file with a [[step]]", path.display());
        Ok(all)
    }

    /// One for each case of the file's.
    pub(super) fn load(
        path: &Path,
        overrides: &Overrides,
        library: &mut Library,
    ) -> Result<Vec<Self>> {
        let whole = Self::read(path, library)?;
        whole.check_cases()?;
        let cases = (0..whole.cases.len()).map(Some).chain(whole.cases.is_empty().then_some(None));
        let load = |case: Option<usize>| {
            let mut scenario = Self::read(path, library)?;
            case.into_iter().for_each(|at| scenario.choose_case(at));
            scenario.apply(overrides);
            scenario.needs = graph::needs(&scenario)?;
            soundness::check(&scenario).map(|()| scenario)
        };
        cases.map(load).collect()
    }

    /// The scenario of a file's first case, for writing others from it and not for running. Its
    /// system may be one that only the command line names.
    pub(super) fn load_to_vary(path: &Path, library: &mut Library) -> Result<Self> {
        let system = Self::read(path, library)?.system.text;
        let command = Vec::from_iter(system.command.is_empty().then(|| "unnamed".to_owned()));
        let all = Self::load(path, &Overrides { command, ..Overrides::default() }, library)?;
        all.into_iter().next().context("it has no case")
    }

    fn read(path: &Path, library: &mut Library) -> Result<Self> {
        let mut files = files::read(path)?;
        let mut context = BTreeMap::new();
        let mut ports = BTreeMap::new();
        let mut system = None;
        let mut expectations = Vec::new();
        for (text, source) in files.iter_mut().rev() {
            expectations.extend(text.expect.take().map(|all| Located::new(all, source)));
            context.extend(
                std::mem::take(&mut text.context)
                    .into_iter()
                    .map(|(name, it)| (name, Located::new(it, source))),
            );
            ports.append(&mut text.ports);
            system = text.system.take().map(|table| Located::new(table, source)).or(system);
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let default_system = || Located {
            text: SystemText::default(),
            place: path.display().to_string(),
            file: path.to_owned(),
        };
        let mut routes = gather(&mut files, |text| &mut text.route);
        let services = gather(&mut files, |text| &mut text.service);
        let services = services::join(services, &mut routes, library)?;
        Ok(Self {
            services,
            name: files[0].0.name.take().unwrap_or(stem),
            path: path.to_owned(),
            time_limit: files
                .iter()
                .find_map(|(text, _)| text.time_limit)
                .map_or(DEFAULT_TIME_LIMIT, |age| age.0),
            context,
            system: system.unwrap_or_else(default_system),
            ports,
            cases: gather(&mut files, |text| &mut text.case),
            model: files.iter_mut().find_map(|(text, _)| text.model.take()),
            recorded: files[0].0.recorded.take(),
            routes,
            faults: gather(&mut files, |text| &mut text.fault),
            steps: gather(&mut files, |text| &mut text.step),
            needs: Vec::new(),
            expectations,
            files,
        })
    }

    fn apply(&mut self, overrides: &Overrides) {
        for (name, typed) in &overrides.context {
            if let Some(known) = self.context.get_mut(name) {
                let typed_as =
                    if known.text.is_string() { None } else { serde_json::from_str(typed).ok() };
                known.text = typed_as.unwrap_or_else(|| template::escape(typed).into());
            }
        }
        if let Some(model) = &mut self.model {
            model.live_after = overrides.live_after.or(model.live_after);
        }
        self.model.take_if(|model| model.live_after == Some(0));
        let system = &mut self.system;
        if !overrides.command.is_empty() {
            // It was typed in the working folder, not in the scenario's.
            system.text.command = overrides.command.clone();
            system.file = "typed".into();
        } else if overrides.url.is_some() {
            system.text.command.clear();
        }
        system.text.allow.extend(overrides.allow.iter().cloned());
        system.text.url = overrides.url.clone().or(system.text.url.take());
    }

    /// Whether two of its trials would get in each other's way.
    pub fn has_fixed_address(&self) -> bool {
        let system = &self.system.text;
        !self.ports.is_empty()
            || system
                .url
                .as_ref()
                .is_some_and(|url| system.command.is_empty() || !url.contains("{{"))
    }

    /// Fails if no scenario has a value that the command line sets.
    pub fn check_overrides(all: &[Self], overrides: &Overrides) -> Result<()> {
        let known = || all.iter().flat_map(|scenario| scenario.context.keys()).map(String::as_str);
        for (name, _) in &overrides.context {
            let near = nearest(name, known()).map(|near| format!("; did you mean `{near}`?"));
            ensure!(
                known().any(|known| known == name),
                "no scenario has `{name}` in its context{}",
                near.unwrap_or_default()
            );
        }
        Ok(())
    }

    /// The context for one seed. A fixed value may be a template over those without one.
    pub(super) fn draw(&self, seed: u64) -> Result<Variables> {
        let mut values = Variables::new();
        let (derived, plain): (Vec<_>, Vec<_>) =
            self.context.iter().partition(|(_, it)| it.text.to_string().contains("{{"));
        for (name, Located { text, place, .. }) in plain.into_iter().chain(derived) {
            let drawn = template::json(text, &values).and_then(|value| {
                Ok(context::draw(&value, &mut context::generator(seed, name))?.unwrap_or(value))
            });
            values.insert(name.clone(), drawn.with_context(|| place.clone())?);
        }
        Ok(values)
    }

    /// Adds the scenario's own rules, with the context filled in.
    pub(super) fn add_rules(
        &self,
        rules: &mut Rules,
        context: &Variables,
        config: &Config,
        state: &Path,
    ) -> Result<()> {
        let meaning = self.meaning();
        for (text, source) in &self.files {
            let fill = |table: &Spanned<Value>| {
                let read = |value| {
                    RuleText::deserialize(value).map_err(|error: serde_json::Error| {
                        anyhow!("{}", with_suggestion(&error.to_string()))
                    })
                };
                let rule = template::json(table.get_ref(), context).and_then(read);
                Ok(Spanned::new(table.span(), rule.with_context(|| source.place(table.span()))?))
            };
            let rule = text.rule.iter().map(fill).collect::<Result<_>>()?;
            let contract = text.contract.clone();
            let finding = text.finding.clone();
            let meaning = meaning.cloned();
            rules.add(
                RulesText {
                    rule,
                    contract,
                    finding,
                    meaning,
                    objective: Vec::new(),
                    is_of_scenario: true,
                },
                source,
                config,
                state,
            )?;
        }
        Ok(())
    }

    /// The names of its stub services, some more than once.
    pub(super) fn service_names(&self) -> impl Iterator<Item = &String> {
        self.routes.iter().map(|route| &route.text.service).chain(self.services.keys())
    }

    pub(super) fn meaning(&self) -> Option<&MeaningText> {
        self.files.iter().find_map(|(text, _)| text.meaning.as_ref())
    }

    /// Its rules as they are written, with their templates.
    pub(super) fn written_rules(&self) -> impl Iterator<Item = &Value> {
        self.files.iter().flat_map(|(text, _)| &text.rule).map(Spanned::get_ref)
    }

    /// Whether one step ends before another begins.
    pub(super) fn is_before(&self, earlier: usize, later: usize) -> bool {
        graph::ancestors(&self.needs, later).contains(&earlier)
    }

    /// Whether a rule's place is in one of this scenario's files.
    pub(super) fn owns(&self, place: &str) -> bool {
        self.files
            .iter()
            .any(|(_, source)| place.starts_with(&format!("{}, line", source.path.display())))
    }

    pub(super) fn step_name(&self, at: usize) -> String {
        self.steps[at].text.name.clone().unwrap_or_else(|| format!("step {}", at + 1))
    }
}
