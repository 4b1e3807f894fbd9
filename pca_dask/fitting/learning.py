"""Teach a streaming model one batch, of any size. A failure leaves the old state as it was."""

import uuid
from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import ROWS
from pca_dask.errors import DataError
from pca_dask.features import check_features
from pca_dask.fitting.job import Job
from pca_dask.fitting.sample_weights import NoWeightError
from pca_dask.fitting.stream import Stream
from pca_dask.fitting.teachers.ccipca import CcipcaTeacher
from pca_dask.fitting.teachers.incremental import IncrementalTeacher
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.storage.checkpoint import Checkpoint
from pca_dask.storage.records import digest


def part_name(source: Source) -> str | None:
    """The same for the same unchanged files, so that they cannot be counted twice."""
    stamp = source.fingerprint() if source.paths else None
    return stamp and digest((source.paths, stamp))[:32]


def learn(
    stream: Stream | None,
    source: Source,
    settings: Settings,
    owner: str,
    sample_weight: Any = None,
    checkpoint: Checkpoint | None = None,
    *,
    whole: bool = False,
) -> Stream:
    """`owner` is "CCIPCA" or "IncrementalPCA". `whole` says that this is a fit, not a batch."""
    if stream:
        check_features(stream.intake.features, source.features, owner)
    if settings.missing == "mean" and not whole:
        raise ValueError("missing='mean' needs all rows at once: use fit, or fill each batch.")
    if settings.amnesic:
        source.require_order("the order that amnesic follows")
    try:
        job = Job(source.in_fixed_order(), settings, sample_weight, checkpoint, owner)
    except NoWeightError:
        if stream is None:
            raise
        return stream
    job.count_rows()
    if (n := job.source.layout.shape[ROWS]) < 1:
        raise DataError(f"The input has {n} sample(s), and a batch needs at least 1 row.")
    teach = (
        CcipcaTeacher(job, stream, whole) if owner == "CCIPCA" else IncrementalTeacher(job, stream)
    )
    with np.errstate(all="ignore"):
        if stream is None:
            taught = job.past_gaps(teach)
        else:
            job.preparation = replace(job.preparation, present=stream.intake.present)
            taught = teach()
    parts = [*(stream.parts if stream else [uuid.uuid4().hex]), part_name(source)]
    intake = stream.intake.join(taught.intake) if stream else taught.intake
    return replace(taught, intake=intake, parts=tuple(dict.fromkeys(filter(None, parts))))
