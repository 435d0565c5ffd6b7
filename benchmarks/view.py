"""Time `view`, and how soon its page can be used in Chromium.

    python -m benchmarks.view ONNXSMITH [MODEL...]

A model is one of the zoo's, or one of these, which are generated without names: `layers` repeats
one block, and in `tangle` each node reads two of the hundred before it, so that no two groups are
alike. A page counts as usable once it has painted its graph and answered a key.
"""

from __future__ import annotations

import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnx
from onnx import helper
from playwright.sync_api import Browser, Page, sync_playwright

from .common import DEFAULT_ZOO, call, model_folders, parser_of

GENERATED = ("layers", "tangle")
OPENINGS = 3
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def generate(kind: str, count: int, path: Path) -> None:
    choose = random.Random(0)
    nodes = []
    for index in range(1, count + 1):
        if kind == "tangle":
            steps = [choose.randint(1, min(index, 100)) for _ in range(2)]
        else:
            steps = [1] if index % 5 else [1, 5]
        operator = "Add" if len(steps) == 2 else ["Relu", "Neg", "Tanh", "Abs"][index % 5 - 1]
        nodes.append(helper.make_node(operator, [f"t{index - it}" for it in steps], [f"t{index}"]))
    first, last = (
        helper.make_tensor_value_info(f"t{index}", onnx.TensorProto.FLOAT, ["batch", 64])
        for index in (0, count)
    )
    graph = helper.make_graph(nodes, kind, [first], [last])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def press(page: Page, key: str) -> None:
    """Press a key that opens the side panel, and wait until that is painted."""
    page.keyboard.press(key)
    page.locator("#details h2").wait_for()
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


def use(browser: Browser, path: Path) -> tuple[float, float, int]:
    """The seconds until the page is usable, those to go to a node, and the items at first."""
    page = browser.new_page()
    started = time.perf_counter()
    page.goto(path.as_uri())
    press(page, "ArrowDown")
    usable = time.perf_counter() - started
    items = page.locator(".item").count()
    started = time.perf_counter()
    page.fill("#search", "add")
    press(page, "Enter")
    found = time.perf_counter() - started
    page.close()
    return usable, found, items


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("onnxsmith")
    parser.add_argument("models", nargs="*", default=["vit-base", "piper", *GENERATED])
    parser.add_argument("--zoo", type=Path, default=DEFAULT_ZOO)
    parser.add_argument("--nodes", type=int, default=100_000, help="of a generated model")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH")

    print("| Model | `view` | Page | Items at first | Usable after | Search and go |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        for name in arguments.models:
            model, page = Path(scratch, "model.onnx"), Path(scratch, f"{name}.html")
            if name in GENERATED:
                generate(name, arguments.nodes, model)
            else:
                model = model_folders(arguments.zoo, [name])[0] / "model.onnx"
            seconds = call(arguments.onnxsmith, "view", model, "-o", page)
            openings = [use(browser, page) for _ in range(OPENINGS)]
            usable, found, items = map(statistics.median, zip(*openings, strict=True))
            print(
                f"| {name} | {seconds:.1f} s | {page.stat().st_size / 1e6:.1f} MB | {items} "
                f"| {usable:.2f} s | {found:.2f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
