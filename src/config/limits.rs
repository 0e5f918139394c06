//! The limits that users can meet. `docs/configuration.md` lists them.

use std::time::Duration;

const MIB: usize = 1024 * 1024;

/// One request, before and after decompression. OTLP recommends this figure.
pub const REQUEST_BYTES: usize = 64 * MIB;
/// Spans or logs in one request. A batching Collector sends 8,192.
pub const REQUEST_ITEMS: usize = 262_144;
/// Values in one span or log of OTLP/JSON.
pub const ITEM_VALUES: usize = 500_000;
/// Requests received and not yet stored. Beyond it, senders are asked to try again.
pub const QUEUE_BYTES: usize = 2 * REQUEST_BYTES;
/// How long a sender may take to deliver a request's headers, and again its body.
pub const REQUEST_TIME: Duration = Duration::from_secs(30);
/// How long a body may stall, since it holds room in the queue meanwhile.
pub const REQUEST_PAUSE: Duration = Duration::from_secs(10);
/// Open connections. When more come, idle ones are closed to make room.
pub const CONNECTIONS: usize = 900;
/// The pause asked of senders. SDKs give up if it exceeds what is left of their ten seconds.
pub const RETRY_AFTER: Duration = Duration::from_secs(1);

/// One message or JSON value in an imported file. The file itself may have any size.
pub const FILE_VALUE_BYTES: usize = 256 * MIB;
/// A ledger file, which passes through temporary files and not through memory.
pub const LEDGER_FILE_BYTES: u64 = 4 * 1024 * MIB as u64;
/// The rows of one import.
pub const LEDGER_ROWS: u64 = 10_000_000;
/// One row, record or entry of a ledger file.
pub const LEDGER_ROW_BYTES: usize = 16 * MIB;
/// The columns of a ledger file, and the kinds in it.
pub const LEDGER_COLUMNS: usize = 1_024;
pub const LEDGER_KINDS: usize = 1_000;
/// What of a workbook must be in memory: the texts of an xlsx file, or the whole of an older one.
pub const WORKBOOK_BYTES: u64 = 256 * MIB as u64;
/// How long the query or the command of a `[[ledger]]` source may take.
pub const LEDGER_SOURCE_TIME: Duration = Duration::from_secs(600);
/// A file of keys, checkpoints or settings.
pub const TEXT_FILE_BYTES: usize = 64 * MIB;
/// The receipt of an erasure.
pub const RECEIPT_BYTES: u64 = MIB as u64;
/// One line of a bundle, after decompression.
pub const BUNDLE_LINE_BYTES: usize = 1024 * MIB;
/// How many times its size a bundle may unpack to. Deflate itself cannot exceed about 1,030.
pub const BUNDLE_EXPANSION: u128 = 1_100;

/// A longer correlation id is shortened, and ends in a hash of the whole.
pub const CORRELATION_ID_BYTES: usize = 512;
/// A search.
pub const QUERY_BYTES: usize = 16 * 1024;
/// The text of a note, or a reason.
pub const NOTE_BYTES: usize = 64 * 1024;

/// How long the receiver waits for another process's write before it asks senders to try again.
pub const RECEIVER_BUSY_WAIT: Duration = Duration::from_secs(5);
/// How long a command waits for it.
pub const COMMAND_BUSY_WAIT: Duration = Duration::from_secs(60);

/// A CEL expression, or a rubric.
pub const EXPRESSION_BYTES: usize = 16 * 1024;
/// The items that one expression may go through on one run, over all the calls that it judges. A
/// kibibyte that it compares or searches counts as one. Other runs' alerts wait meanwhile.
pub const EXPRESSION_STEPS: usize = 1_000_000;
/// The texts, lists and maps that one evaluation may build.
pub const EXPRESSION_MEMORY_BYTES: usize = 128 * MIB;
/// How long a Rego policy may take on one run.
pub const POLICY_TIME: Duration = Duration::from_secs(5);
/// The run that it is given, as JSON.
pub const POLICY_INPUT_BYTES: usize = 32 * MIB;
/// The memory of the process that evaluates it.
pub const POLICY_MEMORY_BYTES: u64 = 1024 * MIB as u64;
/// The text that one request to a model holds. A longer one is an error, since a part could mislead.
pub const MEANING_TEXT_BYTES: usize = 256 * 1024;
/// The answer of a model's endpoint, or of a service that a scenario calls.
pub const ANSWER_BYTES: usize = 16 * MIB;
/// Periods in one report of metrics.
pub const PERIODS: usize = 1_000;
/// Groups, kinds of effect or gateways in one set of metrics. Further ones count as `(other)`.
pub const GROUPS: usize = 200;
/// The runs, newest first, that `/metrics` covers.
pub const SCRAPED_RUNS: usize = 100_000;
/// How long a webhook or a command may take.
pub const HAND_OVER_TIME: Duration = Duration::from_secs(30);
/// How long a witness or a timestamping authority may take to answer.
pub const OUTSIDER_TIME: Duration = Duration::from_secs(10);
/// A timestamp with its certificates, which goes into the chain.
pub const TIMESTAMP_BYTES: usize = 64 * 1024;
/// One page of a report. It takes a run's story only if there is room, unless it has no other.
pub const REPORT_PAGE_BYTES: usize = MIB;

/// A request to a server's API.
pub const API_REQUEST_BYTES: usize = MIB;
/// Its answer, which for a run has every record with its proof.
pub const API_ANSWER_BYTES: usize = 1024 * MIB;
/// The rows that one request may ask for.
pub const API_ROWS: usize = 200;

/// What one answer of `mcp` holds of the records. Clients refuse much more.
pub const MCP_ANSWER_BYTES: usize = 32 * 1024;

/// The steps of a scenario. Each that is under way has a thread.
pub const SCENARIO_STEPS: usize = 256;
/// The requests that one trial may make or get.
pub const TRIAL_REQUESTS: usize = 10_000;
/// The files that one scenario may be made of, through `include` and `based_on`.
pub const SCENARIO_FILES: usize = 16;
/// The messages of a user whom a model plays, in one step.
pub const USER_TURNS: usize = 50;
/// The cases that one command writes of each kind.
pub const WRITTEN_CASES: usize = 50;
