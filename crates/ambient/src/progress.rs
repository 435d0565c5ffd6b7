//! What long work is doing, for whoever shows it.

use std::sync::OnceLock;

/// Gets the stage, and how many of how many steps are done if that is known.
pub type Watcher = fn(&str, Option<(usize, usize)>);

static WATCHER: OnceLock<Watcher> = OnceLock::new();

/// The first watcher stays.
pub fn watch(watcher: Watcher) {
    _ = WATCHER.set(watcher);
}

pub fn begin(stage: &str) {
    WATCHER.get().inspect(|watcher| watcher(stage, None));
}

pub fn advance(stage: &str, done: usize, total: usize) {
    WATCHER.get().inspect(|watcher| watcher(stage, Some((done, total))));
}
