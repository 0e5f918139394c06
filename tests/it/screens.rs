//! What the UI shows, read from the real binary in a pseudo-terminal.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::commands::{HOSTILE, hostile_run};
use crate::support::corpus::{CARD, DOUBLE_REFUND};
use crate::support::telemetry::root;
use crate::support::terminal::{ENTER, ESCAPE, LARGE, SMALL, Terminal};
use crate::support::{
    Agent, Call, Sandbox, assert_generated, each, holds, picture, project, without_time_of_chaining,
};

const FILLING_TIME: Duration = Duration::from_secs(15);

/// The screen without what differs from one store to the next.
fn steady(terminal: &Terminal) -> String {
    let varying = regex::Regex::new(r"(chained|link|record) {3,}\S.*").unwrap();
    let text = varying.replace_all(&terminal.text(), "$1 …").into_owned();
    without_time_of_chaining(&text)
}

/// A screen fills in over several frames, so it gets a while to become what the snapshot has.
fn assert_screen(name: &str, terminal: &Terminal) {
    let path = project(&format!("tests/it/snapshots/it__screens__{name}.snap"));
    let (saved, began) = (std::fs::read_to_string(path).unwrap_or_default(), Instant::now());
    let mut screen = steady(terminal);
    while !saved.trim_end().ends_with(screen.trim_end()) && began.elapsed() < FILLING_TIME {
        std::thread::sleep(Duration::from_millis(20));
        screen = steady(terminal);
    }
    insta::assert_snapshot!(name, screen);
}

#[test]
fn each_screen_at_both_sizes() {
    let sandbox = Sandbox::with_known_tags();
    sandbox.ok(&["demo"]);
    for size @ (columns, rows) in [SMALL, LARGE] {
        let mut terminal = sandbox.terminal(&[], size);
        let mut snapshot = |name: &str, keys: &str, sign: &str| {
            terminal.press(keys).shows(sign).hides("…\n…").hides("searching…");
            assert_screen(&format!("{name}_{columns}x{rows}"), &terminal);
        };
        snapshot("runs", "", "gen-270");
        snapshot("causes", "c", "AT STAKE");
        snapshot("metrics", "qm", "Latency");
        snapshot("failed_runs", "qf", "hides");
        snapshot("search", "f/kettle ReadTimeout", "── req-2002");
        snapshot("run", "\x15req-2001\r\r", "Ledger as of");
        snapshot("related", "r", "── req-2001");
        snapshot("span_tree", "qt", "Span tree");
        snapshot("action", "tkkk\r", "Arguments");
        snapshot("model_call", "[", "earlier message");
        snapshot("answer", "qa", "Prompt");
        snapshot("help", "q?", "Keys");

        let empty = Sandbox::new();
        empty.serve().stop();
        assert_screen(
            &format!("empty_{columns}x{rows}"),
            empty.terminal(&[], size).shows("No runs yet"),
        );
    }
}

#[test]
fn the_demo_tells_the_double_refund_after_one_key() {
    let sandbox = Sandbox::new();
    let mut terminal = sandbox.terminal(&["demo"], SMALL);
    terminal.shows("── req-2001").shows("Enter opens").press(ENTER).shows("Ledger as of");
    for text in [
        "committed\n          twice",
        "led-1 refund ORD-2001 64.50 EUR",
        "led-2 refund ORD-2001 64.50 EUR",
        "Fix owner support-agent",
    ] {
        assert!(terminal.text().contains(text), "{text}\n{}", terminal.text());
    }
}

#[test]
fn the_readme_shows_the_real_screens() {
    let sandbox = Sandbox::with_known_tags();
    let mut terminal = sandbox.terminal(&["demo"], (104, 41));
    terminal.shows("── req-2001").press(ENTER).shows("Ledger as of");
    assert_generated("docs/run.svg", &picture::svg(terminal.seen().parser.screen()));
    terminal.resize((104, 26)).press("qc").shows("AT STAKE").shows("R resolve");
    assert_generated("docs/causes.svg", &picture::svg(terminal.seen().parser.screen()));
}

#[test]
fn walking_a_run_replays_the_money_and_one_key_goes_to_the_evidence() {
    let sandbox = Sandbox::with_double_refund();
    let mut terminal = sandbox.terminal(&["tui", DOUBLE_REFUND], SMALL);
    terminal.shows("net       ORD-2001: 2 refunds, 129.00 EUR");
    terminal.press("g").shows("» prompt").hides("led-1 refund");
    terminal.press("ee").shows("net       ORD-2001: 1 refund, 64.50 EUR").hides("led-2 refund");
    terminal.press("G").shows("led-2 refund ORD-2001 64.50 EUR ✗ duplicate-effect (ledger)");
}

#[test]
fn the_list_follows_new_runs_until_the_selection_leaves_the_top() {
    let sandbox = Sandbox::new();
    let served = sandbox.serve();
    let arrive = |number: i64| {
        served.send(&[root(number as u128, &format!("run-{number}")).during(number, number + 1)])
    };
    let mut terminal = sandbox.terminal(&[], SMALL);
    (1..=2).for_each(arrive);
    terminal.shows("── run-2").shows("following").press("j").shows("── run-1");
    arrive(3);
    terminal
        .shows("1 new")
        .shows("── run-1")
        .press("g")
        .shows("── run-3")
        .press("s")
        .shows("oldest first");
}

