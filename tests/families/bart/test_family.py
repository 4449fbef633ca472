"""BART as users meet it."""

import tracemalloc
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import DATASETS, ROOT, bundled, encoded, mixed_table
from treecli.config.families import family_module
from treecli.config.families.bart import Bart
from treecli.families.bart.diagnostics import effective_size, r_hat
from treecli.families.bart.model import mixture_limits
from treecli.families.training import Training
from treecli.model.abilities import Posterior
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.trees.predict import predict

QUICK = {"model": "bart", "trees": 20, "chains": 2, "burn": 100, "draws": 50}


def quick(frame, **settings):
    return treecli.fit(frame, "y", **QUICK | settings)


def draws_of(model, frame):
    return model.predictor.draws(model.read(frame).x)


def many_levels(levels, rows, effect, seed=0):
    random = np.random.default_rng(seed)
    level = random.integers(0, levels, rows)
    y = effect * random.normal(size=levels)[level] + random.normal(size=rows)
    return pd.DataFrame({"shop": [f"s{each}" for each in level], "noise": random.random(rows), "y": y})


@pytest.fixture(scope="module")
def friedman():
    """A default model of half the rows, and the other half."""
    frame = bundled("friedman")
    model = treecli.fit(frame.head(1000), "y", model="bart")
    return model, model.read(frame.tail(1000))


def test_intervals_cover_on_friedman(friedman):
    model, test = friedman
    x1, x2, x3, x4, x5 = test.x[:5]
    truth = 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5
    assert isinstance(model.predictor, Posterior)
    lower, upper = model.predictor.interval(test.x, 0.9, predictive=True).T
    assert 0.86 <= np.mean((lower < test.y) & (test.y < upper)) <= 0.94
    lower, upper = model.predictor.interval(test.x, 0.9, predictive=False).T
    assert np.mean((lower < truth) & (truth < upper)) >= 0.9
    assert np.mean(upper - lower) < 3


