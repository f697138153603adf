from hypothesis import strategies as st

texts = st.text(st.characters(codec="utf-8"), max_size=12)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
json_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=6
)


@st.composite
def damaged(draw, value):
    """`value` with one part, at any depth, replaced or removed."""
    if not value or not isinstance(value, dict | list) or draw(st.integers(0, 7)) == 0:
        return draw(json_values)
    copy = value.copy()
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if draw(st.integers(0, 7)) == 0:
        del copy[key]
    else:
        copy[key] = draw(damaged(copy[key]))
    return copy
