//! Moves the clock of the binary alone, with libfaketime.

use std::process::Command;

use super::sandbox::Outcome;
use super::{Sandbox, outside};

impl Sandbox {
    /// Moves the clock of commands from [`Self::on_set_clock`], those that are running too.
    pub fn set_clock(&self, days_ahead: i32) {
        self.write("clock.new", format!("{days_ahead:+}d"));
        std::fs::rename(self.path("clock.new"), self.path("clock")).unwrap();
    }

    pub fn on_set_clock(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command
            .env("LD_PRELOAD", outside("RUNPROOF_TEST_FAKETIME"))
            .env("FAKETIME_TIMESTAMP_FILE", self.path("clock"))
            .envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
        command
    }

    pub fn on_day(&self, days_ahead: i32, arguments: &[&str]) -> Outcome {
        self.set_clock(days_ahead);
        self.on_set_clock(arguments).output().unwrap().into()
    }
}
