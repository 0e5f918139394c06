//! What the threads of one trial share: its scenario, its values, and the system under test.

use std::sync::Arc;

use super::fence::{Fence, Proxy};
use super::model_user::ModelUser;
use super::recorder::SpanRecorder;
use super::scenario::Scenario;
use super::system::System;
use super::template::Variables;
use super::variation::{Shortfalls, Variation};

/// Everything that one trial's steps and stubs work with. It is made anew for each trial.
pub(super) struct Environment {
    pub scenario: Arc<Scenario>,
    /// The values that every template of the trial can use.
    pub variables: Variables,
    pub recorder: SpanRecorder,
    pub system: System,
    pub fence: Fence,
    pub proxy: Proxy,
    /// Present if a step has a `goal`.
    pub user: Option<ModelUser>,

    /// The fault that `--vary` has added.
    pub variation: Option<Variation>,
    /// They are held back until it is known whether the system gave up honestly.
    pub shortfalls: Shortfalls,
}
