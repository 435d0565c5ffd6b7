//! Runs the user's command on a model, and leaves none of its processes behind.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use onnxsmith::{Error, ErrorKind};
use onnxsmith_tensor::files::describe_io;

use super::interrupt::Interrupts;

const PLACEHOLDER: &str = "{}";
/// Of a long output, so many bytes of the start are kept, and at least so many of the end.
const KEPT_BYTES: usize = 1 << 22;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Exit(i32),
    Signal(i32),
    Timeout,
}

/// Completes "the command …".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ending::Exit(code) => write!(f, "exits with {code}"),
            Ending::Signal(signal) => write!(f, "is ended by signal {signal}"),
            Ending::Timeout => f.write_str("passes the time limit"),
        }
    }
}

pub(super) struct Run {
    pub(super) ending: Ending,
    /// Standard output and standard error together.
    pub(super) output: String,
    pub(super) took: Duration,
}

pub(super) struct Program<'a>(&'a [OsString]);

impl Program<'_> {
    pub(super) fn new(words: &[OsString]) -> Result<Program<'_>, Error> {
        match words.iter().any(|word| word.to_str().is_some_and(|it| it.contains(PLACEHOLDER))) {
            true => Ok(Program(words)),
            false => Err(Error::new(
                ErrorKind::Usage,
                "the command needs a {} where the model's path goes",
            )),
        }
    }

    pub(super) fn run(
        &self,
        model: &Path,
        limit: Duration,
        interrupts: &Interrupts,
    ) -> Result<Run, Error> {
        let run = self.supervise(model, limit, interrupts).map_err(|error| {
            let message = format!("cannot run {}: {}", self.0[0].display(), describe_io(error));
            Error::new(ErrorKind::Usage, message)
        });
        match interrupts.received() {
            Some(_) => Err(Error::new(ErrorKind::Run, "interrupted")),
            None => run,
        }
    }

    fn supervise(&self, model: &Path, limit: Duration, interrupts: &Interrupts) -> io::Result<Run> {
        let path = model.to_string_lossy();
        let fill = |word: &OsString| {
            word.to_str().map_or(word.clone(), |it| it.replace(PLACEHOLDER, &path).into())
        };
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(fill(&self.0[0]));
        command.args(self.0[1..].iter().map(fill)).stdin(Stdio::null());
        command.stdout(writer.try_clone()?).stderr(writer);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let (mut group, started) = (Group(command.spawn()?), Instant::now());
        // It holds the writing end, which would keep the pipe open.
        drop(command);
        let (output, (done, closed)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel::<()>());
        let shared = Arc::clone(&output);
        thread::spawn(move || {
            collect(reader, &shared);
            drop(done);
        });
        let ending = loop {
            match group.0.try_wait()? {
                Some(status) => break ending_of(status),
                None if started.elapsed() >= limit || interrupts.received().is_some() => {
                    break Ending::Timeout;
                }
                None => thread::sleep(Duration::from_millis(2)),
            }
        };
        let took = started.elapsed();
        drop(group);
        // A process that has left the group may hold the pipe for ever.
        _ = closed.recv_timeout(Duration::from_secs(1));
        let output =
            String::from_utf8_lossy(&output.lock().expect("no holder panics")).into_owned();
        Ok(Run { ending, output, took })
    }
}

fn collect(mut pipe: impl Read, output: &Mutex<Vec<u8>>) {
    let mut piece = vec![0; 1 << 16];
    loop {
        let length = match pipe.read(&mut piece) {
            Ok(length @ 1..) => length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            _ => return,
        };
        let mut output = output.lock().expect("no holder panics");
        output.extend_from_slice(&piece[..length]);
        if output.len() > 3 * KEPT_BYTES {
            output.drain(KEPT_BYTES..2 * KEPT_BYTES);
        }
    }
}

fn ending_of(status: ExitStatus) -> Ending {
    #[cfg(unix)]
    let signal = std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    let signal = None;
    signal.map_or(Ending::Exit(status.code().unwrap_or_default()), Ending::Signal)
}

/// A process with those that it starts. They are killed when this goes.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        }
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
