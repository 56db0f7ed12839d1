import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanloop.errors import SpanloopError
from spanloop.formats import jsonl
from spanloop.formats.documents import read_documents
from spanloop.formats.lines import Document
from spanloop.formats.options import FileFormat, ReadOptions
from spanloop.text.spans import MAX_TEXT_LENGTH, Span

CONLL = "New\tB-LOC\nYork\tI-LOC\nis\tO\nbig\tO\n\nAsk\tO\nBob\tB-PER\n"
EXPECTED = [Document("New York is big", (Span(0, 8, "LOC"),)), Document("Ask Bob", (Span(4, 7, "PER"),))]
JSONL = "".join(jsonl.dump(document, document.spans) + "\n" for document in EXPECTED)
PIECES = [*'{}[]":,; \t\n\r#01-', '"text"', "text", '"spans"', '"data"', "O", "B-X", "word", "tag", "sep=;", "_\t" * 4]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def run(content, name="input.txt", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_documents(folder / name, ReadOptions(**options)))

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
        "My corpus, 2nd version\n\n" + CONLL,
        "word,tag,note\n" + CONLL.replace("\t", ",").replace("is,O", "is,O,check"),
        "Word\tTag\n" + CONLL.replace("Ask", "word\ttag\nAsk"),
        CONLL.replace("\tO", "\t0"),
        "# text = Send an e-mail\n" + CONLL.replace("is\t", "\u3000\tO\n \tO\nis\t"),
        CONLL.replace("I-LOC", "L-LOC").replace("B-PER", "U-PER"),
        CONLL.replace("B-LOC", "LOC-B").replace("I-LOC", "LOC-I").replace("B-PER", "PER-B"),
        re.sub(r"(\S+)\t(\S+)", r"\2\t\1", CONLL),
        re.sub(r"(\S+)\t(\S+)", r"\1 NNP B-NP \2", CONLL),
        re.sub(r"(\S+)\t(\S+)", r"\1 -X- _ \2", CONLL),
        re.sub(r"(\S+)\t(\S+)", r"1\t\1\t\2\t-\tchecked", CONLL),
        "Sentence #,Word,POS,Tag\nS1,New,NNP,B-LOC\n,York,NNP,I-LOC\n,is,VBZ,O\n,big,JJ,O\n"
        "S2,Ask,VB,O\n,Bob,NNP,B-PER\n",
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
        ["Put the word on a label", "Bob went home at six today"],
        ["Send e-mail", "Buy e-book", "Make U-turn"],
        ["Paris is big.", "Yoga helps mind, body, and soul.", "Bob went home."],
        ["Mind, body, soul", "Paris is big", "Bob went home"],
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


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, *FileFormat]))
def test_any_file_is_read_or_refused(read, content, file_format):
    try:
        documents = read(content, format=file_format)
    except SpanloopError as error:
        assert "input.txt" in str(error)
    else:
        assert all(0 <= span.start < span.end <= len(each.text) for each in documents for span in each.spans or ())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", JSONL + "{oops\n", "line 3: This is not JSON"),
        ("a.txt", '{"a": "x", "b": "y"}', 'line 1: There is no "text".*--text-column'),
        ("a.txt", '{"text": "x", "spans": [{"start": 0, "end": 1}]}', "spans.0.label"),
        ("a.txt", '{"text": "x", "spans": [{"start": 0, "end": 2, "label": "A"}]}', "0-2"),
        ("a.json", "[" * 100_000, "line 1: This is not JSON"),
        ("a.json", '{"a":' * 100_000, "line 1: This is not JSON"),
        ("a.txt", "ok\ncafé".encode("cp1252"), "line 2: This is not UTF-8"),
        ("a.txt", CONLL.encode("utf-16"), "UTF-8"),
        ("a.txt", CONLL + "stray\n", "line 8: 'stray' has 1 column"),
        ("a.txt", "My corpus\n" + CONLL, "line 1: The tag 'corpus'"),
        ("a.txt", "Bank\tB-ORG\tO\nOslo\tI-ORG\tB-LOC\n" * 6, "line 1: Several columns .* --tag-column"),
        ("a.conll", "dogs\tdog\tNOUN\nbark\tbark\tVERB\n", "--tag-column"),
        ("a.txt", '{"id": "a1", "tokens": ["Oslo"], "ner_tags": [1]}', 'no "text"'),
        ("a.xlsx", "PK", r"\.xlsx files are not read"),
        ("a.csv", "title,summary\nA b,C d\nE f,G h\n", "line 1: No column .* --text-column"),
        ("a.csv", "id,text\n1,Oslo\n2,Oslo, Norway\n", "line 3: This row has 3 cells"),
        ("a.csv", 'id,text\n1,"Oslo\n2,Lima\n', "line 2: A quotation mark"),
        ("a.csv", "text,text\na,b\n", "Two columns"),
        ("a.csv", 'text,label\nOslo,"[{""start"":0,""end"\n'.replace('end"', 'en"'), "line 2: .* 32,767"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}\n', "cut short"),
        ("a.json", '[{"text": "a"},\n\n 7]', "line 3: 7 is not an object"),
        ("a.conllu", "1\tOslo\tPROPN\n", "line 1: .* ten columns"),
        ("a.gz", gzip.compress(CONLL.encode())[:-9], "Cannot read"),
        ("a.txt", "x" * (MAX_TEXT_LENGTH + 1), "limit is 5,000,000"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_file_names_the_line_and_the_cause(read, name, content, message):
    with pytest.raises(SpanloopError, match=message):
        read(content, name)


TEXTS = ['She said "hi", twice', "Two\r\nlines; of it", "=1+1 😀"]


@pytest.mark.parametrize("separator", "\t;,|")
@pytest.mark.parametrize("header", [["id", "text"], ["ID", " Text "], ["no", "review"], None])
@pytest.mark.parametrize("title", [[], [["Reviews, spring", ""], ["", ""]]])
def test_a_table_of_texts(read, separator, header, title):
    rows = [*title, *([header] if header else []), *([number, text] for number, text in enumerate(TEXTS)), ["", ""]]
    csv.writer(saved := io.StringIO(), delimiter=separator).writerows(rows)
    assert [(one.text, one.spans) for one in read("\ufeff" + saved.getvalue(), "a.csv")] == [
        (text, None) for text in TEXTS
    ]


@pytest.mark.parametrize(
    ("content", "options", "texts"),
    [
        ('text\nHello, world\n"Quoted, too"\n', {}, ["Hello, world", "Quoted, too"]),
        ("First text\nSecond text, longer\nThird one\n", {}, ["First text", "Second text, longer", "Third one"]),
        ('id, text\n1, "Oslo, Norway"\n2, Lima\n', {}, ["Oslo, Norway", "Lima"]),
        ("id,type,message\n1,text,To Oslo\n2,image,A cat\n", {}, ["To Oslo", "A cat"]),
        ("id,review\n1,To Oslo\n2,A cat\n3,Rain\n", {"text_column": "2"}, ["To Oslo", "A cat", "Rain"]),
        ("text,note\nTo Oslo,A cat\n", {"text_column": "2"}, ["A cat"]),
        ("text,words,label\nTo Oslo,2,pos\nA cat,2,neg\n", {}, ["To Oslo", "A cat"]),
        ("document,review\na.pdf,To Oslo\n", {}, ["To Oslo"]),
        ("1,Thanks Bob\n2,I flew to Oslo.\n", {}, ["Thanks Bob", "I flew to Oslo."]),
        ("id,What did you like most?\n1,The food\n", {}, ["The food"]),
        ("review\nFine food\nSlow staff\n", {}, ["Fine food", "Slow staff"]),
        ('sep=;\nid;text\n1;"Hi" she said\n', {}, ['"Hi" she said']),
        ("text,grade\nFine food,O\nSlow staff,O\ntext,grade\nOslo,O\n", {}, ["Fine food", "Slow staff", "Oslo"]),
        ("text\nFine food\nText\ntext\nSlow staff\n", {}, ["Fine food", "Text", "Slow staff"]),
        ("text,id\nFine food,1\nText,ID,\nSlow staff,2\n", {}, ["Fine food", "Slow staff"]),
        ("id,tweet\n1,[1]\n2,{}\n", {"text_column": "tweet"}, ["[1]", "{}"]),
        ("id,tweet\n1,Fine food\n2,[1]\n3,Slow staff\n", {}, ["Fine food", "[1]", "Slow staff"]),
        ("title,summary\nA b,C d\n", {"text_column": "Summary"}, ["C d"]),
        ("title,summary\nA b,C d\n", {"text_column": "1"}, ["A b"]),
        ("text\ncafé\n".encode("cp1252"), {"encoding": "cp1252"}, ["café"]),
        ("id\ttext\r\n1\tcafé\r\n".encode("utf-16"), {"encoding": "utf-16"}, ["café"]),
    ],
)
def test_tables_as_people_type_them(read, content, options, texts):
    assert [document.text for document in read(content, "a.csv", **options)] == texts


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([json.loads(line) for line in JSONL.splitlines()], indent=2),
        "\n".join(json.dumps(json.loads(line), indent=1) for line in JSONL.splitlines()),
        '{"text": "New York is big", "label": [[0, 8, "LOC"]]}\n{"text": "Ask Bob", "label": [[4, 7, "PER"]]}',
        JSONL.replace("spans", "entities").replace("start", "start_offset").replace('"end', '"end_offset'),
        JSONL.replace('"text"', '"sentence"'),
        "text,entities\nNew York is big,\"[(0, 8, 'LOC')]\"\nAsk Bob,\"[(4, 7, 'PER')]\"\n",
    ],
)
def test_json_in_other_shapes(read, content):
    assert read(content) == EXPECTED


