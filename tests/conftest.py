"""What every test needs before it imports anything."""

import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("command", "compare")

from command import Onnxsmith  # noqa: E402


@pytest.fixture
def onnxsmith(tmp_path):
    return Onnxsmith(tmp_path)