#[test]
fn a_note_a_verdict_an_export_a_copy_and_the_pager_need_no_shell() {
    let sandbox = Sandbox::with_double_refund();
    let command = [crate::support::sandbox::BINARY, "tui", DOUBLE_REFUND];
    let mut terminal = sandbox.terminal_with(&command, SMALL, &[("PAGER", "cat > paged")]);
    terminal.shows("Ledger as of").press("cask finance\r").shows("Chained as").shows("ask finance");
    terminal.press("vconfirmed paid twice\r").shows("2 notes");
    terminal.press("x\r").shows("Exported to req-2001.zip");
    terminal
        .press("gy")
        .shows("clipboard")
        .press("p")
        .hides("clipboard")
        .shows("» prompt")
        .press("qq")
        .exits(0);

    assert!(holds(&terminal.seen().bytes, "\x1b]52;c;R3LDvMOfIEdvdHQs"));
    assert!(sandbox.read("paged").starts_with("Grüß Gott"));
    assert_eq!(each(&sandbox.show(DOUBLE_REFUND)["notes"], "verdict"), ["", "confirmed"]);
    sandbox.ok(&["verify", "req-2001.zip"]);
}

/// Opens every step of the run on screen, and then its answer.
fn visit_every_step(terminal: &mut Terminal, steps: usize) {
    terminal.press("tg").shows("Span tree").press(ENTER);
    for _ in 0..steps {
        terminal.shows("started").press("G").shows("verified against").press("g]");
    }
    terminal.press("qa").shows("Status");
}

#[test]
fn keys_typed_before_a_step_is_read_are_not_lost() {
    let sandbox = Sandbox::with_double_refund();
    let mut terminal = sandbox.terminal(&["tui", DOUBLE_REFUND], SMALL);
    terminal.shows("Story").press("tg").shows("Span tree").press("\r]G").shows("verified against");
}

#[test]
fn recorded_text_is_shown_as_escapes_on_every_screen() {
    let sandbox = Sandbox::with(&hostile_run());
    let steps = sandbox.show(HOSTILE)["steps"].as_array().unwrap().len();
    let mut terminal = sandbox.terminal(&[], LARGE);
    terminal.shows("\\u{202e}").press("/2J\r").shows("MATCH").press(ENTER).shows("Story");
    visit_every_step(&mut terminal, steps);
    for raw in ["\x07", "\u{9b}", "\u{202e}", "x\x1b[2J"] {
        assert!(!holds(&terminal.seen().bytes, raw), "{raw:?}");
    }
}

#[test]
fn a_mask_holds_on_every_screen_of_a_store_and_of_a_bundle() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.ok(&["export", "--out", "open.zip"]);
    let steps = sandbox.show(DOUBLE_REFUND)["steps"].as_array().unwrap().len();
    for source in [&[][..], &["--bundle", "open.zip", "--store", "absent"]] {
        let mut terminal = sandbox.terminal(&[&["tui", "--mask"], source].concat(), LARGE);
        terminal.shows("[card 1]").press("/ORD-2001\r").shows("1 of 2").press(ENTER).shows("Story");
        visit_every_step(&mut terminal, steps);
        assert!(
            !holds(&terminal.seen().bytes, &CARD[..9]) && !holds(&terminal.seen().bytes, "mueller")
        );
    }
}

#[test]
fn an_altered_bundle_is_not_shown_as_sound() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.ok(&["export", "--out", "evidence.zip"]);
    let mut files = sandbox.unzip("evidence.zip");
    files.insert(
        "runs.jsonl".to_owned(),
        String::from_utf8_lossy(&files["runs.jsonl"]).replace("64.50", "6.45").into(),
    );
    sandbox.zip("evidence.zip", &files);
    sandbox.terminal(&["tui", DOUBLE_REFUND, "--bundle", "evidence.zip"], SMALL).shows("UNSOUND");
}

#[test]
fn json_folds_and_an_image_is_only_named() {
    let image = format!("data:image/png;base64,{}", "iVBORw0KGgo1".repeat(400_000));
    let call = Call::new(
        "scan",
        json!({"page": {"lines": ["first line", "second line"]}, "image": image}),
    );
    let sandbox = Sandbox::with(&Agent::new("run", "Read it").calls(call).replies("Done"));
    let mut terminal = sandbox.terminal(&["tui", "run"], LARGE);
    terminal
        .shows("action scan")
        .press("jj\r")
        .shows("Arguments")
        .shows("second line")
        .shows("[4800000 bytes of binary data]");
    terminal
        .press("/lines\r")
        .shows("7/30")
        .press(ENTER)
        .hides("second line")
        .press(ESCAPE)
        .shows("Story");
    assert!(!holds(&terminal.seen().bytes, &image[..200]));
}
