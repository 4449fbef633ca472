"""Stock numba gives the same models, without the modules that build on numba's internals."""

import json
import os
import subprocess
import sys

import numpy as np

import treecli
from tests.support import ROOT, mixed_table

INTERNALS = "assert not {'treecli.runtime.jit.cache', 'treecli.runtime.jit.lowering'} & set(sys.modules)"
FITS = """
import sys, treecli
from tests.support import mixed_table
frame = mixed_table()
print([treecli.fit(frame, "y", model=family).predict(frame)["prediction"].tolist() for family in sys.argv[1:]])
"""


def run(script, *arguments, **variables):
    command = [sys.executable, "-c", f"{script}\n{INTERNALS}", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_untested_version_is_used_as_it_comes():
    run("import sys, numba; numba.__version__ = '0.680.0'; import treecli.runtime.jit.team", TREECLI_STOCK_NUMBA="0")


def test_stock_numba_predicts_the_same():
    families, frame = ["cart", "linear"], mixed_table()
    expected = [treecli.fit(frame, "y", model=family).predict(frame)["prediction"] for family in families]
    np.testing.assert_allclose(json.loads(run(FITS, *families, TREECLI_STOCK_NUMBA="1")), expected, rtol=1e-12)
