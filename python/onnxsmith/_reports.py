"""What a job found and did. The fields are those of the command's JSON."""

from __future__ import annotations

from dataclasses import dataclass

from ._printing import Printed


@dataclass(frozen=True)
class NodeName:
    name: str | None
    """Many exporters give nodes no name."""
    output: str | None
    """The name of its first output."""


@dataclass(frozen=True)
class Excerpt(NodeName):
    op_type: str
    text: str
    """The node in ONNX's textual syntax."""
    source: str | None
    """For an imported node: the file, the line and its text in the user's program."""


@dataclass(frozen=True)
class Fix:
    kind: str
    """`exact`, or `assumed` for the one sensible reading of an invalid model."""
    description: str


@dataclass(frozen=True)
class Diagnostic:
    """One fault or obstacle, and what is done about it."""

    code: str
    """`onnxsmith explain CODE` describes it."""
    severity: str
    """`error` or `warning`."""
    message: str
    node: Excerpt | None
    """The first node at fault, unless it concerns the whole model."""
    other_nodes: tuple[NodeName, ...]
    notes: tuple[str, ...]
    fix: Fix | None
    """`None` if onnxsmith cannot mend it."""


@dataclass(frozen=True)
class Outline:
    opset: int | None
    ir_version: int | None
    nodes: int


@dataclass(frozen=True)
class Verification:
    """What was shown about a result."""

    status: str
    """The verdict, such as `verified`, `unchanged` or `not-verified`."""
    input_sets: int
    skipped_input_sets: int
    inputs_generated: bool
    largest_difference: float | None
    """As a share of an output's largest magnitude."""
    after_assumed_repairs: bool
    nodes_not_run: int
    difference_from_expected: float | None
    """For an export: the largest difference from the module's own outputs."""


@dataclass(frozen=True)
class CpuFallback:
    """Nodes that will not run on the target's accelerator, for one reason."""

    reason: str
    nodes: tuple[NodeName, ...]


@dataclass(frozen=True, repr=False)
class Report(Printed):
    """What `check`, `fix`, `convert`, `simplify` or an export found and did."""

    diagnostics: tuple[Diagnostic, ...]
    before: Outline
    after: Outline | None
    verification: Verification | None
    cpu_fallbacks: tuple[CpuFallback, ...]
    run_on_cpu: tuple[str, ...]
    """The nodes that the toolchain must not quantise."""
    other_files: tuple[str, ...]
    next_command: str | None
    """The toolchain's command that takes the result, once that is in a file."""

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        """The diagnostics that are errors, mendable or not."""
        return tuple(found for found in self.diagnostics if found.severity == "error")


@dataclass(frozen=True, repr=False)
class Compilation(Report):
    """What `compile` did. The fields of `Report` are about the repairs and the lowering."""

    code_verification: Verification
    files: tuple[str, ...]
    arena_bytes: int | None


@dataclass(frozen=True, repr=False)
class Inference(Printed):
    """How far `infer` came."""

    values: int
    known: int
    """The values whose sizes are all numbers, or formulas over the inputs' axes."""
    diagnostics: tuple[Diagnostic, ...]
