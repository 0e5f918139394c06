//! The places at which a policy reads a member or orders a value, and its text with a call at each.

use std::collections::BTreeSet;
use std::ops::Range;

use super::reading::{RECORDED, Reading, tools_in};
use super::syntax::{Module, Node, Rule};
use crate::text::one_line;

/// `MEMBER(object, site)` gives a member, and `OPERAND(value, site)` its value.
pub(super) const MEMBER: &str = "runproof_member";
pub(super) const OPERAND: &str = "runproof_operand";
const QUOTED_COLUMNS: usize = 80;

/// One such place.
#[derive(Default)]
pub(super) struct Site {
    /// Its file and line.
    pub place: String,
    pub code: String,
    pub member: String,
    /// The member that it is taken from, if that is written out.
    pub owner: Option<String>,
    /// The text that it is to equal, or to differ from.
    pub compared_with: Option<String>,
    /// The tools whose calls its rule is about.
    pub tools: BTreeSet<String>,
    /// The member is compared by size, or is reckoned with.
    pub is_measured: bool,
    /// The member is taken from one of the run's own, and not from something that the agent recorded.
    pub is_within_ours: bool,
    /// The comparison holds if this operand is the lesser.
    pub is_lesser: bool,
    /// How the other operand is written.
    pub meets_a_number: bool,
    pub meets_a_text: bool,
}

fn is_an_ordering(node: Node) -> bool {
    node.is("BoolExpr") && ["Lt", "Le", "Gt", "Ge"].contains(&node.operator())
}

fn compared_with(comparison: Node<'_>) -> Option<&str> {
    let is_equality = comparison.is("BoolExpr") && !is_an_ordering(comparison);
    comparison.get("lhs").text().or(comparison.get("rhs").text()).filter(|_| is_equality)
}

/// A rule that goes through the actions itself is about the tools that it names. Any other is
/// handed them by the rest of the policy.
fn tools_of(rule: Rule, reading: &Reading) -> BTreeSet<String> {
    let mut reads_actions = false;
    rule.walk(&mut |node, _| reads_actions |= node.path().last() == Some(&"actions"));
    if reads_actions { tools_in(rule) } else { reading.tools.clone() }
}

/// A module's text with a call around each place, which is added to `sites`. Lines stay as they are.
pub(super) fn with_calls(module: &Module, reading: &Reading, sites: &mut Vec<Site>) -> String {
    let rules = module.rules();
    // Packages are no values, and a rule that is defined in parts may use one part in another.
    let imported = module.imports().filter(|(_, path)| path[0] == "data").map(|(name, _)| name);
    let in_parts = rules.iter().filter(|rule| rule.is_a_part()).map(|rule| rule.name());
    let no_values = Vec::from_iter(imported.chain(in_parts).chain(["data"]));
    // Of those at one byte, the calls of outer nodes open first and close last.
    let mut edits: Vec<(Range<usize>, isize, String)> = Vec::new();
    let mut visit = |node: Node, above: Node, tools: &BTreeSet<String>| {
        let (Range { start, end }, path) = (node.place(), node.path());
        let mut wrap = |function: &str, closed: Range<usize>, site: Site| {
            let (place, code) =
                (format!("{}:{}", module.file, node.line()), &module.text[start..end]);
            let order = sites.len() as isize;
            edits.push((start..start, order, format!("{function}(")));
            edits.push((closed, -order - 1, format!(", {order})")));
            sites.push(Site { place, code: one_line(code, QUOTED_COLUMNS), ..site });
        };
        // A reference that starts with a bracket or a call has no certain start in the text.
        if path[0].is_empty() {
            return;
        }
        if is_an_ordering(above) {
            let is_left = above.get("lhs").is_same(node);
            let is_lesser = is_left == above.operator().starts_with('L');
            let other = above.get(if is_left { "rhs" } else { "lhs" });
            let (meets_a_number, meets_a_text) = (other.is("Number"), other.text().is_some());
            wrap(
                OPERAND,
                end..end,
                Site { is_lesser, meets_a_number, meets_a_text, ..Site::default() },
            );
        }
        if let Some(member) = node.member().filter(|_| !no_values.contains(&path[0])) {
            let site = Site {
                member: member.to_owned(),
                owner: node.get("refr").member().map(str::to_owned),
                compared_with: compared_with(above).map(str::to_owned),
                tools: tools.clone(),
                is_measured: is_an_ordering(above) || above.is("ArithExpr"),
                is_within_ours: path.len() > 2 && !path.iter().any(|it| RECORDED.contains(it)),
                ..Site::default()
            };
            wrap(MEMBER, node.get("refr").place().end..end, site);
        }
    };
    for rule in rules {
        let tools = tools_of(rule, reading);
        rule.walk(&mut |node, above| visit(node, above, &tools));
    }
    edits.sort_by_key(|(place, order, _)| (place.start, !place.is_empty(), *order));
    let (mut text, mut copied) = (String::new(), 0);
    for (place, _, inserted) in edits {
        text.extend([&module.text[copied..place.start], &inserted]);
        copied = place.end;
    }
    text + &module.text[copied..]
}
