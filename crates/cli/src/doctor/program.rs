//! Asks another program, and does not wait for it for ever.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// `nvidia-smi` hangs when its driver does.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_BYTES: u64 = 1 << 20;

pub(super) enum Failure {
    Absent,
    TimedOut,
    /// With the first line that it printed, or the system's reason.
    Failed(String),
}

impl Failure {
    pub(super) fn describe(&self, program: &str) -> String {
        match self {
            Failure::Absent => format!("there is no program {program}"),
            Failure::TimedOut => format!("{program} gave no answer in {} s", PATIENCE.as_secs()),
            Failure::Failed(reason) if reason.is_empty() => format!("{program} failed"),
            Failure::Failed(reason) => format!("{program} failed: {reason}"),
        }
    }
}

/// What the program prints to standard output.
pub(super) fn ask(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<String, Failure> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => Failure::Absent,
        _ => Failure::Failed(error.to_string()),
    })?;
    let (output, (sender, receiver)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = output.take(MOST_BYTES).read_to_end(&mut bytes);
        let _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
    });
    let started = Instant::now();
    let text = receiver.recv_timeout(PATIENCE).unwrap_or_default();
    while started.elapsed() < PATIENCE {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => return Ok(text),
            Ok(None) => thread::sleep(Duration::from_millis(2)),
            _ => return Err(Failure::Failed(text.lines().next().unwrap_or_default().to_owned())),
        }
    }
    let _ = child.kill();
    Err(Failure::TimedOut)
}
