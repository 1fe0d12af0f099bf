"""Programs that Debian lacks, which scripts/install-conda takes from conda-forge."""

import os
import shutil
from pathlib import Path

import pytest

# Last, so that what the packages bring along hides none of the system's programs.
os.environ["PATH"] += f":{Path(__file__).parents[2] / 'build-conda/programs/bin'}"


def program(name):
    """The program's path. Skips the test if it is not installed."""
    return shutil.which(name) or pytest.skip(
        f"{name} is not installed: run scripts/install-conda, which needs micromamba")
