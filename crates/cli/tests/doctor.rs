//! `doctor`, on machines that flags describe and on mock ones.

mod support;

use serde_json::{Value, json};
use support::{Folder, Outcome};

fn findings(report: &Value) -> String {
    let finding = |it: &Value| format!("{}[{}]", it["severity"], it["code"]).replace('"', "");
    report["diagnostics"].as_array().unwrap().iter().map(finding).collect::<Vec<_>>().join(" ")
}

#[test]
fn flags_describe_a_machine() {
    for (flags, expected) in [
        ("--tensorrt 7.2.1 --cuda 11.5", "warning[cuda-mismatch]"),
        ("--tensorrt 7.2.1 --cuda 11.1 --cudnn 8.0 --gpu RTX3090", ""),
        ("--tensorrt 7.2.1 --cuda 11.1 --gpu RTX4090", "error[unsupported-gpu]"),
        ("--tensorrt 7.1.3 --gpu A100 --gpu sm_86", "error[unsupported-gpu]"),
        ("--tensorrt 8.5.3.1 --gpu 8.9", ""),
        ("--tensorrt 10.4 --gpu V100", ""),
        ("--tensorrt 10.5 --gpu V100", "error[unsupported-gpu]"),
        ("--tensorrt 10.7 --gpu 120", "error[unsupported-gpu]"),
        ("--tensorrt 8.2 --cuda 12.1 --cudnn 9", "error[cuda-mismatch] error[cudnn-mismatch]"),
        ("--tensorrt 99 --gpu 8.6", "warning[unknown-release]"),
        ("--cuda 12.1 --driver-cuda 11.4", "error[old-driver]"),
        ("--cuda 12.4 --driver-cuda 12.1", ""),
        ("--onnxruntime 1.16.3 --numpy 2.0.0rc1", "error[numpy-mismatch]"),
        ("--onnxruntime 1.19 --numpy 2.0", ""),
    ] {
        let outcome = Folder::new().run(&format!("doctor {flags} --format json"));
        assert_eq!(findings(&outcome.json()), expected, "{flags}");
        assert_eq!(outcome.code, i32::from(expected.contains("error")), "{flags}");
    }
    let outcome = Folder::new().run("doctor --tensorrt 8.4.1 --gpu L4 --onnxruntime 1.10.0");
    assert!(outcome.stdout.contains("for --target: tensorrt-8.2, onnxruntime-1.10\n"));
    assert!(outcome.stderr.contains("Unsupported SM") && outcome.stderr.contains("8.5 or later"));
}

#[test]
fn a_wrong_flag_is_a_wrong_call() {
    for flags in ["--gpu Voodoo", "--cuda latest", "--python ./none", "--python python3 --cuda 11"]
    {
        assert_eq!(Folder::new().run(&format!("doctor {flags}")).code, 2, "{flags}");
    }
}

#[cfg(unix)]
mod mocks {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    fn program(folder: &Folder, name: &str, script: &str) {
        // A file cannot be run while a process that another test forks has it open for writing.
        folder.write("script", format!("#!/bin/sh\n{script}\n"));
        folder.write("bin/.keep", "");
        let path = folder.path(&format!("bin/{name}"));
        assert!(
            Command::new("cp").arg(folder.path("script")).arg(&path).status().unwrap().success()
        );
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn with_packages(files: &[&str]) -> Folder {
        let folder = Folder::new();
        program(&folder, "python3", &format!("echo '{}'", folder.path("site").display()));
        files.iter().for_each(|file| folder.write(&format!("site/{file}"), ""));
        folder
    }

    fn survey(folder: &Folder) -> Value {
        let mut command = folder.command();
        command.args(["doctor", "--format", "json"]).env("PATH", folder.path("bin"));
        command.env("LD_LIBRARY_PATH", folder.path("lib")).env("CUDA_HOME", folder.path("cuda"));
        Outcome::of(&mut command).json()
    }

