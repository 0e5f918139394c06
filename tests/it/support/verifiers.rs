//! The three verifiers of a bundle, behind one way of asking them.

use serde_json::{Value, json};

use super::sandbox::Outcome;
use super::{Sandbox, outside, project};

#[derive(Clone, Copy, Debug)]
pub enum Verifier {
    Own,
    /// It needs `RUNPROOF_TEST_PYTHON`.
    Python,
    /// It needs `RUNPROOF_TEST_NODE_MODULES`, and Chromium.
    Browser,
}

/// What a verifier said.
#[derive(Debug)]
pub struct Said {
    /// As `verify` exits.
    pub code: i32,
    pub text: String,
    /// Only our own verifier gives any unless the file is intact.
    pub json: Value,
}

impl From<Outcome> for Said {
    fn from(Outcome { code, stdout, stderr }: Outcome) -> Self {
        let json = serde_json::from_str(&stdout).unwrap_or_default();
        Self { code: code.unwrap(), text: stdout + &stderr, json }
    }
}

impl Verifier {
    pub const ALL: [Self; 3] = [Self::Own, Self::Python, Self::Browser];

    /// Each case has the arguments of one `verify`. They come together so that a browser starts once.
    pub fn judge(self, sandbox: &Sandbox, cases: &[Vec<&str>]) -> Vec<Said> {
        let own = |case: &Vec<&str>| sandbox.run(&[&["--json", "verify"], &case[..]].concat());
        let python = |case: &Vec<&str>| {
            let mut python = sandbox.program(outside("RUNPROOF_TEST_PYTHON"));
            python.arg(project("tools/verify_bundle.py")).arg("--json").args(case);
            Outcome::from(python.output().unwrap())
        };
        match self {
            Self::Own => cases.iter().map(own).map(Said::from).collect(),
            Self::Python => cases.iter().map(python).map(Said::from).collect(),
            Self::Browser => in_browser(sandbox, cases),
        }
    }
}

fn in_browser(sandbox: &Sandbox, cases: &[Vec<&str>]) -> Vec<Said> {
    let files =
        cases.iter().map(|case| Vec::from_iter(case.iter().filter(|it| !it.starts_with("--"))));
    let mut node = sandbox.program("node");
    node.env("NODE_PATH", outside("RUNPROOF_TEST_NODE_MODULES"))
        .args(["tests/sdks/browser.cjs", "tools/verify_bundle.html"].map(project))
        .arg(json!(Vec::from_iter(files)).to_string());
    let said = |line: &str| {
        let shown: Value = serde_json::from_str(line).unwrap();
        let code =
            ["intact", "not-intact", "undecided"].iter().position(|it| shown["verdict"] == *it);
        Said {
            code: code.unwrap() as i32,
            text: shown["text"].to_string(),
            json: shown["json"].clone(),
        }
    };
    let all =
        Vec::from_iter(Outcome::from(node.output().unwrap()).exits(0).stdout.lines().map(said));
    assert_eq!(all.len(), cases.len());
    all
}
