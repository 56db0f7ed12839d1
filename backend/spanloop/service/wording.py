"""A status in words, for the dashboard and the command alike."""

from spanloop.learning.picks import AUDIT, FIRST_BATCH
from spanloop.quality import estimate, stopping
from spanloop.quality.choosing import Effort
from spanloop.quality.estimate import Interval
from spanloop.quality.evidence import REFITTED
from spanloop.quality.stopping import Advice
from spanloop.service.status import Status
from spanloop.service.tables import RESERVE

_UNASSESSED = "The next assessment will tell. It runs in the background, while the backend has nothing else to do."
_REASONS = {
    AUDIT: "Drawn at random, to measure the model",
    FIRST_BATCH: "Part of a varied start",
    RESERVE: "Drawn at random, in case the picks run out",
    "mnlp": "The model is unsure of it, for its length",
    "coverage": "It has words that the model doubts in many texts",
    "lookalikes": "Its words are like many that the model doubts",
    "variety": "It stands for many texts",
    "random": "Drawn at random",
}


def reason(picker: str) -> str:
    return _REASONS.get(picker, "This strategy ranks it highly")


def figure(interval: Interval) -> str:
    return f"{100 * interval.value:.1f} ({100 * interval.low:.1f} to {100 * interval.high:.1f})"


def no_estimate(status: Status) -> str:
    if status.labelled >= estimate.MIN_TEXTS > status.assessed:
        return _UNASSESSED
    which = "" if status.tagger in REFITTED else " that this tagger pre-labelled"
    return (
        f"Too little data for an estimate. It takes at least {estimate.MIN_TEXTS} tasks{which}, with "
        f"{estimate.MIN_SPANS} spans and with today's labels on offer, and more if the model often errs."
    )


def anchoring(status: Status) -> str:
    if status.quality and (inflation := status.quality.inflation):
        return (
            "These figures are corrected by the audit tasks that were shown without pre-labels. "
            f"Showing pre-labels would add {figure(inflation)} points of F1, through errors that annotators accept."
        )
    remedy = (
        f"Audit tasks are shown without pre-labels, and after {estimate.MIN_BLIND} of them that is corrected for."
        if status.blind_audits
        else 'To measure that, show audit tasks without pre-labels: add {"blind_audits": true} to the extra params '
        "under Settings > Model."
    )
    return f"Annotators who accept wrong pre-labels make these figures too high. {remedy}"


def verdict(advice: Advice | None) -> str:
    return "Too early to say." if not advice else "You can stop." if advice.stop else "Keep labelling."


def advice(status: Status) -> str:
    if status.labelled >= stopping.MIN_TASKS > status.assessed:
        return _UNASSESSED
    if not (found := status.advice):
        return (
            f"Advice takes at least {stopping.MIN_TASKS} tasks and {stopping.MIN_SPANS} spans with today's labels "
            "on offer, and a model that finds spans in the other tasks."
        )
    if not found.tasks:
        return "No task is left."
    gain = f"about {100 * found.gain:.1f}" if found.gain >= 0.001 else "less than 0.1"
    doubled = f", and twice the labels {100 * found.gain_if_doubled:.1f}" * (
        found.gain_if_doubled >= found.gain + 0.005
    )
    return (
        f"{found.tasks} more tasks should add {gain} points of F1{doubled}. "
        f"The later half of the labelling changed {found.change:.1%} of the spans in unlabelled tasks."
    )


def choosing(status: Status) -> str:
    if not (ratio := status.choosing.ratio):
        return "Too few corrections in chosen and random tasks to compare them."
    answer = "Yes" if ratio.low > 1 else "No" if ratio.high < 1 else "Not clear yet"
    return (
        f"{answer}: chosen tasks needed {ratio.value:.1f} times as many corrections per word as random ones "
        f"({ratio.low:.1f} to {ratio.high:.1f}). Corrections are what the model learns from."
    ) + " Blind audits have no accepted errors, so the true ratio may be higher." * status.blind_audits


def effort(found: Effort) -> tuple[str, str, str]:
    """Tasks, corrections per word, and seconds per task."""
    rate, seconds = found.edits_per_word, found.seconds_per_task
    return f"{found.tasks:,}", "-" if rate is None else f"{rate:.3f}", "-" if seconds is None else f"{seconds:.1f}"