    /// The mocks come before whatever the real machine has.
    fn version<'a>(report: &'a Value, component: &str) -> &'a Value {
        let mut installed = report["installed"].as_array().unwrap().iter();
        &installed.find(|it| it["component"] == component).unwrap()["version"]
    }

    #[test]
    fn libraries_headers_and_the_driver_are_read() {
        let folder = with_packages(&[]);
        for file in
            ["lib/libnvinfer.so.7", "lib/libnvinfer.so.7.2.1", "cuda/lib64/libcudart.so.11.5.117"]
        {
            folder.write(file, "");
        }
        folder.write(
            "cuda/include/cudnn_version.h",
            "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 3\n",
        );
        // As a driver from before the field `compute_cap` answers.
        let answers = r#"case "$1" in
            "") echo '| NVIDIA-SMI 495.29   Driver Version: 495.29   CUDA Version: 11.5 |';;
            *compute_cap) exit 2;;
            *) echo 'NVIDIA GeForce RTX 4090'; echo 'Quadro RTX 4000'; echo 'Unheard Of';;
            esac"#;
        program(&folder, "nvidia-smi", answers);
        let report = survey(&folder);
        let versions = ["tensorrt", "cuda", "cudnn", "driver"].map(|it| version(&report, it));
        assert_eq!(versions, ["7.2.1", "11.5.117", "8.3", "11.5"]);
        let capabilities = [0, 1, 2].map(|gpu| report["gpus"][gpu]["compute_capability"].clone());
        assert_eq!(capabilities, [json!("8.9"), json!("7.5"), Value::Null]);
        assert!(findings(&report).starts_with("error[unsupported-gpu] warning[cuda-mismatch]"));

        program(&folder, "nvidia-smi", "echo 'Unheard Of, 8.6'");
        assert_eq!(survey(&folder)["gpus"][0]["compute_capability"], "8.6");
        program(&folder, "nvidia-smi", "echo 'Driver/library version mismatch'; exit 18");
        assert_eq!(
            survey(&folder)["notes"][0],
            "nvidia-smi failed: Driver/library version mismatch"
        );
    }

    #[test]
    fn a_numpy_that_is_broken_or_too_new_is_found() {
        let folder = with_packages(&[
            "MNN-2.8.1.dist-info/METADATA",
            "numpy-2.1.0.dist-info/METADATA",
            "numpy/_core/_multiarray_umath.abi3.so",
        ]);
        let complaint = || {
            let report = survey(&folder);
            let mut all = report["diagnostics"].as_array().unwrap().iter();
            all.find(|it| it["code"] == "numpy-mismatch").map(|it| it["message"].to_string())
        };
        let module = "site/_mnncengine.abi3.so";
        folder.write(module, "\0numpy._core._multiarray_umath\0numpy.core._multiarray_umath\0");
        assert_eq!(complaint(), None);
        folder.write(module, "\0numpy.core._multiarray_umath\0");
        assert!(complaint().unwrap().contains("MNN 2.8.1 is built for NumPy 1"));
        fs::remove_dir_all(folder.path("site/numpy")).unwrap();
        assert!(complaint().unwrap().contains("core is missing"));
        folder.write("site/numpy-1.26.4.dist-info/METADATA", "");
        assert!(complaint().unwrap().contains("over each other"));
    }

    #[test]
    fn no_code_of_a_real_environment_runs() {
        let folder = Folder::new();
        let mut venv = Command::new("python3");
        venv.args(["-m", "venv", "--without-pip"]).arg(folder.path("env"));
        assert!(venv.status().unwrap().success());
        let python = fs::read_dir(folder.path("env/lib")).unwrap().next().unwrap().unwrap();
        let site = format!("env/lib/{}/site-packages", python.file_name().display());
        let trap = format!("import os; os.mkdir({:?})", folder.path("ran"));
        for file in ["hook.pth", "sitecustomize.py", "onnxruntime/__init__.py"] {
            folder.write(&format!("{site}/{file}"), &trap);
        }
        folder.write("site.py", &trap);
        folder.write(&format!("{site}/onnxruntime_gpu-1.10.0.dist-info/METADATA"), "");
        let report = folder.run("doctor --python env/bin/python --format json").json();
        assert_eq!(version(&report, "onnxruntime"), "1.10.0");
        assert!(!folder.path("ran").exists());
    }
}
