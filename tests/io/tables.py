"""Small tables, and short ways to read them."""

import numpy as np
import pytest

from treecli.config.resolve import resolve_config, resolve_reading
from treecli.io.load import load_batches, load_training
from treecli.runtime.errors import UserError


def train(source, target="y", **settings):
    return load_training(source, resolve_config(None, {"target": target, **settings}))


def score(source, schema, **reading):
    return np.hstack([batch.x for batch in load_batches(source, schema, resolve_reading(reading))])


def one_column(cells, sep=","):
    """CSV text with these cells as `x`, beside a target of amounts."""
    quoted = [f'"{cell}"' if sep in cell else cell for cell in cells]
    return f"x{sep}y\n" + "".join(f"{cell}{sep}{row * 7 % 23 * 100 + row}e-1\n" for row, cell in enumerate(quoted))


def assert_same(data, expected):
    assert data.schema == expected.schema
    for name in ("x", "y", "weight"):
        np.testing.assert_array_equal(getattr(data, name), getattr(expected, name))


def refusal(call, *arguments, **options):
    with pytest.raises(UserError) as caught:
        call(*arguments, **options)
    return str(caught.value)
