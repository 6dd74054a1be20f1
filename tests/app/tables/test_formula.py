import pytest

from app.tables.formula import formula_response, formula_terms
from app.tables.spec import SurvivalResponse
from tests.app.tables.helpers import refusal


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("a + b*c", "a b c b:c"),
        (". - b", "a c"),
        ("1 + a + a", "a"),
        ("a:b + b:a", "a:b"),
        ("a*b*c - a:b:c", "a b a:b c a:c b:c"),
        ("(a + b):c", "a:c b:c"),
        (".^2", "a b c a:b a:c b:c"),
        ("a*(b + c) - a", "b c a:b a:c"),
        ("`a+b` + ph.ecog + größe", "a+b ph.ecog größe"),
    ],
)
def test_terms_follow_the_rules_of_r(right, terms):
    found = formula_terms(f"y ~ {right}", ["a", "b", "c"]).terms
    assert [":".join(term) for term in found] == terms.split()


@pytest.mark.parametrize(
    ("left", "response"),
    [
        ("y", "y"),
        ("`my y`", "my y"),
        ("cbind(a, b)", ["a", "b"]),
        ("a + b", ["a", "b"]),
        ("Surv(t, e)", SurvivalResponse(time="t", event="e")),
    ],
)
def test_responses(left, response):
    assert formula_response(f"{left} ~ x") == response


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y", "one `~`"),
        ("~ a", "left side"),
        ("log(y) ~ a", "left side"),
        ("y ~ log(a)", "not `log(...)`"),
        ("y ~ __import__('os')", "names and operators only"),
        ("y ~ a b", "'b' is out of place"),
        ("y ~ a +", "ends"),
        ("y ~ (a", "`)` is missing"),
        ("y ~ a - 1", "`intercept`"),
        ("y ~ 0 + a", "`intercept`"),
        ("y ~ a^2", "square"),
        ("y ~ a | b", "'|' is out of place"),
        ("y ~ " + "(" * 500, "nest"),
        ("y ~ .^2", "too many terms"),
    ],
)
def test_anything_else_is_refused(formula, words):
    columns = [f"x{j}" for j in range(2000)]
    problem = refusal(lambda: (formula_response(formula), formula_terms(formula, columns)))
    assert words in problem.detail
    assert problem.place == {"field": "formula"}
