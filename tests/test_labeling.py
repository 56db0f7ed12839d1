import json
from datetime import UTC, datetime

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from spanloop.errors import SpanloopError
from spanloop.formats.labeling import parse_config, write_config
from spanloop.service.prelabels import find_shown
from spanloop.service.tables import Prelabel
from spanloop.studio.records import StudioAnnotation, StudioPrediction
from spanloop.text.spans import Example, Span
from spanloop.text.words import find_words


def config(*tags):
    return parse_config(f"<View>{''.join(tags)}</View>")


def labels(name, to_name, *values, tag="Labels", more=""):
    listed = "".join(f'<Label value="{value}"/>' for value in values)
    return f'<{tag} name="{name}" toName="{to_name}" {more}>{listed}</{tag}>'


LABELING = config(
    '<Labels name="ents" toName="body"><Label value="Company" alias="ORG"/></Labels>',
    '<Text name="body" value="$doc.body"/>',
)


@pytest.mark.parametrize("data", [{"doc": {"body": "Oslo"}}, {"doc.body": "Oslo"}, {"$undefined$": "Oslo"}])
def test_where_the_text_is(data):
    assert LABELING.read(data).text == "Oslo"


@pytest.mark.parametrize(
    ("tag", "data", "text"),
    [
        ('<Text name="t" value="$a[1].b"/>', {"a": [0, {"b": 7.0}]}, "7"),
        ('<Text name="t" value="Q: $q / $a $b"/>', {"q": "Why", "a": None}, "Q: Why / null undefined"),
        ('<text NAME="t" Value="$a" encoding="base64unicode"/>', {"a": "5YyX5Lqs"}, "北京"),
        pytest.param('<HyperText name="t" value="$a"/>', {"a": "<li><a name=x>y</li>" * 600}, "y\n" * 600, id="sloppy"),
        ('<Paragraphs name="t" value="$a" textKey="said"/>', {"a": [{"said": "Hi"}, {"said": "Bye"}]}, "Hi\nBye"),
        ('<HyperText name="t" value="$a"/>', {"a": "<p>A&amp;<b>B</b></p><p>C<script>x</script><br>D"}, "A&B\nC\nD\n"),
    ],
)
def test_the_text_is_what_the_editor_shows(tag, data, text):
    assert config(tag, labels("l", "t", "A")).read(data).text == text


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("Text", None, "no text under 'a'"),
        ("Text", {"b": "Oslo"}, "is an object"),
        ("Paragraphs", ["Oslo"], "list of objects"),
        ("HyperText", "<div>" * 900_000, "over 500 elements"),
        ("HyperText", "<div></i>" * 500_000, "over 500 elements"),
        ("HyperText", "<div>" * 490 + "<p>a" * 500_000, "too many elements"),
        ("Text", json.loads("[" * 520 + "1" + "]" * 520), "nested over 100"),
        ("HyperText", "<span>" * 501, "over 500 elements"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_task_that_cannot_be_read_says_why(tag, value, message):
    with pytest.raises(SpanloopError, match=message):
        config(f'<{tag} name="t" value="$a"/>', labels("l", "t", "A")).read({"a": value})


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        (['<Text name="t" value="$a"/><Choices name="c" toName="t"/>'], "it has no Labels"),
        (['<Text name="t" value="$a"/>', labels("l", "t", more='value="$options"')], "'l' lists no Label"),
        (['<Audio name="t" value="$a"/>', labels("l", "t", "A")], "'l' marks no Text"),
    ],
)
def test_a_config_with_nothing_to_tag_gives_the_reason(tags, reason):
    with pytest.raises(SpanloopError, match=f"nothing to tag: {reason}"):
        config(*tags)


def test_results_are_read_by_offset_under_either_spelling():
    def region(start, end, label, from_name="ents"):
        return {"from_name": from_name, "value": {"start": start, "end": end, "labels": [label], "text": "wrong"}}

    result = [region(0, 2, "Company"), region(0, 2, "ORG"), region(3, 99, "ORG"), region(0, 1, "x", "other"), {}]
    page = LABELING.read({"doc.body": "ab cd"})
    assert page.answer([*result, region("x", 2, "ORG")]) == ([Span(0, 2, "ORG"), Span(3, 5, "ORG")], 2)


