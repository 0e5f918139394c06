//! The `example-model` command, which runs another command of runproof's beside a scripted model.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::Result;

use super::FAILED;
use crate::example;

/// The arguments of `example-model`.
#[derive(clap::Args)]
pub struct ExampleModel {
    /// The command, such as `simulate FILE`. It gets the model's address as MODEL_URL
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl ExampleModel {
    pub fn run(self) -> Result<ExitCode> {
        let model = example::model::start()?;
        // The flags before this command, such as --store, are for the other.
        let mut arguments = Vec::from_iter(std::env::args_os().skip(1));
        arguments.iter().position(|it| it == "example-model").map(|at| arguments.remove(at));
        let status = Command::new(std::env::current_exe()?)
            .args(arguments.iter().skip_while(|it| *it == "--"))
            .env("MODEL_URL", format!("http://{}/v1", model.address))
            .status()?;
        Ok(ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(FAILED)))
    }
}
