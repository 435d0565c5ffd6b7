"""A pinned Python environment for each toolchain, under ~/.cache/onnxsmith-toolchains."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts import REPOSITORY

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxsmith-toolchains"

# ONNX Runtime and OpenVINO report usage unless they are told not to.
VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RUST_BACKTRACE": "0",
}


@dataclass(frozen=True)
class Environment:
    name: str
    python: str
    packages: str
    """All of them: dependencies are not installed, which leaves out the telemetry clients."""

    @property
    def folder(self) -> Path:
        return CACHE.absolute() / self.name

    def install(self) -> None:
        """Makes the environment, unless it is there with the same pins."""
        stamp = self.folder / "pins.txt"
        pins = "\n".join([self.python, *sorted(self.packages.split())])
        with locked(self.folder):
            if stamp.is_file() and stamp.read_text() == pins:
                return
            step(find_python(self.python), "-m", "venv", "--clear", self.folder)
            flags = "-q --disable-pip-version-check --no-deps --no-compile --only-binary :all:"
            pip = (self.folder / "bin/python", "-m", "pip")
            step(*pip, "install", *flags.split(), *self.packages.split())
            stamp.write_text(pins)

    def run(self, scratch: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs its Python in a scratch folder, and without a network where Linux permits that."""
        binaries = self.folder / "bin"
        path = f"{binaries}{os.pathsep}{os.environ.get('PATH', '')}"
        variables = {**os.environ, **VARIABLES, "PATH": path, "TMPDIR": str(scratch)}
        command = [*offline(), binaries / "python", "-E", "-s", "-u", *arguments]
        return subprocess.run(
            command, cwd=scratch, env=variables, capture_output=True, text=True, errors="replace"
        )

    def run_main(
        self, scratch: Path, module: str, *arguments: str | Path
    ) -> subprocess.CompletedProcess[str]:
        """Calls `main` of one of this repository's modules, with the arguments as strings."""
        code = (
            f"import sys; sys.path.insert(0, {str(REPOSITORY)!r}); "
            f"from {module} import main; main(*sys.argv[1:])"
        )
        return self.run(scratch, "-c", code, *arguments)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Parallel jobs ask for the same environment, and only one may make it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@cache
def offline() -> list[str]:
    """What goes before a command to take its network away, where Linux permits that."""
    prefix = ["unshare", "--net", "--map-root-user"]
    return prefix if succeeds(*prefix, "true") else []


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def step(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode != 0:
        sys.exit(f"this step failed: {' '.join(map(str, command))}")


def find_python(version: str) -> Path:
    """Looks on the PATH and in pyenv, and failing both installs one from conda-forge."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    private = CACHE.absolute() / f"python-{version}"
    installed = sorted(pyenv.glob(f"versions/{version}.*/bin/python"))
    with locked(private):
        for candidate in [Path(f"python{version}"), *installed, private / "bin/python"]:
            if succeeds(candidate, "-c", "import ensurepip"):
                return candidate
        install_from_conda_forge(private, f"Python {version}", f"python={version}")
    return private / "bin/python"


def install_from_conda_forge(folder: Path, title: str, packages: str) -> None:
    if not shutil.which("micromamba"):
        sys.exit(f"this needs micromamba, to install {title}")
    channel = ["--override-channels", "-c", "conda-forge"]
    # micromamba refuses a folder that an interrupted run has left half made.
    shutil.rmtree(folder, ignore_errors=True)
    step("micromamba", "create", "-qy", "-p", folder, *channel, *packages.split())
