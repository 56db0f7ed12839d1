"""Exact inference in linear chains, many at a call.

`emissions` is [word, tag] for all chains end to end, and chain i is the words from `bounds[i]` up to
`bounds[i + 1]`. `transitions` is [previous tag, next tag], with an extra last row for the start of a chain.
Both are log scores, and -inf forbids a tag or a step.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from spanloop.text.arrays import Bounds, Doubles, Floats

Successors = NDArray[np.uint64]  # for each tag, the range that holds all the tags which may follow it


class Posterior(NamedTuple):
    log_partition: Doubles  # [chain]
    marginals: Floats  # [word, tag]
    steps: Doubles  # the expected count of each transition, over all chains


class BestPaths(NamedTuple):
    tags: NDArray[np.int32]  # [word]
    scores: Doubles  # [chain]


def forward_backward(emissions: Floats, transitions: Doubles, bounds: Bounds) -> Posterior:
    posterior = Posterior(np.zeros(len(bounds) - 1), np.empty_like(emissions), np.zeros_like(transitions))
    _forward_backward(emissions, moves := np.exp(transitions), _successors(transitions), bounds, *posterior)
    posterior.steps[:] *= moves
    return posterior


def viterbi(emissions: Floats, transitions: Doubles, bounds: Bounds) -> BestPaths:
    paths = BestPaths(np.empty(len(emissions), dtype=np.int32), np.zeros(len(bounds) - 1))
    _viterbi(emissions, transitions, _successors(transitions), bounds, *paths)
    return paths


def entropy(emissions: Floats, transitions: Doubles) -> float:
    """Of one chain's distribution over all its paths: the log partition, less the expected score."""
    # Centred, so that float32 marginals do not multiply large scores.
    emissions = emissions - emissions.max(axis=1, keepdims=True)
    posterior = forward_backward(emissions, transitions, np.array([0, len(emissions)]))
    pairs = (posterior.marginals, emissions), (posterior.steps, transitions)
    expected = sum(float(counts[counts > 0].astype(np.float64) @ scores[counts > 0]) for counts, scores in pairs)
    return max(0.0, float(posterior.log_partition[0]) - expected)


def lead(emissions: Floats, transitions: Doubles) -> float:
    """How far the best path of one chain, of a word or more, scores above the second best."""
    best = np.full((emissions.shape[1], 2), -np.inf)
    best[:, 0] = transitions[-1] + emissions[0]
    _two_best(emissions, transitions, best, np.empty_like(best))
    second, first = np.sort(best, axis=None)[-2:].tolist()
    return first - second


def _successors(transitions: Doubles) -> Successors:
    allowed = transitions > -np.inf
    return np.column_stack([allowed.argmax(axis=1), allowed.shape[1] - allowed[:, ::-1].argmax(axis=1)]).astype("u8")


# With a signature the kernels compile on import, and never in a request. Array expressions compile slowly.
@numba.njit(
    "void(f4[:,::1], f8[:,::1], u8[:,::1], i8[::1], f8[::1], f4[:,::1], f8[:,::1])",
    cache=True,
    nogil=True,
    error_model="numpy",
    fastmath={"reassoc", "contract", "arcp"},
)
def _forward_backward(  # noqa: C901
    emissions: Floats,
    moves: Doubles,
    successors: Successors,
    bounds: Bounds,
    log_partition: Doubles,
    marginals: Floats,
    steps: Doubles,
) -> None:
    # Works on probabilities rescaled at each word, which needs one exp a tag instead of one a pair of tags.
    size = emissions.shape[1]
    longest = 0
    for chain in range(len(bounds) - 1):
        longest = max(longest, bounds[chain + 1] - bounds[chain])
    alpha, weight = np.empty((longest, size)), np.empty((longest, size))
    beta, onward = np.empty(size), np.empty(size)
    for chain in range(len(bounds) - 1):
        first, length = bounds[chain], bounds[chain + 1] - bounds[chain]
        for word in range(length):
            for tag in range(size):
                onward[tag] = moves[size, tag] if word == 0 else 0.0
            for previous in range(size if word else 0):
                mass = alpha[word - 1, previous]
                if mass > 0.0:
                    for tag in range(successors[previous, 0], successors[previous, 1]):
                        onward[tag] += mass * moves[previous, tag]
            peak = -np.inf
            for tag in range(size):
                if onward[tag] > 0.0:
                    peak = max(peak, emissions[first + word, tag])
            total = 0.0
            for tag in range(size):
                possible = onward[tag] > 0.0 and emissions[first + word, tag] > -np.inf
                weight[word, tag] = np.exp(emissions[first + word, tag] - peak) if possible else 0.0
                total += onward[tag] * weight[word, tag]
            for tag in range(size):
                weight[word, tag] /= total
                alpha[word, tag] = onward[tag] * weight[word, tag]
            log_partition[chain] += np.log(total) + peak
        beta[:] = 1.0
        for word in range(length - 1, -1, -1):
            for tag in range(size):
                marginals[first + word, tag] = alpha[word, tag] * beta[tag]
                onward[tag] = weight[word, tag] * beta[tag]
                if word == 0:
                    steps[size, tag] += onward[tag]
            for previous in range(size if word else 0):
                mass, total = alpha[word - 1, previous], 0.0
                for tag in range(successors[previous, 0], successors[previous, 1]):
                    total += moves[previous, tag] * onward[tag]
                    steps[previous, tag] += mass * onward[tag]
                beta[previous] = total


@numba.njit("void(f4[:,::1], f8[:,::1], u8[:,::1], i8[::1], i4[::1], f8[::1])", cache=True, nogil=True)
def _viterbi(  # noqa: C901
    emissions: Floats,
    transitions: Doubles,
    successors: Successors,
    bounds: Bounds,
    tags: NDArray[np.int32],
    scores: Doubles,
) -> None:
    size = emissions.shape[1]
    came_from = np.zeros((len(emissions), size), np.int32)
    best, onward = np.empty(size), np.empty(size)
    for chain in range(len(bounds) - 1):
        first, stop = bounds[chain], bounds[chain + 1]
        if first == stop:
            continue
        for tag in range(size):
            best[tag] = transitions[size, tag] + emissions[first, tag]
        for word in range(first + 1, stop):
            onward[:] = -np.inf
            for previous in range(size):
                for tag in range(successors[previous, 0], successors[previous, 1]):
                    score = best[previous] + transitions[previous, tag]
                    if score > onward[tag]:
                        onward[tag], came_from[word, tag] = score, previous
            for tag in range(size):
                best[tag] = onward[tag] + emissions[word, tag]
        last = 0
        for tag in range(size):
            last = tag if best[tag] > best[last] else last
        tags[stop - 1], scores[chain] = last, best[last]
        for word in range(stop - 1, first, -1):
            tags[word - 1] = came_from[word, tags[word]]


@numba.njit("void(f4[:,::1], f8[:,::1], f8[:,::1], f8[:,::1])", cache=True, nogil=True)
def _two_best(emissions: Floats, transitions: Doubles, best: Doubles, onward: Doubles) -> None:
    """`best` has the two best paths that end in each tag: at the first word, and afterwards at the last."""
    for word in range(1, len(emissions)):
        for tag in range(len(best)):
            first = second = -np.inf
            for previous in range(len(best)):
                for place in range(2):
                    score = best[previous, place] + transitions[previous, tag]
                    first, second = max(first, score), max(second, min(first, score))
            onward[tag, 0], onward[tag, 1] = first + emissions[word, tag], second + emissions[word, tag]
        for tag in range(len(best)):
            best[tag, 0], best[tag, 1] = onward[tag, 0], onward[tag, 1]
