//! The parts of a machine that do not go together.

use onnxsmith::Diagnostic;

use super::{Component, Machine, Version, tensorrt};

impl Machine {
    pub(crate) fn mismatches(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        if let Some(version) = self.version(Component::TensorRt) {
            found.extend(self.tensorrt_mismatches(version));
        }
        found.extend(self.old_driver());
        found.extend(self.numpy_mismatches());
        found.extend(
            [Component::TensorRt, Component::OnnxRuntime]
                .map(|it| self.rivals(it))
                .into_iter()
                .flatten(),
        );
        found
    }

    fn tensorrt_mismatches(&self, version: Version) -> Vec<Diagnostic> {
        let Some(release) = tensorrt::release(version) else {
            let message = format!("onnxsmith does not know what TensorRT {version} needs");
            return vec![Diagnostic::warning("unknown-release", message)];
        };
        let mut found = Vec::new();
        for gpu in &self.gpus {
            let Some(capability) = gpu.compute_capability else { continue };
            if !release.gpus.contains(&capability) {
                let message = format!(
                    "TensorRT {version} has no kernels for {}, of compute capability {capability}",
                    gpu.name
                );
                let symptom = "it fails with \"Unsupported SM\", and no change to the model helps";
                let error = Diagnostic::error("unsupported-gpu", message).note(symptom);
                found.push(error.note(tensorrt::advice_for(capability)));
            }
        }
        // Each library looks for the major version that it was linked with, so any of them will do.
        let newest_minor = |cuda: Version| release.cuda.iter().find(|it| it.0 == cuda.major);
        let linked = self
            .all(Component::Cuda)
            .find_map(|it| Some((it.version, newest_minor(it.version)?.1)));
        let built = format!("TensorRT {version} is built for CUDA {}", release.cuda_builds());
        match (linked, self.version(Component::Cuda)) {
            (Some((cuda, newest)), _) if cuda.minor > newest => found.push(
                Diagnostic::warning("cuda-mismatch", format!("{built}, and CUDA is {cuda}"))
                    .note("\"Unsupported SM\" does not come of this, but of a GPU that is too new"),
            ),
            (None, Some(cuda)) => {
                found.push(Diagnostic::error(
                    "cuda-mismatch",
                    format!("{built}, and CUDA is {cuda}"),
                ));
            }
            _ => {}
        }
        if let Some((wanted, cudnn)) = release.cudnn.zip(self.version(Component::Cudnn))
            && self.all(Component::Cudnn).all(|it| it.version.major != wanted)
        {
            let message = format!("TensorRT {version} needs cuDNN {wanted}, and cuDNN is {cudnn}");
            found.push(Diagnostic::error("cudnn-mismatch", message));
        }
        found
    }

    fn old_driver(&self) -> Option<Diagnostic> {
        let (driver, cuda) = (self.version(Component::Driver)?, self.version(Component::Cuda)?);
        let message = format!("the driver runs CUDA up to {driver}, and CUDA is {cuda}");
        (cuda.major > driver.major).then(|| Diagnostic::error("old-driver", message))
    }

    fn numpy_mismatches(&self) -> Vec<Diagnostic> {
        const FIRST_RUNTIME_FOR_NUMPY_2: Version = Version::new(1, 19);
        let Some(numpy) = self.version(Component::NumPy) else { return Vec::new() };
        let damage = self.numpy_damage.map(|damage| {
            Diagnostic::error("numpy-mismatch", format!("NumPy is broken: {damage}"))
                .note("repeat `pip uninstall numpy` until none is left, and install it again")
        });
        let needs_numpy_1 = |component: Component| {
            // A shared library has nothing to do with NumPy.
            let package = self.all(component).next().filter(|it| !it.source.contains(".so."))?;
            let is_old = match component {
                Component::Mnn => self.mnn_needs_numpy_1,
                _ => package.version < FIRST_RUNTIME_FOR_NUMPY_2,
            };
            let message = format!(
                "{component} {} is built for NumPy 1, and NumPy is {numpy}",
                package.version
            );
            let advice = format!("upgrade {component}, or run `pip install 'numpy<2'`");
            (is_old && numpy.major > 1)
                .then(|| Diagnostic::error("numpy-mismatch", message).note(advice))
        };
        let packages =
            [Component::OnnxRuntime, Component::Mnn].into_iter().filter_map(needs_numpy_1);
        damage.into_iter().chain(packages).collect()
    }

    fn rivals(&self, component: Component) -> Option<Diagnostic> {
        let first = self.version(component)?;
        let other = self.all(component).find(|it| it.version.release() != first.release())?;
        let message = format!("{component} is there as both {first} and {}", other.version);
        Some(
            Diagnostic::warning("several-releases", message)
                .note(format!("only {first} was checked")),
        )
    }
}
