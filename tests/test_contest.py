import torch

from spanloop import Settings, load
from spanloop.learning.contest import can_pay
from spanloop.taggers import catalog
from spanloop.text.metrics import span_f1
from tests.corpus import riddles, sentences, write_jsonl


def test_it_is_tried_by_itself_only_on_a_gpu_and_with_enough_words():
    many, few = sentences(3000), sentences(500)
    assert can_pay(many, Settings()) == torch.cuda.is_available()
    assert can_pay(many, Settings(fine_tune=True)) and not can_pay(few, Settings(fine_tune=True))
    assert not can_pay(many, Settings(fine_tune=True, tagger="neural-crf"))
    assert not can_pay(many, Settings(fine_tune="no"))


def train(spanloop, folder, examples):
    file = write_jsonl(folder / "train.jsonl", examples)
    return spanloop("train", file, "--out", folder, "--fine-tune", env={"SPANLOOP_FINE_TUNE_WORDS": "100"}).stderr


def test_a_model_that_does_not_win_is_not_kept(spanloop, tmp_path):
    assert "did not clearly win on 12 held-out texts" in train(spanloop, tmp_path, sentences(60))
    assert catalog.read_manifest(tmp_path).tagger == catalog.DEFAULT


def test_a_model_that_wins_is_kept(spanloop, tmp_path):
    examples = riddles(260)
    assert "won on 40 held-out texts" in train(spanloop, tmp_path, examples[:200])
    model, unseen = load(tmp_path), examples[200:]
    assert catalog.name_of(model) == "bert"
    assert span_f1([one.spans for one in unseen], model.tag(one.text for one in unseen)) > 0.9
