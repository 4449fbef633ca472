"""Putting the page together."""

import base64
import html
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from treecli.inspection.dependence.effect import Effect
from treecli.model.predictions import Predictions
from treecli.output.plots.canvas import save_figure
from treecli.output.plots.dependence import curve_figure
from treecli.output.plots.diagnostics import diagnostics
from treecli.output.plots.importance import importance_chart
from treecli.output.plots.pictures import pictures
from treecli.output.report import tables, wording
from treecli.output.report.findings import Findings
from treecli.output.text import printable
from treecli.runtime.files import atomic_write

MOST_BARS = 15
MOST_CURVES = 5
HALF_PAGE = 0.76  # of a figure's usual width
SHORT_TITLE = 58  # characters that fit that
CAPTIONS = {
    "residuals": "Each dot is a held-out row. On the left, good predictions lie near the dotted line. On the right, "
    "a mean that strays from zero shows where the model runs too high or too low.",
    "roc": "Each point of a curve is a cutoff: the share of the class found, against the share of other rows "
    "flagged by mistake. The nearer the top left corner, the better.",
    "calibration": "Whether the probabilities mean what they say. On the dotted line, of the rows given 70%, "
    "70% are of that class.",
    "tree": "The rules. Start at the top, and follow the branches that fit a row.",
    "cp": "The error of trees of each size. Past the lowest point, more leaves only fit noise.",
    "trace": "The sampler's chains. They should overlap, and show no trend after the burn-in.",
    "log": "The error as fitting went on. Only a held-out or out-of-bag curve says how new rows will fare.",
}


class Picture(NamedTuple):
    png: str  # in base 64
    inches: float  # its width
    caption: str


@dataclass(frozen=True, repr=False)
class Report:
    """What `report` returns."""

    html: str
    verdict: str  # the page's opening, as plain text
    path: Path | None = None  # where `report` saved it, if it was asked to

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:48rem;border:0"></iframe>'

    def save(self, path: str | Path) -> None:
        with atomic_write(Path(path)) as file:
            file.write(self.html.encode())


def _picture(figure: Figure, caption: str) -> Picture:
    save_figure(figure, png := io.BytesIO(), "png")
    return Picture(base64.b64encode(png.getvalue()).decode(), figure.get_figwidth(), caption)


def _captioned(figures: Iterable[tuple[str, Figure]]) -> list[Picture]:
    return [_picture(figure, CAPTIONS.get(stem, "")) for stem, figure in figures]


def _narrowed(figure: Figure) -> Figure:
    """So that its text stays legible in half the page."""
    if len(figure.get_suptitle()) <= SHORT_TITLE:
        figure.set_size_inches(figure.get_figwidth() * HALF_PAGE, figure.get_figheight() * 0.9)
    return figure


def _effect(effect: Effect) -> Picture:
    """Of many classes, those that the column moves most."""
    moved = sorted(effect.outputs, key=lambda output: -np.ptp(effect.first.mean[:, output]))
    which = f" The {MOST_CURVES} classes that move most are drawn." if len(moved) > MOST_CURVES else ""
    figure = curve_figure(effect, sorted(moved[:MOST_CURVES]))
    return _picture(_narrowed(figure), wording.effect_sentence(effect) + which)


def _in_own_units(held_out: Predictions) -> Predictions:
    """Few readers think in logarithms."""
    data, target = held_out.data, held_out.data.schema.target
    schema = replace(data.schema, target=replace(target, transform=None))
    table = replace(data, schema=schema, y=target.untransform(data.y))
    return Predictions(held_out.basis, table, target.untransform(held_out.values))


def _pictures(findings: Findings) -> dict[str, Any]:
    model, ranking = findings.model, findings.ranking
    bars = importance_chart({model.family: ranking}, model.schema.target, MOST_BARS)
    return {
        "diagnostics": _captioned(diagnostics(_in_own_units(findings.held_out), model.cutoff)),
        "importance": _picture(bars, f"Importance by {ranking.method}, measured on {ranking.basis}."),
        "effects": [_effect(effect) for effect in findings.effects],
        "fitting": _captioned(pictures(model, terms=False)),
    }


def _without_controls(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _render(**context: Any) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_without_controls, trim_blocks=True, lstrip_blocks=True
    )
    template, style = ((files(__package__) / name).read_text("utf-8") for name in ("page.html", "page.css"))
    return environment.from_string(template).render(style=Markup(style), **context)


def compose(findings: Findings, version: str) -> Report:
    model, verdict = findings.model, wording.verdict(findings)
    page = _render(
        target=model.schema.target,
        family=model.family,
        version=version,
        verdict=verdict,
        precision=wording.precision_of(findings),
        scores=tables.score_table(findings),
        confusion=tables.confusion_grid(findings),
        confusions=tables.commonest_confusions(findings),
        is_shuffled=findings.ranking.method == "permutation",
        made_features=tables.made_features(model),
        worst=tables.worst_rows(findings),
        held_out_file=findings.origin.held_out_file,
        selection=None if findings.selection is None else tables.selection_section(findings.selection, model),
        tuning=None if findings.trials is None else tables.tuning_section(findings.trials, model),
        facts=tables.facts(findings),
        fitting_scores=tables.fitting_scores(model),
        columns=tables.from_frame(findings.columns),
        parameters=tables.parameter_table(model),
        **_pictures(findings),
    )
    return Report(page, " ".join([verdict.headline, *verdict.sentences, verdict.basis, *verdict.cautions]))
