"""Builds the wheel, and uses it as people will: alone, beside PyTorch, and under piper and Ray."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import REPOSITORY
from scripts.importing.frameworks import torch_python
from scripts.toolchains.environment import CACHE, VARIABLES, Environment, find_python, offline, step

CLIENTS = Environment(
    "clients",
    "3.11",
    """anyio==4.17.0 attrs==26.2.0 certifi==2026.10.19.post1 charset-normalizer==3.5.3
    click==8.5.1 filelock==4.7.0 flatbuffers==26.12.11 fsspec==2026.9.0 h11==0.16.0
    hf-xet==1.8.2 httpcore2==2.18.4 httpx2==2.18.4 huggingface_hub==2.9.0 idna==3.22
    iniconfig==2.3.1 jsonschema==4.26.0 jsonschema-specifications==2025.9.1 msgpack==1.2.4
    numpy==2.4.6 onnxruntime==1.32.0 packaging==26.4 pandas==3.1.2 pathvalidate==3.3.1
    piper-tts==1.8.0 pluggy==1.7.0 protobuf==7.37.1 psutil==7.2.2 pyarrow==27.0.0
    Pygments==2.21.1 pytest==9.2.0 python-dateutil==4.0.0 PyYAML==6.0.5 ray==2.61.0
    referencing==0.37.0 requests==2.34.2 rpds-py==2026.9.1 tokenizers==1.0.1 tqdm==4.70.2
    truststore==0.10.5 typing_extensions==4.16.0 tzdata==2026.6 urllib3==2.8.1""",
)
NEWEST = Environment(
    "newest-numpy",
    "3.13",
    """flatbuffers==26.12.11 iniconfig==2.3.1 ml_dtypes==0.7.0 numpy==2.6.0 onnx==1.24.0
    onnxruntime==1.32.0 packaging==26.4 pluggy==1.7.0 protobuf==7.37.1 Pygments==2.21.1
    pytest==9.2.0 typing_extensions==4.16.0""",
)
OLDEST_PYTHON, OLDEST_NUMPY = "3.10", "numpy==1.23.5"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
DOWNLOADS = {
    "rhasspy/piper-voices": [VOICE, f"{VOICE}.json"],
    "Xenova/all-MiniLM-L6-v2": ["onnx/model.onnx", "tokenizer.json"],
}
FIX_AND_RUN = """
import importlib.metadata, sys
import numpy, onnxsmith

installed = {it.name for it in importlib.metadata.distributions()} - {"pip", "setuptools"}
assert installed == {"numpy", "onnxsmith"}, installed
assert {"py.typed", "_native.pyi"} <= {it.name for it in importlib.metadata.files("onnxsmith")}
assert not onnxsmith.check(sys.argv[1])
session = onnxsmith.InferenceSession(onnxsmith.fix(sys.argv[1], opset=11).model)
x = numpy.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
said = [session.run(None, {session.get_inputs()[0].name: row[None]})[0].item() for row in x]
assert numpy.round(said).tolist() == [0, 1, 1, 0], said
"""


def build_wheel(scratch: Path, profile: str) -> Path:
    maturin = Path(sys.executable).with_name("maturin")
    step(maturin, "build", "--quiet", "--profile", profile, "--out", scratch / "wheels")
    (wheel,) = (scratch / "wheels").glob("*-abi3-*.whl")
    return wheel


def use_alone(source: str | Path, scratch: Path) -> None:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    step(find_python(OLDEST_PYTHON), "-m", "venv", folder)
    step(folder / "bin/pip", "install", "-q", "--disable-pip-version-check", OLDEST_NUMPY, source)
    model = REPOSITORY / "examples/xor.onnxtxt"
    step(folder / "bin/onnxsmith", "fix", model, "-o", folder / "xor.onnx")
    step(folder / "bin/onnxsmith", "run", folder / "xor.onnx")
    step(folder / "bin/python", "-I", "-c", FIX_AND_RUN, model)


def fetch_models() -> Path:
    CLIENTS.install()
    folder = CACHE.absolute() / "client-models"
    for repository, files in DOWNLOADS.items():
        if not all((folder / file).is_file() for file in files):
            hub = CLIENTS.folder / "bin/hf"
            step(hub, "download", "--quiet", repository, *files, "--local-dir", folder)
    return folder


def passes(python: list[str | Path], variables: dict[str, str], *arguments: str) -> bool:
    command = [*python, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=REPOSITORY, env=variables).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="dev", help="Cargo's profile for the wheel")
    parser.add_argument("--git", action="store_true", help="also have pip build the last commit")
    arguments = parser.parse_args()
    os.environ.update(VARIABLES, HF_HUB_DISABLE_TELEMETRY="1")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wheel = build_wheel(scratch, arguments.profile)
        use_alone(wheel, scratch)
        if arguments.git:
            use_alone(f"git+{REPOSITORY.as_uri()}", scratch)
        step(sys.executable, "-m", "zipfile", "--extract", wheel, scratch / "site")
        places = {"PYTHONPATH": scratch / "site", "ONNXSMITH_TEST_MODELS": fetch_models()}
        variables = {**os.environ, **{key: str(path) for key, path in places.items()}}
        isolated: list[str | Path] = [*offline(), CLIENTS.folder / "bin/python"]
        NEWEST.install()
        outcomes = [
            passes([NEWEST.folder / "bin/python"], variables, "tests/package/test_session.py"),
            passes([torch_python()], variables, "tests/package/test_torch.py"),
            passes(isolated, variables, "tests/clients", "--noconftest", "--capture=no"),
        ]
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
