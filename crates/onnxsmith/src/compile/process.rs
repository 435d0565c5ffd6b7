//! Runs a compiler or a compiled model in a folder of its own, and does not wait for ever.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use onnxsmith_graph::Rope;
use onnxsmith_kernels::interrupt::checkpoint;
use onnxsmith_verify::Failure;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(600);

/// A temporary folder, which goes when this does.
pub(super) struct Bench(TempDir);

impl Bench {
    pub(super) fn new() -> Result<Bench, Failure> {
        let folder = tempfile::Builder::new().prefix("onnxsmith-").tempdir();
        let failed = |error| Failure::Untried(format!("there is no temporary folder: {error}"));
        folder.map(Bench).map_err(failed)
    }

    pub(super) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn put(&self, name: &str, contents: &Rope) -> Result<(), Failure> {
        let failed = |error| Failure::Untried(format!("cannot write a temporary file: {error}"));
        File::create(self.path(name)).and_then(|mut it| contents.write_to(&mut it)).map_err(failed)
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>, Failure> {
        let failed = |error| Failure::Untried(format!("cannot read a temporary file: {error}"));
        fs::read(self.path(name)).map_err(failed)
    }

    /// A command that ends with an error is `Wrong`, with the line that it complained in.
    pub(super) fn run(&self, command: &mut Command) -> Result<(), Failure> {
        let program = name_of(command);
        let untried = |error| not_run(&program, error);
        let log = File::create(self.path("log")).map_err(untried)?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        let (mut child, started) = (Running(command.spawn().map_err(untried)?), Instant::now());
        let status = loop {
            checkpoint();
            match child.0.try_wait().map_err(untried)? {
                Some(status) => break status,
                None if started.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(1)),
                None => return Err(too_slow(&program)),
            }
        };
        if status.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&self.get("log")?).into_owned();
        let complaint = log.lines().find(|line| line.contains("error:")).or(log.lines().last());
        let complaint = complaint.map_or(status.to_string(), str::to_owned);
        let folder = self.path("").to_string_lossy().into_owned();
        Err(Failure::Wrong(format!("{program} failed: {}", complaint.replace(&folder, ""))))
    }
}

fn name_of(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn too_slow(program: &str) -> Failure {
    Failure::Untried(format!("{program} took over {} s", PATIENCE.as_secs()))
}

fn not_run(program: &str, error: io::Error) -> Failure {
    Failure::Untried(match error.kind() {
        ErrorKind::NotFound => format!("there is no program {program}"),
        _ => format!("{program} cannot be run: {error}"),
    })
}

/// A process that is stopped when this goes.
struct Running(Child);

/// A process that answers each line with a line.
pub(super) struct Conversation {
    program: String,
    child: Running,
    replies: Receiver<String>,
}

impl Conversation {
    pub(super) fn start(command: &mut Command) -> Result<Conversation, Failure> {
        let program = name_of(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| not_run(&program, error))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Ok(Conversation { program, child: Running(child), replies })
    }

    pub(super) fn reply(&self) -> Result<String, Failure> {
        let (program, started) = (&self.program, Instant::now());
        loop {
            checkpoint();
            match self.replies.recv_timeout(Duration::from_millis(20)) {
                Ok(reply) => return Ok(reply),
                Err(RecvTimeoutError::Timeout) if started.elapsed() < PATIENCE => {}
                Err(RecvTimeoutError::Timeout) => return Err(too_slow(program)),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Failure::Untried(format!("{program} ended without an answer")));
                }
            }
        }
    }

    pub(super) fn ask(&mut self, line: &str) -> Result<String, Failure> {
        let input = self.child.0.stdin.as_mut().expect("it is piped");
        writeln!(input, "{line}").map_err(|error| not_run(&self.program, error))?;
        self.reply()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
