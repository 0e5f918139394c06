//! A seeded stream of agent runs: model calls that repeat their history, and tools that call a
//! service and its database.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::telemetry::{self, Span, SpanKind};

/// What an SDK's batch holds by default.
pub const USUAL_BATCH: usize = 512;
const VOCABULARY: usize = 20_000;
const MEAN_RUN_MILLIS: i64 = 12_000;
/// Name, method, collection and statement.
const TOOLS: [[&str; 4]; 5] = [
    ["find_booking", "GET", "bookings", "SELECT"],
    ["read_profile", "GET", "profiles", "SELECT"],
    ["search_terms", "GET", "terms", "SELECT"],
    ["charge_card", "POST", "charges", "INSERT"],
    ["amend_case", "PATCH", "cases", "UPDATE"],
];

#[derive(Clone, Copy)]
pub struct Shape {
    pub spans: usize,
    pub batch: usize,
    /// Runs under way at once. With more, each run's spans come in more batches.
    pub in_flight: i64,
    /// All spans belong to one trace and run.
    pub is_one_run: bool,
}

impl Shape {
    pub fn usual(spans: usize) -> Self {
        Self { spans, batch: USUAL_BATCH, in_flight: 200, is_one_run: false }
    }
}

/// Requests on disk, each after its length, since a million spans do not belong in memory.
pub struct Workload {
    path: PathBuf,
    pub spans: usize,
    pub bytes: usize,
}

impl Workload {
    /// Run `n` is `run-SEED-n`, and its prompt has the word `needleSEEDxn`.
    pub fn make(dir: &Path, seed: u64, shape: Shape) -> Self {
        let spans = in_order_of_ending(seed, shape).take(shape.spans);
        Self::of(dir.join(format!("workload-{seed}")), spans, shape.batch)
    }

    /// These spans, `batch` in each request.
    pub fn of(path: PathBuf, spans: impl Iterator<Item = Span>, batch: usize) -> Self {
        let mut file = BufWriter::new(File::create(&path).unwrap());
        let (mut spans, mut workload) = (spans.peekable(), Self { path, spans: 0, bytes: 0 });
        while spans.peek().is_some() {
            let mut batch: Vec<Span> = spans.by_ref().take(batch).collect();
            batch.sort_by_key(|span| span.scope);
            let request = telemetry::request(&batch);
            file.write_all(&(request.len() as u32).to_be_bytes()).unwrap();
            file.write_all(&request).unwrap();
            workload.spans += batch.len();
            workload.bytes += request.len();
        }
        file.flush().unwrap();
        workload
    }

