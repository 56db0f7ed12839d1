import random

import numpy as np
import pytest

from spanloop.taggers.vector_cache import VectorCache


def vectors(number, words=10):
    return np.full((words, 768), number, np.float16)


def test_it_keeps_the_newest_and_keeps_encoders_apart(tmp_path, database_url):
    place, texts = database_url or tmp_path / "cache", [f"text {number}" for number in range(10)]
    cache = VectorCache(place, 50_000, "one")
    for number, text in enumerate(texts):
        cache.put({text: vectors(number)})
    assert cache.missing(texts) == texts[:7]
    assert np.array_equal(VectorCache(place, 50_000, "one").get(texts)["text 8"], vectors(8))
    assert VectorCache(place, 50_000, "other").get(texts) == {}
    cache.clear()
    assert cache.missing(texts) == texts


@pytest.mark.parametrize("longest", [2, 60])
def test_its_file_stays_within_the_budget_and_shrinks_with_it(tmp_path, longest):
    rng = random.Random(0)
    for budget in 10**7, 10**6:
        cache = VectorCache(tmp_path / "cache", budget, "one")
        for _ in range(budget // 5000 // longest):
            cache.put({str(rng.random()): vectors(1, rng.randint(1, longest)) for _ in range(10)})
        cache._engine.dispose()
        assert 0.5 * budget < sum(file.stat().st_size for file in tmp_path.iterdir()) < budget + 150_000  # one more row


@pytest.mark.parametrize("seed", range(20))
def test_damage_never_gives_wrong_vectors(tmp_path, seed):
    file, rng, stored = tmp_path / "cache", random.Random(seed), {str(one): vectors(one, 2) for one in range(20)}
    (cache := VectorCache(file, 10**7, "one")).put(stored)
    cache._engine.dispose()
    content = bytearray(file.read_bytes())
    for place in rng.sample(range(0, len(content), 64), 30):
        content[place : place + 64] = rng.randbytes(64)
    file.write_bytes(content[: len(content) // rng.choice([1, 1, 2])])

    found = cache.get(stored)
    assert len(found) < 20 and all(np.array_equal(found[text], stored[text]) for text in found)
    cache.put({"new": vectors(7)})
    assert np.array_equal(cache.get(["new"])["new"], vectors(7))


def test_it_may_be_deleted_while_it_is_in_use(tmp_path):
    first, second = (VectorCache(tmp_path / "cache", 10**7, "one") for _ in range(2))
    first.put({"old": vectors(1)})
    assert second.missing(["old"]) == []
    for file in tmp_path.iterdir():
        file.unlink()
    first.put({"new": vectors(2)})
    assert second.missing(["old", "new"]) == ["old"]
