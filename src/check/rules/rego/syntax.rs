//! A policy's syntax tree, in the JSON that regorus gives for it.
//!
//! Each node is an object with one member, whose name is its kind, as in `{"Var": {"value": "input"}}`.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

/// One file of a policy.
pub(super) struct Module {
    pub file: String,
    pub text: String,
    tree: Value,
}

/// A node, or any part of one.
#[derive(Clone, Copy)]
pub(super) struct Node<'t>(&'t Value);

impl Module {
    pub fn all(engine: &regorus::Engine) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Source {
            file: String,
            contents: String,
        }
        #[derive(Deserialize)]
        struct Parsed {
            source: Source,
            ast: Value,
        }
        let parsed: Vec<Parsed> = serde_json::from_str(&engine.get_ast_as_json()?)?;
        let module =
            |Parsed { source, ast }| Self { file: source.file, text: source.contents, tree: ast };
        Ok(parsed.into_iter().map(module).collect())
    }

    pub fn package(&self) -> String {
        Node(&self.tree["package"]["refr"]).path().join(".")
    }

    /// The path that each `import` names, after the name that it gives to that.
    pub fn imports(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        Node(&self.tree["imports"]).items().filter_map(|import| {
            let path = import.part("refr").path();
            let alias = Some(&self.text[range_of(&import.0["as"])]).filter(|it| !it.is_empty());
            Some((alias.or(path.last().copied())?, path))
        })
    }

    /// Its rules, but for its own tests, which read an input of their own. A rule such as
    /// `test_mode` that another one uses is no test.
    pub fn rules(&self) -> Vec<Rule<'_>> {
        let all = Vec::from_iter(Node(&self.tree["rules"]).items().map(Rule));
        let is_named_a_test = |rule: &&Rule| rule.name().starts_with("test_");
        let mut used = BTreeSet::new();
        for rule in all.iter().filter(|rule| !is_named_a_test(rule)) {
            rule.walk(&mut |node, _| used.extend(node.variable()));
        }
        all.iter().filter(|it| !is_named_a_test(it) || used.contains(it.name())).copied().collect()
    }
}

fn range_of(span: &Value) -> Range<usize> {
    let [start, end] = ["start", "end"].map(|it| span[it].as_u64().unwrap_or_default() as usize);
    start..end
}

/// One definition of a rule or a function.
#[derive(Clone, Copy)]
pub(super) struct Rule<'t>(Node<'t>);

impl<'t> Rule<'t> {
    /// That of a `default` is the rule itself.
    fn head(self) -> Node<'t> {
        let rule = self.0.inner();
        if self.0.is("Default") { rule } else { rule.part("head").inner() }
    }

    /// The first part of its name.
    pub fn name(self) -> &'t str {
        self.head().part("refr").path().first().copied().unwrap_or_default()
    }

    /// Whether it defines a part of a value, as `limits.refund := 5` does.
    pub fn is_a_part(self) -> bool {
        self.head().part("refr").is_a_reference()
    }

    pub fn replaces_input(self) -> bool {
        let bodies = self.0.inner().part("bodies").items();
        let statements = bodies.flat_map(|body| body.part("query").part("stmts").items());
        let mut modifiers = statements.flat_map(|it| it.part("with_mods").items());
        modifiers.any(|it| it.part("refr").path()[0] == "input")
    }

    /// Those of a function.
    pub fn parameters(self) -> impl Iterator<Item = Node<'t>> {
        self.head().part("args").items()
    }

    pub fn has_a_condition(self) -> bool {
        self.0.inner().part("bodies").items().next().is_some()
    }

    /// Calls `visit` with each node that it evaluates, and the node above that. It leaves out the
    /// names of the rule, of the functions that it calls, and of what a `with` replaces.
    pub fn walk(self, visit: &mut impl FnMut(Node<'t>, Node<'t>)) {
        let parts = ["key", "assign", "value"].map(|part| self.head().part(part));
        for part in parts.into_iter().chain([self.0.inner().part("bodies")]) {
            part.walk(self.0, visit);
        }
    }
}

impl<'t> Node<'t> {
    pub fn is(self, kind: &str) -> bool {
        self.0.get(kind).is_some()
    }

    fn inner(self) -> Self {
        Self(self.0.as_object().and_then(|it| it.values().next()).unwrap_or(&Value::Null))
    }

    fn part(self, name: &str) -> Self {
        Self(&self.0[name])
    }

    /// A member of the node, such as the `lhs` of a comparison.
    pub fn get(self, name: &str) -> Self {
        self.inner().part(name)
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.0.as_array().into_iter().flatten().map(Self)
    }

    pub fn is_same(self, other: Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }

    pub fn operator(self) -> &'t str {
        self.get("op").0.as_str().unwrap_or_default()
    }

    pub fn variable(self) -> Option<&'t str> {
        self.0["Var"]["value"].as_str()
    }

    /// The text, if it is one in quotes.
    pub fn text(self) -> Option<&'t str> {
        self.0["String"]["value"].as_str().or(self.0["RawString"]["value"].as_str())
    }

    /// The name in `x.name` or `x["name"]`.
    pub fn member(self) -> Option<&'t str> {
        self.0["RefDot"]["field"][1].as_str().or(Self(&self.0["RefBrack"]["index"]).text())
    }

    pub fn is_a_reference(self) -> bool {
        self.is("RefDot") || self.is("RefBrack")
    }

    /// A reference's variable and its names, with `_` for each index that is no fixed name.
    pub fn path(self) -> Vec<&'t str> {
        if !self.is_a_reference() {
            return vec![self.variable().unwrap_or_default()];
        }
        let mut path = self.get("refr").path();
        path.push(self.member().unwrap_or("_"));
        path
    }

    /// Its bytes in the module's text.
    pub fn place(self) -> Range<usize> {
        range_of(self.get("span").0)
    }

    pub fn line(self) -> u64 {
        self.get("span").0["line"].as_u64().unwrap_or_default()
    }

    fn walk(self, above: Self, visit: &mut impl FnMut(Self, Self)) {
        let Some(members) = self.0.as_object() else {
            return self.items().for_each(|item| item.walk(above, visit));
        };
        let is_a_node = members.keys().next().is_some_and(|it| it.starts_with(char::is_uppercase));
        if is_a_node {
            visit(self, above);
        }
        let is_evaluated = |name: &str| !["fcn", "with_mods", "span"].contains(&name);
        for (_, member) in members.iter().filter(|(name, _)| is_evaluated(name)) {
            Self(member).walk(if is_a_node { self } else { above }, visit);
        }
    }
}
