import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop.errors import SpanloopError
from spanloop.formats import jsonl
from spanloop.formats.documents import read_documents
from spanloop.formats.lines import Document
from spanloop.text.spans import MAX_TEXT_LENGTH, Span
from tests.corpus import shared_data

CONLL = "New\tB-LOC\nYork\tI-LOC\nis\tO\nbig\tO\n\nAsk\tO\nBob\tB-PER\n"
EXPECTED = [Document("New York is big", (Span(0, 8, "LOC"),)), Document("Ask Bob", (Span(4, 7, "PER"),))]
JSONL = "".join(jsonl.dump(document, document.spans) + "\n" for document in EXPECTED)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def run(content, name="input.txt", file_format=None):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_documents(folder / name, file_format))

    return run


@pytest.mark.parametrize("content", [CONLL, JSONL], ids=["conll", "jsonl"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: gzip.compress(text.encode()),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n \n" + text.replace("\n", " \t\n") + "\n\n",
        lambda text: text.rstrip().replace("\t", "  "),
        lambda text: text.replace("B-", "b-").replace("\tO", "\to").replace('"text"', '"Text"'),
    ],
)
def test_files_as_people_save_them(read, content, saved):
    assert read(saved(content)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        CONLL.replace("B-", "I-"),
        CONLL.replace("B-", "").replace("I-", ""),
        CONLL.replace("I-LOC", "E-LOC").replace("B-PER", "S-PER"),
        "-DOCSTART- -X- O O\n\n# sent_id = 1\n" + CONLL,
        "My corpus, 2nd version\n\nToken\tTag\n" + CONLL,
    ],
)
def test_conll_tag_schemes(read, content):
    assert read(content, "input.conll") == EXPECTED


@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_conll_that_went_through_a_spreadsheet(read, separator, quoting):
    rows = [['"', "O"], ["Oslo", "B-LOC"], [",", "O"], [";", "O"], ["", ""], ["Bob", "B-PER"]]
    csv.writer(saved := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    assert read(saved.getvalue(), "a.csv") == [
        Document('" Oslo , ;', (Span(2, 6, "LOC"),)),
        Document("Bob", (Span(0, 3, "PER"),)),
    ]


def test_quotation_marks_in_plain_conll_are_tokens(read):
    assert read('"\tO\n""\tO\n"Hi"\tO\n') == [Document('" "" "Hi"', ())]


def test_conll_keeps_neighbours_apart_and_adds_no_spaces_to_chinese(read):
    assert read("big ADJ\nred ADJ\n# SYM\n", "a.conll")[0].spans == (
        Span(0, 3, "ADJ"),
        Span(4, 7, "ADJ"),
        Span(8, 9, "SYM"),
    )
    assert read("在 O\n北 B-LOC\n京 I-LOC\n沪 B-LOC\n") == [
        Document("在北京沪", (Span(1, 3, "LOC"), Span(3, 4, "LOC")))
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ["Acme Corp", "New York", "Fly to Oslo"],
        ["{braces} first", "a\u2028b\x0cc"],
        ["Plan B"],
        ["O gato dorme"] * 6,
        ["Send me an e-mail"],
    ],
)
def test_plain_lines_are_not_mistaken_for_more(read, lines):
    assert read("\n\n".join(lines)) == [Document(line) for line in lines]


@given(st.text(st.characters(), min_size=1), st.data())
def test_jsonl_round_trip(read, text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    span = Span(start, data.draw(st.integers(start + 1, len(text))), "a label")
    document = Document(text, (span,), {"id": 7})
    line = jsonl.dump(document, [span])
    assert len(line.splitlines()) == 1
    # JSON itself joins two halves of an emoji that stand side by side.
    if json.loads(json.dumps(text)) == text:
        assert read(line) == [document]


@given(st.binary() | st.text('{}[]":, \t\nBO-textspan01'), st.sampled_from([None, "jsonl", "conll", "lines"]))
def test_any_file_is_read_or_refused(read, content, file_format):
    try:
        documents = read(content, file_format=file_format)
    except SpanloopError as error:
        assert "input.txt" in str(error)
    else:
        assert all(0 <= span.start < span.end <= len(each.text) for each in documents for span in each.spans or ())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", JSONL + "{oops\n", "line 3: This is not JSON"),
        ("a.txt", '{"sentence": "x"}', 'line 1: There is no "text"'),
        ("a.txt", '{"text": "x", "spans": [{"start": 0, "end": 1}]}', "spans.0.label"),
        ("a.txt", '{"text": "x", "spans": [{"start": 0, "end": 2, "label": "A"}]}', "0-2"),
        ("a.json", "[" * 100_000, "line 1: This is not JSON"),
        ("a.txt", "ok\ncafé".encode("cp1252"), "line 2: This is not UTF-8"),
        ("a.txt", CONLL.encode("utf-16"), "UTF-8"),
        ("a.txt", CONLL + "stray\n", "line 8: 'stray' has 1 column"),
        ("a.txt", "My corpus\n" + CONLL, "line 1: The tag 'corpus'"),
        ("a.txt", "Ask\tO\tchecked\n" * 6, "3 column"),
        ("a.txt", "O\tAsk\nB-PER\tBob\n", "before the token"),
        ("a.csv", "id,text\n1,Oslo\n", r"\.csv files are not read"),
        ("a.gz", gzip.compress(CONLL.encode())[:-9], "Cannot read"),
        ("a.txt", "x" * (MAX_TEXT_LENGTH + 1), "limit is 5,000,000"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_file_names_the_line_and_the_cause(read, name, content, message):
    with pytest.raises(SpanloopError, match=message):
        read(content, name)


def test_a_published_corpus_keeps_its_span_counts():
    documents = list(read_documents(shared_data("corpora/weibo.conll.gz")))
    assert (len(documents), sum(len(document.spans) for document in documents)) == (1890, 2702)
