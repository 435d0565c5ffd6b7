//! `compile`: lowers a model for a back end, prints it, and verifies what was printed.

mod c;
pub(crate) mod hosted;
mod process;
mod torch;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use onnxsmith_codegen::{File, Refusal};
use onnxsmith_graph::Graph;
use onnxsmith_ops::Facts;
use onnxsmith_rewrite::simplify::Kept;
use onnxsmith_tensor::files::{AtomicFile, describe_io};
use onnxsmith_verify::{Failure, Program, verify_program};
use serde::Serialize;

use crate::fix::fix_whole;
use crate::{
    Diagnostic, Error, FixKind, Model, Options, Report, Target, Verification, Verify, inputs,
    pipeline, session, verification,
};

/// What a model is compiled to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// `model.c`, `model.h` and `model.weights`, for fixed shapes.
    #[default]
    C,
    /// `model.py` and `model.safetensors`.
    Torch,
}

/// What [`compile`] is asked for, beyond its [`Options`]. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompileOptions {
    /// The language of the result.
    pub backend: Backend,
    /// The prefix of the C symbols, or the name of the PyTorch class.
    pub name: Option<String>,
    /// For C: from 0, plain loops, to 3. The default is 2.
    pub level: Option<u8>,
    /// For C: the weights go into `model.c`.
    pub embed: bool,
    /// For C: also write `main.c`, which runs the model on files.
    pub main: bool,
    /// For C: also build a shared library, with the compiler that `CC` names, or `cc`.
    pub library: bool,
    /// For PyTorch: the interpreter that runs the result to verify it. The default is `python3`.
    pub python: Option<PathBuf>,
}

/// What [`compile`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Compilation {
    /// The repairs and the lowering that came first, and all diagnostics.
    #[serde(flatten)]
    pub report: Report,
    /// What was shown about the code, against the lowered model.
    pub code_verification: Verification,
    /// The paths of the files.
    pub files: Vec<String>,
    /// For C: the size of the memory that a run needs from its caller.
    pub arena_bytes: Option<usize>,
}

/// A back end's result, before it is verified and written.
struct Built<'a> {
    files: Vec<File>,
    /// The way to run it, if one was asked for.
    program: Option<Result<Box<dyn Program + 'a>, Failure>>,
    arena_bytes: Option<usize>,
}

enum Setback {
    Refused(Vec<Refusal>),
    Failed(Error),
}

/// Repairs a model and writes it into a folder as C or as PyTorch. The code is run and compared
/// with the model, if this machine has a C compiler or PyTorch.
///
/// The back end chooses the target and the opset, so `options` must name neither.
pub fn compile(
    model: &Model,
    folder: impl AsRef<Path>,
    how: &CompileOptions,
    options: &Options,
) -> Result<Compilation, Error> {
    how.validate(options)?;
    let (lowered, mut report) = lower(model, how.backend, options)?;
    let (graph, verifies) = (&lowered.0.graph, options.verify != Verify::Skip);
    let built = match how.backend {
        Backend::C => c::build(graph, how, verifies),
        Backend::Torch => torch::build(graph, &model.0.graph, how, verifies),
    };
    let Built { files, program, arena_bytes } = built.map_err(|setback| match setback {
        Setback::Refused(refusals) => refused(graph, refusals, report.clone()),
        Setback::Failed(error) => error,
    })?;
    let code_verification = verify_code(graph, program, options, &mut report)?;
    onnxsmith_kernels::interrupt::ask_now();
    let files = write(folder.as_ref(), &files)?;
    Ok(Compilation { report, code_verification, files, arena_bytes })
}

fn verify_code(
    graph: &Graph,
    program: Option<Result<Box<dyn Program + '_>, Failure>>,
    options: &Options,
    report: &mut Report,
) -> Result<Verification, Error> {
    let verdict = match program {
        None => None,
        Some(Ok(mut program)) => {
            let given = inputs::bind_if_given(graph, &options.inputs)?;
            Some(verify_program(graph, &mut *program, given, &session::cpu(0)?))
        }
        Some(Err(failure)) => Some(failure.into()),
    };
    let code_verification = verification::of_program(verdict, &mut report.diagnostics, options);
    if report.is_blocked() {
        return Err(Error::refused(Report { after: None, ..report.clone() }));
    }
    Ok(code_verification)
}

