import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigatino import InvalidInputError, Options
from rigatino.schemas.options import FIELD_LIMITS

EDGES = st.integers(-5000, 5000)
COORDINATES = st.floats(-5000, 5000)


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "boxes": st.lists(st.tuples(EDGES, EDGES, EDGES, EDGES)),
            "polygons": st.lists(st.lists(st.tuples(COORDINATES, COORDINATES), min_size=3)),
            "select_points": st.lists(st.tuples(COORDINATES, COORDINATES)),
            "select_box": st.tuples(*[COORDINATES] * 4),
            "extend": st.tuples(*[st.integers(0, 99)] * 4),
            "bands": st.lists(st.integers(0, 63), min_size=1, max_size=9),
            "detect": st.lists(st.sampled_from(["defects", "text"]), unique=True),
            "grow_mask": st.integers(0, 1000) | st.just("auto"),
            "invert_mask": st.none() | st.booleans(),
        },
    )
)
def test_form_encoding_round_trips(fields):
    options = Options.parse(fields)
    assert Options.parse(options.to_form()) == options


@pytest.mark.parametrize("boxes", [" 1, 2, -3, -4; ", (1, 2, -3, -4), [[1, 2, -3, -4]], np.array([[1, 2, -3, -4]])])
def test_rows_accept_text_sequences_and_arrays(boxes):
    assert Options.parse({"boxes": boxes}).boxes == ((1, 2, -3, -4),)


@pytest.mark.parametrize("name", Options.model_fields)
def test_long_field_is_rejected_by_its_length(name):
    limit = FIELD_LIMITS[name].max_characters if name in FIELD_LIMITS else 256
    with pytest.raises(InvalidInputError, match=f"{name} has 1,000,000 characters, and the limit is {limit:,}"):
        Options.parse({name: "x;" * 500_000})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"polygons": "1,2,3,4"}, "polygons.*at least 3 x,y pairs"),
        ({"polygons": "1,2,3,4,5,6,7"}, "polygons.*7 numbers"),
        ({"polygons": "1,2,3,4,5,nan"}, "polygons"),
        ({"polygons": "1,2," * 20_000 + "1,2"}, "20,001 vertices"),
        ({"boxes": "1,2,3"}, "boxes.*too few"),
        ({"boxes": "1,2,3,1e30"}, "boxes"),
        ({"revert": "1,2,3,4;" * 1001}, "revert has 1,001 entries"),
        ({"redo": [(1, 2, 3, 4, 5)] * 65}, "redo has 65 entries"),
        ({"extend": "1,2,3,-4"}, "extend"),
        ({"exclude_points": "1,2"}, "requires select_points or select_box"),
        ({"grow_mask": "some"}, "grow_mask 'some'.*'auto'"),
        ({"detect": "faces"}, "detect 'faces'"),
    ],
)
def test_invalid_field_is_named(fields, message):
    with pytest.raises(InvalidInputError, match=message):
        Options.parse(fields)
