//! `doctor`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Diagnostic, Error, ErrorKind};
use serde::Serialize;

use super::Outcome;
use crate::console::{Console, MODEL_HAS_ERRORS};
use crate::doctor::{Component, Gpu, Machine, Version};
use crate::render::{self, plain};

#[derive(Args)]
#[command(next_help_heading = "Another machine (with any of these, nothing is read from this one)")]
pub(crate) struct Doctor {
    /// The Python whose packages are looked at [default: python3]
    #[arg(long, value_name = "PROGRAM", help_heading = "Options", conflicts_with = "described")]
    python: Option<PathBuf>,
    #[command(flatten)]
    described: Described,
}

#[derive(Args)]
#[group(id = "described")]
struct Described {
    /// A GPU's name or compute capability, as in "RTX 4090" or 8.9 (repeatable)
    #[arg(long)]
    gpu: Vec<Gpu>,
    /// The "CUDA Version" that nvidia-smi shows
    #[arg(long, value_name = "VERSION")]
    driver_cuda: Option<Version>,
    /// The version of CUDA
    #[arg(long, value_name = "VERSION")]
    cuda: Option<Version>,
    /// The version of cuDNN
    #[arg(long, value_name = "VERSION")]
    cudnn: Option<Version>,
    /// The version of TensorRT
    #[arg(long, value_name = "VERSION")]
    tensorrt: Option<Version>,
    /// The version of ONNX Runtime
    #[arg(long, value_name = "VERSION")]
    onnxruntime: Option<Version>,
    /// The version of MNN
    #[arg(long, value_name = "VERSION")]
    mnn: Option<Version>,
    /// The version of NumPy
    #[arg(long, value_name = "VERSION")]
    numpy: Option<Version>,
}

#[derive(Serialize)]
struct Findings<'a> {
    #[serde(flatten)]
    machine: &'a Machine,
    targets: &'a [&'a str],
    diagnostics: &'a [Diagnostic],
}

pub(crate) fn doctor(arguments: &Doctor, console: &Console) -> Outcome {
    let (machine, absence) = match described(&arguments.described) {
        Some(machine) => (machine, "not given"),
        None => {
            let surveyed = Machine::survey(arguments.python.as_deref());
            (surveyed.map_err(|reason| Error::new(ErrorKind::Usage, reason))?, "not found")
        }
    };
    let (targets, diagnostics) = (&machine.targets(), &machine.mismatches());
    if !console.is_json() {
        console.result((), &table(&machine, absence, targets));
    }
    let is_sound = !diagnostics.iter().any(Diagnostic::blocks);
    let closing = match diagnostics.len() {
        0 => "no mismatch is known".to_owned(),
        count => render::count(count, "finding"),
    };
    let findings = Findings { machine: &machine, targets, diagnostics };
    console.findings(is_sound, findings, (diagnostics, false), &closing);
    Ok(if is_sound { ExitCode::SUCCESS } else { MODEL_HAS_ERRORS.into() })
}

/// The machine of the flags, if there are any.
fn described(arguments: &Described) -> Option<Machine> {
    let Described { driver_cuda, cuda, cudnn, tensorrt, onnxruntime, mnn, numpy, .. } = *arguments;
    let mut machine = Machine::default();
    machine.gpus.clone_from(&arguments.gpu);
    let versions = [driver_cuda, cuda, cudnn, tensorrt, onnxruntime, mnn, numpy];
    for (component, version) in Component::ALL.into_iter().zip(versions) {
        version.into_iter().for_each(|version| machine.add(component, version, "as given"));
    }
    Some(machine).filter(|machine| !machine.gpus.is_empty() || !machine.installed.is_empty())
}

fn table(machine: &Machine, absence: &str, targets: &[&str]) -> String {
    let row = |name: &str, version: &str, source: &str| {
        format!("{name:14} {version:10} {}", plain(source)).trim_end().to_owned()
    };
    let mut lines = Vec::new();
    for gpu in &machine.gpus {
        let capability = gpu.compute_capability.map_or("SM ?".to_owned(), |it| format!("SM {it}"));
        lines.push(row("GPU", &capability, &gpu.name));
    }
    lines.extend(machine.gpus.is_empty().then(|| row("GPU", absence, "")));
    for component in Component::ALL {
        let (name, before) = (component.to_string(), lines.len());
        lines.extend(
            machine.all(component).map(|it| row(&name, &it.version.to_string(), &it.source)),
        );
        lines.extend((lines.len() == before).then(|| row(&name, absence, "")));
    }
    lines.extend(machine.notes.iter().map(|note| format!("note: {}", plain(note))));
    lines.extend((!targets.is_empty()).then(|| format!("\nfor --target: {}", targets.join(", "))));
    lines.join("\n") + "\n"
}
