import pytest

from reasoning_memory._model.turns import json_or_text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (' \n\t\r{"a": 1}', {"a": 1}),
        ("[1]", [1]),
        ('"said"', "said"),
        ("-1.5", -1.5),
        ("0", 0),
        ("true", True),
        ("false", False),
        ("null", None),
        (" NaN", "NaN"),
        (" Infinity", "Infinity"),
        (" -Infinity", "-Infinity"),
    ],
)
def test_json_is_read_whatever_it_starts_with(text, value):
    assert json_or_text(text) == value


@pytest.mark.parametrize("text", ["", " ", "High water", "true enough", "14:05", "{broken"])
def test_other_text_stays_as_it_is(text):
    assert json_or_text(text) is text
