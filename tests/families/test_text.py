from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.families.every_family import QUICK, quick_fit
from tests.support import encoded
from tests.text_tables import made_up_words, reviews, titles
from treecli.features.text import matrix, scores, transformer, vocabulary
from treecli.features.text.fit import fit_text
from treecli.model.pipeline import Pipeline, feature_schema
from treecli.runtime.errors import UserError


def names(model):
    return feature_schema(model.predictor, model.schema).names


def kinds(model):
    return {name.partition("(")[0] for name in names(model) if "(" in name}


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame).prediction - frame.y) ** 2))


def error(model, part, metric="rmse"):
    return next(each.metrics[metric] for each in model.assessments if each.part == part)


@pytest.fixture(scope="module")
def model():
    return treecli.fit(reviews().assign(review=lambda table: table.review + " " + made_up_words(600, 9)), "y")


@pytest.mark.parametrize("family", QUICK)
def test_every_family_learns_from_words(family):
    frame, new = (reviews(seed=seed).assign(y=lambda table: np.where(table.y > 0, "good", "bad")) for seed in (0, 1))
    model = quick_fit(family, frame)
    assert np.mean(model.predict(new).prediction == new.y) > 0.58  # four standard errors above chance
    assert "review" not in names(model)
    assert ("component" in kinds(model)) == (family not in ("cart", "chaid"))
    assert ("score" in kinds(model)) == (family not in ("cart", "chaid", "forest", "bagging"))


def test_errors_are_true(model):
    frame = reviews().assign(review=lambda table: table.review + " " + made_up_words(600, 9))
    assert error(model, "train") == pytest.approx(rmse(model, frame))
    assert error(model, "valid") == pytest.approx(rmse(model, reviews(seed=1)), rel=0.2)
    assert error(model, "valid") < 0.5 * frame.y.std()


