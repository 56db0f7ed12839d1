"""L-BFGS in float32 with a diagonal preconditioner, neither of which SciPy's has."""

from collections import deque
from collections.abc import Callable

import numpy as np

from spanloop.text.arrays import Floats

_MEMORY = 10
_MAX_MOVE = 5.0  # of any one weight in one step; far more would overflow the chain's exponentials


def minimize(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, curvature: Floats, steps: int, tolerance: float
) -> Floats:
    """Descend until a step gains less than `tolerance` of the loss. `curvature` guesses the Hessian's diagonal."""
    point = start
    loss, gradient = objective(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    recent = deque([loss], maxlen=4)
    for _ in range(steps):
        direction = _direction(gradient, history, curvature)
        direction *= _MAX_MOVE / max(_MAX_MOVE, float(np.abs(direction).max()))
        slope = float(gradient @ direction)
        for length in 0.3 ** np.arange(12, dtype=np.float32):
            move = length * direction
            new_loss, new_gradient = objective(point + move)
            if -np.inf < new_loss <= loss + 1e-4 * length * slope:
                break
        else:
            break  # float32 cannot tell a better point
        change = new_gradient - gradient
        if (bend := float(move @ change)) > 0:
            history.append((move, change, bend))
        point, loss, gradient = point + move, new_loss, new_gradient
        recent.append(loss)
        if len(recent) == recent.maxlen and recent[0] - loss < tolerance * loss * (len(recent) - 1):
            break
    return point


def _direction(gradient: Floats, history: deque[tuple[Floats, Floats, float]], curvature: Floats) -> Floats:
    direction, shares = -gradient, []
    for move, change, bend in reversed(history):
        shares.append(float(move @ direction) / bend)
        direction -= shares[-1] * change
    direction /= curvature
    if history:
        _, change, bend = history[-1]
        direction *= bend / float(change @ (change / curvature))
    for (move, change, bend), share in zip(history, reversed(shares), strict=True):
        direction += (share - float(change @ direction) / bend) * move
    return direction
