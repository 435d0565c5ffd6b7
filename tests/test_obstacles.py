"""The obstacles that `scripts.toolchains` excuses are those that `fix` refuses."""

import re

import pytest
from command import REPOSITORY

from scripts.toolchains import models
from scripts.toolchains.catalogue import TOOLCHAINS
from scripts.toolchains.obstacles import OBSTACLES


@pytest.mark.parametrize("target", TOOLCHAINS)
def test_the_excused_obstacles_are_refused_and_the_manual_counts_them(onnxsmith, target):
    toolchain, page = TOOLCHAINS[target], (REPOSITORY / "docs/targets.md").read_text("utf-8")
    [refused] = re.findall(rf"^\| `{re.escape(target)}` \|.* (\d+) \|$", page, re.MULTILINE)
    excused = [it for it in OBSTACLES if it.name in toolchain.no_equivalent]
    assert len(excused) == len(toolchain.no_equivalent) == int(refused)
    for obstacle in excused:
        models.write(obstacle, onnxsmith.scratch, toolchain.needs_convolution)
        words = "fix", f"{obstacle.name}.onnx", "--target", target, "--dry-run"
        assert onnxsmith.report(*words)[0] == 1, obstacle.name