impl CompileOptions {
    fn validate(&self, options: &Options) -> Result<(), Error> {
        let is_for_c = self.level.is_some() || self.embed || self.main || self.library;
        let mistake = match self.backend {
            _ if options.target.is_some() || options.opset.is_some() => {
                "a compiled model has neither a target nor an opset"
            }
            _ if self.level > Some(3) => "the optimisation levels are 0 to 3",
            Backend::Torch if is_for_c => "-O, --embed, --main and --lib are for C alone",
            Backend::C if self.python.is_some() => "--python is for PyTorch alone",
            Backend::C if !self.name.as_deref().is_none_or(onnxsmith_codegen::c::is_prefix) => {
                "--name must be letters, digits and underscores, start with a letter, and not be `ox`"
            }
            Backend::Torch
                if !self.name.as_deref().is_none_or(onnxsmith_codegen::torch::is_class_name) =>
            {
                "--name must be a name for a Python class, and none that the file uses otherwise"
            }
            _ => return Ok(()),
        };
        Err(Error::usage(mistake))
    }
}

fn lower(model: &Model, backend: Backend, options: &Options) -> Result<(Model, Report), Error> {
    let profile = match backend {
        Backend::C => onnxsmith_codegen::c::profile(),
        Backend::Torch => onnxsmith_codegen::torch::profile(),
    };
    let opset = Some(*profile.opsets().end());
    let kept = match backend {
        Backend::C => Kept::default(),
        Backend::Torch => Kept {
            names: onnxsmith_codegen::torch::weight_names(&model.0.graph),
            are_trained: true,
        },
    };
    let options = Options { target: Some(Target::of(profile)), opset, kept, ..options.clone() };
    // That a node is spelled with others is the compiler's business, and no fault of the model.
    let is_lowering = |found: &Diagnostic| {
        found.fix.as_ref().is_some_and(|fix| fix.kind == FixKind::Exact)
            && (found.code == "unsupported-opset"
                || onnxsmith_rewrite::RULES.iter().any(|rule| rule.name == found.code))
    };
    let quieten = |mut report: Report| {
        report.diagnostics.retain(|found| !is_lowering(found));
        report
    };
    let (mut lowered, mut report) =
        fix_whole(model, &options).map_err(|error| match error.report() {
            Some(report) => Error::refused(quieten(report.clone())),
            None => error,
        })?;
    report.diagnostics.extend(pipeline::freeze_weights(&mut lowered.0, true));
    onnxsmith_rewrite::prune(&mut lowered.0.graph);
    Ok((lowered, quieten(report)))
}

fn refused(graph: &Graph, refusals: Vec<Refusal>, mut report: Report) -> Error {
    let facts = Facts::of(graph);
    let found = refusals.into_iter().map(|Refusal { node, fault }| {
        let diagnostic = Diagnostic::error("not-compilable", fault.message);
        match node {
            Some(node) => diagnostic.at(graph, &facts, node, &fault.labels),
            None => diagnostic,
        }
    });
    report.diagnostics.retain(|found| found.code != "unproven-shapes");
    report.diagnostics.extend(onnxsmith_rewrite::merge_repeats(found.collect()));
    Error::refused(Report { after: None, ..report })
}

/// No file is put in place before all are complete.
fn write(folder: &Path, files: &[File]) -> Result<Vec<String>, Error> {
    let failed = |path: &Path, error: io::Error| {
        Error::file(format!("cannot write {}: {}", path.display(), describe_io(error)))
    };
    let is_new = !folder.exists();
    fs::create_dir_all(folder).map_err(|error| failed(folder, error))?;
    let stage = |file: &File| {
        let path = folder.join(&file.name);
        let written = AtomicFile::create(&path).and_then(|mut staged| {
            file.contents.write_to(&mut staged)?;
            staged.complete().map(|()| staged)
        });
        written.map_err(|error| failed(&path, error)).map(|staged| (staged, path))
    };
    let staged: Result<Vec<_>, Error> = files.iter().map(stage).collect();
    if staged.is_err() && is_new {
        _ = fs::remove_dir(folder);
    }
    let commit = |(staged, path): (AtomicFile, PathBuf)| {
        staged.commit().map_err(|error| failed(&path, error))?;
        Ok(path.to_string_lossy().into_owned())
    };
    staged?.into_iter().map(commit).collect()
}