def test_intervals_never_hold_all_the_rows_draws():
    model = quick(mixed_table(), draws=500)
    x = model.read(mixed_table(20_000)).x
    model.predictor.interval(x[:, :1], 0.9, predictive=False)  # loads the kernels
    tracemalloc.start()
    with use_threads(1):
        model.predictor.interval(x, 0.9, predictive=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000 * 1000 * 8 / 5


def test_default_chains_agree_on_friedman(friedman):
    table = treecli.show(friedman[0], "convergence")
    assert table["r_hat"].head(2).max() < 1.1
    assert table["effective_size"][1] > 100


def test_the_example_config_finds_the_columns_that_matter(cli):
    outcome = cli("fit", "-c", ROOT / "configs" / "friedman-bart.yaml", "-s", "thin=4", "-o", "run")
    assert outcome.table["value"][0] < 1.2
    importances = treecli.load("run").predictor.importances()
    assert importances["inclusion"].sum() == pytest.approx(1)
    for shares in importances.values():
        assert shares[:5].min() > 2 * shares[5:].max()
    assert list(pd.read_csv("run/log.csv")) == ["round", "train_rmse", "valid_rmse", "sigma"]
    assert "trace.png" in cli("show", "run", "--plot").err
    assert len(cli("show", "run", "--table", "trace").table) == 4 * 3000


def test_inclusion_counts_every_draws_trees():
    predictor = quick(mixed_table()).predictor
    trees = np.split(predictor.kept.nodes, np.cumsum(predictor.kept.sizes)[:-1])
    splits = [trees[used]["column"][trees[used]["left"] > 0] for used in predictor.kept.used.ravel()]
    counts = np.array([np.bincount(columns, minlength=4) for columns in splits])
    assert predictor.importances()["inclusion"] == pytest.approx(counts.sum(axis=0) / counts.sum())
    assert predictor.importances()["tree_inclusion"] == pytest.approx((counts > 0).mean(axis=0))


@pytest.mark.parametrize("classes", [0, 2])
def test_the_ensemble_the_scores_and_the_draws_agree(classes):
    frame = mixed_table(1500, classes).assign(shop=many_levels(100, 1500, 0)["shop"])
    model = quick(frame)
    predictor, x = model.predictor, model.read(frame).x.copy()
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    x[0, :2] = -np.inf, np.inf
    assert predictor.scores(x) == pytest.approx(predict(predictor.trees, x), abs=1e-10)
    assert predictor.scores(x)[:, 0] == pytest.approx(predictor.score_draws(x).mean(axis=1), abs=1e-10)
    assert predictor.predict(x)[:, -1] == pytest.approx(predictor.draws(x).mean(axis=1), abs=1e-10)
    limits = np.quantile(predictor.draws(x), [0.1, 0.9], axis=1).T
    assert predictor.interval(x, 0.8, predictive=False) == pytest.approx(limits, abs=2e-3 if classes else 1e-10)
    assert np.array_equal(predictor.interval(x[:, 777:778], 0.8, True)[0], predictor.interval(x, 0.8, True)[777])


@pytest.mark.parametrize(("classes", "metric"), [(0, "rmse"), (2, "logloss"), (2, "error")])
def test_the_log_holds_each_sweeps_error(classes, metric):
    train, valid = (mixed_table(150, classes, seed).assign(w=np.linspace(1, 4, 150)) for seed in (0, 1))
    model = quick(train, valid=valid, weight="w", chains=1, burn=5, draws=10, thin=3)
    for part, frame in (("train", train), ("valid", valid)):
        draws, y = draws_of(model, frame), model.read(frame).y[:, None]
        losses = {"rmse": (draws - y) ** 2, "error": abs(draws - y) > 0.5}.get(metric)
        errors = np.average(-np.log(1 - abs(draws - y)) if losses is None else losses, axis=0, weights=frame["w"])
        expected = np.sqrt(errors) if metric == "rmse" else errors
        assert model.log[f"{part}_{metric}"][7::3].to_numpy() == pytest.approx(expected, rel=1e-4)


def test_watched_rows_steer_nothing():
    frame = mixed_table()
    assert np.array_equal(draws_of(quick(frame), frame), draws_of(quick(frame, valid=mixed_table(99, seed=1)), frame))


@pytest.mark.parametrize("classes", [0, 2])
def test_threads_and_saving_change_nothing(classes, tmp_path):
    frame = mixed_table(classes=classes)
    for threads in (1, 2, 4):
        model = quick(frame, threads=threads)
        model.save(tmp_path / str(threads))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert treecli.load(tmp_path / "1").predict(frame).equals(model.predict(frame))


@pytest.mark.parametrize(
    "setting",
    {
        "trees": 21, "chains": 3, "burn": 101, "draws": 51, "thin": 2, "k": 3, "split_probability": 0.5,
        "depth_penalty": 1, "sigma_df": 30, "sigma_quantile": 0.5, "min_leaf": 30, "max_leaves": 2, "max_bins": 8,
    }.items(),
)  # fmt: skip
def test_every_parameter_has_an_effect(setting):
    frame = mixed_table(100)
    assert not quick(frame, **dict([setting])).predict(frame).equals(quick(frame).predict(frame))


@pytest.mark.parametrize(("levels", "rows"), [(60, 1200), (300, 3000), (5000, 25_000)])
def test_many_levels_are_learned(levels, rows):
    frame = many_levels(levels, rows, effect=2)
    assert quick(frame, holdout=0.2, burn=400).metrics["value"][0] < 1.25  # 2.24 without them, 1 at best


def test_both_the_tail_and_the_bulk_of_a_skewed_column_are_resolved():
    x = np.random.default_rng(0).lognormal(0, 2, 4000)
    for y in (x, np.log(x)):
        frame = pd.DataFrame({"x": np.append(x, [np.inf, -np.inf]), "y": np.append(y, [y.max(), y.min()])})
        assert quick(frame, trees=100, burn=400).assessments[-1].metrics["rmse"] < 0.1 * y.std()


def test_many_levels_of_noise_do_not_shrink_sigma():
    assert quick(many_levels(1000, 3000, effect=0)).predictor.kept_trace.mean() == pytest.approx(1, abs=0.04)


def test_groups_do_not_vouch_for_their_own_levels():
    frame = many_levels(100, 2000, effect=5).assign(group=lambda frame: frame["shop"])
    assert quick(frame, group="group").predictor.kept_trace.mean() > 4
    assert quick(frame.drop(columns="group")).predictor.kept_trace.mean() < 2


@pytest.mark.parametrize("pair", [(20240101, 20240102), (0, 1e-9), (1.0, np.nextafter(1, 2)), (np.nan, 3.0)])
def test_close_values_split(pair):
    frame = pd.DataFrame({"x": pair * 30, "y": ["no", "yes"] * 30})
    model = quick(frame)
    assert list(model.predict(frame)["prediction"]) == list(frame["y"])
    assert list(np.sign(predict(model.predictor.trees, model.read(frame).x)[:2, 0])) == [-1, 1]


@pytest.mark.parametrize(("factor", "shift"), [(1e12, 0), (1e-12, 0), (1e200, 0), (1, 1e12)])
def test_rescaling_the_target_changes_nothing(factor, shift):
    frame = mixed_table().assign(y=lambda frame: (frame["y"] * 64).round())
    moved = quick(frame.assign(y=frame["y"] * factor + shift))
    assert (draws_of(moved, frame) - shift) / factor == pytest.approx(draws_of(quick(frame), frame), abs=1e-3)


def test_only_relative_weights_matter():
    frame = mixed_table().assign(w=np.tile([1.0, 2.0], 200))
    padded = pd.concat([frame.assign(w=frame["w"] * 1000), frame.head(10).assign(w=0.0, y=1e9, size=1e9)])
    assert np.array_equal(draws_of(quick(padded, weight="w"), frame), draws_of(quick(frame, weight="w"), frame))


def test_a_class_of_triple_weight_counts_three_times():
    """The shares differ between the halves, so the base rate alone cannot pass."""
    frame = pd.DataFrame({"x": [0] * 500 + [1] * 500, "y": [0, 1] * 250 + [0, 0, 0, 0, 1] * 100})
    model = quick(frame.assign(w=1 + 2 * frame["y"]), weight="w", draws=400)
    assert model.predict(frame)["p_1"].to_numpy()[[0, -1]] == pytest.approx([3 / 4, 3 / 7], abs=0.01)


def test_a_blank_where_training_had_none_counts_as_the_median():
    frame = pd.DataFrame({"x": np.arange(101.0), "y": np.arange(101.0) ** 2})
    blank, median = quick(frame).predict(pd.DataFrame({"x": [np.nan, 50]}))["prediction"]
    assert blank == median


@pytest.mark.parametrize("rows", [1, 2, 64, 65])
@pytest.mark.parametrize("constant", ["x", "y"])
def test_degenerate_tables_give_finite_answers(rows, constant):
    data = encoded(mixed_table(), "y").take(np.arange(rows))
    data = replace(data, **{constant: np.full_like(getattr(data, constant), 1.0)})
    predictor = family_module("bart").fit(Training(data, seed=1), Bart(burn=20, draws=20)).predictor
    predictor.check(data.schema)
    lower, upper = predictor.interval(data.x, 0.9, predictive=True).T
    assert (lower <= data.y.mean()).all() and (data.y.mean() <= upper).all()


def test_only_unsound_runs_are_warned_of(cli):
    call = ("fit", DATASETS / "boston.csv", "-t", "medv", "-m", "bart")
    assert "Raise" not in cli(*call).err
    assert "Raise burn." in cli(*call, "-s", "burn=0", "-s", "draws=50").err
    assert "R-hat" in cli(*call, "-s", "burn=300", "-s", "draws=10", "-s", "trees=20").err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-t", "species"), "'species' has 3 classes"),
        (("-t", "sex", "-s", "sigma_df=5"), "does not suit classification"),
        (("-t", "sex", "-s", "draws=1000000000"), "GB of memory"),
    ],
)
def test_refusals(cli, arguments, words):
    assert words in cli("fit", DATASETS / "penguins.csv", "-m", "bart", *arguments, status=2).err