    pub fn requests(&self) -> impl Iterator<Item = Bytes> + Send + use<> {
        let mut file = BufReader::new(File::open(&self.path).unwrap());
        std::iter::from_fn(move || {
            let mut length = [0; 4];
            file.read_exact(&mut length).ok()?;
            let mut request = vec![0; u32::from_be_bytes(length) as usize];
            file.read_exact(&mut request).unwrap();
            Some(request.into())
        })
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

fn in_order_of_ending(seed: u64, shape: Shape) -> impl Iterator<Item = Span> {
    let (language, mut random) = (Language::new(), Rng::with_seed(seed));
    let instructions =
        [(); 5].map(|()| json!([text_part(&language.text(&mut random, 120..260))]).to_string());
    let (mut pending, mut now, mut runs, mut made) = (BTreeMap::new(), 0, 0, 0);
    let mut only_root: Option<Span> = None;
    std::iter::from_fn(move || {
        // Past the wanted size no run begins, so that nearly all of them end.
        while made < shape.spans
            && pending.first_key_value().is_none_or(|(&(end, _), _)| end > telemetry::nanos(now))
        {
            now += random.i64(0..=2 * MEAN_RUN_MILLIS / shape.in_flight);
            let instructions = &instructions[random.usize(..instructions.len())];
            for mut span in Run::new(&language, instructions, random.fork(), now).spans(seed, runs)
            {
                if let Some(root) = only_root.as_ref() {
                    span.raw.trace_id.clone_from(&root.raw.trace_id);
                    if span.raw.parent_span_id.is_empty() {
                        span.raw.parent_span_id.clone_from(&root.raw.span_id);
                    }
                }
                made += 1;
                pending.insert((span.raw.end_time_unix_nano, made), span);
            }
            if shape.is_one_run && runs == 0 {
                only_root = pending.values().next_back().cloned();
            }
            runs += 1;
        }
        pending.pop_first().map(|(_, span)| span)
    })
}

/// Invented words whose frequencies follow Zipf's law, the common ones short.
pub struct Language(pub Vec<String>);

impl Language {
    pub fn new() -> Self {
        let (mut random, mut words) = (Rng::with_seed(0), Vec::new());
        let sounds = [
            "b c d f g h l m n p r s t t s r w v th st ch sh tr",
            "a e i o u a e e i o ea ou",
            "- - - - - - - - - - n r s t l d m nt ng",
        ];
        let sounds = sounds.map(|choices| {
            choices.split(' ').map(|sound| sound.trim_matches('-')).collect::<Vec<_>>()
        });
        let mut seen = std::collections::HashSet::new();
        while words.len() < VOCABULARY {
            let syllables = ((words.len() + 1) as f64).log10() / 2.0 + random.f64();
            let parts = sounds.iter().cycle().take(3 * (syllables as usize).max(1));
            let word: String =
                parts.map(|choices| choices[random.usize(..choices.len())]).collect();
            words.extend(seen.insert(word.clone()).then_some(word));
        }
        Self(words)
    }

    pub fn text(&self, random: &mut Rng, length: std::ops::Range<usize>) -> String {
        let mut text = String::new();
        for _ in 0..random.usize(length) {
            let rank = (VOCABULARY as f64).powf(random.f64()) as usize;
            text.extend([self.0[rank - 1].as_str(), if random.u8(..14) == 0 { ". " } else { " " }]);
        }
        text.trim_end().to_owned()
    }
}

fn text_part(content: &str) -> Value {
    json!({"type": "text", "content": content})
}

struct Run<'a> {
    language: &'a Language,
    instructions: &'a str,
    random: Rng,
    trace: u128,
    root: u64,
    booking: String,
    now: i64,
    history: Vec<Value>,
    spans: Vec<Span>,
}

impl<'a> Run<'a> {
    fn new(language: &'a Language, instructions: &'a str, mut random: Rng, now: i64) -> Self {
        let (trace, root, booking) =
            (random.u128(1..), random.u64(1..), format!("BKG-{:08}", random.u32(..100_000_000)));
        Self {
            language,
            instructions,
            random,
            trace,
            root,
            booking,
            now,
            history: Vec::new(),
            spans: Vec::new(),
        }
    }

    fn text(&mut self, length: std::ops::Range<usize>) -> String {
        self.language.text(&mut self.random, length)
    }

    fn spans(mut self, seed: u64, number: usize) -> Vec<Span> {
        let began = self.now;
        let prompt = format!(
            "{} Booking {} needle{seed}x{number} {}",
            self.text(15..51),
            self.booking.clone(),
            self.text(10..51)
        );
        self.history.push(json!({"role": "user", "parts": [text_part(&prompt)]}));
        for remaining in (0..self.random.u8(3..=8)).rev() {
            if remaining > 0 && self.random.u8(..4) > 0 {
                self.use_tool();
                continue;
            }
            let (answer, follow_up) = (self.text(30..141), self.text(8..41));
            self.chat(&json!([text_part(&answer)]), "stop");
            self.history.push(json!({"role": "user", "parts": [text_part(&follow_up)]}));
        }
        let attributes = json!({
            "correlation_id": format!("run-{seed}-{number}"),
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4.1",
            "gen_ai.agent.name": "concierge",
            "gen_ai.conversation.id": format!("conv_{:016x}", self.random.u64(..)),
            "user.id": format!("user-{}", self.random.u32(..50_000)),
        });
        self.add([self.root, 0], "invoke_agent concierge", SpanKind::Internal, began, attributes);
        self.spans
    }

    /// `ids` are its own and its parent's.
    fn add(
        &mut self,
        [id, parent]: [u64; 2],
        name: &str,
        kind: SpanKind,
        start: i64,
        attributes: Value,
    ) {
        self.now += self.random.i64(1..4);
        let is_backend = kind == SpanKind::Server || attributes.get("db.namespace").is_some();
        let service = if is_backend { "bookings-api" } else { "concierge-agent" };
        let mut span = telemetry::span(self.trace, id, name)
            .kind(kind)
            .during(start, self.now)
            .with(attributes)
            .scope(service);
        span.raw.start_time_unix_nano += self.random.u64(..1_000_000);
        span.raw.end_time_unix_nano += self.random.u64(..1_000_000);
        span.resource = json!({"service.name": service, "service.version": "2.7.1", "deployment.environment.name": "production",
            "telemetry.sdk.name": "opentelemetry", "telemetry.sdk.language": "python"});
        self.spans.push(if parent == 0 { span } else { span.under(parent) });
    }

