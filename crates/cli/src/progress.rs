//! One line on a terminal that says what long work is doing. A pipe or a file gets nothing.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub(crate) fn start() {
    if std::io::stderr().is_terminal() {
        onnxsmith_ambient::progress::watch(show);
    }
}

fn show(stage: &str, steps: Option<(usize, usize)>) {
    let mut bar = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    let bar = bar.get_or_insert_with(|| {
        let bar = ProgressBar::new_spinner();
        bar.enable_steady_tick(Duration::from_millis(200));
        bar
    });
    let template = match steps {
        Some(_) => "{spinner} {elapsed} [{bar:24}] {wide_msg}",
        None => "{spinner} {elapsed} {wide_msg}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.set_style(style.progress_chars("=> "));
    let (done, total) = steps.unwrap_or_default();
    bar.set_length(total as u64);
    bar.set_position(done as u64);
    bar.set_message(stage.to_owned());
}

/// Before anything else is printed.
pub(crate) fn clear() {
    BAR.lock().unwrap_or_else(PoisonError::into_inner).take().inspect(|bar| bar.finish_and_clear());
}
