//! The report for a person: what its first page says, and how a long one is divided.

use serde_json::json;

use crate::support::corpus::DOUBLE_REFUND;
use crate::support::{Agent, Call, Sandbox, files_in};

/// The text that a browser would show, with single spaces.
fn words(page: &str) -> String {
    let plain =
        regex::Regex::new(r"(?s)<style>.*?</style>|<[^>]*>").unwrap().replace_all(page, " ");
    Vec::from_iter(plain.split_whitespace()).join(" ")
}

#[test]
fn the_first_page_has_the_totals_the_money_the_causes_and_how_to_check() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.import(&Agent::new("ordinary", "What are your hours?").replies("Nine to five."));
    sandbox.ok(&["note", DOUBLE_REFUND, "Finance agrees", "--verdict", "confirmed"]);
    sandbox.ok(&["export", "--since", "2026-01-01", "--out", "all.zip"]);
    let report =
        String::from_utf8(sandbox.unzip("all.zip").remove("report.html").unwrap()).unwrap();
    let (first, rest) = report.split_once("</header>").unwrap();
    assert!(first.contains("<svg") && first.contains("<rect class=\"failed\""));
    let (first, rest) = (words(first), words(rest));
    for text in [
        "runs from 2026-01-01 UTC on",
        "3 runs 2 ok 1 failed",
        "refund 193.50 EUR in 3 entries",
        "support-agent 1 64.50 EUR confirmed , 1 open",
        "Not rewritten Not proved",
        "Complete Proved",
        "Chained over a day after they happened: 3 runs",
        "verify.html",
    ] {
        assert!(first.contains(text), "{text} in {first}");
    }
    assert!(rest.starts_with("Failed runs") && rest.contains("Ordinary runs"), "{rest}");
}

#[test]
fn runs_that_were_forgotten_are_told_of_on_the_first_page() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.ok(&["erase", "status:failed", "--forget", "--reason", "tidy", "--yes"]);
    sandbox.ok(&["export", "--out", "all.zip"]);
    let report = words(std::str::from_utf8(&sandbox.unzip("all.zip")["report.html"]).unwrap());
    assert!(
        report.contains("Up to 1 run of the period cannot be shown")
            && !report.contains("leaves out 0")
    );
    sandbox.run(&["verify", "all.zip"]).exits(0).says("erased with their ids");
}

#[test]
fn a_long_report_goes_on_in_further_files_and_loses_no_run() {
    const RUNS: usize = 50;
    const DOUBTFUL: usize = 40;
    let sandbox = Sandbox::new();
    let runs = (0..RUNS).map(|number| {
        let refund =
            Call::creating("refund", "refunds", json!({"order_id": format!("ORD-{number}")}));
        let agent = Agent::new(&format!("run-{number}-"), &"Please refund it. ".repeat(1_000));
        if number < DOUBTFUL { agent.calls(refund.timing_out().untraced()) } else { agent }
            .replies("Let me see.")
    });
    sandbox.import(&Vec::from_iter(runs).concat());
    std::fs::create_dir(sandbox.path("out")).unwrap();
    let exported = sandbox.json(&["export", "--format", "html", "--out", "out/q1 #2.html"]);
    assert_eq!(exported["pages"], json!(["out/q1 #2-2.html"]));
    sandbox.ok(&["export", "--out", "all.zip"]);
    sandbox.ok(&["verify", "all.zip"]);

    let alone = Vec::from_iter(
        files_in(&sandbox.path("out")).iter().map(|file| std::fs::read(file).unwrap()),
    );
    let mut bundled = sandbox.unzip("all.zip");
    bundled.retain(|name, _| name.starts_with("report"));
    for pages in [alone, bundled.into_values().collect()] {
        assert!(pages.len() == 2 && pages.iter().all(|page| page.len() < 1_100_000));
        let all = String::from_utf8(pages.concat()).unwrap();
        assert!((0..RUNS).all(|number| all.matches(&format!(">run-{number}-<")).count() == 1));
        assert_eq!(all.matches("<article>").count(), DOUBTFUL);
    }
    assert!(
        sandbox
            .read("out/q1 #2.html")
            .contains("href=\"q1%20%232-2.html#section-1\">Ordinary runs")
    );
}