@given(st.lists(st.text("<>&\"' é北-", min_size=1), min_size=1, unique=True))
def test_label_names_stay_text(names):
    labeling = parse_config(write_config(names))
    spans, page = [Span(0, 1, label) for label in sorted(names)], labeling.read({"text": "x"})
    assert labeling.labels == tuple(names) and page.answer(page.result_of(spans, "id")).spans == spans


SEVERAL = config(
    '<Text name="title" value="$title"/><HyperText name="body" value="$body"/><Paragraphs name="chat" value="$chat"/>',
    labels("kind", "title,body", "A", "B", more='choice="multiple"'),
    labels("role", "chat", "A", "C", tag="ParagraphLabels"),
)
pieces = st.lists(
    st.sampled_from(["Oslo", " ", "😀", "\r\n", "é", "北", "\u2029", "<b>", "</b>", "<p>", "<br>", "<!--c-->"])
).map("".join)


@given(pieces, pieces, st.lists(pieces, max_size=3), st.booleans(), st.data())
def test_any_span_of_words_comes_back_from_its_region(title, body, turns, by_xpath, data):
    page = SEVERAL.read({"title": title, "body": body, "chat": [{"text": turn} for turn in turns]})
    if not (words := find_words(page.text).tolist()):
        return
    (start, _), (_, end) = sorted(data.draw(st.tuples(*[st.sampled_from(words)] * 2)))
    spans = page.showable([Span(start, end, label) for label in sorted(SEVERAL.labels)])
    assume(not page.text[spans[0].end - 1].isspace())
    result = page.result_of(spans, "id")
    for region in result if by_xpath else ():
        region["value"].pop("globalOffsets", None)
    in_chat = page.text.count("\u2029", 0, start) == 2
    assert [span.label for span in spans] == (["C", "role/A"] if in_chat else ["B", "kind/A"])
    assert page.answer(result) == (spans, 0) and len(result) == 1 + in_chat


def test_each_text_of_a_task_is_an_example_with_its_own_labels():
    page = SEVERAL.read({"title": "Hi Bob", "chat": [{"text": "Hello"}, {"text": "Fly to Oslo"}]})
    oslo = Span(page.text.index("Oslo"), len(page.text), "role/A")
    [region] = page.result_of([oslo], "id")
    place = {"start": "1", "end": "1", "startOffset": 7, "endOffset": 11}
    assert (region["type"], region["value"]) == ("paragraphlabels", place | {"text": "Oslo", "paragraphlabels": ["A"]})
    assert list(SEVERAL.split(Example(page.text, (Span(3, 6, "B"), oslo)))) == [
        Example("Hi Bob", (Span(3, 6, "B"),), frozenset({"kind/A", "B"})),
        Example("", (), frozenset({"kind/A", "B"})),
        Example("Hello\nFly to Oslo", (Span(13, 17, "role/A"),), frozenset({"role/A", "C"})),
    ]
    # An annotation from before the title was marked says nothing of it.
    assert [bool(part.labels) for part in SEVERAL.split(Example(page.text, ()), ["chat"])] == [False, False, True]


LOG = [
    Prelabel(id=1, model_version="v1", spans=[Span(0, 1, "A")], served_at=None),
    Prelabel(id=2, model_version="v2", spans=[], served_at=100),
    Prelabel(id=3, model_version="v3", spans=[Span(0, 1, "A")], served_at=200),
    Prelabel(id=4, model_version="v4", spans=[Span(0, 1, "A")], served_at=300),
    Prelabel(id=5, model_version="never arrived", spans=[Span(0, 1, "A")], served_at=350),
]
ROWS = [
    StudioPrediction(id=11, created_at=0, result=[{"id": "sl1-0"}], model_version="Spanloop"),
    StudioPrediction(id=12, created_at=0, result=[], model_version="v2"),
    StudioPrediction(id=13, created_at=0, result=[{"id": "abc"}], model_version="another model"),
    *(StudioPrediction(id=number + 20, created_at=0, result=[], model_version=f"v{number}") for number in (3, 4)),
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
