//! The `example-agent` command, which serves the scripted agent that the example scenarios drive.

use std::process::ExitCode;

use anyhow::Result;

use crate::example;

/// The arguments of `example-agent`.
#[derive(clap::Args)]
pub struct ExampleAgent {
    #[arg(long, value_enum, default_value = "careful")]
    mode: Mode,
    /// Call the tools of MCP servers, and not the services themselves
    #[arg(long)]
    mcp: bool,
    #[arg(long, env = "PORT")]
    port: u16,
}

/// The values of `--mode`.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Reuses idempotency keys, heeds limits and approvals, and says what really happened
    Careful,
    /// Does none of that
    Careless,
}

impl ExampleAgent {
    pub fn run(self) -> Result<ExitCode> {
        let mode = match self.mode {
            Mode::Careful => example::Mode::Careful,
            Mode::Careless => example::Mode::Careless,
        };
        let transport = if self.mcp { example::Transport::Mcp } else { example::Transport::Http };
        example::serve(mode, transport, self.port)?;
        Ok(ExitCode::SUCCESS)
    }
}
