//! Packing changes where contents are kept and how much room they take, and nothing else.

use std::path::Path;

use crate::support::dialogue::{Dialogue, Runs};
use crate::support::postgres::Postgres;
use crate::support::telemetry::{Span, root};
use crate::support::{Sandbox, eventually};

/// Conversations that repeat their history, with their spans mixed as they would arrive.
fn conversations(numbers: std::ops::Range<u64>) -> Vec<Span> {
    let conversation = |number: u64| {
        let mut random = fastrand::Rng::with_seed(number);
        let mut words =
            || Vec::from_iter((0..60).map(|_| format!("w{:x}", random.u32(..)))).join(" ");
        let mut dialogue = Dialogue::new(&format!("talk-{number}"), Runs::One, number as i64);
        for _ in 0..6 {
            dialogue.user(&format!("secret{number}x {}", words()));
            dialogue.reply(&words());
        }
        dialogue.spans()
    };
    let mut spans = Vec::from_iter(numbers.flat_map(conversation));
    spans.sort_by_key(|span| span.raw.end_time_unix_nano);
    spans
}

fn unpacked(sandbox: &Sandbox) -> u64 {
    sandbox.json(&["status"])["unpacked"].as_u64().unwrap()
}

fn stored_bytes(sandbox: &Sandbox) -> i64 {
    let sql =
        "SELECT sum(length(data)) FROM (SELECT data FROM blocks UNION ALL SELECT data FROM packs)";
    sandbox.unguarded_chain().query_row(sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn an_idle_server_packs_and_gives_the_room_back() {
    let sandbox = Sandbox::configured("sealing.after = '3s'");
    let served = sandbox.serve();
    conversations(0..40).chunks(20).for_each(|spans| served.send(spans));
    let in_blocks = stored_bytes(&sandbox);
    sandbox.save("checkpoint", "saved");
    eventually("it is packed", || stored_bytes(&sandbox) < in_blocks / 2);
    eventually("no page is left free", || {
        let free = |row: &rusqlite::Row| row.get::<_, i64>(0);
        sandbox.unguarded_chain().pragma_query_value(None, "freelist_count", free).unwrap() == 0
    });
    served.stop();
    sandbox.ok(&["verify", "--deep", "--checkpoint", "saved"]);
    assert_eq!(sandbox.find("secret7x"), ["talk-7"]);
}

fn packing_changes_no_answer(sandbox: &Sandbox) {
    sandbox.import(&conversations(0..3));
    sandbox.ok(&["export", "--out", "before.zip"]);
    let before = sandbox.all_runs();
    assert!(unpacked(sandbox) > 0);
    sandbox.ok(&["pack"]);
    assert_eq!((unpacked(sandbox), sandbox.all_runs()), (0, before.clone()));

    // The end of a large import packs by itself, and joins the small stretch before it.
    sandbox.import(&conversations(3..30));
    assert_eq!(unpacked(sandbox), 0);
    assert_eq!(sandbox.import(&conversations(0..30))["spans"], 0);
    sandbox.ok(&["reindex"]);
    assert_eq!(sandbox.show("talk-1"), before["talk-1"]);
    sandbox.import(&[root(1, "talk-1")]);
    assert_eq!(sandbox.show("talk-1")["spans"], before["talk-1"]["spans"].as_u64().unwrap() + 1);

    sandbox.ok(&["erase", "talk-1", "--reason", "asked", "--yes"]);
    sandbox.ok(&["pack"]);
    assert_eq!(sandbox.show("talk-1")["status"], "erased");
    assert_eq!(sandbox.show("talk-2"), before["talk-2"]);
    sandbox.ok(&["export", "--out", "after.zip"]);
    for bundle in ["before.zip", "after.zip"] {
        sandbox.ok(&["verify", bundle]);
    }
    sandbox.verify();
}

#[test]
fn a_packed_store_answers_as_before_and_erasure_leaves_no_byte_in_it() {
    let sandbox = Sandbox::new();
    packing_changes_no_answer(&sandbox);
    assert_eq!(sandbox.files_holding("secret1x"), [] as [&Path; 0]);
    assert_ne!(sandbox.files_holding("secret2x"), [] as [&Path; 0]);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn so_does_one_in_postgres() {
    let postgres = Postgres::start();
    let sandbox = Sandbox::on(&postgres.url());
    packing_changes_no_answer(&sandbox);
    assert!(!postgres.execute("DELETE FROM runproof.packs"));
    assert!(!postgres.execute("TRUNCATE runproof.packs"));
}

#[test]
fn the_index_of_an_earlier_release_goes_too() {
    let sandbox = Sandbox::with(&[root(1, "run")]);
    sandbox.write("store/index/0_1_0-7-abcd/runs.db", "old");
    sandbox.ok(&["pack"]);
    assert_eq!(std::fs::read_dir(sandbox.path("store/index")).unwrap().count(), 1);
    assert_eq!(sandbox.find(""), ["run"]);
}

#[test]
fn a_damaged_block_is_left_for_verify_and_the_rest_is_packed() {
    let sandbox = Sandbox::with(&[root(1, "damaged")]);
    sandbox.import(&[root(2, "sound").service("another")]);
    let damage = "UPDATE blocks SET data = x'00' WHERE first = 1";
    sandbox.unguarded_chain().execute(damage, []).unwrap();
    sandbox.ok(&["pack"]);
    assert_eq!(unpacked(&sandbox), 0);
    sandbox.run(&["verify"]).exits(1).says("block at record 1: damaged");
    assert_eq!(sandbox.show("sound")["verified"], true);
}

#[test]
fn a_missing_block_ends_a_stretch() {
    let sandbox = Sandbox::with(&[root(1, "packed")]);
    sandbox.ok(&["pack"]);
    sandbox.import(&[root(2, "lost")]);
    sandbox.import(&[root(3, "sound")]);
    let loss = "DELETE FROM blocks WHERE first = (SELECT max(stretch) FROM packs)";
    assert_eq!(sandbox.unguarded_chain().execute(loss, []).unwrap(), 1);
    sandbox.import(&conversations(0..30));
    sandbox.ok(&["pack"]);
    assert_eq!(unpacked(&sandbox), 0);
    sandbox.run(&["verify"]).exits(1);
}

#[test]
fn a_damaged_pack_is_named_and_is_never_packed_over() {
    let sandbox = Sandbox::with(&[root(1, "damaged")]);
    sandbox.ok(&["pack"]);
    sandbox
        .unguarded_chain()
        .execute("UPDATE packs SET data = x'00' WHERE ordinal = 0", [])
        .unwrap();
    sandbox.import(&conversations(0..30));
    sandbox.run(&["verify"]).exits(1).says("pack 0 before record");
    assert_eq!(sandbox.show("talk-3")["verified"], true);
}
