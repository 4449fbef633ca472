import numpy as np

from treecli.runtime.jit import kernel
from treecli.runtime.jit.elementary import bits_of, exp, from_bits, log


def compiled_over(function, values, dtype=np.float64):
    @kernel
    def apply(values, out):
        for index in range(len(values)):
            out[index] = function(values[index])

    apply(values, out := np.empty(len(values), dtype))
    return out


def test_exp_matches_numpy_and_clips():
    x = np.r_[np.linspace(-720, 720, 20_001), np.linspace(-1, 1, 2001), -np.inf, np.inf]
    np.testing.assert_allclose(compiled_over(exp, x), np.exp(x.clip(-700, 700)), rtol=5e-13)


def test_log_matches_numpy_for_every_size_and_near_one():
    limits = np.finfo(np.float64)
    x = np.r_[np.geomspace(1e-300, 1e300, 20_001), np.linspace(0.5, 2, 2001), 1, 1 + 1e-12, limits.tiny, limits.max]
    np.testing.assert_allclose(compiled_over(log, x), np.log(x), rtol=1e-13)


def test_bits_keep_the_order_and_come_back():
    x = np.array([0, 5e-324, 1e-300, 0.5, 1, 3, 1e300, np.inf])
    bits = compiled_over(bits_of, x, np.int64)
    np.testing.assert_array_equal(bits, x.view(np.int64))
    assert (np.diff(bits) > 0).all()
    np.testing.assert_array_equal(compiled_over(from_bits, bits), x)
