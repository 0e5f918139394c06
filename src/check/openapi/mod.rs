//! A service's OpenAPI description, in version 2, 3.0 or 3.1. Contracts and stubs both use it.
//!
//! This file finds a request's operation. `request` holds a request to that operation, by schemas
//! that `schema` turns into JSON Schema and after `fields` has typed what came as text. `example`
//! gives the operation's answer.

mod example;
mod fields;
mod request;
mod schema;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Names, Schema};
use crate::config::read_document;
use crate::text::route_parameters;
pub use example::Example;
pub use request::{Body, Sent};

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
/// A `$ref` to a `$ref`, and so on.
const MOST_REFERENCES: usize = 32;

/// A description that has been read, and whose references all lead somewhere.
pub struct Description {
    root: Value,
    /// Each operation's method in small letters, and its path. Those with more fixed text come first.
    routes: Vec<(&'static str, String)>,
    /// Each server's host, which may be empty, and the path that its operations lie under.
    servers: Vec<(String, String)>,
    /// A large description has thousands of schemas, so each is compiled when it is first needed.
    compiled: Mutex<HashMap<String, Arc<Schema>>>,
}

/// One method of one path, as a request has found it.
pub struct Operation<'d> {
    description: &'d Description,
    /// Such as `GET /orders/{id}`.
    pub route: String,
    /// The server's path, if the request had it before the operation's.
    pub base: &'d str,
    template: &'d str,
    item: &'d Value,
    own: &'d Value,
}

impl Description {
    pub fn load(path: &Path) -> Result<Self> {
        Self::new(read_document(path)?).with_context(|| path.display().to_string())
    }

    fn new(root: Value) -> Result<Self> {
        ensure!(
            root.get("openapi").or(root.get("swagger")).is_some(),
            "it has no `openapi` or `swagger` at its top, so it is no OpenAPI description"
        );
        let mut description =
            Self { servers: servers(&root), root, routes: Vec::new(), compiled: Mutex::default() };
        description.check_references()?;
        let paths = description.root["paths"].as_object().into_iter().flatten();
        let mut routes = Vec::new();
        for (path, item) in paths.filter(|(path, _)| path.starts_with('/')) {
            let has = |method: &&str| description.resolved(item)[method].is_object();
            routes.extend(METHODS.into_iter().filter(has).map(|method| (method, path.clone())));
        }
        ensure!(!routes.is_empty(), "it has no operation under `paths`");
        routes.sort_by_key(|(_, path)| (path.matches('{').count(), path.ends_with('}')));
        description.routes = routes;
        Ok(description)
    }

    fn check_references(&self) -> Result<()> {
        let mut open = vec![&self.root];
        while let Some(value) = open.pop() {
            match value["$ref"].as_str() {
                Some(reference) if !reference.starts_with('#') => bail!(
                    "it refers to `{reference}`, and nothing is fetched; bundle the description into one file"
                ),
                Some(reference) if self.at(reference).is_none() => {
                    bail!("it refers to `{reference}`, which it does not have")
                }
                _ => {}
            }
            // Examples and extensions hold data, in which `$ref` means nothing.
            let is_data =
                |name: &str| name.starts_with("x-") || ["example", "value"].contains(&name);
            let members = value.as_object().into_iter().flatten();
            open.extend(members.filter(|(name, _)| !is_data(name)).map(|(_, member)| member));
            open.extend(items(value));
        }
        Ok(())
    }

    fn at(&self, reference: &str) -> Option<&Value> {
        self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
    }

    /// What a value refers to, or the value itself.
    fn resolved<'d>(&'d self, value: &'d Value) -> &'d Value {
        let next = |value: &&'d Value| self.at(value["$ref"].as_str()?);
        std::iter::successors(Some(value), next).take(MOST_REFERENCES).last().unwrap_or(value)
    }

    /// Each operation, such as `GET /orders/{id}`.
    pub fn routes(&self) -> impl Iterator<Item = String> {
        self.routes.iter().map(|(method, path)| format!("{} {path}", method.to_uppercase()))
    }

    /// Patterns for the requests to its servers, if it names any.
    pub fn addresses(&self) -> Option<Names> {
        let named = self.servers.iter().filter(|(host, _)| !host.is_empty());
        let all = Vec::from_iter(named.map(|(host, base)| format!("https://{host}{base}/*")));
        (!all.is_empty()).then_some(Names::Several(all))
    }

    /// The path may have a server's before it, or not: that depends on how a client's address is set.
    pub fn operation(&self, method: &str, path: &str) -> Option<Operation<'_>> {
        let fitting = |fits: fn(&Operation, &str) -> bool| {
            let mut bases = self.servers.iter().map(|(_, base)| base.as_str()).chain([""]);
            bases.find_map(|base| {
                let own_path = path
                    .strip_prefix(base)
                    .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
                let routes = self.routes.iter().filter(|(own, _)| own.eq_ignore_ascii_case(method));
                routes.map(|route| self.operation_of(route, base)).find(|it| fits(it, own_path))
            })
        };
        fitting(|it, path| route_parameters(it.template, path).is_some())
            .or_else(|| fitting(|it, path| it.takes_longer(path)))
    }

    fn operation_of<'d>(
        &'d self,
        (method, template): &'d (&str, String),
        base: &'d str,
    ) -> Operation<'d> {
        let item = self.resolved(&self.root["paths"][template]);
        let route = format!("{} {template}", method.to_uppercase());
        Operation { description: self, route, base, template, item, own: &item[method] }
    }
}

impl Operation<'_> {
    /// Whether a path fits if the last parameter takes several segments. OpenAPI has no word for
    /// that, so descriptions mark it in ways of their own.
    fn takes_longer(&self, path: &str) -> bool {
        let Some(name) =
            self.template.rsplit_once("/{").and_then(|(_, last)| last.strip_suffix('}'))
        else {
            return false;
        };
        let segments = self.template.matches('/').count();
        let start = Vec::from_iter(path.split('/').take(segments + 1)).join("/");
        let is_marked = |it: &&Value| {
            it["name"] == name && (it["x-multi-segment"] == true || it["allowReserved"] == true)
        };
        route_parameters(self.template, &start).is_some()
            && (name.contains('+') || self.parameters().iter().any(is_marked))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    essence.ends_with("json") || essence == "*/*"
}

fn servers(root: &Value) -> Vec<(String, String)> {
    let with_defaults = |server: &Value| {
        let variables = server["variables"].as_object().into_iter().flatten();
        Some(variables.fold(server["url"].as_str()?.to_owned(), |url, (name, variable)| {
            url.replace(&format!("{{{name}}}"), &crate::text::json::plain(&variable["default"]))
        }))
    };
    let [host, base] = ["host", "basePath"].map(|key| root[key].as_str().unwrap_or_default());
    let split = |url: String| {
        let address = url.split_once("//").map_or(url.as_str(), |(_, address)| address);
        let (host, base) = address.split_at(address.find('/').unwrap_or(address.len()));
        (host.to_owned(), base.trim_end_matches('/').to_owned())
    };
    items(&root["servers"])
        .filter_map(with_defaults)
        .chain([format!("//{host}{base}")])
        .map(split)
        .collect()
}

#[cfg(test)]
mod tests;