def test_tags_of_one_kind_and_a_chosen_column(read):
    assert read("a B\nb I\nc B\nd O\n", "a.bio")[0].spans == (Span(0, 3, "ENTITY"), Span(4, 5, "ENTITY"))
    assert read("Bank\tB-ORG\tO\nOslo\tI-ORG\tB-LOC\n", tag_column="3")[0].spans == (Span(5, 9, "LOC"),)
    assert read("北 B-GPE\n京 M-GPE\n市 E-GPE\n沪 S-GPE\n")[0].spans == (Span(0, 3, "GPE"), Span(3, 4, "GPE"))
    assert read("#tbt\tO\n#\tO\n#a=b\tB-X\n")[0].text == "#tbt # #a=b"


def test_conllu_keeps_the_sentences_own_text(read):
    words = [("1-2", "Don't", "_"), ("1", "Do", "AUX"), ("2", "n't", "PART"), ("2.1", "go", "VERB"), ("3-4", "du", "_")]
    words += [("3", "de", "ADP"), ("4", "le", "DET"), ("5", "!", "PUNCT")]
    rows = [
        f"{id}\t{form}\t_\t{tag}\t_\t_\t0\t_\t_\t{'SpaceAfter=No' if form == 'du' else '_'}" for id, form, tag in words
    ]
    spans = Span(0, 2, "AUX"), Span(2, 5, "PART"), Span(6, 8, "ADP"), Span(6, 8, "DET"), Span(8, 9, "PUNCT")
    assert read("# text = Don't du!\n" + "\n".join(rows)) == [Document("Don't du!", spans)]


