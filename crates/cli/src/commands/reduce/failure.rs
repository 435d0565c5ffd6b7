//! What it means that a command fails in the same way.

use onnxsmith::{Error, ErrorKind};
use regex::{Regex, RegexBuilder};

use super::program::{Ending, Run};

/// A longer line of a command's output is cut short in a message.
const MOST_QUOTED: usize = 300;

pub(super) fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).multi_line(true).crlf(true).build()
}

pub(super) struct Failure<'a> {
    pub(super) ending: Ending,
    pattern: Option<&'a Regex>,
}

impl<'a> Failure<'a> {
    /// The failure that the run on the whole model shows.
    pub(super) fn of(
        run: &Run,
        pattern: Option<&'a Regex>,
        may_hang: bool,
    ) -> Result<Failure<'a>, Error> {
        let failure = Failure { ending: run.ending, pattern };
        let (ending, last) =
            (run.ending, last_line(run).map(|it| format!("; its last line is: {it}")));
        let problem = match (run.ending, pattern) {
            (Ending::Timeout, _) if !may_hang => {
                format!("{ending}; if a hang is the failure, give --timeout")
            }
            (Ending::Exit(0), None) => {
                format!("{ending}; if only its output shows the failure, give --match")
            }
            _ if failure.is_shown_by(run) => return Ok(failure),
            _ => format!("{ending}, and --match finds nothing in its output"),
        };
        let message = format!(
            "the command must fail on the whole model, but it {problem}{}",
            last.unwrap_or_default()
        );
        Err(Error::new(ErrorKind::Run, message))
    }

    pub(super) fn is_shown_by(&self, run: &Run) -> bool {
        let hangs = |ending| ending == Ending::Timeout;
        match self.pattern {
            Some(pattern) => {
                hangs(run.ending) == hangs(self.ending) && pattern.is_match(&run.output)
            }
            None => run.ending == self.ending,
        }
    }

    /// The line in which the pattern is found, or else the last.
    pub(super) fn message(&self, run: &Run) -> Option<String> {
        let Some(found) = self.pattern.and_then(|it| it.find(&run.output)) else {
            return last_line(run);
        };
        let start = run.output[..found.start()].rfind('\n').map_or(0, |end| end + 1);
        run.output[start..].lines().next().map(abridged)
    }
}

fn last_line(run: &Run) -> Option<String> {
    run.output.lines().rfind(|line| !line.trim().is_empty()).map(abridged)
}

fn abridged(line: &str) -> String {
    line.trim().chars().take(MOST_QUOTED).collect()
}
