"""Long names on an axis."""

from treecli.output.plots.canvas import labels


def test_long_names_keep_the_word_that_tells_them_apart():
    states = ["Michigan", "Minnesota", "North_Dakota", "Ohio"]
    short = labels([f"Do_you_consider_{state}_state_as_part_of_the_Midwest" for state in states] + ["Age"], 36)
    assert all(state in name and len(name) <= 36 for state, name in zip([*states, "Age"], short, strict=True))


def test_long_names_that_differ_at_the_end_keep_it():
    assert [name[-4:] for name in labels(["q" * 60 + "_one", "q" * 60 + "_two"])] == ["_one", "_two"]
