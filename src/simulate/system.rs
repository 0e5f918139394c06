//! The system under test, as a process that can be killed and started again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tempfile::TempDir;

use super::locked;
use super::scenario::{Located, text::SystemText};
use super::template::{self, Variables};
use crate::net::Http;
use crate::text::json::plain;

const DEFAULT_START_LIMIT: Duration = Duration::from_secs(30);
/// How long it has to flush its spans and end.
const STOP_LIMIT: Duration = Duration::from_secs(2);
/// How long the processes that it started may still answer once they are killed.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// Below those that the kernel hands out, so that none is taken before it listens or while it restarts.
const PORTS: Range<u16> = 10_000..20_000;
const PORTS_TRIED: usize = 100;
const POLL: Duration = Duration::from_millis(20);
/// The end of its output that an error quotes.
const QUOTED_BYTES: u64 = 600;

/// The system under test: its address and, if the scenario starts it, its process.
pub struct System {
    pub url: String,
    command: Vec<String>,
    folder: PathBuf,
    pub env: BTreeMap<String, String>,
    ready: Option<String>,
    start_limit: Duration,
    state: TempDir,
    process: Mutex<Process>,
    interrupted: Arc<AtomicBool>,
}

/// The system's current process, and how often it has been restarted.
#[derive(Default)]
struct Process {
    child: Option<Child>,
    restarts: usize,
    is_over: bool,
}

/// The variable that has a stub's address. A shell reads only names in ASCII that start with no digit.
pub fn url_variable(service: &str) -> String {
    let name =
        crate::text::words(service).join("_").to_uppercase().replace(|c: char| !c.is_ascii(), "_");
    format!("{}{name}_URL", if name.starts_with(char::is_alphabetic) { "" } else { "STUB_" })
}

impl System {
    /// `env` sends its spans to us, and its requests through the proxy.
    pub fn new(
        system: &Located<SystemText>,
        variables: &Variables,
        mut env: BTreeMap<String, String>,
        interrupted: Arc<AtomicBool>,
    ) -> Result<Self> {
        let text = &system.text;
        let fill = |text: &String| template::text(text, variables);
        let state = tempfile::Builder::new().prefix("runproof-system-").tempdir()?;
        env.insert("PORT".to_owned(), variables["port"].to_string());
        env.insert("STATE_DIR".to_owned(), state.path().display().to_string());
        for (service, url) in variables["stubs"].as_object().into_iter().flatten() {
            env.insert(url_variable(service), plain(url).into_owned());
        }
        for (name, value) in &text.env {
            env.insert(name.clone(), fill(value)?);
        }
        Ok(Self {
            url: plain(&variables["system"]).into_owned(),
            command: text.command.iter().map(fill).collect::<Result<_>>()?,
            folder: std::path::absolute(&system.file)?.with_file_name(""),
            env,
            ready: text.ready.as_ref().map(fill).transpose()?,
            start_limit: text.start_limit.map_or(DEFAULT_START_LIMIT, |age| age.0),
            state,
            process: Mutex::default(),
            interrupted,
        })
    }

    /// Adds `port`, a free one, and `system`, its URL.
    pub fn locate(text: &SystemText, variables: &mut Variables) -> Result<()> {
        // Trials that run side by side must not pick the same one before either listens.
        static NEXT: LazyLock<AtomicUsize> =
            LazyLock::new(|| fastrand::usize(..PORTS.len()).into());
        let port = std::iter::repeat_with(|| {
            PORTS.start + (NEXT.fetch_add(1, Relaxed) % PORTS.len()) as u16
        })
        .take(PORTS_TRIED)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("there is no free port for the system on 127.0.0.1")?;
        variables.insert("port".to_owned(), json!(port));
        let url = text
            .url
            .as_ref()
            .map_or(Ok(format!("http://127.0.0.1:{port}")), |url| template::text(url, variables))?;
        variables.insert("system".to_owned(), url.trim_end_matches('/').into());
        Ok(())
    }

    /// A path of the system's as a URL. A whole URL stays as it is.
    pub fn url_of(&self, target: &str) -> String {
        if target.starts_with('/') { format!("{}{target}", self.url) } else { target.to_owned() }
    }

    pub fn is_stopped(&self) -> bool {
        locked(&self.process).is_over
    }

