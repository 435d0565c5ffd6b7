//! Finds versions in the names and headers of files. No package is imported and no library loaded.

use std::env::{self, consts::ARCH};
use std::fs;
use std::path::{Path, PathBuf};

use super::program::{Failure, ask};
use super::{Component, Gpu, Machine, Version};
use crate::messages::pattern;

/// Prints where Python looks for packages. Unlike a usual start, it runs none of their hooks.
const LIST_FOLDERS: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
import site
site.addpackage = site.execsitecustomize = site.execusercustomize = lambda *_: None
site.main()
print('\\n'.join(sys.path))";

const PACKAGES: &[(Component, &str)] = &[
    (Component::TensorRt, r"(nvidia_)?tensorrt(_cu\d+)?"),
    (Component::Cuda, r"nvidia_cuda_runtime(_cu\d+)?"),
    (Component::Cudnn, r"nvidia_cudnn(_cu\d+)?"),
    (Component::OnnxRuntime, r"onnxruntime(_gpu|_directml|_openvino|_qnn|_rocm)?"),
    (Component::Mnn, "mnn"),
    (Component::NumPy, "numpy"),
];

const LIBRARIES: &[(Component, &str)] = &[
    (Component::TensorRt, "libnvinfer.so."),
    (Component::Cuda, "libcudart.so."),
    (Component::Cudnn, "libcudnn.so."),
    (Component::OnnxRuntime, "libonnxruntime.so."),
];

/// With the prefix of their macros `MAJOR` and `MINOR`. A DLL's name has no version.
const HEADERS: &[(Component, &str, &str)] = &[
    (Component::TensorRt, "NvInferVersion.h", "(?:NV_TENSORRT|TRT)"),
    (Component::Cudnn, "cudnn_version.h", "CUDNN"),
];

impl Machine {
    /// This machine, with the packages of the given Python or else of the usual one.
    pub(crate) fn survey(python: Option<&Path>) -> Result<Machine, String> {
        let mut machine = Machine::default();
        machine.find_gpus();
        let answer = |program: &Path| ask(program, &["-S", "-c", LIST_FOLDERS]);
        let folders = match python {
            Some(python) => answer(python).map_err(|it| it.describe(&python.to_string_lossy()))?,
            None => answer("python3".as_ref())
                .or_else(|_| answer("python".as_ref()))
                .unwrap_or_else(|failure| {
                    machine.notes.push(failure.describe("python") + "; name one with --python");
                    String::new()
                }),
        };
        folders.lines().for_each(|folder| machine.find_packages(Path::new(folder)));
        machine.find_libraries();
        Ok(machine)
    }

    fn find_gpus(&mut self) {
        const PROGRAM: &str = "nvidia-smi";
        let overview = match ask(PROGRAM, &[]) {
            Ok(overview) => overview,
            Err(Failure::Absent) => return,
            Err(failure) => return self.notes.push(failure.describe(PROGRAM)),
        };
        if let Some(version) = version_after(r"CUDA (?:UMD )?Version: *", &overview) {
            self.add(Component::Driver, version, PROGRAM);
        }
        let query = |fields| ask(PROGRAM, &[fields, "--format=csv,noheader"]);
        // Older drivers do not know the second field.
        let rows = query("--query-gpu=name,compute_cap").or_else(|_| query("--query-gpu=name"));
        for row in rows.unwrap_or_default().lines().filter(|row| !row.trim().is_empty()) {
            let (name, capability) = row.rsplit_once(',').unwrap_or((row, ""));
            let mut gpu = Gpu::named(name.trim());
            gpu.compute_capability = capability.parse().ok().or(gpu.compute_capability);
            self.gpus.push(gpu);
        }
    }

