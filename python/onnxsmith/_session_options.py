"""ONNX Runtime's options. Those without a docstring are taken, and have no effect."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    """0 means one for each core."""
    keep: list[str] = field(default_factory=list)
    """Inner tensors of the main graph, which a run gives after the model's outputs."""
    bfloat16: bool = False
    """Rounds the factors of products, if the processor has bfloat16: faster, and less exact."""

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    enable_profiling: bool = False
    """A session refuses it: `onnxsmith bench --profile` makes profiles."""
    optimized_model_filepath: str = ""
    """A session refuses it: `simplify` writes models."""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        pass

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    terminate: bool = False
    """Another thread may set it, to end the runs that were given these options."""

    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
