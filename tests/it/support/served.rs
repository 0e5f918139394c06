//! `runproof serve` as a child process, and plain ways to talk to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use runproof::ingest::Signal;
use runproof::server::Client;
use serde_json::Value;

use super::telemetry::{self, Span};
use super::{PATIENCE, Sandbox};

pub const ON_FREE_PORTS: [&str; 6] =
    ["--json", "serve", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"];
pub const PROTOBUF: &str = "Content-Type: application/x-protobuf";
pub const JSON: &str = "Content-Type: application/json";

/// Dropping it is `kill -9`.
pub struct Served {
    child: Child,
    pub grpc: SocketAddr,
    pub http: SocketAddr,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: Vec<u8>,
}

pub fn signal(process: u32, name: &str) {
    let sent = Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status();
    assert!(sent.unwrap().success());
}

/// In bytes, where the system tells.
pub fn peak_memory(process: u32) -> Option<usize> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().trim_end_matches(" kB").parse::<usize>().ok()? * 1024)
}

impl Sandbox {
    pub fn serve(&self) -> Served {
        self.serve_by(self.command(&ON_FREE_PORTS))
            .unwrap_or_else(|| panic!("{}", self.read("serve.log")))
    }

    /// `None` if it ended before it was ready. What it reports goes to `serve.log`.
    pub fn serve_by(&self, mut command: Command) -> Option<Served> {
        let log = std::fs::File::options().create(true).append(true).open(self.path("serve.log"));
        let mut child = command.stdout(Stdio::piped()).stderr(log.unwrap()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut ready).unwrap();
        let Ok(ready) = serde_json::from_str::<Value>(&ready) else {
            child.wait().unwrap();
            return None;
        };
        let [grpc, http] =
            ["grpc", "http"].map(|name| ready[name].as_str().unwrap().parse().unwrap());
        Some(Served { child, grpc, http })
    }
}

impl Served {
    pub fn process(&self) -> u32 {
        self.child.id()
    }

    pub fn peak_memory(&self) -> Option<usize> {
        peak_memory(self.process())
    }

    pub fn client(&self) -> Client {
        Client::connect(self.grpc, None).unwrap()
    }

    #[track_caller]
    pub fn send(&self, spans: &[Span]) {
        let response = self.client().export(Signal::Traces, telemetry::request(spans).into());
        assert_eq!(response.unwrap(), "", "some spans were rejected");
    }

    pub fn post(&self, path: &str, headers: &[&str], body: &[u8]) -> Response {
        self.try_post(path, headers, body).unwrap()
    }

    pub fn try_post(&self, path: &str, headers: &[&str], body: &[u8]) -> std::io::Result<Response> {
        let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n",
            body.len()
        );
        self.exchange(&[head.as_bytes(), body].concat())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        let response = self.exchange(request.as_bytes()).unwrap();
        (response.status, String::from_utf8(response.body).unwrap())
    }

    pub fn exchange(&self, request: &[u8]) -> std::io::Result<Response> {
        let (mut socket, mut bytes) = (TcpStream::connect(self.http)?, Vec::new());
        socket.set_read_timeout(Some(PATIENCE))?;
        // A refusal may come, and the connection end, before the whole request is written.
        let exchanged = socket.write_all(request).and(socket.read_to_end(&mut bytes));
        let Some(end) = memchr::memmem::find(&bytes, b"\r\n\r\n") else {
            return Err(exchanged.err().unwrap_or(std::io::ErrorKind::UnexpectedEof.into()));
        };
        let headers = String::from_utf8_lossy(&bytes[..end]).to_lowercase();
        Ok(Response {
            status: headers[9..12].parse().unwrap(),
            headers,
            body: bytes[end + 4..].to_vec(),
        })
    }

    #[track_caller]
    pub fn stop(self) {
        self.stop_by("TERM");
    }

    #[track_caller]
    pub fn stop_by(self, name: &str) {
        signal(self.process(), name);
        assert_eq!(self.wait(), Some(0));
    }

    pub fn wait(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
