//! Reads a scenario's `[[service]]` tables, and joins them with its routes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::Located;
use super::syntax::{covers, split_request};
use super::text::{RouteText, ServiceText};
use crate::check::Schema;
use crate::check::openapi::Description;
use crate::simulate::services::{Pact, Service, Tools};
use crate::text::nearest;

/// The OpenAPI descriptions that have been read. Many scenarios share one, and it may be large.
#[derive(Default)]
pub struct Library(HashMap<PathBuf, Arc<Description>>);

impl Library {
    fn description(&mut self, path: &Path) -> Result<Arc<Description>> {
        let key = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if !self.0.contains_key(&key) {
            self.0.insert(key.clone(), Arc::new(Description::load(path)?));
        }
        Ok(Arc::clone(&self.0[&key]))
    }
}

/// Reads the services' files, and adds a route for each request in them after the scenario's own.
pub(super) fn join(
    tables: Vec<Located<ServiceText>>,
    routes: &mut Vec<Located<RouteText>>,
    library: &mut Library,
) -> Result<BTreeMap<String, Service>> {
    let mut services = BTreeMap::new();
    for Located { text, place, file } in tables {
        // The scenario's own table comes before an included one, and replaces it.
        if services.contains_key(&text.name) {
            continue;
        }
        let (service, requests) = read(&text, &file, library).with_context(|| place.clone())?;
        if !matches!(service, Service::Mcp(_)) {
            for own in routes.iter_mut().filter(|route| route.text.service == text.name) {
                lay_over(&mut own.text, &service, &requests).with_context(|| own.place.clone())?;
            }
        }
        routes.extend(requests.into_iter().map(|request| Located {
            text: RouteText {
                service: text.name.clone(),
                request,
                is_described: true,
                ..RouteText::default()
            },
            place: place.clone(),
            file: file.clone(),
        }));
        services.insert(text.name, service);
    }
    for Located { text: route, place, file } in routes.iter_mut() {
        let Some(tool) = &route.tool else { continue };
        ensure!(route.request.is_empty(), "{place}: a route has either `request` or `tool`");
        route.request.clone_from(tool);
        let service =
            services.entry(route.service.clone()).or_insert_with(|| Service::Mcp(Tools::default()));
        if let Service::Mcp(tools) = service {
            let input = route.input.as_ref().map(|input| Schema::read(input, file)).transpose();
            input
                .and_then(|input| tools.add(tool, route.description.as_deref(), input))
                .with_context(|| place.clone())?;
        }
    }
    Ok(services)
}

/// A service, and the requests that its file has.
fn read(
    text: &ServiceText,
    beside: &Path,
    library: &mut Library,
) -> Result<(Service, Vec<String>)> {
    ensure!(!text.name.is_empty(), "a service needs `name`");
    ensure!(text.given.is_none() || text.pact.is_some(), "`given` needs `pact`");
    ensure!(!text.lenient || text.openapi.is_some(), "`lenient` needs `openapi`");
    let path = |name: &PathBuf| beside.with_file_name("").join(name);
    Ok(match (&text.openapi, &text.pact, &text.mcp) {
        (Some(name), None, None) => {
            let description = library.description(&path(name))?;
            let requests = description.routes().collect();
            (Service::OpenApi { description, is_lenient: text.lenient }, requests)
        }
        (None, Some(name), None) => {
            let pact = Pact::load(&path(name), text.given.as_ref())?;
            let requests = pact.requests();
            (Service::Pact(pact), requests)
        }
        (None, None, Some(name)) => (Service::Mcp(Tools::load(&path(name))?), Vec::new()),
        _ => bail!("a service has one of `openapi`, `pact` and `mcp`"),
    })
}

/// Fails unless a route of the scenario's own is for a request that the service's file has.
fn lay_over(route: &mut RouteText, service: &Service, requests: &[String]) -> Result<()> {
    ensure!(route.tool.is_none(), "the service `{}` is no MCP server", route.service);
    let (method, path) = split_request(&route.request)?;
    if let Service::OpenApi { description, .. } = service
        && let Some(operation) = description.operation(method.as_str(), path)
    {
        route.request = format!("{method} {}", &path[operation.base.len()..]);
        return Ok(());
    }
    ensure!(
        requests.iter().any(|request| covers(&route.request, request)),
        "the file of the service `{}` has no `{}`; did you mean `{}`?",
        route.service,
        route.request,
        nearest(&route.request, requests.iter().map(String::as_str)).unwrap_or_default()
    );
    Ok(())
}
