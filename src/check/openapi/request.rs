//! Holds a request, and its answer, to an operation.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::fields::nested;
use super::schema::Direction;
use super::{Operation, is_json, items};
use crate::text::{json, route_parameters};

const FORM: &str = "application/x-www-form-urlencoded";
/// OpenAPI says that parameters with these names are to be ignored.
const OWN_HEADERS: [&str; 3] = ["accept", "content-type", "authorization"];

/// What is known of a request.
pub struct Sent<'s> {
    pub path: &'s str,
    /// `None` if it was not recorded.
    pub query: Option<&'s str>,
    /// An object with names in small letters.
    pub headers: Option<&'s Value>,
    /// A trace has only the headers that its instrumentation was told to keep.
    pub has_all_headers: bool,
    pub body: Body<'s>,
}

/// A request's body: JSON, the fields of a form, or text. It is null if there was none.
#[derive(Clone, Copy)]
pub enum Body<'b> {
    Recorded(&'b Value),
    Unrecorded,
}

impl<'d> Operation<'d> {
    /// Its parameters, with those of its path that it does not replace.
    pub(super) fn parameters(&self) -> Vec<&'d Value> {
        let all = items(&self.own["parameters"]).chain(items(&self.item["parameters"]));
        let mut parameters: Vec<&Value> = Vec::new();
        for parameter in all.map(|it| self.description.resolved(it)) {
            if !parameters
                .iter()
                .any(|it| ["name", "in"].iter().all(|key| it[key] == parameter[key]))
            {
                parameters.push(parameter);
            }
        }
        parameters
    }

    /// The first way in which a request breaks the operation. Fails if none is found, and a part
    /// that the operation demands cannot be read.
    pub fn request_fault(&self, sent: &Sent) -> Result<Option<String>> {
        let in_path = route_parameters(self.template, &sent.path[self.base.len()..]);
        let in_path = Value::from_iter(in_path.unwrap_or_default());
        let in_query = sent.query.map(json::form_fields);
        let in_query = in_query.map(|fields| (Value::from_iter(fields.clone()), nested(fields)));
        let mut unread = None;
        for parameter in self.parameters() {
            let [name, place] =
                ["name", "in"].map(|key| parameter[key].as_str().unwrap_or_default());
            let schema = parameter.get("schema").unwrap_or(parameter);
            let is_spread = self.description.resolved(schema)["type"] == "object"
                && parameter["style"] != "deepObject";
            let (value, is_known) = match place {
                // An instrumentation may record the route in place of the path.
                "path" => (in_path.get(name).filter(|it| !json::plain(it).starts_with('{')), false),
                "query" if !is_spread => {
                    let value = in_query.as_ref().and_then(|(flat, nested)| {
                        nested.get(name.trim_end_matches("[]")).or(flat.get(name))
                    });
                    (value, in_query.is_some())
                }
                "header" if !OWN_HEADERS.contains(&name.to_lowercase().as_str()) => (
                    sent.headers.and_then(|all| all.get(name.to_lowercase())),
                    sent.has_all_headers,
                ),
                _ => continue,
            };
            let what = format!("the {place} parameter `{name}`");
            match value {
                Some(value) => {
                    let value = self.description.typed(value.clone(), &[schema]);
                    if let Some(fault) =
                        self.description.fault(schema, Direction::Request, &value)?
                    {
                        return Ok(Some(format!("in {what}, {fault}")));
                    }
                }
                None if parameter["required"] != true || place == "path" => {}
                None if is_known => return Ok(Some(format!("{what} is missing"))),
                None => unread = Some(what),
            }
        }
        match (self.body_fault(sent)?, unread) {
            (None, Some(what)) => bail!("{what} was not recorded"),
            (fault, _) => Ok(fault),
        }
    }

    /// The body that it takes, in the form of OpenAPI 3. Version 2 lists it among the parameters.
    fn request_body(&self) -> Value {
        let parameters = self.parameters();
        if let Some(body) = parameters.iter().find(|it| it["in"] == "body") {
            return json!({"required": body["required"], "content": {"*/*": {"schema": body["schema"]}}});
        }
        let fields = Vec::from_iter(parameters.into_iter().filter(|it| it["in"] == "formData"));
        if fields.is_empty() {
            return self.description.resolved(&self.own["requestBody"]).clone();
        }
        let name = |field: &Value| json::plain(&field["name"]).into_owned();
        let properties = Map::from_iter(fields.iter().map(|&field| (name(field), field.clone())));
        let required =
            Vec::from_iter(fields.iter().filter(|it| it["required"] == true).map(|it| name(it)));
        let media =
            json!({"schema": {"type": "object", "properties": properties, "required": required}});
        json!({"required": !required.is_empty(), "content": {FORM: media, "multipart/form-data": media}})
    }

    fn body_fault(&self, sent: &Sent) -> Result<Option<String>> {
        let taken = self.request_body();
        let Some(content) = taken["content"].as_object().filter(|all| !all.is_empty()) else {
            return Ok(None);
        };
        let body = match sent.body {
            // Some descriptions give every read a body with nothing in it.
            Body::Unrecorded if self.route.starts_with("GET ") && taken["required"] != true => {
                return Ok(None);
            }
            Body::Unrecorded => bail!("its body was not recorded"),
            Body::Recorded(Value::Null) => {
                return Ok((taken["required"] == true).then(|| "it has no body".to_owned()));
            }
            Body::Recorded(body) => body,
        };
        let essence =
            |media: &str| media.split(';').next().unwrap_or_default().trim().to_lowercase();
        let stated = sent.headers.and_then(|all| all["content-type"].as_str()).map(essence);
        let chosen = match &stated {
            Some(stated) => {
                content.iter().find(|(media, _)| crate::text::fits(&essence(media), stated))
            }
            None => (content.iter().find(|(media, _)| is_json(media) && !body.is_string()))
                .or(content.get_key_value(FORM))
                .or(content.iter().next()),
        };
        let Some((listed, media)) = chosen else {
            let listed = Vec::from_iter(content.keys().map(String::as_str)).join(" or ");
            return Ok(Some(format!(
                "its body is {}, and not {listed}",
                stated.unwrap_or_default()
            )));
        };
        let Some(schema) = media.get("schema") else { return Ok(None) };
        let media_type = stated.unwrap_or_else(|| essence(listed));
        let value = match body {
            Value::String(text) if media_type == FORM => {
                self.description.typed(nested(json::form_fields(text)), &[schema])
            }
            Value::Object(fields) if media_type == FORM => {
                let fields =
                    fields.iter().map(|(name, it)| (name.clone(), json::plain(it).into_owned()));
                self.description.typed(nested(fields.collect()), &[schema])
            }
            _ if is_json(&media_type) => body.clone(),
            _ if self.description.resolved(schema)["type"] == "string" => return Ok(None),
            _ => bail!("its body is {media_type}, and only JSON and forms are read"),
        };
        let fault = self.description.fault(schema, Direction::Request, &value)?;
        Ok(fault.map(|fault| format!("in its body, {fault}")))
    }

    pub(super) fn response(&self, status: u16) -> Option<&'d Value> {
        let keys = [status.to_string(), format!("{}XX", status / 100), "default".to_owned()];
        keys.iter().find_map(|key| self.own["responses"].get(key))
    }

    /// The first way in which an answer in JSON breaks the operation.
    pub fn answer_fault(&self, status: u16, body: &Value) -> Result<Option<String>> {
        let schema = self
            .response(status)
            .and_then(|it| json_content(self.description.resolved(it)).get("schema"));
        schema.map_or(Ok(None), |schema| self.description.fault(schema, Direction::Answer, body))
    }
}

/// The part of a response that has the schema and the examples of its JSON.
pub(super) fn json_content(response: &Value) -> &Value {
    let mut content = response["content"].as_object().into_iter().flatten();
    content.find(|(media, _)| is_json(media)).map_or(response, |(_, part)| part)
}
