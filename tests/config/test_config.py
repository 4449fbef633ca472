import pytest

from treecli import UserError
from treecli.config.families import FAMILIES, parameters_of
from treecli.config.resolve import as_document, resolve_config, resolve_configs
from treecli.config.settings import settings_of


@pytest.fixture
def resolved(tmp_path):
    def resolve(text, **flags):
        (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        return resolve_config(tmp_path / "config.yaml", flags)

    return resolve


def test_scalars_are_typed_by_the_schema(resolved):
    config = resolved("data: {positive: yes, drop: [no, 007, 1e3], no_header: yes}\nmodel: {learning_rate: 1e-3}")
    assert (config.data.positive, config.data.drop, config.data.no_header) == ("yes", ("no", "007", "1e3"), True)
    assert config.model.learning_rate == 0.001


def test_flags_override_the_file_and_paths_are_relative_to_it(resolved, tmp_path):
    config = resolved("data: {path: a.csv, target: y}\nmodel: {nrounds: 5, eta: 0.2}\nseed: 4", trees="9", target="z")
    assert (config.data.path, config.data.target, config.seed) == (str(tmp_path / "a.csv"), "z", 4)
    assert (config.model.trees, config.model.learning_rate) == (9, 0.2)


BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join(['*' + previous] * 10)}]\n"
    for previous, name in zip("abcdefg", "bcdefgh", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  trees: 5\n  trees: 6", "line 3: 'trees' is given twice"),
        ("model: {trees: 5, ntree: 6}", "'trees' twice"),
        ("model: {lerning_rate: 0.1}", "Did you mean 'learning_rate'"),
        ("model: {family: gbm, mtry: 3}", "no effect in gbm"),
        ("model: {family: gmb}", "Did you mean 'gbm'"),
        ("model: {trees: 2.5}", "trees must be a whole number"),
        ("model: {subsample: .nan}", "subsample must be a number"),
        ("target: y", "belongs under `data:`"),
        ("data: {tagret: y}", "Did you mean 'target'"),
        ("data:\n\ttarget: y", "spaces, not tabs"),
        ("data: {holdout: 0.2, valid: v.csv}", "not both"),
        ("- a\n- b", "key: value"),
        ("data: " + "[" * 1000, "nested"),
        ("data: &loop [*loop]", "aliases"),
        (BOMB, "aliases"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_named(resolved, text, message):
    with pytest.raises(UserError, match=message):
        resolved(text)


def test_compared_families_share_out_the_parameters_and_round_trip():
    configs = resolve_configs(None, {"model": "forest,gbm,linear", "trees": 7, "mtry": 2})
    assert [(getattr(c.model, "trees", None), getattr(c.model, "mtry", None)) for c in configs] == [
        (7, 2),
        (7, None),
        (None, None),
    ]
    assert resolve_configs(as_document(*configs), {}) == configs


@pytest.mark.parametrize("family", FAMILIES)
def test_every_parameter_is_described_and_survives_a_round_trip(family):
    assert set(settings_of(parameters_of(family))) == set(parameters_of(family).__struct_fields__)
    config = resolve_config(None, {"model": family})
    assert resolve_config(as_document(config), {}) == config
