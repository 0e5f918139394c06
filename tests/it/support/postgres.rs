//! A PostgreSQL server of a test's own, from the programs in `RUNPROOF_TEST_POSTGRES`.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::served::signal;
use super::{certificates, outside};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    dir: TempDir,
    port: u16,
    user: Option<u32>,
}

/// Processes that go on when this is dropped.
pub struct Frozen(Vec<u32>);

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().for_each(|&process| signal(process, "CONT"));
    }
}

impl Postgres {
    /// It takes only TLS, and only the password in [`Self::url`].
    pub fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let user = (dir.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        certificates::make(dir.path());
        fs::write(dir.path().join("password"), "s3cret").unwrap();
        fs::set_permissions(dir.path().join("server.key"), Permissions::from_mode(0o600)).unwrap();
        ["", "server.key"]
            .iter()
            .for_each(|name| chown(dir.path().join(name), user, user).unwrap());
        // Below the range from which the system hands out ports, so that it stays free over a restart.
        let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
        let port = std::iter::repeat_with(|| fastrand::u16(20_000..30_000)).find(is_free).unwrap();
        let server = Self { dir, port, user };
        assert!(
            server.run(
                "initdb",
                "-D data -U runproof --pwfile password --no-sync --no-locale -A trust"
            )
        );
        fs::write(server.path("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 scram-sha-256\n")
            .unwrap();
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n\
             ssl = on\nssl_cert_file = '../server.pem'\nssl_key_file = '../server.key'\n"
        );
        fs::write(server.path("data/postgresql.auto.conf"), settings).unwrap();
        server.resume();
        server
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    fn run(&self, program: &str, arguments: &str) -> bool {
        let mut command = Command::new(outside("RUNPROOF_TEST_POSTGRES").join(program));
        command.args(arguments.split(' ')).current_dir(self.dir.path()).stdout(Stdio::null());
        self.user.into_iter().for_each(|user| _ = command.uid(user).gid(user));
        command.status().unwrap().success()
    }

    pub fn resume(&self) {
        assert!(
            self.run("pg_ctl", "start -D data -l log -t 120"),
            "{:?}",
            fs::read_to_string(self.path("log"))
        );
    }

    /// Without a checkpoint, as in a crash.
    pub fn halt(&self) -> bool {
        self.run("pg_ctl", "stop -D data -m immediate")
    }

    /// Stops all its processes, while their sockets stay open.
    pub fn freeze(&self) -> Frozen {
        let file = fs::read_to_string(self.path("data/postmaster.pid")).unwrap();
        let first: u32 = file.lines().next().unwrap().parse().unwrap();
        signal(first, "STOP");
        let children = Command::new("pgrep").args(["-P", &first.to_string()]).output().unwrap();
        let children = String::from_utf8(children.stdout).unwrap();
        let children = Vec::from_iter(children.lines().map(|line| line.parse().unwrap()));
        children.iter().for_each(|&child| signal(child, "STOP"));
        Frozen([children, vec![first]].concat())
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://runproof:s3cret@{}/postgres?sslmode=verify-full&sslrootcert={}",
            self.address(),
            self.path("ca.pem")
        )
    }

    /// How many statements it carries out for the connections that `work` makes.
    pub fn statements_during(&self, work: impl FnOnce()) -> usize {
        assert!(self.execute("ALTER ROLE runproof SET log_statement = 'all'"));
        let logged = || {
            let log = String::from_utf8_lossy(&fs::read(self.path("log")).unwrap()).into_owned();
            log.matches("LOG:  execute").count() + log.matches("LOG:  statement").count()
        };
        let before = logged();
        work();
        logged() - before
    }

    /// False if the statement failed.
    pub fn execute(&self, sql: &str) -> bool {
        let mut psql = Command::new(outside("RUNPROOF_TEST_POSTGRES").join("psql"));
        psql.args(["-X", "-c", sql, &self.url()]).output().unwrap().status.success()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.halt();
    }
}
