import json

import pytest

from spanloop import Example, Learner, Settings, Span, SpanloopError
from spanloop.learning.picks import AUDIT
from spanloop.taggers import catalog
from spanloop.text.metrics import span_f1
from spanloop.text.spans import check_stretches
from spanloop.text.words import split_words
from tests.corpus import LABELS, sentences, write_jsonl

UNSEEN = sentences(60, seed=1)


@pytest.mark.parametrize("name", ["auto", "crfsuite"])
def test_what_lies_outside_the_labelled_stretch_is_not_taken_for_nothing(name):
    examples = sentences(120)
    texts = [" ".join(example.text for example in examples[first : first + 4]) for first in range(0, 120, 4)]
    scores = []
    for partial in True, False:
        learner = Learner(texts, LABELS, settings=Settings(tagger=name))
        for key, example in enumerate(examples[1::4]):
            start = texts[key].index(example.text)
            within = [(start, start + len(example.text))] if partial else None
            learner.teach(key, [span.moved(start) for span in example.spans], within=within)
        scores.append(span_f1([one.spans for one in UNSEEN], learner.tag(one.text for one in UNSEEN)))
    assert scores[0] > max(0.75, scores[1] + 0.2)


def test_stretches_are_joined_and_hold_their_spans():
    assert check_stretches("x" * 30, [(20, 25), (0, 4), (4, 8)], [Span(6, 11, "A")]) == ((0, 11), (20, 25))
    for stretches, message in ([(0, 99)], "0-99"), ((0, 4), "list of stretches"):
        with pytest.raises(SpanloopError, match=message):
            Learner(["Oslo"], LABELS).teach(0, [], within=stretches)
    tagger = catalog.make_tagger(Settings())
    tagger.learn([Example("Oslo", (), within=())], LABELS)
    assert not tagger.trained


def test_the_fragment_is_where_the_doubt_is():
    known = sentences(40)
    long = f"{known[0].text} {known[1].text} Vlorp Quux sued Blee. {known[2].text} {known[3].text}"
    learner = Learner([*(one.text for one in known), long], LABELS, settings=Settings(audit_share=0), fragment_words=7)
    for key, example in enumerate(known):
        learner.teach(key, example.spans)
    [pick] = learner.next_batch()
    start, end = learner.fragment(pick.key)
    assert "Quux" in long[start:end] and len(split_words(long[start:end])) == pick.words == 7
    pick.picked_by = AUDIT
    assert learner.fragment(pick.key) == (0, len(long))


@pytest.mark.long
def test_simulate_reads_fewer_words_with_fragments(spanloop, tmp_path):
    file = write_jsonl(tmp_path / "corpus.jsonl", sentences(200))
    options = "--strategy", "mix", "--pool", 120, "--test", 60, "--budget", 40, "--runs", 1, "--json"
    last = json.loads(spanloop("simulate", file, *options, "--fragments", 3).stdout)["curves"]["mix"][-1]
    assert last["texts"] == 45 and last["words"] < 45 * 5.5 and last["span_f1"] > 0.8
