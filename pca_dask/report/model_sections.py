"""The parts of a page that need only the model."""

from functools import partial

import numpy as np

from pca_dask.model import Model
from pca_dask.planning.plan import Plan
from pca_dask.report.canvas import Canvas, on_features
from pca_dask.report.drawing.embedding import embedded
from pca_dask.report.drawing.images import component_panel, draw_panel, mean_panel
from pca_dask.report.drawing.loadings import draw_curve, draw_loadings, positions
from pca_dask.report.drawing.variance import draw_variance
from pca_dask.report.sections import Picture, Section, Table
from pca_dask.report.words import component_name, percent
from pca_dask.sizes import format_bytes
from pca_dask.storage.model_file import SavedModel
from pca_dask.text import counted

_MOST_LISTED = 200
_TOP = 12


def headline(model: Model) -> list[tuple[str, str]]:
    return [
        ("rows", f"{model.n_samples:,}"),
        ("features", f"{model.n_features:,}"),
        ("components", f"{model.n_components:,}"),
        ("of the variance", percent(model.explained_variance_ratio.sum())),
    ]


def variance_section(model: Model) -> Section:
    shares = model.explained_variance_ratio
    total = np.cumsum(shares)
    rows = [
        [
            f"PC{index + 1}",
            f"{model.explained_variance[index]:.6g}",
            f"{shares[index]:.2%}",
            f"{total[index]:.2%}",
            _error(model.error_estimate[index]),
        ]
        for index in range(min(model.n_components, _MOST_LISTED))
    ]
    caption = "Every component" if len(rows) == len(shares) else f"The first {len(rows)} components"
    header = ["", "variance", "share", "cumulative", "relative error"]
    text = _milestones(total)
    picture = Picture(embedded(partial(draw_variance, model=model), (5.2, 3.3)), text)
    if len(rows) <= 10:
        return Section("Variance", text, [picture], [Table(caption, header, rows, (0,))])
    first = Table("The first 10 components", header, rows[:10], (0,))
    return Section("Variance", text, [picture], [first, Table(caption, header, rows, (0,), True)])


def _error(estimate: float) -> str:
    return f"{estimate:.0e}" if np.isfinite(estimate) else "unknown"


def _milestones(total: np.ndarray) -> str:
    text = f"The first component explains {percent(total[0])} of the variance."
    goals = [goal for goal in (0.5, 0.9, 0.95, 0.99) if total[0] < goal <= total[-1]]
    counts = {int(np.searchsorted(total, goal)) + 1: goal for goal in goals}
    reached = [f"{count:,} to pass {goal:.0%}" for count, goal in counts.items()]
    return f"{text} It takes {', '.join(reached)}." if reached else text


def components_section(model: Model, canvas: Canvas | None) -> Section:
    if canvas is not None:
        return _images(model, canvas)
    if model.n_features > 3 * _TOP and positions(model) is not None:
        return _curves(model)
    size = 4.6, 0.9 + 0.2 * min(_TOP, int(model.present.sum()))
    pictures = [
        Picture(
            embedded(partial(draw_loadings, model=model, index=index, top=_TOP), size),
            f"The largest loadings of {component_name(index)}",
        )
        for index in range(min(model.n_components, 4))
    ]
    text = "The features that weigh most in each of the first components."
    return Section("Components", text, pictures)


def _curves(model: Model) -> Section:
    curves = {"mean": model.mean} | {
        component_name(index, model): on_features(model, model.components[index])
        for index in range(min(model.n_components, 3))
    }
    pictures = [
        Picture(embedded(partial(draw_curve, model=model, values=y, title=name), (5, 2.6)), name)
        for name, y in curves.items()
    ]
    return Section("Components", "The mean and the first components, by feature.", pictures)


def _images(model: Model, canvas: Canvas) -> Section:
    tiled = canvas.axes is None
    count, size = (11, (1.8, 1.9)) if tiled else (5, (5, 3.4))
    panels = [mean_panel(model, canvas)]
    panels += [component_panel(model, canvas, i) for i in range(min(model.n_components, count))]
    pictures = [
        Picture(embedded(partial(draw_panel, panel=p, canvas=canvas, key=not tiled), size), p.title)
        for p in panels
    ]
    text = "The mean and the first components, each on its own scale."
    text += "" if canvas.is_colour else " In a component, red is positive and blue is negative."
    text += " The pictures are the middle slice of each sample." * canvas.is_slice
    return Section("Components", text, pictures, tiled=tiled)


def accuracy_section(saved: SavedModel, notes: list[str]) -> Section:
    model, settings = saved.model, saved.settings
    steps = {
        "centred": model.centered,
        "standardised": settings.standardize,
        "features weighted": model.feature_weights is not None,
        "gaps filled with the mean": model.fills_gaps,
        "scores whitened": model.whiten,
    }
    facts = [
        ("estimator", saved.estimator),
        ("solver", f"{model.solver}, {counted(model.n_passes, 'pass')}"),
        ("relative error", _accuracy(saved)),
        ("preparation", ", ".join(name for name, done in steps.items() if done) or "none"),
    ]
    if absent := int(np.sum(~model.present)):
        facts.append(("left out", f"{counted(absent, 'feature')} with no values"))
    if null := int(model.null.sum()):
        facts.append(("only rounding", counted(null, "component")))
    text = "The error is the fit's own estimate, for the least accurate of the variances."
    return Section("Accuracy", text, facts=facts + [("note", note) for note in notes])


def _accuracy(saved: SavedModel) -> str:
    worst = float(saved.model.error_estimate.max(initial=0))
    if not np.isfinite(worst):
        return "unknown: this solver approximates, and does not measure its error"
    if saved.model.solver == "low_rank":
        return f"at most {worst:.1e}"
    return f"about {worst:.0e}, for a tolerance of {saved.settings.tol:g}"


def plan_section(plan: Plan) -> Section:
    facts = [
        ("input", plan.input),
        ("solver", f"{plan.solver} in {plan.precision}, {counted(plan.passes, 'pass')}"),
        ("reading", plan.reading),
        ("memory", f"{format_bytes(plan.peak_bytes)} of {format_bytes(plan.memory_limit)}"),
        *(("" if place else "why", reason) for place, reason in enumerate(plan.why)),
    ]
    return Section("Plan", "What the fit set out to do, chosen from the shape alone.", facts=facts)
