//! A run's steps as a tree, and what became of a call once all that lies under it is considered.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use crate::analysis::Answer;
use crate::model::{Outcome, Run, Step, StepId, StepKind};

/// The start of the names of the attributes that hold a request's headers.
pub const HEADER: &str = "http.request.header.";

/// The steps of one run, by their ids.
pub struct Outline<'r> {
    steps: &'r [Step],
    places: FxHashMap<&'r StepId, usize>,
    /// For each step, the index after the last one under it.
    ends: Vec<usize>,
}

impl<'r> Outline<'r> {
    pub fn of(run: &'r Run) -> Self {
        let steps = &run.steps[..];
        let places: FxHashMap<_, _> = steps.iter().map(|step| &step.id).zip(0..).collect();
        let mut ends = Vec::from_iter(1..=steps.len());
        for (at, step) in steps.iter().enumerate().rev() {
            if let Some(&parent) = step.parent.as_ref().and_then(|id| places.get(id)) {
                ends[parent] = ends[parent].max(ends[at]);
            }
        }
        Self { steps, places, ends }
    }

    pub fn step(&self, id: &StepId) -> Option<&'r Step> {
        Some(&self.steps[*self.places.get(id)?])
    }

    /// A step, and all under it.
    pub fn within(&self, step: &Step) -> &'r [Step] {
        self.places.get(&step.id).map_or(&[], |&at| &self.steps[at..self.ends[at]])
    }

    /// The steps that enclose one, the nearest first.
    pub fn above(&self, step: &Step) -> impl Iterator<Item = &'r Step> {
        let parent = |step: &Step| self.step(step.parent.as_ref()?);
        std::iter::successors(parent(step), move |step| parent(step))
    }

    /// The action that a step is, or else the nearest that encloses it.
    pub fn action_around(&self, step: &'r Step) -> Option<&'r Step> {
        [step].into_iter().chain(self.above(step)).find(|it| it.kind == StepKind::Action)
    }

    /// Whether one step is another, or lies under it.
    pub fn encloses(&self, outer: &Step, inner: &StepId) -> bool {
        let places = self.places.get(&outer.id).zip(self.places.get(inner));
        places.is_some_and(|(&outer, inner)| (outer..self.ends[outer]).contains(inner))
    }

    /// Whether a call failed, even if its tool caught the error of its last request and returned.
    pub fn has_failed(&self, call: &Step) -> bool {
        let is_request =
            |it: &&Step| it.peer.is_some() || (it.id == call.id && it.kind == StepKind::Downstream);
        let last = self.within(call).iter().filter(is_request).max_by_key(|it| it.start);
        let was_turned_away = |request: &Step| match request.summary.parse() {
            // "There is none" may be just what was asked.
            Ok(404_u16) => !request.name.starts_with("GET"),
            Ok(status) => status >= 400,
            Err(_) => request.result == Outcome::Error,
        };
        call.result == Outcome::Error || last.is_some_and(was_turned_away)
    }

    /// Whether a call failed, or returned a refusal.
    pub fn came_to_nothing(&self, call: &Step) -> bool {
        self.answer(call).is_setback()
    }

    /// What a call says about going on. A yes is unclear if one of its requests never got through,
    /// since the tool may have made the best of that.
    pub fn answer(&self, call: &Step) -> Answer {
        if self.has_failed(call) {
            return Answer::Failed;
        }
        let requests = self.within(call).iter().filter(|it| it.peer.is_some());
        let last_statuses = FxHashMap::from_iter(requests.map(|it| (&it.name, &it.summary)));
        let is_hindered = last_statuses.values().any(|status| {
            matches!(status.parse(), Ok(301_u16 | 302 | 307 | 308 | 401 | 403 | 500..))
        });
        match Answer::of(&call.name, call.response.as_ref()) {
            Answer::Yes if is_hindered => Answer::Unclear,
            answer => answer,
        }
    }

    /// The recorded headers of a request, or of an action's last one, under names in small letters.
    pub fn headers(&self, call: &Step) -> Option<Value> {
        let requests = self.within(call).iter().filter(|it| it.kind == StepKind::Downstream);
        let of = |request: &Step| {
            let header = |(name, value): (&String, &Value)| {
                let value = value.as_array().and_then(|all| all.first()).unwrap_or(value);
                Some((name.strip_prefix(HEADER)?.to_lowercase().replace('_', "-"), value.clone()))
            };
            Map::from_iter(request.attributes.iter().filter_map(header))
        };
        requests.map(of).rfind(|headers| !headers.is_empty()).map(Value::Object)
    }
}

/// Effects or approvals by the steps that show them, so that no call has to go through them all.
pub struct ByStep<'r, T> {
    all: FxHashMap<&'r StepId, Vec<(usize, &'r T)>>,
}

impl<'r, T> ByStep<'r, T> {
    pub fn new(items: &'r [T], step_of: impl Fn(&'r T) -> Option<&'r StepId>) -> Self {
        let mut all = FxHashMap::<_, Vec<_>>::default();
        for (at, item) in items.iter().enumerate() {
            step_of(item)
                .into_iter()
                .for_each(|step| all.entry(step).or_default().push((at, item)));
        }
        Self { all }
    }

    /// Those of a call and of the steps under it, in their own order.
    pub fn under(&self, call: &Step, outline: &Outline) -> Vec<&'r T> {
        let shown = outline.within(call).iter().filter_map(|step| self.all.get(&step.id));
        let mut found = Vec::from_iter(shown.flatten());
        found.sort_unstable_by_key(|(at, _)| at);
        found.into_iter().map(|(_, item)| *item).collect()
    }
}
