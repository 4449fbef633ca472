"""Configs as people type and paste them."""

import pytest

from tests.io.tables import refusal
from treecli.config.resolve import resolve_config

CONFIG = "data:\n  target: no\n  positive: yes\n  drop:\n    - a\nmodel:\n  learning_rate: 1e-3\n"


@pytest.mark.parametrize("text", [CONFIG, CONFIG.replace(" ", "\xa0"), "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_a_pasted_config_is_read(text, saved):
    config = resolve_config(saved(text), {})
    assert (config.data.target, config.data.positive, config.data.drop) == ("no", "yes", ("a",))
    assert config.model.learning_rate == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"```yaml\n{CONFIG}```\n", "line 1: remove the ```"),
        (CONFIG.replace("  ", "\t"), "line 2: indent with spaces"),
        (CONFIG.replace("target: ", "target:"), "space after each colon"),
    ],
)
def test_a_mistyped_config_is_explained(text, message, saved):
    assert message in refusal(resolve_config, saved(text), {})
