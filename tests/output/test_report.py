import base64
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import mixed_table
from treecli.config.families import FAMILIES
from treecli.output.report import page as composing

LIGHT = {
    "bagging": {"trees": 30},
    "forest": {"trees": 30},
    "adaboost": {"trees": 10},
    "gbm": {"learning_rate": 0.3, "growth": "depthwise"},
    "ebm": {"bags": 2, "interactions": 0},
    "bart": {"trees": 10, "burn": 30, "draws": 30, "chains": 1, "thin": 3},
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.pieces, self.rows, self.section = set(), [], [], {}, None
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "section":
            self.section = self.rows[dict(attributes)["id"]] = []
        elif tag == "tr":
            self.section.append([])

    def handle_data(self, data):
        self.pieces.append(data)
        if self.lasttag in ("td", "th") and data.strip():
            self.section[-1].append(data)

    def score(self, name):
        """The model's, and the simple guess's."""
        return [number(cell) for cell in next(row for row in self.rows["error"] if row[0] == name)[1:3]]


def number(text):
    return float(text.replace(",", ""))


def saved(folder="run"):
    return Page(Path(folder, "report.html").read_text("utf-8"))


def fit(frame, family="cart", **settings):
    return treecli.fit(frame, "y", model=family, **LIGHT.get(family, {}), **settings)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(composing, "save_figure", lambda *_: None)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_judged_on_rows_that_it_did_not_see(family, classes, undrawn):
    frame = mixed_table(200, classes)
    model = fit(frame, family)
    report = treecli.report(model, frame, top=1)
    page, name = Page(report.html), "brier" if classes else "rmse"
    assert report.verdict.startswith("The model predicts y better than a simple guess")
    assert "relies most on size" in page.text
    fairest = model.assessments[0]
    if fairest.part == "train":
        folds = treecli.cv(frame, "y", model=family, **LIGHT.get(family, {})).predictions
        misses = (folds["actual"] == "b") - folds["p_b"] if classes else folds["actual"] - folds["prediction"]
        expected = (misses**2).mean() ** (1 if classes else 0.5)
    else:
        expected = fairest.metrics[name]
    assert page.score(name)[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("family", ["forest", "gbm", "linear"])
def test_noise_is_not_called_a_success(family, undrawn):
    frame = mixed_table(200).assign(y=np.random.default_rng(1).normal(size=200))
    verdict = treecli.report(fit(frame, family), frame, top=0).verdict
    assert not verdict.startswith("The model predicts y better") and "relies" not in verdict


def test_a_tree_is_not_said_to_rely_on_a_surrogate(undrawn):
    x = np.arange(200.0)
    frame = pd.DataFrame({"x": x, "echo": x + np.random.default_rng(0).normal(0, 5, 200), "y": (x > 99) + 0.5})
    model = fit(frame, task="regression", features=["x", "echo"])
    assert treecli.importance(model)["importance"].min() > 0
    assert "It relies most on x." in treecli.report(model, frame).verdict
    assert [effect.names for effect in treecli.effects(model, frame)] == [["x"]]


def test_worse_is_said_only_of_a_model_that_misleads(undrawn):
    model, new = fit(mixed_table()), mixed_table(seed=1)
    assert treecli.report(model, new.assign(y=-new["y"]), top=0).verdict.startswith("The model predicts y worse")
    assert treecli.report(model, new.assign(y=1.0), top=0).verdict.startswith("These rows do not show")
    assert treecli.report(fit(new, cp=0.99), new).verdict.startswith("These rows do not show")


def test_groups_stay_together_when_refitting(undrawn):
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(50), 6)
    frame = pd.DataFrame({"g": group, "x": group + random.normal(0, 0.01, 300), "y": random.normal(size=50)[group]})
    model = treecli.fit(frame, "y", model="gbm", trees=30, learning_rate=0.5, min_leaf=1, group="g")
    assert model.assessments[0].metrics["r2"] > 0.8
    assert Page(treecli.report(model, frame, top=0).html).score("r2")[0] < 0.1


def test_new_rows_are_scored_in_the_targets_units(cli, undrawn):
    train, test = (frame.assign(y=1000 * np.exp(frame["y"] / 4)) for frame in (mixed_table(), mixed_table(seed=1)))
    train.to_csv("train.csv", index=False)
    pd.concat([train.head(100), test]).to_csv("mixed.csv", index=False)
    cli("fit", "train.csv", "-t", "y", "-m", "cart", "--transform", "log", "-o", "run")
    assert cli("report", "run", "mixed.csv", "--worst", 3).out == "run/report.html\n"
    page, misses = saved(), (test["y"] - treecli.load("run").predict(test)["prediction"]).abs()
    assert page.score("mae") == pytest.approx([misses.mean(), (test["y"] - test["y"].median()).abs().mean()], rel=1e-3)
    assert page.score("rmse")[1] == pytest.approx(test["y"].std(ddof=0), rel=1e-3)
    assert [number(row[0]) for row in page.rows["worst"][1:]] == list(misses.nlargest(3).index + 101)
    assert "400 rows of mixed.csv that the model was not fitted to" in page.text
    assert str(Path.cwd()) not in page.text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--holdout", 0.25], "100 rows of train.csv that were set aside"),
        (["--valid", "valid.csv"], "90 rows of valid.csv, the validation file"),
        (["--calibrate"], "cross-validation on 400 rows of train.csv"),
    ],
)
def test_the_runs_own_held_out_rows_are_used(cli, flags, words, undrawn):
    mixed_table().to_csv("train.csv", index=False)
    mixed_table(90, seed=1).to_csv("valid.csv", index=False)
    printed = cli("fit", "train.csv", "-t", "y", "-m", "cart", "-o", "run", *flags).table
    cli("report", "run", "--top", 0, "--worst", 0)
    assert words in saved().text and not {"worst", "effects"} & saved().rows.keys()
    assert saved().score("rmse")[0] == pytest.approx(printed["value"][0], rel=1e-3)