@pytest.mark.parametrize("repeats", [1, 3])
def test_scores_of_noise_leave_the_held_out_error_at_chance(repeats, monkeypatch):
    monkeypatch.setattr("treecli.features.text.fit.LEAST_EVIDENCE", -np.inf)
    texts = np.repeat(reviews(1800 // repeats, words=made_up_words(1500)).review.to_numpy(), repeats)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"review": texts, "x": random.random(1800), "y": random.choice(["a", "b"], 1800)})
    model = treecli.fit(frame, "y", text=["review"])
    assert "score" in kinds(model) and error(model, "valid", "auc") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("role", [None, "group", "time", "fold_column"])
def test_a_score_has_seen_neither_its_row_nor_those_that_belong_with_it(role, monkeypatch):
    monkeypatch.setattr(scores, "MOST_STEPS", 1)
    monkeypatch.setattr(scores, "CLIPPED_SHARE", 0)
    frame = reviews().assign(part=np.arange(600) // (150 if role == "fold_column" else 20))
    frame.loc[500, "review"] = frame.review[300]
    data = encoded(frame, "y", **{role: "part"} if role else {})
    related = {None: [300, 500], "time": range(300, 600)}.get(role, [*range(300, 320), 500])
    y = data.y.copy()
    y[related] += 5
    before, after = (
        fit_text(rows, 0, "scores", 0).out_of_fold[0] * rows.y.std() for rows in (data, replace(data, y=y))
    )
    assert after[300] == pytest.approx(before[300], rel=1e-5) and not np.allclose(before, after, equal_nan=True)


def test_a_row_alone_is_scored_as_in_a_file_by_a_model_that_holds_no_row(model, tmp_path):
    odd = ["", None, "?!", "unheard of", "很好", "word " * 200_000]
    new = pd.DataFrame({"review": [*reviews(4, seed=2).review, *odd], "size": 0.5})
    new.to_csv(tmp_path / "new.csv", index=False)
    model.save(tmp_path / "model.tree")
    together = treecli.predict(tmp_path / "model.tree", tmp_path / "new.csv").prediction
    assert together.tolist() == [model.predict(new[row : row + 1]).prediction.item() for row in range(len(new))]
    assert np.isfinite(together).all() and model.predict(new[:0]).empty
    features = model.predictor.stage.transformers[0]
    assert not {term.strip() for term in features.vocabulary.named} & set(made_up_words(600, 9))


def test_a_large_vocabulary_is_cut_to_about_a_megabyte():
    features, _ = fit_text(encoded(reviews(8000, words=made_up_words(9000)), "y", text=["review"]), 0, "scores", 0)
    arrays = features.vocabulary.keys, features.vocabulary.weights, features.components, features.coefficients
    assert 800_000 < sum(array.nbytes for array in arrays) < 1 << 20


def test_threads_change_nothing(monkeypatch):
    for module in matrix, transformer, vocabulary:
        monkeypatch.setattr(module, "BLOCK_STRINGS", 64)
    one, other = (
        quick_fit("gbm", reviews(), threads=count).predict(reviews(seed=1), threads=count) for count in (1, 3)
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_text_without_spaces():
    frame, new = (reviews(seed=seed, words=map(chr, range(0x4E00, 0x4E3C)), joint="") for seed in (0, 1))
    assert rmse(quick_fit("linear", frame), new) < 0.5 * new.y.std()


def test_spelling_predicts_unseen_levels_and_is_ignored_if_it_cannot():
    model, ranks = treecli.fit(titles(), "y"), made_up_words(4, 1)
    assert {"title", f'has(title, "{ranks[0]}")'} <= set(names(model))
    predicted = model.predict(pd.DataFrame({"title": [f"{rank} cook" for rank in ranks]})).prediction
    np.testing.assert_allclose(predicted, range(4), atol=0.5)
    assert not isinstance(quick_fit("gbm", titles(tells=False)).predictor, Pipeline)
    assert isinstance(quick_fit("gbm", titles(tells=False), text=["title"]).predictor, Pipeline)


def test_levels_are_scored_as_they_were_learned():
    data = encoded(titles(), "y")
    features, out_of_fold = fit_text(data, 0, "scores", 0)
    np.testing.assert_array_equal(features.transform([data.x[0]], None)[-1:], out_of_fold)


def test_a_serial_number_among_words_does_not_give_away_the_order():
    frame = reviews(words=made_up_words(500)).assign(y=np.arange(600) // 100 + 0.5)
    model = treecli.fit(frame.assign(review=[f"case {row}: {text}" for row, text in enumerate(frame.review)]), "y")
    assert error(model, "valid") > 0.95 * frame.y.std()


def test_numbers_named_as_text_are_read_by_their_digits():
    codes = np.random.default_rng(0).permutation(np.arange(1000, 2000))
    frame = pd.DataFrame({"code": codes, "y": codes // 100 % 2 + 0.5})
    assert rmse(treecli.fit(frame[:800], "y", text=["code"], task="regression"), frame[800:]) < 0.1


@pytest.mark.parametrize("strings", [[""] * 6, ["..."] * 6, list("abcdef"), ["a b", *[""] * 5]])
def test_columns_with_next_to_nothing(strings):
    frame = pd.DataFrame({"s": strings, "y": np.arange(6) * 1.5})
    for family in "linear", "gbm":
        model = quick_fit(family, frame, text=["s"])
        model.check()
        assert np.isfinite(model.predict(pd.DataFrame({"s": ["new", ""]})).prediction).all()


def test_constraints_refuse_free_text_and_keep_a_category_whole():
    with pytest.raises(UserError, match="'review' is free text"):
        quick_fit("gbm", reviews(), monotone={"review": 1})
    assert names(quick_fit("gbm", titles(), interactions=[["title"]])) == ["title"]


def test_edited_features_are_refused(model):
    features, column = model.predictor.stage.transformers[0], model.schema.columns[:1]
    words = features.vocabulary
    for edit in (
        {"levels": ("a",)},
        {"components": features.components[0]},
        {"components": features.components * np.nan},
        {"components": np.zeros((0, 10**9), np.float32)},
        {"coefficients": np.tile(features.coefficients, (2, 1))},
        {"classes": ("a", "b")},
        {"level_scores": np.zeros((3, 1), np.float32)},
        {"vocabulary": replace(words, weights=words.weights[1:])},
        {"vocabulary": replace(words, weights=words.weights * 0)},
        {"vocabulary": replace(words, keys=words.keys[::-1])},
    ):
        with pytest.raises(ValueError, match="inconsistent"):
            replace(features, **edit).check(column)
