import subprocess
import sys

from command import REPOSITORY


def test_the_table_is_what_its_script_prints():
    script = REPOSITORY / "scripts/generate_signatures.py"
    printed = subprocess.check_output([sys.executable, script], text=True)
    table = (REPOSITORY / "crates/ops/src/signatures.tsv").read_text()
    assert printed.splitlines() == table.splitlines()
