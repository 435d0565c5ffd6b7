import subprocess
import sys

import pytest
from command import REPOSITORY


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_the_table_is_what_its_script_prints(package):
    script = REPOSITORY / "scripts/generate_signatures.py"
    printed = subprocess.check_output([sys.executable, script, package], text=True)
    table = (REPOSITORY / f"crates/ops/signatures/{package}.tsv").read_text()
    assert printed.splitlines() == table.splitlines()
