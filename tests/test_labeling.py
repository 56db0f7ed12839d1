from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop.errors import SpanloopError
from spanloop.formats.labeling import parse_config, write_config
from spanloop.service.prelabels import find_shown
from spanloop.service.tables import Prelabel
from spanloop.studio.records import StudioAnnotation, StudioPrediction
from spanloop.text.spans import Span

LABELING = parse_config(
    '<View><Labels name="ents" toName="body"><Label value="Company" alias="ORG"/></Labels>'
    '<Text name="body" value="$doc.body"/></View>'
)


@pytest.mark.parametrize("data", [{"doc": {"body": "Oslo"}}, {"doc.body": "Oslo"}, {"$undefined$": "Oslo"}])
def test_where_the_text_is(data):
    assert LABELING.text_of(data) == "Oslo"


def test_a_missing_text_names_its_key():
    with pytest.raises(SpanloopError, match=r"doc\.body"):
        LABELING.text_of({"doc": "Oslo"})


def test_results_are_read_by_offset_under_either_spelling():
    def region(start, end, label, from_name="ents"):
        return {"from_name": from_name, "value": {"start": start, "end": end, "labels": [label], "text": "wrong"}}

    result = [region(0, 2, "Company"), region(0, 2, "ORG"), region(3, 99, "ORG"), region(0, 1, "x", "other"), {}]
    assert LABELING.spans_of(result, "ab cd") == [Span(0, 2, "ORG"), Span(3, 5, "ORG")]


@given(st.lists(st.text("<>&\"' é北-", min_size=1), min_size=1, unique=True))
def test_label_names_stay_text(labels):
    labeling = parse_config(write_config(labels))
    spans = [Span(0, 1, label) for label in sorted(labels)]
    assert labeling.labels == tuple(labels) and labeling.spans_of(labeling.result_of(spans, "x", "id"), "x") == spans


LOG = [
    Prelabel(id=1, model_version="v1", spans=[Span(0, 1, "A")], served_at=None),
    Prelabel(id=2, model_version="v2", spans=[], served_at=100),
    Prelabel(id=3, model_version="v3", spans=[Span(0, 1, "A")], served_at=200),
    Prelabel(id=4, model_version="v4", spans=[Span(0, 1, "A")], served_at=300),
]
ROWS = [
    StudioPrediction(id=11, result=[{"id": "sl1-0"}], model_version="Spanloop"),
    StudioPrediction(id=12, result=[], model_version="v2"),
    StudioPrediction(id=13, result=[{"id": "abc"}], model_version="another model"),
]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"parent_prediction": 11}, 1),
        ({"parent_prediction": 12}, 2),
        ({"parent_prediction": 13}, None),
        ({"result": [{"id": "drawn"}, {"id": "sl3-0"}]}, 3),
        ({"draft_created_at": datetime.fromtimestamp(250, UTC)}, 3),
        ({}, 4),
        ({"created_at": datetime.fromtimestamp(50, UTC)}, None),
    ],
)
def test_which_prelabels_were_on_screen(fields, expected):
    now = datetime.fromtimestamp(400, UTC)
    usual = {"id": 1, "result": [], "completed_by": 1, "was_cancelled": False, "ground_truth": False}
    shown = find_shown(StudioAnnotation(**usual | {"created_at": now, "updated_at": now} | fields), ROWS, LOG)
    assert (shown and shown.id) == expected
