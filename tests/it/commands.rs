//! What all commands have in common.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::support::agent::entry;
use crate::support::sandbox::Outcome;
use crate::support::telemetry::{Span, root};
use crate::support::{Agent, Call, Sandbox, each, files_in};

/// An escape sequence, a bell, a carriage return, an 8-bit CSI and a direction override.
pub const HOSTILE: &str = "x\x1b[2J\x07\r\u{9b}\u{202e}y";

/// A run with that text in every place where a sender can put any.
pub fn hostile_run() -> Vec<Span> {
    let effect = |id: &str| {
        entry(&format!("{HOSTILE}{id}"), HOSTILE, HOSTILE, &format!("5 {HOSTILE}"), "committed")
    };
    let call = Call::creating(HOSTILE, HOSTILE, json!({HOSTILE: HOSTILE}))
        .returning(HOSTILE.into())
        .on(HOSTILE, 0);
    let agent = Agent::new(HOSTILE, HOSTILE).with(json!({HOSTILE: HOSTILE, "user.id": HOSTILE}));
    let spans = agent
        .calls(call.emitting("ledger.entry", effect("1")).emitting("ledger.entry", effect("2")))
        .replies(HOSTILE);
    spans.into_iter().map(|span| span.failed(HOSTILE).service(HOSTILE)).collect()
}

#[test]
fn recorded_text_cannot_steer_the_terminal_in_any_output() {
    let sandbox = Sandbox::with(&hostile_run());
    sandbox.write(HOSTILE, "not a trace");
    sandbox.write("rows", format!("id,kind,subject\n\"{HOSTILE}\",\"{HOSTILE}\",other\n"));
    let commands: [&[&str]; 13] = [
        &["runs"],
        &["runs", "2J"],
        &["show", "x"],
        &["show", "x", "--spans"],
        &["show", &format!("no{HOSTILE}")],
        &["import", HOSTILE],
        &["ledger", "import", "rows"],
        &["ledger", "unmatched"],
        &["erase", "run:x*", "--reason", "why"],
        &["hold", "add", HOSTILE, "--reason", HOSTILE],
        &["hold", "list"],
        &["note", "x", HOSTILE],
        &["history"],
    ];
    for command in commands {
        for json in [&[][..], &["--json"]] {
            let Outcome { stdout, stderr, .. } = sandbox.run(&[json, command].concat());
            let printed = stdout + &stderr;
            assert!(
                !printed.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']),
                "{command:?}: {printed:?}"
            );
            assert!(
                !json.is_empty()
                    || command == ["hold", "add", HOSTILE, "--reason", HOSTILE]
                    || printed.contains("\\u{202e}"),
                "{command:?}: {printed}"
            );
        }
    }
    assert_eq!(sandbox.show("x")["prompt"], HOSTILE);
}

#[test]
fn a_command_that_only_reads_makes_no_store() {
    let sandbox = Sandbox::new();
    let commands = "runs|show x|status|verify|checkpoint|key|history|reindex|hold list|ledger unmatched|backup b|export --out e|note x y";
    for command in commands.split('|') {
        sandbox
            .run(&command.split(' ').collect::<Vec<_>>())
            .exits(2)
            .says("there is no store in store");
    }
    assert_eq!(std::fs::read_dir(sandbox.dir()).unwrap().count(), 0);
}

#[test]
fn a_run_is_named_by_id_trace_or_prefix_and_an_exact_match_wins() {
    let sandbox =
        Sandbox::with(&[root(0xabc << 116, "req-1"), root(2, "req-10"), root(3, "req-22")]);
    for (name, id) in [
        ("req-1", "req-1"),
        ("req-2", "req-22"),
        ("ABC0", "req-1"),
        ("00000000000000000000000000000002", "req-10"),
    ] {
        assert_eq!(sandbox.show(name)["correlation_id"], id);
    }
    sandbox.run(&["show", "req"]).exits(2).says("req-1, req-10, req-22");
    sandbox.run(&["show", "other"]).exits(2).says("there is no run `other`");
}

#[test]
fn global_flags_work_before_and_after_the_command() {
    let sandbox = Sandbox::with(&[root(1, "run")]);
    std::fs::rename(sandbox.path("store"), sandbox.path("moved")).unwrap();
    for command in
        [["--store", "moved", "--json", "status"], ["status", "--json", "--store", "moved"]]
    {
        let status = sandbox.run(&command).exits(0).json();
        assert_eq!(
            ["spans", "logs", "runs", "unindexed"].map(|count| &status[count]),
            [1, 0, 1, 0]
        );
    }
    assert!(sandbox.ok(&["completions", "bash"]).contains("reindex"));
}

