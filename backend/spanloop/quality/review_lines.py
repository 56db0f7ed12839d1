"""The review as JSONL, and that of a file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from spanloop.formats import jsonl
from spanloop.formats.lines import Document, labels_in, unlabelled_sample
from spanloop.quality.assessment import Assessment
from spanloop.quality.evidence import FOLDS, Answer, Unlabelled
from spanloop.quality.findings import Finding
from spanloop.settings import Settings
from spanloop.taggers.features import shared_featurizer
from spanloop.text.chunks import Progress, prepare_all
from spanloop.text.spans import Example


def review_documents(
    documents: Sequence[Document], studio_id: int | None, settings: Settings, say: Callable[[str], None], show: Progress
) -> Iterator[str]:
    """With links to their tasks, if they were exported from that project."""
    labels = labels_in(spans for one in documents for spans in (one.spans or (), *one.other_annotations))
    answers = {
        index: Answer(Example(one.text, one.spans), others=one.other_annotations)
        for index, one in enumerate(documents)
        if one.spans is not None
    }
    texts, unlabelled = [answer.example.text for answer in answers.values()], unlabelled_sample(documents)
    if len(set(texts)) < FOLDS:
        say(f"With under {FOLDS} labelled texts a model can dispute little. Split long ones into paragraphs.")
    prepare_all(shared_featurizer(settings).prepare, [*texts, *unlabelled.values()], show)
    sample = [Unlabelled(Example(text, ())) for text in unlabelled.values()]
    assessment = Assessment(list(answers.values()), sample, labels, settings, on_progress=partial(show, "Fitting"))
    answered, sampled = list(answers), list(unlabelled)
    findings = [one.moved(answered[one.key], 0) for one in assessment.suspects()]
    findings += [one.moved(sampled[one.key], 0) for one in assessment.spot_checks()]

    def describe(index: int) -> tuple[Document, dict[str, Any]]:
        task = str(documents[index].extra.get("id"))
        url = settings.studio_link(studio_id, int(task)) if studio_id and re.fullmatch("[0-9]{1,18}", task) else None
        return documents[index], {"index": index} | ({"url": url} if url else {})

    return review_lines(findings, describe)


def review_lines(
    findings: Iterable[Finding], describe: Callable[[int], tuple[Document, dict[str, Any]]]
) -> Iterator[str]:
    """One for each text, in the order of its worst finding."""
    by_text = defaultdict(list)
    for finding in findings:
        by_text[finding.key].append(finding)
    for key, own in by_text.items():
        document, fields = describe(key)
        records = [
            {"kind": one.kind, "score": one.score, "reason": one.reason}
            | {
                name: [
                    record | {"text": document.text[record["start"] : record["end"]]}
                    for record in jsonl.as_records(spans)
                ]
                for name, spans in (("annotated", one.annotated), ("suggested", one.suggested))
            }
            for one in own
        ]
        yield jsonl.dump(document, document.spans, **fields, kind=own[0].kind, score=own[0].score, findings=records)
