import pytest

from treecli.config.resolve import resolve_config, resolve_configs
from treecli.config.space import fixing, search_space
from treecli.runtime.errors import UserError


@pytest.mark.parametrize(("loss", "meant"), [("quantile", "quantile"), ("huber", "huber_delta")])
def test_alpha_is_refused_where_peers_mean_the_shape_of_the_loss(loss, meant):
    for source, settings in [
        (None, {"loss": loss, "alpha": 0.9}),
        (None, {"parameters": {"Alpha": "0.9", "loss": loss}}),
        ({"model": {"loss": loss}}, {"alpha": 0.9}),
        ({"model": {"alpha": 0.9}}, {"loss": loss}),
        ({"model": {"family": ["cart", "gbm"], "gbm": {"alpha": 0.9, "loss": loss}}}, {}),
    ]:
        with pytest.raises(UserError, match=f"Set {meant} for the loss, or l1"):
            resolve_configs(source, settings)
    with pytest.raises(UserError, match=f"Set {meant} for the loss"):
        search_space(resolve_config(None, {"loss": loss, "space": {"alpha": [0.1, 0.9]}}))
    assert resolve_config(None, {"loss": loss, "l1": 0.9}).model.l1 == 0.9


def test_elsewhere_alpha_is_l1():
    assert resolve_config({"model": {"l1": 1}}, {"alpha": 2}).model.l1 == 2
    assert resolve_config({"model": {"alpha": 1}}, {"l1": 2}).model.l1 == 2
    assert resolve_configs(None, {"model": "cart,gbm", "alpha": 2})[1].model.l1 == 2
    assert fixing(resolve_config(None, {"alpha": 2}), {"alpha": 2}).tune.fixed == ("l1",)
    with pytest.raises(UserError, match="twice"):
        resolve_config(None, {"alpha": 1, "l1": 2})
