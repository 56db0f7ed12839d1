"""Query strategies, one a file. Each scores candidates by their value per unit of the annotator's effort."""

from spanloop.errors import SpanloopError
from spanloop.strategies.base import Strategy
from spanloop.strategies.coverage import coverage
from spanloop.strategies.egal import egal
from spanloop.strategies.mnlp import mnlp
from spanloop.strategies.mnlp_density import mnlp_density
from spanloop.strategies.uniform import uniform
from spanloop.strategies.variety import variety

EXPERTS: dict[str, Strategy] = {
    "mnlp": mnlp,
    "mnlp-density": mnlp_density,
    "coverage": coverage,
    "egal": egal,
    "random": uniform,
}
STRATEGIES: dict[str, Strategy] = EXPERTS | {"variety": variety}


def find_experts(name: str) -> dict[str, Strategy]:
    """The default mixture for "mix", else that strategy alone."""
    if name == "mix":
        return EXPERTS
    if name not in STRATEGIES:
        raise SpanloopError(f"There is no strategy {name!r}. Choose one of: mix, {', '.join(STRATEGIES)}.")
    return {name: STRATEGIES[name]}
