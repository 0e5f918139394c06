use serde_json::{Value, json};

use super::{Body, Description, Sent};

fn shop() -> Description {
    let refund = json!({
        "type": "object",
        "required": ["id", "amount"],
        "additionalProperties": false,
        "properties": {
            "id": {"type": "string", "readOnly": true},
            "amount": {"type": "integer", "minimum": 0, "exclusiveMinimum": true},
            "note": {"type": "string", "nullable": true},
            "urgent": {"type": "boolean"},
            "error": {"type": "string"},
            "lines": {"type": "array", "items": {"$ref": "#/components/schemas/Refund"}},
        },
    });
    let content = json!({"schema": {"$ref": "#/components/schemas/Refund"}});
    let description = json!({
        "openapi": "3.0.3",
        "servers": [{"url": "https://{host}/v1", "variables": {"host": {"default": "shop.example"}}}],
        "components": {"schemas": {"Refund": refund}, "examples": {"Gone": {"error": {"type": "gone"}}}},
        "paths": {
            "/refunds/{id}": {
                "parameters": [{"name": "id", "in": "path", "required": true, "schema": {"type": "integer"}}],
                "get": {"responses": {"200": {"content": {"application/json": {"examples": {"a": {"value": {"id": "r1"}}}}}}}},
            },
            "/files/{path}": {"get": {
                "parameters": [{"name": "path", "in": "path", "x-multi-segment": true}],
                "responses": {"404": {"content": {"application/json": {"example": {"$ref": "#/components/examples/Gone"}}}}},
            }},
            "/refunds/latest": {"get": {
                "parameters": [{"name": "days", "in": "query", "required": true, "schema": {"type": "array", "items": {"type": "integer"}}}],
            }},
            "/refunds": {"post": {
                "requestBody": {"required": true, "content": {"application/json": content, "application/x-www-form-urlencoded": content}},
                "responses": {"default": {}, "201": {"content": {"application/json": content}}},
            }},
        },
    });
    Description::new(description).unwrap()
}

fn fault(description: &Description, request: &str, media: &str, body: &Value) -> String {
    let (method, target) = request.split_once(' ').unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let Some(operation) = description.operation(method, path) else { return "no operation".into() };
    let headers = json!({"content-type": format!("application/{media}")});
    let body = Body::Recorded(body);
    let sent =
        Sent { path, query: Some(query), headers: Some(&headers), has_all_headers: true, body };
    operation.request_fault(&sent).unwrap().unwrap_or_default()
}

#[test]
fn a_request_is_held_to_its_operation() {
    let (shop, form) = (shop(), "x-www-form-urlencoded");
    for (request, media, body, expected) in [
        ("POST /v1/refunds", "json", json!({"amount": 5, "note": null}), ""),
        ("POST /refunds", "json; charset=utf-8", json!({"amount": 5}), ""),
        ("POST /refunds", form, json!("amount=5&urgent=True&lines[0][amount]=2&note=7"), ""),
        ("POST /refunds", form, json!("amount=5&lines[0][amount]=x"), "at /lines/0/amount"),
        ("POST /refunds", "json", json!({"amount": "5"}), "not of type \"integer\""),
        ("POST /refunds", "json", json!({"amount": 0}), "at /amount"),
        ("POST /refunds", "json", json!({"amount": 5, "note": 7}), "at /note"),
        ("POST /refunds", "json", json!({"amount": 5, "amonut": 5}), "amonut"),
        ("POST /refunds", "json", Value::Null, "no body"),
        ("POST /refunds", "xml", json!("<a/>"), "its body is application/xml"),
        ("GET /refunds/7", "json", Value::Null, ""),
        ("GET /refunds/seven", "json", Value::Null, "the path parameter `id`"),
        ("GET /refunds/latest?days=1&days=2", "json", Value::Null, ""),
        ("GET /refunds/latest?days=1,2", "json", Value::Null, ""),
        ("GET /refunds/latest", "json", Value::Null, "`days` is missing"),
        ("GET /files/docs/a.md", "json", Value::Null, ""),
        ("GET /refunds/7/8", "json", Value::Null, "no operation"),
        ("DELETE /refunds/7", "json", Value::Null, "no operation"),
        ("POST /v10/refunds", "json", Value::Null, "no operation"),
    ] {
        let fault = fault(&shop, request, media, &body);
        assert!(
            fault.contains(expected) && fault.is_empty() == expected.is_empty(),
            "{request} {body}: {fault}"
        );
    }
}

