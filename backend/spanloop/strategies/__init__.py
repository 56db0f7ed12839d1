"""Query strategies by name, and the mixtures of them."""

import re
from collections.abc import Iterable

import numpy as np

from spanloop.errors import SpanloopError
from spanloop.names import find_name, import_object
from spanloop.settings import Settings
from spanloop.strategies.base import Candidates, Strategy
from spanloop.strategies.confidence import CONFIDENCE_STRATEGIES
from spanloop.strategies.coverage import coverage
from spanloop.strategies.egal import egal_bert, egal_jaccard
from spanloop.strategies.information_density import density_bert, density_jaccard
from spanloop.strategies.learned import learned
from spanloop.strategies.lookalikes import lookalikes
from spanloop.strategies.mnlp import mnlp
from spanloop.strategies.uncertainty import entropy, least_confidence, margin
from spanloop.strategies.uniform import uniform
from spanloop.strategies.variety import variety
from spanloop.text.arrays import Doubles

STRATEGIES: dict[str, Strategy] = {
    "mnlp": mnlp,
    "coverage": coverage,
    "lookalikes": lookalikes,
    "random": uniform,
    "variety": variety,
    "learned": learned,
    "least-confidence": least_confidence,
    "margin": margin,
    "entropy": entropy,
    "egal-jaccard": egal_jaccard,
    "egal-bert": egal_bert,
    "density-jaccard": density_jaccard,
    "density-bert": density_bert,
    **CONFIDENCE_STRATEGIES,
}
MIX = "mix"
# What `mix` stands for, under each preset.
MIXTURES = {
    "default": ("mnlp", "coverage", "lookalikes"),
    "paper": ("least-confidence", "egal-jaccard", "egal-bert", "density-jaccard", "density-bert", "random"),
}
_COMPARING_TEXTS = {variety, egal_bert, density_bert}


def expert_names(settings: Settings) -> list[str]:
    """Of the setting `strategy`: one name, or several joined by + or commas. Nothing is imported."""
    names = [find_name(part.strip(), [MIX, *STRATEGIES], "strategy") for part in re.split("[+,]", settings.strategy)]
    return list(dict.fromkeys(one for name in names for one in (MIXTURES[settings.preset] if name == MIX else [name])))


def find_experts(settings: Settings) -> dict[str, Strategy]:
    experts = {name: STRATEGIES.get(name) or import_object(name, "strategy") for name in expert_names(settings)}
    for name, expert in experts.items():
        if not callable(expert):
            raise SpanloopError(f"{name!r} is not a strategy. Name a function of (candidates, rng).")
    return experts


def uses_vectors(experts: Iterable[Strategy]) -> bool:
    """Whether the candidates are worth encoding ahead. A user's strategy has them encoded when it asks."""
    return any(expert is lookalikes or compares_texts([expert]) for expert in experts)


def compares_texts(experts: Iterable[Strategy]) -> bool:
    """Whether any needs each text's mean vector."""
    return any(expert is known for expert in experts for known in _COMPARING_TEXTS)


def score(name: str, expert: Strategy, candidates: Candidates, rng: np.random.Generator) -> Doubles:
    scores = np.asarray(expert(candidates, rng))
    rule = "It must give one finite number for each candidate."
    if scores.shape != (len(candidates),):
        raise SpanloopError(
            f"The strategy {name!r} gave {scores.size} value(s) for {len(candidates)} candidates. {rule}"
        )
    if scores.dtype.kind not in "biuf" or not np.isfinite(scores).all():
        raise SpanloopError(f"The strategy {name!r} gave a value that is NaN, infinite or no number. {rule}")
    return scores.astype(np.float64)
