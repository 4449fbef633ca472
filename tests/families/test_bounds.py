"""Kernels do not check their indices, so the property tests run once more with numba's checks on."""

import os
import subprocess
import sys

from tests.support import ROOT

CHECKED = """
import sys, numpy as np, pytest
from treecli.model.links import _normal_tails

with pytest.raises(IndexError):  # the checks do reach our kernels
    _normal_tails(np.zeros((2, 1)), np.zeros((2, 2))[:1])
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def test_no_kernel_reaches_beyond_an_array():
    tests = ["tests/families/test_random_tables.py", "tests/model/test_edited_models.py", "tests/model/test_packing.py"]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}  # optimising takes longer than the tests
    done = subprocess.run([sys.executable, "-c", CHECKED, *tests], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-8000:]