@pytest.mark.parametrize(
    ("part", "value"), [("used", 10**6), ("used", -1), ("sizes", 255), ("values", np.nan), ("left", 254), ("column", 4)]
)
def test_an_edited_file_is_refused(part, value, tmp_path):
    model = quick(mixed_table(100))
    kept = model.predictor.kept
    (kept.nodes[part] if part in kept.nodes.dtype.names else getattr(kept, part))[0] = value
    model.save(tmp_path / "edited")
    with pytest.raises(UserError, match="damaged"):
        treecli.load(tmp_path / "edited")


@pytest.mark.parametrize("gap", [0, 3, 500])
@pytest.mark.parametrize("level", [0.1, 0.9, 0.999])
def test_predictive_limits_cut_off_their_tails(gap, level):
    random = np.random.default_rng(0)
    means, sigma = random.normal(size=(5, 40)) + gap * (random.random((5, 40)) < 0.2), random.uniform(0.5, 2, 40)
    limits = mixture_limits(means, sigma, level)
    below = np.vectorize(NormalDist().cdf)((limits[:, :, None] - means[:, None]) / sigma).mean(axis=2)
    assert below == pytest.approx(np.tile([1 - level, 1 + level], (5, 1)) / 2, abs=1e-6)


def test_diagnostics_match_an_autoregressions_theory():
    traces = np.random.default_rng(0).normal(size=(20, 4, 2000))
    assert effective_size(traces).mean() == pytest.approx(8000, rel=0.05)
    for draw in range(1, 2000):
        traces[:, :, draw] = 0.8 * traces[:, :, draw - 1] + 0.6 * traces[:, :, draw]
    assert effective_size(traces).mean() == pytest.approx(8000 * (1 - 0.8) / (1 + 0.8), rel=0.06)
    assert r_hat(traces).max() < 1.02
    offsets = np.array([-1, -1, 1, 1])[:, None]  # eight halves, whose means then have a variance of 8/7
    assert r_hat(traces + offsets).mean() == pytest.approx((1 + 8 / 7) ** 0.5, rel=0.02)


def test_cross_validation_names_no_best_sweep():
    result = treecli.cv(mixed_table(100), "y", **QUICK)
    assert len(result.log) == 150
    assert result.best_rounds == {}
