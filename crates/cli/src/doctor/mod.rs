//! What is installed on a machine, and what of it does not go together.

mod gpu;
mod mismatch;
mod program;
mod survey;
pub(crate) mod tensorrt;
mod version;

use std::fmt;

use serde::Serialize;

pub(crate) use gpu::Gpu;
pub(crate) use version::Version;

#[derive(Default, Serialize)]
pub(crate) struct Machine {
    pub(crate) gpus: Vec<Gpu>,
    /// Of several versions of a component, the first is taken to be the one in use.
    pub(crate) installed: Vec<Installed>,
    /// Why something could not be looked at.
    pub(crate) notes: Vec<String>,
    /// The compiled modules of MNN know only NumPy 1.
    #[serde(skip)]
    mnn_needs_numpy_1: bool,
    /// Why NumPy cannot be imported.
    #[serde(skip)]
    numpy_damage: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Installed {
    pub(crate) component: Component,
    pub(crate) version: Version,
    /// The file, program or flag that says so.
    pub(crate) source: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Component {
    /// Its version is that of the newest CUDA that it runs.
    Driver,
    Cuda,
    Cudnn,
    TensorRt,
    OnnxRuntime,
    Mnn,
    NumPy,
}

impl Component {
    pub(crate) const ALL: [Component; 7] = {
        use Component::*;
        [Driver, Cuda, Cudnn, TensorRt, OnnxRuntime, Mnn, NumPy]
    };
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Component::Driver => "Driver's CUDA",
            Component::Cuda => "CUDA",
            Component::Cudnn => "cuDNN",
            Component::TensorRt => "TensorRT",
            Component::OnnxRuntime => "ONNX Runtime",
            Component::Mnn => "MNN",
            Component::NumPy => "NumPy",
        })
    }
}

impl Machine {
    pub(crate) fn add(&mut self, component: Component, version: Version, source: impl ToString) {
        self.installed.push(Installed { component, version, source: source.to_string() });
    }

    pub(crate) fn all(&self, component: Component) -> impl Iterator<Item = &Installed> {
        self.installed.iter().filter(move |it| it.component == component)
    }

    fn version(&self, component: Component) -> Option<Version> {
        self.all(component).next().map(|it| it.version)
    }

    /// For each toolchain, the newest built-in target that is not newer than it.
    pub(crate) fn targets(&self) -> Vec<&'static str> {
        let families = [
            (Component::TensorRt, "tensorrt-"),
            (Component::OnnxRuntime, "onnxruntime-"),
            (Component::Mnn, "mnn"),
        ];
        let target = |(component, prefix): (Component, &str)| {
            let installed = self.version(component)?;
            let fits = |rest: &str| rest.is_empty() || rest.parse().is_ok_and(|it| installed >= it);
            onnxsmith::targets()
                .into_iter()
                .rfind(|name| name.strip_prefix(prefix).is_some_and(fits))
        };
        families.into_iter().filter_map(target).collect()
    }
}
