"""Compares an answer with an expected one."""

import pytest


def assert_matches(actual, expected, within, place):
    """Keys beyond the expected ones are allowed, and `{"first": [...]}` is the start of a list."""
    if isinstance(expected, dict) and list(expected) == ["first"]:
        assert_matches(actual[: len(expected["first"])], expected["first"], within, place)
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_matches(actual[key], value, within, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, within, f"{place}[{index}]")
    elif isinstance(expected, int | float):
        assert actual == pytest.approx(expected, rel=0, abs=within * (1 + abs(expected))), place
    else:
        assert actual == expected, place
