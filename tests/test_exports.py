"""Label Studio's exports, published files, and conversion. tests/live reads exports from a real server."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop import Span, SpanloopError
from spanloop.formats import writers
from spanloop.formats.documents import read_documents
from spanloop.formats.lines import Document
from spanloop.formats.options import ReadOptions
from tests.corpus import shared_data


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")

    def run(content, name="export.json", **options):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (folder / name).write_bytes(text.encode())
        return list(read_documents(folder / name, ReadOptions(**options)))

    return run


def region(start, end, text=None, label="LOC", to_name="text"):
    value = {"start": start, "end": end, "labels": [label]} | ({"text": text} if text else {})
    return {"from_name": "label", "to_name": to_name, "type": "labels", "value": value}


def task(data, *results, **fields):
    return {"data": data, "annotations": [{"result": result} | fields for result in results]}


def test_only_an_annotation_makes_a_text_labelled(read):
    data, oslo = {"text": "Oslo"}, [region(0, 4, "Oslo")]
    tasks = [task(data, oslo), task(data, []), task(data), task(data, oslo, was_cancelled=True)]
    tasks.append(task(data) | {"predictions": [{"result": oslo}]})
    assert [document.spans for document in read(tasks)] == [(Span(0, 4, "LOC"),), (), None, None, None]
    rows = (
        'annotation_id,id,label,text\n1,1,"[{""start"":0,""end"":4,""labels"":[""LOC""]}]",Oslo\n2,2,,Rain\n,3,,Lima\n'
    )
    assert [document.spans for document in read(rows, "export.csv")] == [(Span(0, 4, "LOC"),), (), None]
    with pytest.raises(SpanloopError, match="line 3: 'label' must be a list of spans"):
        read(rows.replace(",,Rain", ",oops,Rain"), "export.csv")


@pytest.mark.parametrize(("truth", "label"), [(None, "B"), (0, "A")])
def test_ground_truth_counts_and_else_the_latest(read, truth, label):
    annotations = [
        {"result": [region(0, 4, label=name)], "updated_at": day, "ground_truth": index == truth}
        for index, (name, day) in enumerate(zip("ABC", ["2026-01-01", "2026-03-01", "2026-02-01"], strict=True))
    ]
    [document] = read([{"data": {"text": "Oslo"}, "annotations": annotations}])
    assert document.spans == (Span(0, 4, label),) and len(document.other_annotations) == 2


def test_the_field_is_found_by_what_the_spans_quote(read):
    data = {"text": "To  Oslo", "doc": {"body": "To Oslo"}, "title": "Lima"}
    found = read([task(data, [region(3, 7, "Oslo"), region(0, 4, "Lima", to_name="head")])])
    assert [(one.text, one.spans) for one in found] == [
        ("To Oslo", (Span(3, 7, "LOC"),)),
        ("Lima", (Span(0, 4, "LOC"),)),
    ]


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("😀 Oslo", 2, 2),
        ("😀 Oslo", 3, 2),
        ("Zoe\u0308 Oslo", 4, 5),
        ("a\r\nb\r\nOslo", 6, 6),
        ("a\r\nb\r\nOslo", 4, 6),
    ],
)
def test_other_ways_of_counting_are_told_by_the_quote(read, text, start, expected):
    assert read([task({"text": text}, [region(start, start + 4, "Oslo")])])[0].spans == (
        Span(expected, expected + 4, "LOC"),
    )


def test_an_option_or_a_missing_field_moves_and_loses_nothing(read):
    both = task(
        {"q": "Fly to Oslo", "a": "Ann left"}, [region(7, 11, "Oslo", to_name="q"), region(0, 3, "Ann", to_name="a")]
    )
    assert [len(document.spans) for document in read([both], text_column="q")] == [1, 1]
    tweet = task({"text": "https://example.com/x is down, says Ann"})
    assert [document.text[:3] for document in read([tweet, task({"$undefined$": "Ann left"})])] == ["htt", "Ann"]
    with pytest.raises(SpanloopError, match="no text under 'text'"):
        read([tweet, task({"body": "Ann left"})])


def test_a_junk_quote_or_a_sound_does_not_stop_an_export(read):
    result = [region(0, 3, "Fly"), region(7, 11, "wrong"), region(1.5, 2.5, to_name="audio")]
    assert read([task({"text": "Fly to Oslo"}, result)])[0].spans == (Span(0, 3, "LOC"), Span(7, 11, "LOC"))
    with pytest.raises(SpanloopError, match="such as 'Oslo'"):
        read([task({"text": "Fly on to Oslo"}, [region(0, 3, "Fly"), region(7, 11, "Oslo")])])


def test_spans_that_miss_their_words_are_refused(read):
    tasks = [task({"text": text}, [region(0, 4, "Oslo")]) for text in ("Oslo", "In Oslo")]
    with pytest.raises(SpanloopError, match=r"line 2\d: The spans do not point"):
        read(tasks)


@pytest.mark.parametrize("address", ["/data/upload/1/a%20b.txt", "https://example.com/x/a b.txt?key=secret"])
def test_texts_behind_addresses_come_from_a_folder(read, tmp_path, address):
    tasks = [task({"text": address}, [region(4, 8)])]
    with pytest.raises(SpanloopError, match=r"not in the export.*--texts") as refusal:
        read(tasks)
    assert "secret" not in str(refusal.value)
    (tmp_path / "a b.txt").write_bytes(b"To\r\nOslo")
    assert [(one.text, one.spans) for one in read(tasks, texts=tmp_path)] == [("To\r\nOslo", (Span(4, 8, "LOC"),))]


keys = st.sampled_from(["result", "value", "start", "end", "startOffset", "labels", "text", "to_name"])
values = st.recursive(
    st.none() | st.integers(-1, 5) | st.floats() | st.sampled_from(["", "0", "Oslo", "/p[1]", "http://a/b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=8,
)


@given(
    st.sampled_from(["text", "start", "end", "labels", "startOffset", "to_name", "result", "annotations", "data"]),
    values,
)
def test_a_damaged_export_is_read_or_refused(read, key, value):
    def damage(part):
        if isinstance(part, dict):
            return {name: value if name == key else damage(inner) for name, inner in part.items()}
        return list(map(damage, part)) if isinstance(part, list) else part

    turn = region("0", "0")
    turn["value"] |= {"startOffset": 0, "endOffset": 4}
    for whole in task({"text": "Oslo"}, [region(0, 4, "Oslo")]), task({"text": [{"text": "Oslo"}]}, [turn]):
        try:
            documents = read([damage(whole)])
        except SpanloopError as error:
            assert "export.json, line" in str(error)
        else:
            assert all(0 <= span.start < span.end <= len(one.text) for one in documents for span in one.spans or ())


@st.composite
def documents(draw):
    text = draw(st.text('ab 北😀\r\n\t"#,;=-é\u0301ש', min_size=1, max_size=12))
    places = st.tuples(st.integers(0, len(text) - 1), st.integers(1, 4), st.sampled_from(["A", "b-c", "O", "x y"]))
    spans = st.lists(places, max_size=3).map(
        lambda found: tuple(sorted({Span(start, min(len(text), start + size), label) for start, size, label in found}))
    )
    own = draw(st.none() | spans)
    return Document(text, own, other_annotations=() if own is None else tuple(draw(st.lists(spans, max_size=1))))


@given(st.lists(documents(), max_size=3), st.sampled_from([writers.to_jsonl, writers.to_label_studio]))
def test_json_holds_everything(read, originals, write):
    assert read("\n".join(write(originals))) == originals


def marked(document):
    return [(re.sub(r"\s", "", document.text[span.start : span.end]), span.label) for span in document.spans]


@given(documents())
def test_conll_keeps_every_span_or_stops(read, original):
    lossy = writers.ConllWriter(lossy=True)
    found = read("\n".join(lossy([original])), "a.conll")
    if lossy.losses:
        with pytest.raises(SpanloopError, match=r"Text 1: CoNLL cannot hold.*--lossy"):
            list(writers.ConllWriter(lossy=False)([original]))
    else:
        assert list(map(marked, found)) == [marked(original)]


def counts(documents):
    return Counter(
        span.label for one in documents for spans in (one.spans or (), *one.other_annotations) for span in spans
    )


PUBLISHED = {
    "exports/de-news-two-annotators.json": (2, 10),
    "exports/nl-biographies-long.json": (1, 8),
    "exports/nl-biographies-long.min.json": (1, 19),
    "exports/en-social.conll": (100, 172),
    "exports/en-air-traffic-dialogues.json": (25, 570),
    "exports/hi-news-pos.csv": (20, 381),
    "corpora/fr_sequoia-ud-dev.conllu.gz": (412, 9999),
    "corpora/weibo.conll.gz": (1890, 2702),
    "corpora/genia-nested.jsonl.gz": (3497, 9833),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_keep_their_span_counts_in_every_format(read, name):
    found = list(read_documents(shared_data(name)))
    assert (len(found), counts(found).total()) == PUBLISHED[name]
    for write in writers.to_jsonl, writers.to_label_studio:
        assert [(one.text, one.spans) for one in read("\n".join(write(found)))] == [
            (one.text, one.spans) for one in found
        ]


@pytest.mark.parametrize(
    ("name", "sentences", "column"),
    [
        ("sec-filings-4col-docstart.txt", 46, 3),
        ("mit-restaurant-tag-first.txt", 186, 0),
        ("ncbi-disease-iobes.tsv", 95, 1),
        ("wnut17-train-tab.conll", 138, 1),
        ("uner-da-5col-comments.iob2", 47, 2),
        ("paramopama-io.txt", 84, 1),
        ("europeana-fr-iob1.bio", 1, 1),
        ("weibo-invalid-utf8.txt", 33, 1),
    ],
)
def test_published_dialects(read, name, sentences, column):
    path, expected, last = shared_data(f"dialects/{name}"), Counter(), "O"
    for line in path.read_text(encoding="utf-8", errors="replace").split("\n"):
        tag = line.split()[column] if line.strip() and not line.startswith("# ") else "O"
        label = re.sub("^[BIES]-", "", tag)
        expected[label] += label != "O" and (label != last or tag[:2] in ("B-", "S-"))
        last = label
    found = list(read_documents(path, ReadOptions(replace_bad_bytes="invalid" in name)))
    assert (len(found), counts(found)) == (sentences, +expected)
    assert read("\n".join(writers.ConllWriter(lossy=False)(found)), "a.conll") == found


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("exports/cs-chronicles-text-by-url.min.json", r"line 2: Its text is not in the export.*--texts"),
        ("exports/es-menus-hypertext-skipped.json", r"line 1: No field .*--config"),
        ("dialects/weibo-invalid-utf8.txt", r"line \d+: This is not UTF-8.*--replace-bad-bytes"),
    ],
)
def test_published_files_that_need_an_option_name_it(name, message):
    with pytest.raises(SpanloopError, match=f"{name}, {message}"):
        list(read_documents(shared_data(name)))


def test_a_config_rebuilds_the_page_that_was_shown():
    path = shared_data("exports/es-menus-hypertext-skipped.json")
    found = list(read_documents(path, ReadOptions(config=path.with_suffix(".config.xml"))))
    assert len(found) == 108 and counts(found) == {"INGREDIENTE": 10, "BEBIDA": 5, "PLATO": 2, "MARCA": 1}
    regions = [one for task in json.loads(path.read_bytes()) for each in task["annotations"] for one in each["result"]]
    quoted = sorted(one["value"]["text"] for one in regions if one["type"] == "labels")
    assert sorted(one.text[span.start : span.end] for one in found for span in one.spans or ()) == quoted


def test_the_command_prints_nothing_unless_all_fits(spanloop, tmp_path):
    nested = Document("Bank of Oslo", (Span(0, 12, "ORG"), Span(8, 12, "LOC")))
    (file := tmp_path / "a.jsonl").write_text("\n".join(writers.to_jsonl([Document("Rain", ()), nested])))
    refused = spanloop("convert", file, "--to", "conll", status=1)
    assert (
        refused.stdout == "" and "Text 2: CoNLL cannot hold a span that overlaps another: 8-12 'Oslo'" in refused.stderr
    )
    done = spanloop("convert", file, "--to", "CoNLL", "--lossy", "--encoding", "ascii")
    assert done.stdout == "Rain\tO\n\nBank\tB-ORG\nof\tI-ORG\nOslo\tI-ORG\n\n" and "overlaps" in done.stderr
