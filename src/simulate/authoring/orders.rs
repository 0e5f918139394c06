//! Cases in which two steps that may run at once run one after the other, in each order.

use anyhow::{Result, ensure};

use super::draft::{Draft, explicit_steps};
use crate::check::Names;
use crate::config::limits;
use crate::simulate::scenario::Scenario;

pub(super) fn drafts(base: &Scenario) -> Result<Vec<Draft>> {
    let all = || 0..base.steps.len();
    let pairs = all().flat_map(|first| all().map(move |second| (first, second)));
    let parallel = pairs.filter(|&(a, b)| a != b && !base.is_before(a, b) && !base.is_before(b, a));
    let draft = |(first, second): (usize, usize)| {
        let [earlier, later] = [first, second].map(|at| base.step_name(at));
        let why = format!(
            "`{earlier}` ends before `{later}` begins. The scenario lets them run at once."
        );
        let mut draft = Draft {
            steps: explicit_steps(base),
            ..Draft::new(format!("{earlier} before {later}"), why)
        };
        if let Some(Names::Several(after)) = &mut draft.steps[second].after {
            after.push(earlier);
        }
        draft
    };
    // One more than is written, so that the limit is told of.
    let drafts = Vec::from_iter(parallel.take(limits::WRITTEN_CASES + 1).map(draft));
    ensure!(!drafts.is_empty(), "each step waits for another");
    Ok(drafts)
}