#[test]
fn an_answer_is_the_example_or_else_meets_the_schema() {
    let shop = shop();
    let stated = shop.operation("GET", "/refunds/7").unwrap().example();
    assert_eq!((stated.status, stated.body, stated.is_made_up), (200, json!({"id": "r1"}), false));
    assert_eq!(
        shop.operation("GET", "/files/a").unwrap().failure(429),
        Some(json!({"error": {"type": "gone"}}))
    );
    let operation = shop.operation("POST", "/refunds").unwrap();
    let made = operation.example();
    assert_eq!(
        (made.status, &made.body, made.is_made_up),
        (201, &json!({"id": "example", "amount": 1, "note": null}), true)
    );
    assert_eq!(operation.answer_fault(201, &made.body).unwrap(), None);
    assert!(
        operation.answer_fault(201, &json!({"amount": 1})).unwrap().unwrap().contains("\"id\"")
    );
}

#[test]
fn a_choice_is_held_to_what_it_names_and_a_made_up_answer_to_its_schema() {
    let pet = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let body = json!({"properties": {
        "limit": {"anyOf": [{"type": "integer", "maximum": 100}, {"type": "null"}]},
        "pet": {
            "oneOf": [pet("Cat"), pet("Dog")],
            "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat"}},
        },
    }});
    let answer = json!({"properties": {
        "total": {"type": "string", "pattern": "^[0-9]+[.][0-9]*$"},
        "pair": {"type": "array", "minItems": 2, "prefixItems": [{"type": "integer"}, {"type": "boolean"}]},
    }});
    let content = |schema| json!({"content": {"application/json": {"schema": schema}}});
    let text = json!({
        "openapi": "3.1.0",
        "components": {"schemas": {"Cat": {"properties": {"lives": {"type": "integer"}}}, "Dog": {}}},
        "paths": {"/pets": {"post": {"requestBody": content(body), "responses": {"200": content(answer)}}}},
    });
    let pets = Description::new(text).unwrap();
    let fault = |body| fault(&pets, "POST /pets", "json", &body);
    assert_eq!(fault(json!({"limit": null, "pet": {"kind": "Dog", "lives": "x"}})), "");
    assert!(fault(json!({"limit": 101})).contains("maximum of 100"));
    assert!(fault(json!({"pet": {"kind": "cat", "lives": "x"}})).contains("at /pet/lives"));
    let made = pets.operation("POST", "/pets").unwrap().example().body;
    assert_eq!(made, json!({"total": "1.00", "pair": [1, false]}));
}

#[test]
fn version_2_has_its_body_among_the_parameters() {
    let field = json!({"name": "amount", "in": "formData", "type": "integer", "required": true});
    let post = json!({"parameters": [field], "responses": {"200": {"examples": {"application/json": {"ok": true}}}}});
    let text = json!({"swagger": "2.0", "host": "a.example", "basePath": "/api", "paths": {"/pay": {"post": post}}});
    let old = Description::new(text).unwrap();
    let form = "x-www-form-urlencoded";
    assert_eq!(fault(&old, "POST /api/pay", form, &json!("amount=5")), "");
    assert!(fault(&old, "POST /api/pay", form, &json!("sum=5")).contains("\"amount\""));
    assert_eq!(old.operation("POST", "/pay").unwrap().example().body, json!({"ok": true}));
    assert_eq!(old.addresses().unwrap().all(), ["https://a.example/api/*"]);
}

#[test]
fn a_description_that_cannot_be_used_is_refused() {
    let with = |item: Value| json!({"openapi": "3.1.0", "paths": {"/a": item}});
    for (text, cause) in [
        (json!({"paths": {}}), "no OpenAPI description"),
        (with(json!({})), "no operation"),
        (with(json!({"$ref": "other.yaml"})), "bundle the description"),
        (with(json!({"$ref": "#/nowhere"})), "does not have"),
        (with(json!({"$ref": "#/paths/~1a"})), "no operation"),
    ] {
        assert!(Description::new(text).err().unwrap().to_string().contains(cause), "{cause}");
    }
}