    fn chat(&mut self, parts: &Value, finish: &str) {
        let (start, id) = (self.now + 1, self.random.u64(1..));
        self.now += self.random.i64(400..3_700);
        let input = serde_json::to_string(&self.history).unwrap();
        let output =
            json!([{"role": "assistant", "parts": parts, "finish_reason": finish}]).to_string();
        self.history.push(json!({"role": "assistant", "parts": parts}));
        let attributes = json!({
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4.1",
            "gen_ai.request.temperature": 0.2,
            "gen_ai.request.max_tokens": 2048,
            "gen_ai.response.model": "gpt-4.1",
            "gen_ai.response.id": format!("resp_{:024x}", self.random.u128(..1 << 96)),
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.system_instructions": self.instructions,
            "gen_ai.usage.input_tokens": (input.len() + self.instructions.len()) / 4,
            "gen_ai.usage.output_tokens": output.len() / 4,
            "gen_ai.input.messages": input,
            "gen_ai.output.messages": output,
        });
        self.add([id, self.root], "chat gpt-4.1", SpanKind::Client, start, attributes);
    }

    fn use_tool(&mut self) {
        let [tool, method, collection, statement] = TOOLS[self.random.usize(..TOOLS.len())];
        let call = format!("call_{:018x}", self.random.u128(..1 << 72));
        let mut arguments = json!({"booking_id": self.booking.clone(), "reason": self.text(4..17)});
        if method == "POST" {
            arguments["amount"] = (f64::from(self.random.u32(500..40_000)) / 100.0).into();
        }
        let words = self.text(8..41);
        self.chat(&json!([text_part(&words), {"type": "tool_call", "id": call, "name": tool, "arguments": arguments}]), "tool_call");

        let ([action, client, server, query], start) =
            ([(); 4].map(|()| self.random.u64(1..)), self.now + 1);
        self.now += self.random.i64(5..300);
        let (path, timed_out) =
            (format!("/bookings/{}/{collection}", self.booking), self.random.u8(..50) == 0);
        let exchange = |more: Value| {
            let mut attributes = json!({"http.request.method": method, "http.response.status_code": if timed_out { 504 } else { 200 },
                "network.protocol.version": "1.1", "server.address": "bookings.example", "server.port": 443, "error.type": timed_out.then_some("504")});
            attributes.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            attributes
        };
        let database = json!({"db.system.name": "postgresql", "db.namespace": "travel", "db.operation.name": statement, "db.collection.name": collection,
            "db.query.text": format!("{statement} id, status, body, updated_at FROM {collection} WHERE booking_id = $1"), "server.address": "db.example", "server.port": 5432});
        self.add(
            [query, server],
            &format!("{statement} {collection}"),
            SpanKind::Client,
            start + 3,
            database,
        );
        let route = format!("/bookings/{{id}}/{collection}");
        self.add(
            [server, client],
            &format!("{method} {route}"),
            SpanKind::Server,
            start + 2,
            exchange(json!({"http.route": route, "url.path": path, "url.scheme": "https"})),
        );
        self.add(
            [client, action],
            method,
            SpanKind::Client,
            start + 1,
            exchange(json!({"url.full": format!("https://bookings.example{path}")})),
        );

        let rows: Vec<Value> = (0..self.random.u8(1..=4)).map(|_| json!({"id": self.random.u32(..1_000_000_000), "status": "ok", "body": self.text(15..61)})).collect();
        let result = if timed_out {
            json!({"error": "upstream timed out"})
        } else {
            json!({"booking_id": self.booking, collection: rows})
        };
        let attributes = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.type": "function", "gen_ai.tool.call.id": call,
            "gen_ai.tool.call.arguments": arguments.to_string(), "gen_ai.tool.call.result": result.to_string(), "error.type": timed_out.then_some("504")});
        self.history.push(json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": call, "response": result}]}));
        self.add(
            [action, self.root],
            &format!("execute_tool {tool}"),
            SpanKind::Internal,
            start,
            attributes,
        );
    }
}
