//! Runs the command in a scratch folder.
// Each test binary uses a part of this.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Whether expected text is to be rewritten, and not compared.
pub(crate) fn is_updating() -> bool {
    std::env::var_os("UPDATE_EXPECTED").is_some()
}

pub(crate) struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Folder {
    pub(crate) fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
    }

    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        self.run_on("", arguments)
    }

    /// Runs with the kernels held to an instruction set.
    pub(crate) fn run_on(&self, isa: &str, arguments: &str) -> Outcome {
        Outcome::of(self.command().args(arguments.split_whitespace()).env("ONNXSMITH_ISA", isa))
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_onnxsmith"));
        command.current_dir(self.0.path()).env("NO_COLOR", "1");
        command
    }
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code().unwrap(), stdout, stderr }
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Runs a call that must fail with this code and these words, and change no file.
pub(crate) fn assert_fails(folder: &Folder, arguments: &str, code: i32, words: &str) {
    let before = folder.files();
    let outcome = folder.run(arguments);
    assert_eq!(outcome.code, code, "{arguments}: {outcome:?}");
    assert!(outcome.stderr.contains(words), "{arguments}: {}", outcome.stderr);
    assert!(folder.files() == before, "{arguments} changed a file");
}