    fn find_packages(&mut self, folder: &Path) {
        let names = names_in(folder);
        for &(component, package) in PACKAGES {
            let record = pattern(&format!(r"^{package}-\d.*\.(dist|egg)-info$"));
            let records: Vec<_> =
                names.iter().filter(|it| record.is_match(it.as_bytes())).collect();
            if self.version(component).is_none() && !records.is_empty() {
                match component {
                    Component::NumPy => self.numpy_damage = numpy_damage(folder, records.len()),
                    Component::Mnn => self.mnn_needs_numpy_1 = is_built_for_numpy_1(folder, &names),
                    _ => {}
                }
            }
            for name in records {
                if let Some(version) = version_after("-", name) {
                    self.add(component, version, folder.join(name).display());
                }
            }
        }
    }

    fn find_libraries(&mut self) {
        let listed =
            |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
        let mut folders = listed(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" });
        let homes = [listed("CUDA_HOME"), listed("CUDA_PATH"), listed("CONDA_PREFIX")].concat();
        let homes = homes.into_iter().filter(|home| home.is_absolute());
        let homes = homes.chain(["/usr/local/cuda", "/usr/local", "/usr"].map(PathBuf::from));
        let below = ["lib64".to_owned(), "lib".to_owned(), format!("lib/{ARCH}-linux-gnu")];
        folders.extend(homes.flat_map(|home| below.clone().map(|lib| home.join(lib))));
        for folder in folders.iter().filter(|folder| folder.is_absolute()) {
            let names = names_in(folder);
            for &(component, stem) in LIBRARIES {
                // The shorter names are links to the longest.
                let files = names.iter().filter(|name| name.starts_with(stem));
                let files = files.filter_map(|name| Some((name[stem.len()..].parse().ok()?, name)));
                if let Some((version, name)) = files.max() {
                    self.add_once(component, version, &folder.join(name));
                }
            }
            for &(component, header, prefix) in HEADERS {
                let path = folder.with_file_name("include").join(header);
                if let Some(version) = version_in_header(&path, prefix) {
                    self.add_once(component, version, &path);
                }
            }
        }
        let compiler = ask("nvcc", &["--version"]).ok();
        if let Some(version) = compiler.and_then(|text| version_after("release ", &text)) {
            self.add_once(Component::Cuda, version, Path::new("nvcc"));
        }
    }

    fn add_once(&mut self, component: Component, version: Version, source: &Path) {
        if self.all(component).all(|known| known.version.release() != version.release()) {
            self.add(component, version, source.display());
        }
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn version_after(words: &str, text: &str) -> Option<Version> {
    let groups = pattern(&format!(r"{words}(\d[\d.]*)")).captures(text.as_bytes())?;
    str::from_utf8(&groups[1]).ok()?.parse().ok()
}

fn version_in_header(path: &Path, prefix: &str) -> Option<Version> {
    let text = fs::read_to_string(Some(path).filter(|path| path.is_file())?).ok()?;
    let number = |part| version_after(&format!(r"#define {prefix}_{part}\w* +"), &text);
    Some(Version::new(number("MAJOR")?.major, number("MINOR")?.major))
}

fn numpy_damage(folder: &Path, records: usize) -> Option<&'static str> {
    let has_core = ["numpy/_core", "numpy/core"].into_iter().any(|core| {
        names_in(&folder.join(core))
            .iter()
            .any(|name| name.contains("multiarray") && is_module(name))
    });
    if records > 1 {
        Some("several releases were installed over each other")
    } else {
        (!has_core).then_some("its compiled core is missing")
    }
}

fn is_module(name: &str) -> bool {
    name.ends_with(".so") || name.ends_with(".pyd")
}

/// NumPy's headers leave the name of its core in a module, and release 2 renamed that.
fn is_built_for_numpy_1(folder: &Path, names: &[String]) -> bool {
    let modules = names.iter().filter(|name| name.starts_with("_mnncengine") && is_module(name));
    let modules = modules.map(|name| folder.join(name)).filter(|path| path.is_file());
    modules.filter_map(|path| fs::read(path).ok()).any(|bytes| {
        let mentions = |words| pattern(words).is_match(&bytes);
        mentions(r"numpy\.core\._?multiarray") && !mentions(r"numpy\._core\._multiarray")
    })
}
