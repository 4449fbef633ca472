"""The target, and the other parts that columns play."""

import re

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.io.tables import assert_same, refusal, train
from treecli.config.schema import Reading
from treecli.io.load import load_labelled


def labelled(labels):
    return "x,y\n" + "".join(f"{row % 4},{label}\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["yes", "no"], ("no", "yes")),
        (["TRUE", "FALSE"], ("FALSE", "TRUE")),
        (["1.0", "0.0"], ("0.0", "1.0")),
        (["1", "-1", "NA"], ("-1", "1")),
        (["churn", "no churn"], ("no churn", "churn")),
        (["10", "09", "02"], ("02", "09", "10")),
        (["None", "Mild", "Severe"], ("Mild", "None", "Severe")),
        (["0.5", "1.5", "2.5"], ()),
        (list(range(11)), ()),
    ],
)
def test_classes_are_as_written_whatever_the_row_order(labels, classes, saved):
    for ordered in (labels, labels[::-1]):
        data = train(saved(labelled(ordered * 3)))
        assert data.schema.target.classes == classes
        if classes:
            assert [classes[int(code)] for code in data.y] == [label for label in ordered * 3 if label != "NA"]


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ([1, 2, 5], {}, "--task classification or --task regression"),
        (["a", "a"], {}, "only one class"),
        ([1, 1], {"task": "classification"}, "only one class"),
        (["a", "b", "NA"], {}, "line 4.*--missing 'NA'.*--categorical 'y'"),
        (["Yes", "Yes", "no", "yes"], {}, "line 5.*'yes' and 'Yes'.*--label-case"),
        ([*range(20), "oops"], {}, "line 22.*'oops'"),
        (["a", "b"], {"task": "regression"}, "regression needs a number"),
        (["a", "b"], {"positive": "c"}, "no class"),
        (["a", "b", "c"], {"positive": "c"}, "two classes"),
        ([1.5, 0, 2.5], {"transform": "log"}, "line 3.*above 0"),
        (["a", "b"], {"transform": "log", "task": "classification"}, "is for amounts"),
        ([1.5, "inf", 2.5], {}, "line 3.*infinite"),
        (["", ""], {}, "No row"),
        (["a", "b"], {"features": "x,y"}, "is the target"),
        (["a", "b"], {"drop": "xx"}, "no column 'xx'.*--drop.*Did you mean 'x'"),
    ],
)
def test_a_doubtful_target_is_refused(labels, settings, message, saved):
    assert re.search(message, refusal(train, saved(labelled(labels)), **settings))


@pytest.mark.parametrize(
    ("labels", "settings", "classes"),
    [
        (["a", "b", "NA"], {"missing": "NA"}, ("a", "b")),
        (["a", "b", "NA"], {"categorical": "y"}, ("a", "b", "NA")),
        (["Yes", "Yes", "no", "yes"], {"label_case": "merge"}, ("no", "Yes")),
        (["a", "A"], {"label_case": "keep"}, ("A", "a")),
        (["good", "bad"], {"positive": "BAD"}, ("good", "bad")),
    ],
)
def test_an_option_settles_the_classes(labels, settings, classes, saved):
    data = train(saved(labelled(labels)), **settings)
    assert data.schema.target.classes == classes and classes[int(data.y[0])] == labels[0]


def test_a_rare_class_is_kept_with_a_note(saved, notes):
    assert train(saved(labelled([1, 2] * 9 + [5])), task="classification").schema.target.classes == ("1", "2", "5")
    assert "'5' (1 row)" in notes.text


@pytest.mark.parametrize("labels", [[1, 0], [True, False], ["1", "0"], [1.5, 0.5], ["b", "a"]])
def test_predicted_labels_equal_a_frames_own(labels):
    frame = pd.DataFrame({"x": [0, 1] * 20, "y": labels * 20})
    assert treecli.fit(frame, "y", model="linear").predict(frame)["prediction"].tolist() == labels * 20


def test_a_blank_target_drops_its_row(saved, notes):
    data = train(saved(labelled([100.5, "", 101.5, "NA", 99.5])), transform="log")
    assert data.row.tolist() == [0, 2, 4] and data.y.tolist() == np.log([100.5, 101.5, 99.5]).tolist()
    assert "Left out 2 rows" in notes.text


def test_rows_of_no_weight_are_as_if_deleted(saved):
    rows = "x,kind,w,y\n" + "".join(f"{row},{'ab'[row % 2]},{row + 1},{row % 2}\n" for row in range(12))
    assert_same(train(saved(rows + "oops,c,0,7\n1e30,,0.0,what\n"), weight="w"), train(saved(rows), weight="w"))
    assert re.search("line 14.*negative", refusal(train, saved(rows + "1,a,-1,1\n"), weight="w"))
    assert re.search("line 14.*weight is missing", refusal(train, saved(rows + "1,a,,1\n"), weight="w"))


def test_columns_with_a_role_other_than_time_are_features_only_if_listed(saved):
    path = saved("x,g,t,f,o,y\n1,007,2024-01-02,b,0.5,1.5\n2,7,2024-01-03,a,1,2.5\n3,007,2024-01-01,b,2,0.5\n")
    roles = {"group": "G", "time": "t", "fold_column": "f"}
    data = train(path, drop="o", **roles)
    assert data.schema.names == ["x", "t"] and data.schema.timeline == "t"
    assert (data.group.tolist(), data.time.tolist(), data.fold.tolist()) == (
        [0, 1, 0],
        [19724, 19725, 19723],
        [1, 0, 1],
    )
    listed = train(path, features="t,x,g", **roles).schema
    assert listed.names == ["t", "x", "g"] and listed.timeline is None
    assert train(path, offset="o").offset.tolist() == [0.5, 1, 2]
    assert "it is the group column" in refusal(data.schema.find, "g")
    assert "--time needs" in refusal(train, path, time="f")


def test_labelled_rows_use_the_models_classes(saved):
    schema = train(saved(labelled(["no", "yes"]))).schema
    assert load_labelled(saved(labelled(["YES", "NA", "yes"])), schema, Reading()).y.tolist() == [1, 1]
    assert re.search("line 2.*no class 'maybe'", refusal(load_labelled, saved(labelled(["maybe"])), schema, Reading()))


def test_fit_says_how_it_read_the_table(saved, notes):
    train(saved("Title\nday;size;y\n13.01.2024;1,5;no\n14.01.2024;;yes\n"))
    assert "semicolons between cells, the header on line 2, decimal commas, dates with the day first" in notes.text
    assert "with 'yes' as positive. Features: 1 number, 1 date; 1 with missing values" in notes.text


@pytest.mark.parametrize("setting", [{"class_weight": "balanced"}, {"loss": "softmax"}, {"positive": "1"}])
@pytest.mark.parametrize("spelling", ["{}.5", "{}", "${}"])
def test_a_setting_for_classes_does_not_make_classes_of_amounts(setting, spelling, saved):
    path = saved(labelled(map(spelling.format, range(60))))
    assert "60 different numbers" in refusal(train, path, **setting)


def test_a_setting_for_classes_settles_a_doubt(saved):
    assert train(saved(labelled([1, 2, 3] * 5)), class_weight="balanced").schema.class_count == 3
    assert train(saved(labelled(range(60))), class_weight="balanced", task="classification").schema.class_count == 60
