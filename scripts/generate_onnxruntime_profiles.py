"""Write the profile of each release of ONNX Runtime, from what that release loads.

Usage: .venv/bin/python -m scripts.generate_onnxruntime_profiles

Each release is installed, and given one-node models of every operator, version and element type.
Its profile extends that of the release before, and restates the limits of the operators that
changed. The first run takes about a quarter of an hour and 4 GB of disk.
"""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import onnx

from . import REPOSITORY
from .toolchains.kernels import OLDEST_OPSET, TYPES, Release, Typing, all_probes
from .toolchains.quirks import QUIRKS

TARGETS = REPOSITORY / "crates/rewrite/targets"
MINORS = range(2, 33)
ML_OPERATORS = sorted(
    f"ai.onnx.ml.{it.name}" for it in onnx.defs.get_all_schemas() if it.domain == "ai.onnx.ml"
)


class Limit(NamedTuple):
    when: tuple[str, ...]
    reason: str
    effect: str = ""


FIRST = """\
evidence = "measured"
next_command = "onnxruntime_test {model}"
"""
RULES = {
    2: 'rules = ["dropped-cast", "fusable-gelu"]',
    3: 'without_rules = ["fusable-gelu"]',
    # The releases between 1.2 and 1.10 were not tried.
    10: 'without_rules = ["dropped-cast"]',
}


def is_lacking(answer: str) -> bool:
    """An operator without a kernel is replaced by its function, which may fail for a type too."""
    return answer == "missing" or any(it in answer for it in ("Type Error", "graph/function.cc"))


def causes(lacks: dict[Typing, bool]) -> set[Typing]:
    """Shortest typings that explain why those of one version of an operator are lacking."""
    if all(lacks.values()):
        return {()}
    working = [set(typing) for typing, lacking in lacks.items() if not lacking]
    found: set[Typing] = set()
    for typing in (typing for typing, lacking in lacks.items() if lacking):
        parts = [(part,) for part in typing] + [typing[:n] for n in range(2, len(typing) + 1)]
        found.add(next(it for it in parts if not any(set(it) <= other for other in working)))
    return found


def opset_conditions(versions: list[int], matters: set[int], holds: set[int]) -> list[str]:
    """A condition for each run of versions. One that allows no such types joins any run."""
    conditions, start, is_needed = [], OLDEST_OPSET, False
    for version, following in zip([*versions, None], [*versions[1:], None, None], strict=True):
        if version is not None and (version in holds or version not in matters):
            is_needed |= version in holds
            continue
        if is_needed:
            bounds = [f"above = {start - 1}"] * (start > OLDEST_OPSET)
            bounds += [f"below = {version}"] * (version is not None)
            conditions.append(f"{{ opset = {{ {', '.join(bounds)} }} }}" if bounds else "")
        start, is_needed = following or 0, False
    return conditions


def kernel_limits(versions: dict[int, dict[Typing, bool]]) -> set[Limit]:
    found = {version: causes(lacks) for version, lacks in versions.items()}
    rows: set[tuple[str, tuple[tuple[int, frozenset[str]], ...]]] = set()
    for cause in set[Typing]().union(*found.values()):
        matters = {n for n, lacks in versions.items() if any(set(cause) <= set(it) for it in lacks)}
        holds = {n for n in versions if cause in found[n]}
        for opsets in opset_conditions(sorted(versions), matters, holds):
            rows.add((opsets, tuple((index, frozenset([kind])) for index, kind in cause)))
    # Rows that differ in the types of one input become one.
    for place in reversed(range(max((len(row[1]) for row in rows), default=0))):
        merged: dict[Any, frozenset[str]] = defaultdict(frozenset)
        for opsets, parts in (row for row in rows if len(row[1]) > place):
            merged[opsets, parts[:place], parts[place][0], parts[place + 1 :]] |= parts[place][1]
        rows = {row for row in rows if len(row[1]) <= place}
        rows |= {(o, (*head, (at, kinds), *tail)) for (o, head, at, tail), kinds in merged.items()}
    limits = set()
    for opsets, parts in rows:
        types = [
            f"{{ input = {index}, type_in = {json.dumps(sorted(kinds, key=TYPES.index))} }}"
            for index, kinds in parts
        ]
        reason = "has no kernel for {operator}" + (" with this element type" if types else "")
        limits.add(Limit(tuple(filter(None, [opsets, *types])), reason))
    return limits


def limits_of(minor: int, facts: dict[str, Any]) -> dict[str, set[Limit]]:
    answers: dict[str, dict[int, dict[Typing, bool]]] = defaultdict(lambda: defaultdict(dict))
    probes = [probe for probe in all_probes() if probe.opset <= facts["opset"]]
    for probe, answer in zip(probes, facts["answers"], strict=True):
        answers[probe.operator][probe.opset][probe.typing] = is_lacking(answer)
    limits = defaultdict(set, {name: kernel_limits(it) for name, it in answers.items()})
    for name in ML_OPERATORS:
        reason = f"has `ai.onnx.ml` up to opset {facts['ml']}"
        limits[name] = {Limit((f"{{ opset = {{ above = {facts['ml']} }} }}",), reason)}
    for quirk in (quirk for quirk in QUIRKS if minor in quirk.minors):
        for name in quirk.operators.split():
            limits[name].add(Limit(quirk.when, quirk.reason, quirk.effect))
    return limits


def array(key: str, entries: Iterable[str], *, one_a_line: bool = False) -> str:
    entries = list(entries)
    if len(line := f"{key} = [{', '.join(entries)}]") <= 100:
        return line
    lines = [f"{entry}," for entry in entries]
    lines = lines if one_a_line else textwrap.wrap(" ".join(lines), 96)
    return f"{key} = [\n" + "".join(f"  {line}\n" for line in lines) + "]"


def names(key: str, operators: Iterable[str]) -> str:
    return array(key, (f'"{name}"' for name in sorted(operators)))


def profile(minor: int, before: dict[str, set[Limit]]) -> tuple[str, dict[str, set[Limit]]]:
    facts = Release(minor).measure()
    limits, is_first = limits_of(minor, facts), minor == MINORS[0]
    changed = {name for name in {*limits, *before} if limits.get(name) != before.get(name)}
    outdated = {name for name in changed if before.get(name)}
    lines = [
        "# Generated by scripts/generate_onnxruntime_profiles.py.\n",
        "format = 1",
        FIRST.strip() if is_first else f'extends = "onnxruntime-1.{minor - 1}"',
        f'description = "ONNX Runtime 1.{minor}, on the CPU"',
        f"opsets = {{ newest = {facts['opset']} }}",
        f"newest_ir_version = {facts['ir']}",
        RULES.get(minor),
        names("without_limits_on", outdated) if outdated else None,
        '\n[operators]\nall_of = ["ai.onnx", "ai.onnx.ml"]' if is_first else None,
    ]
    sharing = defaultdict(list)
    for name in sorted(changed):
        for limit in sorted(limits.get(name, ())):
            sharing[limit].append(name)
    for limit, operators in sharing.items():
        lines += ["\n[[limits]]", names("operators", operators)]
        lines += [array("when", limit.when, one_a_line=True)] if limit.when else []
        lines += [limit.effect and f'effect = "{limit.effect}"', f'reason = "{limit.reason}"']
    return "".join(f"{line}\n" for line in lines if line), limits


def main() -> None:
    limits: dict[str, set[Limit]] = {}
    for minor in MINORS:
        text, limits = profile(minor, limits)
        (TARGETS / f"onnxruntime-1.{minor}.toml").write_text(text)


if __name__ == "__main__":
    main()
