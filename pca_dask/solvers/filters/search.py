"""Rank features, or add or remove them one at a time, until a stopping rule says so."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pca_dask.blocks import Array

_FALSE_ALARMS = 0.05  # the chance that any useless feature passes for useful, in one step


@dataclass(frozen=True)
class Evidence:
    gains: Array  # of each feature
    chances: Array  # that a useless feature would gain as much


@dataclass(frozen=True)
class Selection:
    support: Array
    n_iter: int
    stop_reason: str
    scores: Array | None = None  # of single features
    steps: Array | None = None  # the features that were added, or removed, in order
    step_scores: Array | None = None  # the score after each


@dataclass(frozen=True)
class Stopping:
    count: int | None = None
    max_iter: int | None = None
    min_gain: float | None = None

    @property
    def on_gain(self) -> bool:
        """A count alone is met whatever the gains."""
        return self.count is None or self.min_gain is not None

    def limit(self, n_features: int, *, backward: bool) -> tuple[int, str]:
        """The most steps, and the reason for stopping there."""
        if self.count is None:
            steps, reason = n_features - backward, "exhausted"
        else:
            steps, reason = n_features - self.count if backward else self.count, "n_features"
        if self.max_iter is not None and self.max_iter < steps:
            return self.max_iter, "max_iter"
        return steps, reason

    def useful(self, evidence: Evidence) -> Array:
        if self.min_gain is None:
            return evidence.chances < _FALSE_ALARMS / len(evidence.chances)
        return evidence.gains > self.min_gain


class Criterion(Protocol):
    score: float

    def evidence(self) -> Evidence: ...

    def step(self, feature: int, gain: float) -> None: ...


def rank(evidence: Evidence, stopping: Stopping) -> Selection:
    """The best feature is kept in any case, and ties go to the earlier column."""
    order = np.argsort(-evidence.gains, kind="stable")
    limit, reason = stopping.limit(len(order), backward=False)
    if stopping.on_gain:
        useful = order[stopping.useful(evidence)[order]]
        order = useful if len(useful) else order[:1]
    steps, support = order[:limit], np.zeros(len(evidence.gains), bool)
    support[steps] = True
    reason = reason if len(steps) == limit else "no_gain"
    return Selection(support, len(steps), reason, evidence.gains, steps, evidence.gains[steps])


def greedy(
    criterion: Criterion, n_features: int, stopping: Stopping, *, backward: bool
) -> Selection:
    limit, reason = stopping.limit(n_features, backward=backward)
    steps: list[int] = []
    taken, scores = np.zeros(n_features, bool), []
    while len(steps) < limit:
        evidence = criterion.evidence()
        best = int(np.where(taken, np.inf, evidence.gains * (1 if backward else -1)).argmin())
        useful = stopping.useful(evidence)[best]
        if stopping.on_gain and (useful if backward else not useful and len(steps) > 0):
            reason = "no_gain"
            break
        criterion.step(best, evidence.gains[best])
        taken[best] = True
        steps.append(best)
        scores.append(criterion.score)
    order = np.array(steps, np.intp)
    return Selection(taken ^ backward, len(order), reason, None, order, np.array(scores))
