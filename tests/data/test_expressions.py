import numpy as np
import pytest

from treecli import UserError
from treecli.data.expressions import parse_derivation

A, B = np.array([3.0, 0.5, 7.0]), np.array([2.0, 4.0, 0.25])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1", A - B - 1),
        ("a / b / 3 * a", A / B / 3 * A),
        ("a + b * (a - .5e1)", A + B * (A - 5)),
        ("-a * -b - -1e-2", A * B + 0.01),
        ("a − b × 2 ÷ +a", A - B * 2 / A),
        ("LOG(sqrt (abs(a - b))) + log(2)", np.log(np.sqrt(np.abs(A - B))) + np.log(2)),
        ('`a` * "b"', A * B),
    ],
)
def test_an_expression_is_what_python_makes_of_it(text, expected):
    np.testing.assert_array_equal(parse_derivation(f"x = {text}").values({"a": A, "b": B}), expected)


@pytest.mark.parametrize("text", ["1 / (1 / a)", "log(a)", "sqrt(a - 1)", "(a + 9) * 1e308", "b", "a + 1 / 0"])
def test_what_is_not_finite_at_any_step_is_missing(text):
    assert np.isnan(parse_derivation(f"x={text}").values({"a": np.zeros(1), "b": np.full(1, np.inf)})).all()


def test_names_may_hold_anything():
    found = parse_derivation('`a=``b` = Lot Area / 1st_floor + "say ""x""" - `1` * größe.m2 + log + मूल्य')
    assert found.name == "a=`b"
    assert found.reads == ["Lot Area", "1st_floor", 'say "x"', "1", "größe.m2", "log", "मूल्य"]
    odd = {name: f"`{name}) - (" for name in found.reads}
    assert parse_derivation(found.renamed(odd).text).reads == list(odd.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + b", "takes NAME=EXPRESSION"),
        ("=a", "takes NAME=EXPRESSION"),
        ("x=", "a column or a number is missing at the end"),
        ("x=(a + b", r"'\)' is missing at the end"),
        ("x=a + b)", r"should stand at character 8, not '\)'"),
        ("x=a * / b", "a column or a number should stand at character 7"),
        ("x=a ** 2", "no powers"),
        ("x=a^2", "character 4 is out of place. There are no powers"),
        ("x=a*1,5", "Decimals take a point"),
        ("x=`a + b", "never closed"),
        ("x=exp(a)", "'exp' at character 3 is none of the functions"),
        ("x=__import__('os')", "none of the functions"),
        ("x=1/2", "reads no column"),
        ("x=a*1e999", "too large"),
        pytest.param("x=" + "(" * 9999 + "a" + ")" * 9999, "nested over 20 deep", id="nested"),
        pytest.param("x=" + "-" * 9999 + "a", "nested over 20 deep", id="negated"),
        pytest.param("x=a" + "+a" * 99_999, "over 100 operations", id="long"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(UserError, match=message) as caught:
        parse_derivation(text)
    assert len(str(caught.value)) < 300
