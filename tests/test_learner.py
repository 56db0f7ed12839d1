import pytest

import spanloop
from spanloop import Learner, Settings, Span, SpanloopError
from spanloop.launch.new_project import SAMPLE
from spanloop.learning.picks import AUDIT, FIRST_BATCH
from spanloop.strategies import MIXTURES
from spanloop.taggers import catalog
from spanloop.taggers.crfsuite import CRFsuite
from spanloop.text.metrics import span_f1
from tests.corpus import LABELS, sentences

EXPERTS = MIXTURES["default"]
POOL = sentences(300)
TEXTS = [example.text for example in POOL]


def play(learner, rounds):
    batches = []
    for _ in range(rounds):
        batches.append(learner.next_batch())
        for pick in batches[-1]:
            learner.prelabel(pick.key)
            learner.teach(pick.key, POOL[pick.key].spans)
    return batches


def test_the_loop(tmp_path):
    learner = Learner(TEXTS, LABELS)
    assert learner.prelabel(0) == []
    first, *later = play(learner, 4)
    assert sorted(pick.picked_by for pick in first) == [AUDIT] + [FIRST_BATCH] * 9
    for batch in later:
        assert len(batch) == 10 and [pick.picked_by in EXPERTS for pick in batch].count(False) == 1
    assert len(learner.examples) == 40
    assert learner.weights != pytest.approx(dict.fromkeys(EXPERTS, 1 / len(EXPERTS)))
    learner.save(tmp_path)
    assert span_f1([example.spans for example in POOL], spanloop.load(tmp_path).tag(TEXTS)) > 0.9


@pytest.mark.parametrize("forecaster", [None, "exp3", "exp4"])
def test_the_papers_loop(forecaster):
    learner = Learner(TEXTS, LABELS, settings=Settings.read(preset="paper", forecaster=forecaster, budget=250))
    first, *later = play(learner, 4)
    assert [pick.picked_by for pick in first] == [FIRST_BATCH] * 5 and isinstance(learner.tagger, CRFsuite)
    assert all(len(batch) == 10 and {pick.picked_by for pick in batch} <= set(MIXTURES["paper"]) for batch in later)
    assert all((len({pick.picked_by for pick in batch}) == 1) == (forecaster == "exp3") for batch in later)
    assert learner.weights != pytest.approx(dict.fromkeys(MIXTURES["paper"], 1 / 6))


def test_a_slow_tagger_is_refitted_once_a_batch():
    learner = Learner(["Zork sleeps", "Zork eats"], LABELS, settings=Settings(preset="paper"))
    learner.teach(0, [Span(0, 4, "PER")])
    [pick] = learner.next_batch()
    learner.teach(0, [])
    assert learner.prelabel(1) == [Span(0, 4, "PER")]
    learner.teach(1, [Span(0, 9, "PER")])
    assert (pick.edits, pick.relabelled) == (2, 1)


def test_the_seed_decides_the_picks():
    def picks(seed):
        return play(Learner(TEXTS, LABELS, settings=Settings(seed=seed)), 2)

    assert picks(1) == picks(1) != picks(2)


def test_an_answer_can_be_changed_or_taken_back():
    learner = Learner(["Zork sleeps"], LABELS)
    [pick] = learner.next_batch()
    for label in "PER", "ORG":
        learner.teach(0, [Span(0, 4, label)])
        assert learner.tag(["Zork sleeps"]) == [[Span(0, 4, label)]] and pick.edits == 1
    learner.skip(0)
    assert learner.tag(["Zork sleeps"]) == [[]] and pick.edits is None and learner.next_batch() == []


@pytest.mark.parametrize(
    ("key", "span", "message"),
    [(5, Span(0, 1, "PER"), "no text 5"), (0, Span(0, 9, "PER"), "0-9"), (0, Span(0, 1, "Per"), "'Per'")],
)
def test_a_bad_answer_is_refused(key, span, message):
    with pytest.raises(SpanloopError, match=message):
        Learner(["Oslo"], LABELS).teach(key, [span])


def test_spans_may_be_tuples_or_records_but_texts_must_be_a_list_of_strings():
    learner = Learner(["Bob in Oslo"], LABELS)
    learner.teach(0, [(0, 3, "PER"), {"start": 7, "end": 11, "label": "LOC"}])
    assert learner.examples[0].spans == (Span(0, 3, "PER"), Span(7, 11, "LOC"))
    for mistake, message in [
        (lambda: learner.teach(0, [(0, 3)]), "not a span"),
        (lambda: learner.tag("Oslo"), "`texts` must be a list"),
        (lambda: Learner(["Oslo"], "LOC"), "`labels` must be a list"),
        (lambda: Learner(["Oslo"], LABELS, tagger="bert"), "named in the settings"),
        (lambda: Learner([None], LABELS), "must be a string"),
    ]:
        with pytest.raises(SpanloopError, match=message):
            mistake()


def test_a_batch_holds_no_near_copies_of_itself_or_of_the_queue():
    texts = [
        f"{text} #{number}" for text in SAMPLE.read_text(encoding="utf-8").splitlines()[:25] for number in range(8)
    ]
    learner = Learner(texts, LABELS)
    assert len({pick.key // 8 for pick in learner.next_batch() + learner.next_batch()}) == 20


def test_a_pool_of_copies_and_blanks_is_still_worked_through():
    learner = Learner(["Same text"] * 12 + ["", " \n"], LABELS)
    assert [len(learner.next_batch()) for _ in range(3)] == [10, 2, 0]


def test_the_working_set_is_bounded_and_visits_the_whole_pool():
    learner, scored = Learner(TEXTS, LABELS, settings=Settings(working_set_words=400, batch=1)), set()
    for _ in range(90):
        list(learner.working_set.grow())
        scored |= learner.working_set.members.keys()
        assert learner.working_set.words < 2 * 400 + 20
        learner.pick()
    assert scored | learner.picks.keys() == set(range(300))


def test_long_texts_are_ranked_from_excerpts():
    texts = [" ".join(example.text for example in sentences(300, seed)) for seed in range(20)]
    learner = Learner(texts, LABELS)
    assert all(pick.words > 2000 for pick in learner.next_batch())
    assert 0 < learner.working_set.words <= 20 * 256


def test_a_loaded_model_picks_until_there_is_an_answer(tagger, tmp_path):
    catalog.save(tagger, tmp_path)
    learner = Learner(TEXTS, LABELS, tagger=spanloop.load(tmp_path))
    assert FIRST_BATCH not in {pick.picked_by for pick in learner.next_batch()} and learner.tagger.trained
