from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, final

from ._options import Options, Path
from ._session_options import RunOptions
from ._values import Plain

_Findings: TypeAlias = tuple[str, str]
_Run: TypeAlias = Callable[[list[Plain], list[Plain]], tuple[list[Plain], list[tuple[int, Plain]]]]

VERSION: str

@final
class Model:
    @staticmethod
    def read(path: Path) -> Model: ...
    @staticmethod
    def from_bytes(data: bytes) -> Model: ...
    def write(self, path: Path) -> None: ...
    def to_bytes(self) -> bytes: ...
    def describe(self) -> str: ...

@final
class Session:
    def __new__(cls, model: Model, threads: int, keep: list[str], bfloat16: bool) -> Session: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None,
    ) -> list[Any]: ...

def check(model: Model, options: Options) -> _Findings: ...
def fix(model: Model, output: Path | None, options: Options) -> tuple[Model, _Findings]: ...
def infer(
    model: Model, output: Path | None, input_shapes: list[str]
) -> tuple[Model, _Findings]: ...
def compile(model: Model, folder: Path, asked: dict[str, Any], options: Options) -> _Findings: ...
def fusions() -> list[str]: ...
def command(words: list[str]) -> int: ...
def compile_module(
    model: Model,
    options: Options,
    shows_steps: bool,
    start: Callable[[str, dict[str, Plain]], _Run],
) -> tuple[str, dict[str, Plain], list[tuple[str, list[str], int]], Model, _Findings]: ...
def import_program(
    archive: Path,
    output: Path | None,
    asked: dict[str, Any],
    samples: list[tuple[list[Plain], list[Plain]]],
    options: Options,
) -> tuple[Model, _Findings]: ...
def panic_on_purpose() -> None: ...
