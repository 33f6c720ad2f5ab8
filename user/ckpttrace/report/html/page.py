"""Fill a template, and embed the scripts, styles and chart data that it needs."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from ckpttrace import __version__
from ckpttrace.report.html import blocks
from ckpttrace.report.html.charts import Chart
from ckpttrace.text import printable

_SCRIPTS = (
    "uplot/uPlot.iife.min.js",
    "format.js",
    "charts.js",
    "steps.js",
    "band.js",
    "timeline.js",
    "address.js",
    "page.js",
)
_STYLES = ("uplot/uPlot.min.css", "page.css")


@dataclass
class _Charts:
    """Collects each chart's data as the template reaches it."""

    specs: list[Chart] = field(default_factory=list)

    def add(self, chart: Chart) -> int:
        self.specs.append(chart)
        return len(self.specs) - 1

    def as_json(self) -> Markup:
        """The data of all charts. `<` is escaped so that no name can close the script element."""
        data = json.dumps(self.specs, separators=(",", ":"), allow_nan=False)
        return Markup(data.replace("<", "\\u003c"))


def render_page(template: str, title: str, **content: Any) -> str:
    """Fill `template`. The Content-Security-Policy allows only our script, so the page can fetch nothing."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(blocks.HELPERS, charts=_Charts())
    script = f"/* uPlot: {_static(['uplot/LICENSE'])} */\n{_static(_SCRIPTS)}"
    return environment.get_template(template).render(
        title=title,
        version=__version__,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=Markup(_static(_STYLES)),
        **content,
    )


def _static(names: Sequence[str]) -> str:
    folder = resources.files(__package__) / "static"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
