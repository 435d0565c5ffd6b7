"""Does onnxsmith take what other tools write, and keep what it computes?

Each model goes through `check`, `run`, `simplify` and `fix`. It is right if all succeed, and their
results agree with ONNX Runtime on the producer's file. `check` may refuse a file that is invalid.
A model that the producer cannot make, or that ONNX Runtime does not run, is left out. Each producer
is installed on first use.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.common import DEFAULT_ZOO
from scripts import DEBUG_BUILD

from .catalogue import PRODUCERS, Producer
from .judge import judge


def produce(producer: Producer, folder: Path, zoo: Path) -> None:
    producer.environment.install()
    with tempfile.TemporaryDirectory() as scratch:
        module = f"scripts.producers.{producer.module}"
        done = producer.environment.run_main(Path(scratch), module, folder, zoo)
    # The producers are talkative, so what they say is shown only if they fail.
    if done.returncode != 0:
        sys.exit(f"{producer.module} failed:\n{done.stderr[-4000:]}")


def say(case: Path, topic: str, message: str) -> None:
    print(f"{case.parent.name}/{case.name}: {topic}: {' '.join(message.split())[:300]}", flush=True)


def score(name: str, folder: Path, options: argparse.Namespace) -> Counter[str]:
    producer, counts = PRODUCERS[name], Counter[str]()
    produce(producer, folder, options.zoo.resolve())
    for case in sorted(folder.glob(options.only)):
        verdict = judge(options.tool.resolve(), case, producer.is_large)
        if verdict.left_out:
            say(case, "left out", verdict.left_out)
        for command, cause in verdict.shortfalls.items():
            say(case, command, cause)
        for code, message in verdict.warnings.items() if options.warnings else ():
            say(case, f"warning[{code}]", message)
        counts["left out" if verdict.left_out else "short" if verdict.shortfalls else "right"] += 1
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.producers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    # With `choices`, Python 3.11 refuses an empty list.
    parser.add_argument("producers", nargs="*", help=f"{', '.join(PRODUCERS)}; all by default")
    parser.add_argument("--tool", type=Path, default=DEBUG_BUILD)
    parser.add_argument("--keep", type=Path, help="a folder in which models are kept and reused")
    parser.add_argument("--zoo", type=Path, default=DEFAULT_ZOO, help="of benchmarks.zoo")
    parser.add_argument("--only", default="*", help="a pattern for the models that are judged")
    parser.add_argument("--warnings", action="store_true", help="also print onnxsmith's warnings")
    options = parser.parse_args()
    if unknown := set(options.producers) - set(PRODUCERS):
        parser.error(f"no producer is named {', '.join(sorted(unknown))}")
    if not options.tool.is_file():
        parser.error(f"{options.tool} does not exist")

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        totals = {it: score(it, folder / it, options) for it in options.producers or PRODUCERS}
    for name, counts in totals.items():
        judged = counts["right"] + counts["short"]
        print(f"{name}: {counts['right']}/{judged} right, {counts['left out']} left out")
    return int(any(counts["short"] or not counts["right"] for counts in totals.values()))


if __name__ == "__main__":
    sys.exit(main())
