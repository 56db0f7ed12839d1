"""Documents in each format that `convert` writes. What a format cannot hold is an error, unless loss is allowed."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from spanloop.errors import SpanloopError
from spanloop.formats import jsonl
from spanloop.formats.lines import Document
from spanloop.formats.page import Control, Page
from spanloop.formats.records import OTHER_ANNOTATIONS
from spanloop.formats.sources import TEXT, Source
from spanloop.text.layers import outermost
from spanloop.text.spans import Span
from spanloop.text.words import Offsets, find_words, mend_surrogates, words_touched

_TEXT = Source("text", TEXT, "$text")


def to_jsonl(documents: Iterable[Document]) -> Iterator[str]:
    for document in documents:
        others = [jsonl.as_records(spans) for spans in document.other_annotations]
        yield jsonl.dump(document, document.spans, **({OTHER_ANNOTATIONS: others} if others else {}))


def to_label_studio(documents: Iterable[Document]) -> Iterator[str]:
    """Tasks to import into a project with <Labels name="label" toName="text"> and <Text name="text" value="$text">."""
    yield "["
    for document, following in pairwise(chain(documents, [None])):
        assert document
        answers = [] if document.spans is None else [*document.other_annotations, document.spans]
        task: dict[str, object] = {"data": document.extra | {"text": mend_surrogates(document.text)}}
        if answers:
            labels = sorted({span.label for spans in answers for span in spans})
            page = Page([_TEXT], [_control(labels)], [document.text])
            task["annotations"] = [{"result": page.result_of(spans, "span-")} for spans in answers]
        yield jsonl.one_line(task) + ("," if following else "")
    yield "]"


def _control(labels: list[str]) -> Control:
    names = {label: label for label in labels}
    return Control("label", (_TEXT.name,), "labels", several=False, labels=names, saved=names)


class ConllWriter:
    """IOB2 in two columns. A word is cut where a span begins or ends inside it."""

    def __init__(self, lossy: bool) -> None:
        self._lossy = lossy
        self.losses: Counter[str] = Counter()

    def __call__(self, documents: Iterable[Document]) -> Iterator[str]:
        for number, document in enumerate(documents, 1):
            text = mend_surrogates(document.text)
            if document.spans is None or not text.strip():
                self._lose(
                    number, "an empty or unlabelled text (it would read as one without entities)", repr(text[:40])
                )
                continue
            for _ in document.other_annotations:
                self._lose(number, "a further annotation of a text", repr(text[:40]))
            spans = self._flat(number, text, document.spans)
            tokens = _cut(find_words(text) if document.tokens is None else document.tokens, spans)
            tags = ["O"] * len(tokens)
            for span, first, stop in words_touched(spans, tokens):
                tags[first:stop] = [f"B-{span.label}"] + [f"I-{span.label}"] * (stop - first - 1)
            yield from (
                f"{text[start:end].strip()}\t{tag}" for (start, end), tag in zip(tokens.tolist(), tags, strict=True)
            )
            yield ""

    def _flat(self, number: int, text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
        trimmed = []
        for span in spans:
            piece = text[span.start : span.end]
            where = f"{span.start}-{span.end} {piece[:40]!r}"
            if piece != piece.strip():
                self._lose(number, "white space at the edge of a span", where)
            if (label := " ".join(span.label.split())) != span.label:
                self._lose(number, "a tab, a line end or a run of spaces in a label", repr(span.label[:40]))
            if piece.strip():
                start = span.end - len(piece.lstrip())
                trimmed.append(Span(start, start + len(piece.strip()), label))
        kept = outermost(trimmed)
        for span in (Counter(trimmed) - Counter(kept)).elements():
            self._lose(
                number, "a span that overlaps another", f"{span.start}-{span.end} {text[span.start : span.end][:40]!r}"
            )
        return kept

    def _lose(self, number: int, what: str, where: str) -> None:
        if not self._lossy:
            raise SpanloopError(
                f"Text {number:,}: CoNLL cannot hold {what}: {where}. "
                "Give --to jsonl, or --lossy to leave out what does not fit."
            )
        self.losses[what] += 1


def _cut(tokens: Offsets, spans: Iterable[Span]) -> Offsets:
    edges = np.unique([edge for span in spans for edge in (span.start, span.end)]).astype(np.int32)
    # An edge is inside a token if more tokens have begun before it than have ended by it.
    inside = edges[tokens[:, 0].searchsorted(edges) > tokens[:, 1].searchsorted(edges, "right")]
    return np.sort(np.concatenate([tokens.ravel(), inside, inside])).reshape(-1, 2)
