"""Conversions between logits and scores in [0, 1]."""

import math


def logistic(x: float) -> float:
    return 0.5 + 0.5 * math.tanh(x / 2)


def logit(score: float) -> float:
    score = min(max(score, 1e-12), 1 - 1e-12)
    return math.log(score / (1 - score))