def test_costs_and_the_confusion_counts_follow_the_cutoff(undrawn):
    model, test = fit(mixed_table(classes=2), "forest", costs={"b": 5}), mixed_table(classes=2, seed=1)
    page, counts = (
        Page(treecli.report(model, test, top=0).html),
        pd.crosstab(test["y"], model.predict(test)["prediction"]),
    )
    assert [[number(cell) for cell in row[1:3]] for row in page.rows["error"][-2:]] == counts.to_numpy().tolist()
    assert page.score("cost") == pytest.approx([(counts["b"]["a"] + 5 * counts["a"]["b"]) / 400, 0.5], rel=1e-3)


def test_the_guess_knows_the_exposure(undrawn):
    random = np.random.default_rng(0)
    exposure = random.uniform(1, 50, 300)
    frame = pd.DataFrame({"x": random.random(300), "log_exposure": np.log(exposure), "y": random.poisson(exposure)})
    model = treecli.fit(frame, "y", loss="poisson", offset="log_exposure", trees=5)
    assert not treecli.report(model, frame, top=0).verdict.startswith("The model predicts y better")


def test_many_classes_get_a_list_of_mistakes(undrawn):
    frame = mixed_table()
    frame["y"] = "class " + pd.qcut(frame["y"], 14, labels=False).astype(str)
    assert "Its commonest mistakes" in treecli.report(fit(frame, "forest"), frame, top=0).html


def test_selection_and_tuning_show_and_the_error_is_of_rows_kept_from_tuning(cli, undrawn):
    mixed_table().rename(columns={"size": "=1+1"}).to_csv("train.csv", index=False)
    cli("tune", "train.csv", "-t", "y", "-m", "forest", "-s", "trees=30", "--space", "min_leaf=2,9,40", "-o", "run")
    cli("importance", "run", "--select", "random")
    cli("report", "run", "--top", 0)
    page, model = saved(), treecli.load("run")
    assert page.score("rmse")[0] == pytest.approx(model.assessments[0].metrics["rmse"], rel=1e-3)
    assert "80 rows of train.csv that tuning never saw" in page.text
    assert f"The model uses min_leaf {model.config.model.min_leaf}." in page.text
    assert page.rows["selection"][1][0] == "=1+1" and len(page.rows["tuning"]) > 1
    Path("run/selection.json").write_text("edited\n")
    assert "is not used" in cli("report", "run", "--top", 0).err and "selection" not in saved().rows


def test_the_page_stands_alone_and_users_text_stays_text():
    names = {"size": "<b>$a$</b>", "count": '{{ 7*7 }} o\'neil" x="', "colour": "\u202e</style><i>", "y": "</title><u>"}
    frame = mixed_table(classes=2).replace({"a": "<script>1</script>", "red": "<img src=x>"}).rename(columns=names)
    report = treecli.report(treecli.fit(frame, names["y"], model="cart"), frame, top=3)
    page = Page(report.html)
    assert not page.tags & {"script", "i", "u", "link"} and "\u202e" not in report.html
    assert all(text in page.text for text in (names["size"], names["count"], names["y"], "<script>1</script>"))
    assert "x" not in dict(page.attributes) and not re.search(r"url\(|@import", report.html)
    assert all(value.startswith("#") for name, value in page.attributes if name == "href")
    images = [value.removeprefix("data:image/png;base64,") for name, value in page.attributes if name == "src"]
    assert len(images) >= 7 and all(base64.b64decode(image).startswith(b"\x89PNG") for image in images)
    assert Page(report._repr_html_()).tags == {"iframe"}


def test_under_time_only_later_rows_are_judged():
    frame = mixed_table().assign(when=np.arange(400))
    model = fit(frame, "forest", time="when")
    predictions = treecli.Run(model).evaluation_rows(frame).predictions()
    assert predictions.data.time.min() == 200
    assert model.task.score(*predictions.arrays) == pytest.approx(model.assessments[0].metrics)


def test_mistakes_are_refused(cli):
    fit(mixed_table()).save("model.treecli")
    assert "Give DATA" in cli("report", "model.treecli", status=2).err
    assert "--top must be" in cli("report", "model.treecli", "--top", -1, status=2).err
    Path("report.html").write_text("mine")
    assert "report.html is in the way" in cli("report", "model.treecli", "-o", ".", status=2).err
    assert Path("report.html").read_text() == "mine"
