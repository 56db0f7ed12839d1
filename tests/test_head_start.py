import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop import Example, Learner, Settings, Span, SpanloopError, find_words, load
from spanloop.formats.term_lists import read_terms
from spanloop.settings import read_params
from spanloop.taggers.head_start import HeadStart
from spanloop.text.metrics import span_f1
from tests.corpus import LABELS, sentences, write_jsonl

TERMS = {"LOC": ["Oslo", "New York"], "ORG": ["Acme, Inc.", "York"]}
TABLE = 'Oslo,LOC\nNew York,LOC\n"Acme, Inc.",ORG\nYork,ORG\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", TABLE),
        ("t.csv", f"term,label\n{TABLE}"),
        ("T.CSV", "\ufeffOur terms,\r\n\r\nName , Type\r\n" + TABLE.replace("\n", "\r\n,\r\n")),
        ("t.csv", "sep=;\nLabel;Notes;Term\nLOC;;Oslo\nloc;big;New York\nORG;;Acme, Inc.\nORG ;; York\n"),
        ("t.tsv", "LOC\tOslo\nLOC\tNew York\nORG\tAcme, Inc.\nORG\tYork"),
        ("t.txt", "Oslo\tLOC\nNew York\tLOC\nAcme, Inc.\tORG\nYork\tORG"),
        ("t.csv", f"term,label\n{TABLE}term,label\n"),
        ("t.csv", f"\ufeffterm,label\n{TABLE}\ufeffTerm,Label,\n"),
        ("t.txt", f"term,label\n{TABLE}"),
        ("t.csv", f"```csv\nterm,label\n{TABLE}```\n"),
        ("t.tsv", "LOC\tOslo\n\uff2cOC\tNew York\nORG\tAcme, Inc.\nORG\tYork"),
        ("t.json", json.dumps(TERMS)),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_terms(str(tmp_path / name)) == TERMS


def test_a_folder_has_a_file_for_each_label_and_is_read_again_when_it_changes(tmp_path):
    for label, terms in TERMS.items():
        (tmp_path / f"{label}.txt").write_text("\t\n\n".join(terms))
    assert read_terms(str(tmp_path)) == TERMS
    (tmp_path / "LOC.txt").write_text("Lima")
    assert read_terms(str(tmp_path))["LOC"] == ["Lima"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"Oslo\nLima", "no column of labels"),
        ("t.csv", b"term,label\nOslo,LOC\nAcme, Inc.,ORG", "line 3.*Quote"),
        ("t.csv", b"term,label\nOslo,LOC\nLima,", "line 3"),
        ("t.csv", b"a,b,label\nOslo,x,LOC", "called term"),
        ("t.csv", "Tromsø,LOC".encode("cp1252"), "not UTF-8"),
        ("t.json", b'["Oslo"]', "Write it as"),
        ("t.txt", b"\n", "holds no terms"),
        ("LOC.txt", b"Oslo\t12\nBergen\t3\nLima\t3", "not clear"),
        ("t.csv", b"PER,LOC\nBob,Oslo\nAnn,Bergen", "not clear"),
        ("t.csv", b"label,type\nOslo,LOC", "called term"),
        ("t.jsonl", b'{"label": "LOC", "pattern": "Oslo"}', "Write it as"),
    ],
)
def test_a_list_that_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SpanloopError, match=message):
        read_terms(str(tmp_path / name))


def test_a_project_lists_its_terms_but_names_no_file_or_model():
    assert Settings().for_project(read_params({"terms": TERMS})).terms == TERMS
    for params in {"terms": "terms.csv"}, {"start_model": "dslim/bert-base-NER"}:
        with pytest.raises(SpanloopError, match="a project cannot"):
            read_params(params)


