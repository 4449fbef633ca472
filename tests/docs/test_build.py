"""The builder notices what has gone stale, and passes over what differs between machines."""

import pytest
from PIL import Image

from docs.build import IMAGES, commands_in, run_in_shell, run_page
from docs.compare import same_output, same_picture


def run_text(text, folder):
    (page := folder / "page.md").write_text(text, encoding="utf-8")
    return run_page(page, folder)


def test_outputs_are_rewritten_and_stay_cut(tmp_path):
    page = "Text\n```console\n$ echo a \\\n  b\nold\n$ seq 9\nold\n...\n```\n```pycon\n>>> x = 2\n>>> x + 1\n```\n"
    expected = page.replace("old", "a b", 1).replace("old", "1").replace("x + 1\n", "x + 1\n3\n")
    assert run_text(page, tmp_path).text == expected


@pytest.mark.parametrize("command", ["false", "true  # fails"])
def test_an_unexpected_status_is_an_error(command, tmp_path):
    with pytest.raises(RuntimeError, match="status"):
        run_text(f"```console\n$ {command}\n```\n", tmp_path)


def test_a_picture_that_is_not_drawn_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        run_text('![A tree](images/tree.png "runs/tree.png")\n', tmp_path)


def test_commands_are_picked_from_sh_blocks():
    block = "pip install .\n# why\ntreecli fit a.csv \\\n-t y\ncat a | treecli x\n"
    assert commands_in(block) == ["treecli fit a.csv  -t y", "cat a | treecli x"]


def test_a_failure_inside_a_pipe_counts(tmp_path):
    assert run_in_shell("yes | treecli show nowhere | head", tmp_path)[0] == 2


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("rmse  21,045", "rmse 21,050", True),
        ("rmse  21,045", "rmse 22,045", False),
        ("p 0.03", "p 0.04", True),
        ("p 0.03", "p 0.05", False),
        ("4 leaves", "5 leaves", False),
        ("x1 keep ██", "x1 keep ███", True),
        ("x1 keep", "x2 keep", False),
        ("a\nb", "a", False),
        ("1. gbm 3.1   0.3 s", "1. gbm 3.1  12.0 s", True),
        ("Saved in runs/20260101-120000-gbm", "Saved in runs/20270203-010203-gbm", True),
        ("n   seconds   m\n1     0.005   2", "n    seconds   m\n1   0.011795   2", True),
        ("n   seconds   m\n1     0.005   2", "n   seconds   m\n1     0.005   3", False),
    ],
)
def test_outputs_are_compared_loosely(shown, printed, is_same):
    assert same_output(shown, printed) == is_same


def test_numbers_that_vary_leave_the_words_to_compare():
    assert same_output("r_hat 1.01", "r_hat 1.2", True) and not same_output("r_hat 1.01", "rhat 1.01", True)


def test_pictures_are_compared_loosely():
    with Image.open(IMAGES / "guide-pdp.png") as stored:
        picture = stored.convert("RGB")
    assert same_picture(picture, picture.rotate(0, translate=(2, 2), fillcolor="white"))
    assert not same_picture(picture, picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    assert not same_picture(picture, picture.resize((picture.width, picture.height * 2)))
