import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from spanloop.errors import SpanloopError
from spanloop.settings import Settings
from spanloop.taggers.encoder import Encoder
from spanloop.taggers.features import Featurizer, local_encoder
from spanloop.taggers.vector_cache import VectorCache
from spanloop.text.words import split_words
from tests.corpus import SMALL_ENCODER

DEFAULT_ENCODER = Settings.model_fields["encoder"].default


def cosines(left, right):
    return torch.cosine_similarity(torch.tensor(left).float(), torch.tensor(right).float())


@pytest.fixture(scope="module", params=[SMALL_ENCODER, DEFAULT_ENCODER])
def name(request):
    return request.param


def test_a_word_is_the_mean_of_its_pieces_two_thirds_up(name):
    words = ["Ingeborg", "visited", "Ouagadougou", "today"]
    pieces = transformers.AutoTokenizer.from_pretrained(name)(words, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        layers = transformers.AutoModel.from_pretrained(name)(**pieces, output_hidden_states=True).hidden_states
    states = layers[(len(layers) - 1) * 2 // 3][0]
    expected = [states[[word == index for word in pieces.word_ids()]].mean(dim=0).numpy() for index in range(4)]
    # Beside a longer text, so that it is padded.
    vectors, _ = local_encoder(name).encode([" ".join(words), "A much longer sentence stands beside it in the batch."])
    # Eight-bit arithmetic is off by a tenth, and the layer below by half.
    assert np.abs(vectors - np.array(expected)).mean() < 0.15 * np.abs(expected).mean()


@pytest.mark.parametrize(
    "text", ["\u200b", "a \u200b\ufeff b", "<s> [CLS] <pad>", "😀" * 100, "x1" * 3000, "\x00a\x1f"]
)
def test_every_word_gets_a_vector(name, text):
    [vectors] = local_encoder(name).encode([text])
    assert len(vectors) == len(split_words(text)) and np.isfinite(vectors).all() and vectors.any(axis=1).all()


def test_a_window_of_too_many_pieces_is_not_truncated(name):
    filler = "qzxjkqzxjkqzxjkqzxjk " * 120
    oslo, lunch = local_encoder(name).encode([filler + "in Oslo", filler + "in running"])
    assert len(oslo) == 122 and np.array_equal(oslo[0], lunch[0]) and not np.allclose(oslo[-1], lunch[-1], atol=0.1)


def test_a_folder_is_an_encoder_too(tmp_path):
    for part in transformers.AutoModel, transformers.AutoTokenizer:
        part.from_pretrained(SMALL_ENCODER).save_pretrained(tmp_path)
    [by_folder], [by_name] = (
        Encoder(str(tmp_path)).encode(["In Oslo"]),
        local_encoder(SMALL_ENCODER).encode(["In Oslo"]),
    )
    assert cosines(by_folder, by_name).min() > 0.999


def test_an_encoder_that_cannot_load_names_the_setting(tmp_path):
    with pytest.raises(SpanloopError, match="SPANLOOP_ENCODER"):
        Encoder(str(tmp_path))


def test_damaged_weights_are_an_error_like_any_other(tmp_path, shallow_encoder):
    shutil.copytree(shallow_encoder, tmp_path / "copy")
    (tmp_path / "copy/model.safetensors").write_bytes(b"\xff" * 100)
    with pytest.raises(SpanloopError, match="Cannot load the model"):
        Encoder(str(tmp_path / "copy"))


@pytest.mark.skipif(torch.cpu.get_capabilities()["architecture"] != "x86_64", reason="the limit below is for x86")
def test_a_cpu_without_bfloat16_gets_float32():
    script = "import torch, spanloop.taggers.arithmetic as e; print(e.fastest_float(torch.device('cpu')))"
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=limited, text=True).strip() == "torch.float32"


def no_encoder(name):
    raise LookupError("the encoder was needed")


def test_a_long_text_is_encoded_once_and_then_read_from_disk(tmp_path):
    def fresh(load):
        return Featurizer(SMALL_ENCODER, VectorCache(tmp_path / "cache", 10**7, SMALL_ENCODER), load)

    text = " ".join(f"Sentence {number} is here." for number in range(400))
    first, empty = fresh(local_encoder).features([text, ""])
    assert len(first.vectors) == len(first.words) == len(first.spelling) == 2000 and len(empty.words) == 0
    assert np.array_equal(fresh(no_encoder).features([text])[0].vectors, first.vectors)
    with pytest.raises(LookupError):
        fresh(no_encoder).features(["Another text"])