def test_terms_prelabel_before_any_answer(tmp_path):
    terms = TERMS | {"person": ["May"], "Dish": ["soup"]}
    texts = ["May may eat soup in NEW  YORK at Acme, Inc.", "Osloer", "may went to oslo", ""]
    learner = Learner(texts, ["Place", "Firm", "PER"], settings=Settings(terms=terms, label_map="org=Firm"))
    assert learner.next_batch(1)
    assert learner.prelabel(0) == [Span(0, 3, "PER"), Span(20, 29, "Place"), Span(33, 43, "Firm")]
    learner.save(tmp_path)
    assert load(tmp_path).tag(texts[1:]) == [[], [Span(0, 3, "PER"), Span(12, 16, "Place")], []]
    assert b"acme" not in b"".join(file.read_bytes() for file in tmp_path.iterdir()).lower()


def test_terms_help_a_young_model_and_a_wrong_one_is_overruled(spanloop, tmp_path):
    unseen, lists = sentences(80, seed=1), {label: [] for label in LABELS}
    for example in sentences(200, seed=2):
        for span in example.spans:
            lists[span.label].append(example.text[span.start : span.end])
    scores = []
    for terms in None, lists:
        learner = Learner([example.text for example in sentences(2)], LABELS, settings=Settings(terms=terms))
        for key, example in enumerate(sentences(2)):
            learner.teach(key, example.spans)
        scores.append(span_f1([one.spans for one in unseen], learner.tag(one.text for one in unseen)))
    assert scores[1] > max(0.9, scores[0] + 0.1)

    (tmp_path / "PER.txt").write_text("piano\nmap\nBob")
    write_jsonl(tmp_path / "train.jsonl", sentences(60))
    spanloop("train", tmp_path / "train.jsonl", "--out", tmp_path / "model", "--terms", tmp_path / "PER.txt")
    assert (tmp_path / "model" / "head-start.safetensors").exists()
    assert load(tmp_path / "model").tag(["Did Bob send the map?"]) == [[Span(4, 7, "PER")]]


def test_an_existing_model_prelabels_and_is_then_a_feature(tmp_path):
    texts = ["Angela Merkel met Siemens in Berlin.", "It rained all day."]
    learner = Learner(texts, ["Person", "Location"], settings=Settings(start_model="dslim/bert-base-NER"))
    expected = [Span(0, 13, "Person"), Span(29, 35, "Location")]
    assert learner.prelabel(0) == expected
    learner.teach(1, [])
    learner.save(tmp_path)
    assert load(tmp_path).tag(texts) == learner.tag(texts) == [expected, []]
    learner.teach(0, expected[:1])
    assert learner.tag(texts) == [expected[:1], []]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-PER M-PER E-PER O", [Span(0, 5, "PER")]),
        ("PER-B PER-I O PER-B", [Span(0, 3, "PER"), Span(6, 7, "PER")]),
        ("PER PER NOUN NOUN", [Span(0, 1, "PER"), Span(2, 3, "PER")]),
    ],
)
def test_a_models_tags_are_read_as_those_of_a_file_are(tags, expected):
    start = HeadStart(Settings(), model_tags=tuple(tags.split()))
    spans = start.spans_of(np.arange(4), find_words("a b c d"))
    assert [span for span in spans if span.label == "PER"] == expected


def test_an_endless_term_is_refused():
    with pytest.raises(SpanloopError, match="over 100 words"):
        Learner(["Oslo"], LABELS, settings=Settings(terms={"LOC": ["word " * 101]})).next_batch()


def test_a_model_with_no_tags_is_refused():
    tagger = Learner([], LABELS, settings=Settings(start_model=Settings().encoder)).tagger
    with pytest.raises(SpanloopError, match="not a token-classification model"):
        tagger.fit([Example("Oslo", ())], LABELS)


@given(
    st.binary() | st.lists(st.sampled_from([*'",;\t\n\r{}[]:\0', "term", "label", "Oslo", "1", "null"])).map("".join),
    st.sampled_from(["terms.csv", "terms.txt", "terms.json", "terms.jsonl"]),
)
def test_any_term_file_is_read_or_refused(tmp_path_factory, content, name):
    (file := tmp_path_factory.mktemp("terms") / name).write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    try:
        assert all(isinstance(term, str) and term for terms in read_terms(str(file)).values() for term in terms)
    except SpanloopError as error:
        assert name in str(error)