    /// Runs a command for setting up or tearing down, in `folder`. It is not kept behind the proxy.
    pub fn run_chore(&self, command: &[String], folder: &Path) -> Result<()> {
        let Some((program, arguments)) = command.split_first() else { return Ok(()) };
        let env = self.env.iter().filter(|(name, _)| !name.to_uppercase().ends_with("_PROXY"));
        let mut child = self.spawn((program, arguments), folder, env)?;
        let began = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "`{program}` ended with {status}{}", self.output_tail());
                return Ok(());
            } else if began.elapsed() > self.start_limit {
                end_group(child, STOP_LIMIT);
                bail!("`{program}` did not end within {}", crate::text::duration(self.start_limit));
            }
            std::thread::sleep(POLL);
        }
    }

    fn spawn<'e>(
        &self,
        (program, arguments): (&String, &[String]),
        folder: &Path,
        env: impl IntoIterator<Item = (&'e String, &'e String)>,
    ) -> Result<Child> {
        let log =
            File::options().create(true).append(true).open(self.state.path().join("output"))?;
        let path = if program.contains('/') { folder.join(program) } else { program.into() };
        let mut command = Command::new(path);
        command.args(arguments).current_dir(folder).envs(env).env_remove("RUNPROOF_TOKEN");
        // In a group of its own, so that whatever it starts ends with it.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        command.spawn().with_context(|| format!("cannot run `{program}`"))
    }

    /// How often it has been restarted. This waits for a restart that is under way.
    pub fn restarts(&self) -> usize {
        locked(&self.process).restarts
    }

    /// Starts it, and returns once it is ready. Does nothing if the scenario has no command.
    pub fn start(&self) -> Result<()> {
        self.launch(&mut locked(&self.process))
    }

    /// Kills it and starts it again. As in a crash, it gets no chance to finish anything.
    pub fn restart(&self) -> Result<()> {
        let mut process = locked(&self.process);
        self.end(&mut process, Duration::ZERO);
        process.restarts += 1;
        self.launch(&mut process)
    }

    /// How it failed, if it has ended by itself.
    pub fn crash(&self) -> Option<String> {
        let status = locked(&self.process).child.as_mut()?.try_wait().ok()??;
        (!status.success())
            .then(|| format!("The system ended with {status}{}.", self.output_tail()))
    }

    pub fn stop(&self) {
        let mut process = locked(&self.process);
        process.is_over = true;
        self.end(&mut process, STOP_LIMIT);
    }

    /// Whether something still answers at its address after [`Self::stop`].
    pub fn still_answers(&self) -> bool {
        !self.command.is_empty() && self.is_ready().unwrap_or(false)
    }

    fn end(&self, process: &mut Process, grace: Duration) {
        let Some(child) = process.child.take() else { return };
        end_group(child, grace);
        // Only the first process can be waited for, and the one that listens may be its child.
        let began = Instant::now();
        while began.elapsed() < SILENCE_LIMIT && self.is_ready().unwrap_or(false) {
            std::thread::sleep(POLL);
        }
    }

    fn launch(&self, process: &mut Process) -> Result<()> {
        if process.is_over {
            return Ok(());
        }
        let Some((program, arguments)) = self.command.split_first() else {
            return Ok(());
        };
        // Otherwise another program would be tested in its place.
        if self.is_ready()? {
            let url = &self.url;
            match process.restarts {
                0 => bail!("something answers at {url} already, so `{program}` was not started"),
                _ => bail!(
                    "`{program}` was killed, but {url} still answers; what listens there must stay in its process group"
                ),
            }
        }
        let child =
            process.child.insert(self.spawn((program, arguments), &self.folder, &self.env)?);
        let began = Instant::now();
        while !self.is_ready()? {
            if let Some(status) = child.try_wait()? {
                bail!("`{program}` ended with {status} before it was ready{}", self.output_tail());
            }
            ensure!(!self.interrupted.load(Relaxed), "`{program}` was not ready yet");
            let limit = crate::text::duration(self.start_limit);
            ensure!(
                began.elapsed() < self.start_limit,
                "`{program}` was not ready at {} within {limit}{}",
                self.url,
                self.output_tail()
            );
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn is_ready(&self) -> Result<bool> {
        let Some(path) = &self.ready else {
            let uri: http::Uri =
                self.url.parse().with_context(|| format!("`{}` is not a URL", self.url))?;
            let port =
                uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
            return Ok(TcpStream::connect((
                uri.host().unwrap_or_default().trim_matches(['[', ']']),
                port,
            ))
            .is_ok());
        };
        let request = http::Request::get(format!("{}{path}", self.url)).body(Vec::new())?;
        Ok(Http::to(&self.url, STOP_LIMIT)?.send(request).is_ok_and(|answer| answer.is_success()))
    }

    /// The end of what it printed, as the end of a sentence.
    pub fn output_tail(&self) -> String {
        let read = || {
            let mut log = File::open(self.state.path().join("output"))?;
            let mut end = Vec::new();
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(QUOTED_BYTES)))?;
            log.read_to_end(&mut end).map(|_| end)
        };
        let words =
            crate::text::non_empty(String::from_utf8_lossy(&read().unwrap_or_default()).trim());
        words
            .map(|words| format!("; it last printed: {}", words.replace('\n', " | ")))
            .unwrap_or_default()
    }
}

fn end_group(mut child: Child, grace: Duration) {
    let group = Pid::from_child(&child);
    let began = Instant::now();
    if !grace.is_zero() {
        _ = kill_process_group(group, Signal::TERM);
    }
    while began.elapsed() < grace && child.try_wait().is_ok_and(|status| status.is_none()) {
        std::thread::sleep(POLL);
    }
    _ = kill_process_group(group, Signal::KILL);
    _ = child.wait();
}
