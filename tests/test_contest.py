import pytest
import torch

from spanloop import Settings, load
from spanloop.learning.contest import can_pay, contest
from spanloop.taggers import catalog
from spanloop.text.metrics import span_f1
from tests.corpus import LABELS, riddles, sentences, write_jsonl


def test_it_is_tried_by_itself_only_on_a_gpu_and_with_enough_words():
    many, few = sentences(3000), sentences(500)
    assert can_pay(many, Settings()) == torch.cuda.is_available()
    assert can_pay(many, Settings(fine_tune=True)) and not can_pay(few, Settings(fine_tune=True))
    assert not can_pay(many, Settings(fine_tune=True, tagger="neural-crf"))
    assert not can_pay(many, Settings(fine_tune="no"))


def test_a_model_that_does_not_win_is_not_kept(shallow_encoder):
    verdict, winner = contest(sentences(50), LABELS, Settings(encoder=shallow_encoder), unlabelled=[])
    assert winner is None and (verdict.held_out, verdict.won) == (10, False) and verdict.default_f1 > 0.9


@pytest.mark.long
def test_train_keeps_a_model_that_wins(spanloop, tmp_path, shallow_encoder):
    examples = riddles(160)
    file = write_jsonl(tmp_path / "train.jsonl", examples[:100])
    env = {"SPANLOOP_FINE_TUNE_WORDS": "100", "SPANLOOP_ENCODER": shallow_encoder}
    done = spanloop("train", file, "--out", tmp_path, "--fine-tune", env=env)
    model, unseen = load(tmp_path), examples[100:]
    assert "won on 20 held-out texts" in done.stderr and catalog.name_of(model) == "bert"
    assert span_f1([one.spans for one in unseen], model.tag(one.text for one in unseen)) > 0.9
