import pickle

import numpy as np
import pandas as pd
import pytest

from tests.io.tables import refusal, train
from tests.text_tables import made_up_words, reviews, titles
from treecli.config.resolve import resolve_reading
from treecli.data.copies import find_originals
from treecli.data.texts import text_keys
from treecli.io.load import load_labelled
from treecli.runtime.errors import UserError

ROWS = 600
RANDOM = np.random.default_rng(0)
SERIALS = [f"row_{row:05}" for row in range(ROWS)]
KEYS = made_up_words(ROWS, letters="0123456789abcdef", size=32)
PHONES = [f"{RANDOM.integers(1000, 9999)}-{word}" for word in made_up_words(ROWS, letters="ABCDEFGHIJ", size=5)]
POSTCODES = [f"N{code}" for code in RANDOM.choice(RANDOM.choice(np.arange(10_000, 40_000), 1500), ROWS)]
TOWNS = [f"N{code:.0f}" for code in 10_000 + np.cumsum(RANDOM.lognormal(2.5, 2, ROWS))[RANDOM.permutation(ROWS)]]
NAMES = [f"{first} {last}" for first, last in zip(made_up_words(ROWS, 1), made_up_words(ROWS, 2), strict=True)]


def repeating(strings, share):
    return [strings[row - 1] if row % round(1 / share) == 1 else each for row, each in enumerate(strings)]


def read(strings, **settings):
    random = np.random.default_rng(1)
    return train(
        pd.DataFrame({"s": strings, "x": random.random(len(strings)), "y": random.random(len(strings))}), **settings
    )


def outcome(strings, **settings):
    column = read(strings, **settings).schema.columns[0]
    return "left out" if column.name != "s" else (column.kind, column.has_words)


def strings_of(data, column=0):
    keys = text_keys(data.x[column])
    return data.texts.find(keys[keys > 0]).to_pylist()


IDENTIFIERS = {
    "serials": SERIALS,
    "repeated serials": repeating(SERIALS, 0.2),
    "shuffled repeated serials": RANDOM.permutation(repeating(SERIALS, 0.2)),
    "sparse sorted serials": repeating([f"r{7 * row**2}" for row in range(ROWS)], 0.2),
    "sorted hexadecimal": repeating([f"5f{row * 3:06x}" for row in range(ROWS)], 0.2),
    "a sample of serials": repeating([f"r{row}" for row in RANDOM.permutation(6000)[:ROWS]], 0.03),
    "keys": KEYS,
    "repeated keys": repeating(KEYS, 0.2),
    "repeated accounts": repeating(PHONES, 0.1),
    "repeated letters": repeating(made_up_words(ROWS), 0.1),
    "one form": [f"Customer no. {row}" for row in range(ROWS)],
    "a few names": NAMES[:30],
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifiers_are_left_out(name):
    assert outcome(IDENTIFIERS[name]) == "left out"


def test_what_has_words():
    chinese = reviews(words=map(chr, range(0x4E00, 0x4E3C)), joint="").review
    for strings in NAMES, POSTCODES, TOWNS, reviews().review, chinese, NAMES[:500] + ["No comment"] * 100:
        assert outcome(strings) == ("text", True)
    assert outcome([" ".join(NAMES[row % 40 :][:10]) for row in range(ROWS)]) == ("text", True)  # long
    assert outcome(titles().title) == ("category", True)
    for strings in NAMES[:40] * 15, np.repeat(SERIALS[:200], 3):
        assert outcome(strings) == ("category", False)


def test_options_overrule_what_is_detected():
    assert outcome(SERIALS, text=["s"]) == outcome(np.arange(ROWS), text=["s"]) == ("text", True)
    assert outcome(np.arange(ROWS) % 7, text=["s"]) == ("category", True)
    assert outcome(NAMES, categorical=["s"]) == outcome(SERIALS, features=["s"]) == ("category", False)
    assert "both --text and --categorical" in refusal(read, NAMES, text=["s"], categorical=["s"])
    assert "is the target" in refusal(read, NAMES, text=["y"])
    assert "no column 'z'" in refusal(read, NAMES, text=["z"])


def test_text_is_alike_from_every_source_and_follows_its_rows(tmp_path, notes):
    frame = reviews()
    frame.loc[:9, "review"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    data = train(frame)
    assert "1 number, 1 text; 1 with missing values" in notes.text and data.schema.columns[0].missing == 10
    for source in frame, tmp_path / "t.csv", tmp_path / "t.parquet":
        for other in train(source), load_labelled(source, data.schema, resolve_reading({})):
            assert strings_of(other) == list(frame.review[10:]) and other.fingerprint() == data.fingerprint()
    assert strings_of(pickle.loads(pickle.dumps(data.take(np.array([30, 20]))))) == list(frame.review[[30, 20]])
    with pytest.raises(UserError, match="free text"):
        data.schema.columns[0].parse("good")


def test_rows_that_differ_only_in_text_are_not_copies():
    frame = reviews().assign(size=lambda table: np.repeat(table["size"][:300], 2).to_numpy())
    frame["y"] = frame["size"] * 2
    assert find_originals(train(frame)) is None
    assert find_originals(train(frame.drop(columns="review"))) is not None


def test_only_real_blanks_are_warned_of(notes):
    schema, new = train(reviews()).schema, reviews(5, seed=1)
    load_labelled(new, schema, resolve_reading({}))
    assert "missing" not in notes.text
    load_labelled(new.assign(review=["", "a", "b", None, "c"]), schema, resolve_reading({}))
    assert "training had none missing. Rows, by column: 'review' 2." in notes.text


def test_an_unseen_level_keeps_its_text(notes):
    frame = titles()
    new = pd.DataFrame({"title": [frame.title[0], "head cook", ""], "y": 1.5})
    rows = load_labelled(new, train(frame).schema, resolve_reading({}))
    assert np.isnan(rows.x[0]).tolist() == [False, True, True] and strings_of(rows) == ["head cook"]
    assert "except by any features of their words. Rows, by column: 'title' 1" in notes.text
