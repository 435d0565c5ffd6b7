"""Does `onnxsmith import` give what PyTorch and MXNet compute?

  opinfo  the samples of PyTorch's operator database. An entry passes if PyTorch exports some of
          its samples, and all of those are right. One with random or uninitialised values is
          counted apart, since only its types and shapes are compared
  torch   whole modules: in-place writes, control flow, dynamic sizes, torchvision
  mxnet   checkpoints

It fails if a result is wrong or invalid, or if a whole module or a checkpoint is not right.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from scripts import DEBUG_BUILD

from . import frameworks
from .judge import Outcome, judge

WORST_FIRST = ["wrong", "failed", "unrun", "refused", "arbitrary", "right"]


def judge_all(folders: list[Path], tool: Path, flags: list[str]) -> list[Outcome]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(judge, tool, flags=flags), folders, chunksize=4))


def opinfo(folder: Path, options: argparse.Namespace, flags: list[str]) -> bool:
    selection = [f"--{it}={getattr(options, it)}" for it in ("dtype", "entries", "samples")]
    selection = [it for it in selection if not it.endswith("=None")]
    selection += ["--dynamic"] * options.dynamic
    if not options.no_export:
        frameworks.run(frameworks.torch_python(), "export_samples.py", folder, *selection)
    entries = sorted(folder.glob(options.only))
    samples = [it.parent for entry in entries for it in sorted(entry.glob("*/model.pt2"))]
    samples = [it for it in samples if not (it / "not-exported").exists()]
    found = defaultdict(list)
    for sample, (kind, cause) in zip(samples, judge_all(samples, options.tool, flags), strict=True):
        is_arbitrary = kind == "right" and (sample / "arbitrary").exists()
        found[sample.parent.name].append(("arbitrary" if is_arbitrary else kind, sample, cause))
    totals = Counter({"not exported": len(entries) - len(found)})
    for name, outcomes in found.items():
        kind, sample, cause = min(outcomes, key=lambda it: WORST_FIRST.index(it[0]))
        totals[kind] += 1
        if kind not in ("right", "arbitrary"):
            share = f"{sum(it[0] == kind for it in outcomes)}/{len(outcomes)}"
            print(f"{kind:8}{name} ({share}, as in {sample.name}): {' '.join(cause.split())[:260]}")
    tally = ", ".join(f"{count} {kind}" for kind, count in totals.most_common())
    print(f"opinfo {' '.join(flags)}: {len(entries)} entries, {len(samples)} samples: {tally}")
    return not totals["wrong"] and not totals["failed"] and totals["right"] >= options.at_least


def whole_models(folder: Path, tool: Path, flags: list[str]) -> bool:
    folders = sorted(folder.iterdir())
    outcomes = judge_all(folders, tool, ["--strict", *flags])
    for model, (kind, cause) in zip(folders, outcomes, strict=True):
        if kind != "right":
            print(f"{kind:8}{model.name}: {cause[:400]}")
    right = sum(kind == "right" for kind, _ in outcomes)
    print(f"{folder.name} {' '.join(flags)}: {right}/{len(folders)} right")
    return 0 < right == len(folders)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="+", choices=["opinfo", "torch", "mxnet"])
    parser.add_argument("--tool", type=Path, default=DEBUG_BUILD)
    parser.add_argument("--opset", type=int, action="append", help="repeatable")
    parser.add_argument("--keep", type=Path, help="a folder in which the exports are kept")
    parser.add_argument("--no-export", action="store_true", help="take what that folder has")
    group = parser.add_argument_group("opinfo")
    group.add_argument("--dtype", default="float32")
    group.add_argument("--entries", type=int, help="only so many, drawn with a seed")
    group.add_argument("--samples", type=int, help="only so many of each, drawn with a seed")
    group.add_argument("--only", default="*", help="a pattern for the entries that are judged")
    group.add_argument("--dynamic", action="store_true", help="export with dynamic axes")
    group.add_argument("--at-least", type=int, default=1, help="the entries that must pass")
    options = parser.parse_args()
    options.tool = options.tool.resolve()

    passed = []
    with tempfile.TemporaryDirectory() as scratch:
        for suite in options.suites:
            folder = (options.keep or Path(scratch)).resolve() / suite
            if suite != "opinfo" and not options.no_export:
                python = (
                    frameworks.torch_python() if suite == "torch" else frameworks.mxnet_python()
                )
                frameworks.run(python, f"export_{suite}.py", folder)
            for flags in [[f"--opset={it}"] for it in options.opset or []] or [[]]:
                is_opinfo = suite == "opinfo"
                passed.append(
                    opinfo(folder, options, flags)
                    if is_opinfo
                    else whole_models(folder, options.tool, flags)
                )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
