//! What only PostgreSQL has: several receivers, a database that goes away, and copies to and from it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base64::prelude::*;
use serde_json::json;

use crate::support::cluster::{deliver, nodes};
use crate::support::postgres::Postgres;
use crate::support::sandbox::Outcome;
use crate::support::telemetry::{request, root};
use crate::support::{Agent, Sandbox, StandIn, each, eventually, files_in, holds};
use crate::workload::{Shape, Workload};

const QUICK: &str = "[sealing]\nafter = '300ms'\nunfinished_after = '1s'\n";

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn three_receivers_lose_nothing_when_one_is_killed_and_the_database_restarts() {
    let postgres = Postgres::start();
    let (nodes, mut served) = nodes(&postgres, QUICK);
    let workload = Workload::make(nodes[0].dir(), 1, Shape { batch: 40, ..Shape::usual(6_000) });
    assert!(workload.bytes > 1_000_000);
    let (requests, receivers) =
        (Vec::from_iter(workload.requests()), Vec::from_iter(served.iter().map(|it| it.grpc)));
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                turns
                    .map_while(|at| Some((at, requests.get(at)?)))
                    .for_each(|(at, request)| deliver(&receivers, at, request));
            });
        }
        eventually("a quarter is sent", || next.load(Relaxed) > requests.len() / 4);
        drop(served.remove(0));
        eventually("half is sent", || next.load(Relaxed) > requests.len() / 2);
        assert!(postgres.halt());
        eventually("a receiver says so", || served[0].get("/healthz").0 == 503);
        postgres.resume();
    });
    served.push(nodes[0].serve());
    for node in &nodes {
        eventually("all is sealed", || {
            let status = node.json(&["status"]);
            status["unindexed"] == 0 && status["unsealed"] == 0
        });
        assert_eq!(node.json(&["status"])["spans"], workload.spans);
    }
    assert_eq!(
        served.iter().filter(|it| it.get("/metrics").1.contains("\nrunproof_leader 1")).count(),
        1
    );
    let token = nodes[0].token("ann", "audit");
    let shown = |url: String| Sandbox::visiting(&url, &token).ok(&["runs", "--json"]);
    let lists: Vec<String> = served.iter().map(|it| shown(format!("http://{}", it.http))).collect();
    assert!(lists[0].lines().count() > 100 && lists.iter().all(|list| *list == lists[0]));
    nodes[1].verify();
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn one_node_alerts_another_takes_over_and_all_honour_erasures_and_revocations() {
    let (postgres, hook) = (Postgres::start(), StandIn::start(|_| (200, json!({}))));
    let rules = Sandbox::new();
    rules.write("rules.toml", "[[rule]]\ndeadline = '1ms'");
    let settings = format!(
        "{QUICK}[alerts]\nwebhook = '{}'\ndigest = '0s'\n[check]\nrules = {:?}",
        hook.url,
        rules.path("rules.toml")
    );
    let (nodes, mut served) = nodes(&postgres, &settings);
    served[1].send(&Agent::new("first", "about zanzibar").replies("Done"));
    eventually("it is told", || {
        served.iter().any(|it| it.get("/metrics").1.contains("\nrunproof_alerts_total 1"))
    });
    let has_word = |node: &Sandbox| {
        files_in(&node.path("store"))
            .iter()
            .any(|file| holds(&std::fs::read(file).unwrap_or_default(), "zanzibar"))
    };
    eventually("all have indexed it", || nodes.iter().all(has_word));
    nodes[2].ok(&["erase", "first", "--reason", "asked", "--yes"]);
    eventually("all have forgotten it", || !nodes.iter().any(has_word));

    served.retain(|it| !it.get("/metrics").1.contains("\nrunproof_leader 1"));
    served[0].send(&[root(2, "second")]);
    eventually("another tells", || hook.asked().len() > 1);
    let told: Vec<_> =
        hook.asked().iter().map(|asked| asked.body["correlation_id"].clone()).collect();
    assert_eq!((served.len(), told), (2, vec![json!("first"), json!("second")]));
    nodes[0].ok(&["token", "add", "any", "--role", "ingest"]);
    assert!(served.iter().all(|it| it.get("/metrics").0 == 401));
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn a_hung_server_is_passed_over_and_a_copy_that_lags_is_reported() {
    let (primary, standby) = (Postgres::start(), Postgres::start());
    let both = format!("{},{}", primary.address(), standby.address());
    let node = Sandbox::on(&format!("postgres://runproof:s3cret@{both}/postgres"));
    node.configure(QUICK);
    let served = node.serve();
    served.send(&[root(1, "copied")]);
    node.ok(&["backup", &standby.url()]);
    served.send(&Vec::from_iter((2..40).map(|trace| root(trace, "lost"))));
    eventually("it is sealed", || node.show("lost")["sealed"] == true);

    let _frozen = primary.freeze();
    eventually("the loss is told", || node.read("serve.log").contains("was rolled back"));
    deliver(&[served.grpc], 0, &request(&[root(99, "after")]).into());
    assert_eq!(node.ok(&["runs", "--json", "--store", &standby.url()]).lines().count(), 2);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn nodes_without_the_new_key_are_unwell_and_give_up_the_lead() {
    let postgres = Postgres::start();
    let (nodes, served) = nodes(&postgres, QUICK);
    nodes[2].ok(&["key", "rotate"]);
    served[2].send(&[root(1, "run")]);
    eventually("it is sealed", || nodes[2].show("run")["sealed"] == true);
    eventually("the others say so", || served[..2].iter().all(|it| it.get("/healthz").0 == 503));
    nodes[0].write("store/signing.key", nodes[2].read("store/signing.key"));
    eventually("the key mends it", || served[0].get("/healthz").0 == 200);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn a_backup_goes_both_ways_and_tampering_in_the_database_is_seen() {
    let (postgres, sandbox) = (Postgres::start(), Sandbox::with_double_refund());
    sandbox.ok(&["erase", "req-2002", "--reason", "asked", "--yes"]);
    sandbox.save("checkpoint", "saved");
    let (url, before) = (postgres.url(), sandbox.all_runs());
    sandbox.configure("retention.min_age = '1d'");
    assert!(!sandbox.run(&["backup", &url]).exits(0).says("no settings").stdout.contains("s3cret"));
    sandbox.run(&["backup", &url]).exits(2).says("holds a store already");
    sandbox.ok(&["backup", &format!("{url}&schema=team_b")]);

    let moved = Sandbox::on(&url);
    moved.write("saved", sandbox.read("saved"));
    assert_eq!(moved.all_runs(), before);
    moved.run(&["note", "req-2001", "moved"]).exits(2).says("RUNPROOF_KEY");
    moved.write("store/signing.key", sandbox.read("store/signing.key"));
    moved.ok(&["note", "req-2001", "moved"]);
    moved.ok(&["backup", "back"]);
    for store in [url.as_str(), "back"] {
        moved.ok(&["verify", "--store", store, "--checkpoint", "saved"]);
    }

    let change = "UPDATE runproof.records SET header = header || '\\x2801' WHERE position = 5";
    assert!(!postgres.execute(change) && !postgres.execute("TRUNCATE runproof.blocks"));
    assert!(postgres.execute(&format!("SET session_replication_role = replica; {change}")));
    moved.run(&["verify"]).exits(1).says("record 5");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn tls_and_the_password_are_as_the_url_says() {
    let (postgres, sandbox) = (Postgres::start(), Sandbox::new());
    crate::support::certificates::make(&sandbox.path("other"));
    let url = postgres.url();
    let bare = url.split('?').next().unwrap();
    assert!(postgres.execute("CREATE SCHEMA closed; CREATE ROLE guest LOGIN PASSWORD 's3cret'"));
    for (url, said) in [
        (url.clone(), "there is no store"),
        (bare.to_owned(), "there is no store"),
        (format!("{bare}?sslmode=disable"), "no encryption"),
        (format!("{bare}?sslmode=verify-full&sslrootcert=other/ca.pem"), "no trusted authority"),
        (format!("{url}&sslcert=other/client.pem"), "sslcert and sslkey go together"),
        (format!("{url}&schema=closed").replace("runproof:", "guest:"), "GRANT USAGE"),
        (url.replace("/postgres?", "/absent?"), "refuses access: database"),
        (url.replace("127.0.0.1", "localhost"), "certificate"),
        (url.replace("s3cret", "s3cret2"), "refuses access: password authentication failed"),
        (format!("{url}&colour=red"), "cannot be read"),
    ] {
        assert!(
            !sandbox.run(&["runs", "--store", &url]).exits(2).says(said).stderr.contains("s3cret")
        );
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn libpqs_variables_and_password_file_are_honoured_and_only_loopback_goes_unverified() {
    use std::os::unix::fs::PermissionsExt;
    let postgres = Postgres::start();
    Sandbox::on(&postgres.url()).import(&[root(1, "run")]);
    let (sandbox, port) = (Sandbox::new(), postgres.address().replace("127.0.0.1:", ""));
    let runs = |url: &str, more: &[(&str, &str)]| {
        let variables = [
            ("PGHOST", "127.0.0.1"),
            ("PGPORT", &port),
            ("PGUSER", "runproof"),
            ("PGDATABASE", "postgres"),
        ];
        Outcome::from(
            sandbox
                .command(&["runs", "--store", url])
                .envs(variables)
                .envs(more.iter().copied())
                .output()
                .unwrap(),
        )
    };
    sandbox.write(".pgpass", format!("*:1:*:*:wrong\n*:{port}:postgres:runproof:s3cret\n"));
    runs("postgres://", &[]).exits(2).says("chmod 600");
    std::fs::set_permissions(sandbox.path(".pgpass"), std::fs::Permissions::from_mode(0o600))
        .unwrap();
    runs("postgres://", &[]).exits(0).says("run");
    runs("postgres://127.0.0.1/postgres", &[]).exits(0);
    runs("postgres://127.0.0.1:1/postgres", &[]).exits(2).says("127.0.0.1:1/");
    runs("postgres://", &[("PGPORT", "54x")]).exits(2).says("PGPORT");
    // This name reaches the same server, and is not known to be loopback.
    runs("postgres://0.0.0.0/postgres", &[]).exits(2).says("the default is sslmode=verify-full");
    runs("postgres://0.0.0.0/postgres", &[("PGSSLMODE", "require")]).exits(0);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn erasure_leaves_nothing_in_the_databases_tables_and_names_its_log() {
    let postgres = Postgres::start();
    let sandbox = Sandbox::on(&postgres.url());
    sandbox.import(&[root(1, "kept")]);
    // Random text does not compress, so it stands in its block as it is.
    let secret = BASE64_STANDARD.encode(runproof::chain::random::<18>());
    sandbox.import(&[root(2, "gone").with(json!({"note": secret}))]);
    let served = sandbox.serve();
    let is_in_a_table = || {
        assert!(postgres.execute("CHECKPOINT"));
        files_in(postgres.path("data/base").as_ref())
            .iter()
            .any(|file| holds(&std::fs::read(file).unwrap_or_default(), &secret))
    };
    assert!(is_in_a_table());
    let erased = sandbox.json(&["erase", "gone", "--yes", "--reason", "asked"]);
    assert!(!is_in_a_table());
    assert_eq!(each(&erased["copies"], "kind"), ["postgresql"], "{erased}");
    served.send(&[root(3, "later")]);
    sandbox.verify();
}