def test_a_folder_has_a_text_in_each_file(tmp_path):
    (tmp_path / "sub").mkdir()
    with pytest.raises(SpanloopError, match=r"holds no \.txt"):
        list(read_documents(tmp_path))
    for name, content in {
        "b.TXT": b"\xef\xbb\xbfHi\r\nfrom\r\nOslo",
        "sub/a.txt": b"Bob O\n",
        "._b.txt": b"\0",
        "c.png": b"\0",
    }.items():
        (tmp_path / name).write_bytes(content)
    first, second = read_documents(tmp_path)
    assert (first.text[10:14], first.extra, second) == (
        "Oslo",
        {"file": "b.TXT"},
        Document("Bob O\n", None, {"file": "sub/a.txt"}),
    )


def test_a_token_called_text_is_no_header(read):
    assert read("The\tO\ntext\tO\nnames\tO\nAnn\tB-PER\n", "a.tsv") == [
        Document("The text names Ann", (Span(15, 18, "PER"),))
    ]


@pytest.mark.parametrize(
    ("name", "content", "spans"),
    [
        ("a.jsonl", '{"text": "Oslo", "spans": [[0, 4, "LOC"]], "annotation_id": 4}', (Span(0, 4, "LOC"),)),
        ("a.jsonl", '{"text": "Oslo", "entities": [], "label": [[0, 4, "LOC"]]}', (Span(0, 4, "LOC"),)),
        ("a.jsonl", '{"text": "Oslo", "Entities": [{"Start": 0, "End": 4, "Label": "LOC"}]}', (Span(0, 4, "LOC"),)),
        ("a.jsonl", '{"text": "Oslo", "annotations": []}', None),
        ("a.conll", "Ann _\nleft _\n", None),
        ("a.csv", "annotation_id,id,mood,text\n1,1,glad,Oslo\n2,1,sad,Oslo\n".replace("Oslo", "Fly to Oslo"), None),
        ("a.json", '[{"data": {"text": "Oslo"}, "annotations": [{"result": [{"value": {"choices": ["a"]}}]}]}]', None),
    ],
)
def test_no_text_is_wrongly_taken_for_one_without_entities(read, name, content, spans):
    assert [document.spans for document in read(content, name)] == [spans]


@pytest.mark.parametrize("mark", ",;")
def test_a_spreadsheets_empty_row_of_three_cells_parts_sentences(read, mark):
    rows = (line.replace("\t", f"{mark}X{mark}") or 2 * mark for line in ["word\ttag", *CONLL.splitlines(), ""])
    assert read("\n".join(rows), "tokens.csv") == EXPECTED


@pytest.mark.parametrize("content", [CONLL, JSONL, "text,id\nFly to Oslo,1\n", "One text\nAnother\n"])
def test_a_code_fence_around_a_file_is_not_read(read, content):
    assert read(f"\n```text\n{content}```\n") == read(content)


def test_a_code_fence_that_is_part_of_a_text_stays(read):
    assert read("```sh\nls\n```\n", format=FileFormat.TEXT) == [Document("```sh\nls\n```\n")]
    assert read('text,id\n"Run\n```\nls\n```\nnow",1\n')[0].text == "Run\n```\nls\n```\nnow"
