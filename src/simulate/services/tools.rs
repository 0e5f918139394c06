//! The tools of a stub MCP server: what it lists of each, and which calls it allows.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Ruling;
use crate::check::Schema;
use crate::config::read_document;
use crate::simulate::request::Asked;
use crate::text::nearest;

/// The tools of one server, from its file and its routes.
#[derive(Default)]
pub struct Tools {
    all: Vec<Tool>,
    /// They come from a real server's list, so a route for any other is a mistake.
    is_from_file: bool,
}

struct Tool {
    name: String,
    /// Its entry in the answer to `tools/list`.
    listed: Value,
    input: Schema,
    has_route: bool,
}

impl Tools {
    /// Reads a server's answer to `tools/list`, its result, or just the list.
    pub fn load(path: &Path) -> Result<Self> {
        let file = read_document(path)?;
        let list =
            [&file["result"]["tools"], &file["tools"], &file].into_iter().find_map(Value::as_array);
        let list = list.with_context(|| format!("{} has no list of `tools`", path.display()))?;
        let tool = |listed: &Value| {
            let named = listed["name"].as_str().zip(listed.get("inputSchema"));
            let (name, input) = named.context("a tool lacks its `name` or its `inputSchema`")?;
            let input = Schema::new(input).with_context(|| format!("the tool `{name}`"))?;
            let mut listed = listed.clone();
            // A client would hold the routes' answers to it, and raise an error that is not the agent's.
            listed.as_object_mut().map(|members| members.shift_remove("outputSchema"));
            Ok(Tool { name: name.to_owned(), listed, input, has_route: false })
        };
        let all = list
            .iter()
            .map(tool)
            .collect::<Result<_>>()
            .with_context(|| path.display().to_string())?;
        Ok(Self { all, is_from_file: true })
    }

    /// Adds a route's tool, or what the route says of it.
    pub fn add(
        &mut self,
        name: &str,
        description: Option<&str>,
        input: Option<Value>,
    ) -> Result<()> {
        let at = self.all.iter().position(|tool| tool.name == name).unwrap_or(self.all.len());
        if at == self.all.len() {
            let near =
                nearest(name, self.all.iter().map(|tool| tool.name.as_str())).unwrap_or_default();
            ensure!(
                !self.is_from_file,
                "the server's list has no tool `{name}`; did you mean `{near}`?"
            );
            let anything = json!({"type": "object"});
            let (input, listed) =
                (Schema::new(&anything)?, json!({"name": name, "inputSchema": anything}));
            self.all.push(Tool { name: name.to_owned(), listed, input, has_route: false });
        }
        let tool = &mut self.all[at];
        tool.has_route = true;
        if let Some(description) = description {
            tool.listed["description"] = description.into();
        }
        if let Some(mut schema) = input {
            ensure!(schema.is_object(), "`input` is not the schema of an object");
            schema["type"] = "object".into();
            (tool.input, tool.listed["inputSchema"]) = (Schema::new(&schema)?, schema.clone());
        }
        Ok(())
    }

    pub fn listed(&self) -> Vec<&Value> {
        self.all.iter().map(|tool| &tool.listed).collect()
    }

    /// Fails on a tool that is listed and has no route, which is the scenario's fault.
    pub(super) fn rule_on(&self, asked: &Asked) -> Result<Ruling> {
        let Some(tool) = self.all.iter().find(|tool| Some(tool.name.as_str()) == asked.tool) else {
            return Ok(Ruling::Refused("it lists no such tool".to_owned()));
        };
        if let Some(fault) = tool.input.fault(&asked.body) {
            return Ok(Ruling::Refused(format!("in its arguments, {fault}")));
        }
        ensure!(
            tool.has_route,
            "the tool `{}` of `{}` was called, and has no [[route]]",
            tool.name,
            asked.service
        );
        Ok(Ruling::Open)
    }
}
