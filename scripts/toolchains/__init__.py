"""Puts models through real toolchains. `python -m scripts.toolchains --help` has the usage."""