#[test]
fn a_mistake_in_the_settings_is_named_with_its_nearest_remedy() {
    let mistakes = [
        ("[sealing]\naftre = '1s'", "did you mean `after`"),
        ("[corelation]", "did you mean `correlation`"),
        ("[sealing]\nafter = 'soon'", "line 2"),
        ("[ingest]\nmask = ['cards']", "did you mean `card`"),
        ("[ingest]\nmask = ['x']\n[mask.patterns]\nx = '('", "mask.patterns.x"),
        ("[retention]\nmax_age = '1d'\nmin_age = '2d'", "min_age"),
    ];
    for (settings, remedy) in mistakes {
        let sandbox = Sandbox::configured(settings);
        sandbox.write("input", crate::support::telemetry::request(&[root(1, "run")]));
        sandbox.run(&["import", "input"]).exits(2).says(remedy);
    }
    Sandbox::new().run(&["runs", "--config", "absent.toml"]).exits(2).says("absent.toml");
}

#[test]
fn a_closed_pipe_ends_output_quietly() {
    let sandbox = Sandbox::with(
        &(1..1_000).map(|trace| root(trace, &format!("run-{trace}"))).collect::<Vec<_>>(),
    );
    let mut child = sandbox
        .command(&["runs", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    assert_eq!(Outcome::from(child.wait_with_output().unwrap()).exits(0).stderr, "");
}

#[test]
fn a_note_is_chained_and_gives_the_seal_a_revision() {
    let sandbox = Sandbox::with(&[root(1, "run")]);
    sandbox.ok(&["note", "run", "- the retry is to blame", "--verdict", "confirmed"]);
    let run = sandbox.show("run");
    let note = &run["notes"][0];
    assert_eq!(
        [&note["author"], &note["text"], &note["verdict"]],
        ["tester", "- the retry is to blame", "confirmed"]
    );
    assert_eq!(run["sealed"], true);
    sandbox.run(&["note", "run", " "]).exits(2).says("empty");
    sandbox.verify();
}

#[test]
fn removing_the_index_loses_nothing() {
    let sandbox = Sandbox::with_double_refund();
    let before = (sandbox.all_runs(), sandbox.lines(&["runs", "kettle"]));
    std::fs::remove_dir_all(sandbox.path("store/index")).unwrap();
    assert_eq!((sandbox.all_runs(), sandbox.lines(&["runs", "kettle"])), before);
    sandbox.ok(&["reindex"]);
    assert_eq!((sandbox.all_runs(), sandbox.lines(&["runs", "kettle"])), before);
}

#[test]
fn a_store_is_private_to_its_owner() {
    let sandbox = Sandbox::with(&[root(1, "run")]);
    let served = sandbox.serve();
    served.send(&[root(2, "other")]);
    sandbox.ok(&["backup", "copy"]);
    sandbox.ok(&["export", "--out", "store/evidence.zip"]);
    let is_shared = |path: &std::path::Path| {
        path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
    };
    for dir in ["store", "copy"].map(|dir| sandbox.path(dir)) {
        assert!(!is_shared(&dir));
        assert_eq!(
            files_in(&dir).into_iter().filter(|file| is_shared(file)).collect::<Vec<_>>(),
            [] as [std::path::PathBuf; 0]
        );
    }
}

#[test]
fn a_backup_beside_ingest_opens_as_a_store_without_the_key() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.save("checkpoint", "saved");
    let served = sandbox.serve();
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| sandbox.ok(&["backup", "copy"]));
        (1..)
            .take_while(|_| !backup.is_finished())
            .for_each(|trace| served.send(&[root(trace, &format!("live-{trace}"))]));
    });
    sandbox.ok(&["--store", "copy", "verify", "--deep", "--checkpoint", "saved"]);
    assert_eq!(
        sandbox.json(&["--store", "copy", "show", "req-2001"]),
        sandbox.json(&["show", "req-2001"])
    );
    assert_eq!(
        sandbox.lines(&["--store", "copy", "runs", "kettle"]),
        sandbox.lines(&["runs", "kettle"])
    );
    sandbox.run(&["--store", "copy", "note", "req-2001", "text"]).exits(2).says("signing key");
    let mut with_key = sandbox.command(&["--store", "copy", "note", "req-2001", "text"]);
    Outcome::from(with_key.env("RUNPROOF_KEY", "store/signing.key").output().unwrap()).exits(0);
    sandbox.run(&["backup", "copy"]).exits(2).says("copy");
    assert!(each(&sandbox.lines(&["history"]), "action").contains(&"backup"));
}

#[test]
fn serve_hands_each_checkpoint_to_a_file_and_a_command() {
    let sandbox = Sandbox::configured(
        "[checkpoints]\nevery = '100ms'\nfile = '../by-file'\ncommand = ['sh', '-c', 'cat >> by-command']",
    );
    let served = sandbox.serve();
    for trace in 1..=2 {
        let before = sandbox.read("by-file");
        served.send(&[root(trace, "run")]);
        crate::support::eventually("a checkpoint is handed over", || {
            sandbox.read("by-file") != before
        });
    }
    served.stop();
    for file in ["by-file", "by-command"] {
        assert!(sandbox.read(file).matches("— ").count() >= 2);
        assert_eq!(
            sandbox.json(&["verify", "--checkpoint", file])["anchored_to"],
            sandbox.json(&["status"])["records"]
        );
    }
}
