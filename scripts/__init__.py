"""What develops and judges onnxsmith. Run each from the repository: `python -m scripts.NAME`."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
DEBUG_BUILD = REPOSITORY / "target/debug/onnxsmith"
