"""The report: one page for people, which runs no script and asks for no other file."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import PurePath

import jinja2
import msgspec
from markupsafe import Markup

from rowgate.report import figures, wording
from rowgate.report.terminal import printable
from rowgate.result import CheckResult, Result, Status, percent
from rowgate.version import __version__


class Overview(msgspec.Struct, frozen=True):
    """What stands above the results of a flow."""

    status: Status
    verdict: str
    events: Sequence[str] = ()


def page(results: Sequence[Result], title: str | None = None, overview: Overview | None = None) -> str:
    style = (files("rowgate.report") / "templates" / "report.css").read_text(encoding="utf-8")
    return _template().render(
        results=results,
        title=title or ", ".join(result.contract for result in results),
        overview=overview,
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
    )


def embedded(results: Sequence[Result], title: str | None = None, overview: Overview | None = None) -> str:
    """For a notebook. In a frame, neither side's styles reach the other."""
    height = min(720, sum(400 + 110 * len(_troubled(result)) for result in results) + 300 * bool(overview))
    return Markup(
        '<iframe sandbox title="Data quality report" style="width:100%;height:{}px;border:0" srcdoc="{}"></iframe>'
    ).format(height, page(results, title, overview))


def _is_troubled(check: CheckResult) -> bool:
    return check.level in ("error", "warning") or (check.failed > 0 and check.kind != "gate")


def _troubled(result: Result) -> list[CheckResult]:
    ranks = {"error": 0, "warning": 1}
    return sorted(filter(_is_troubled, result.checks), key=lambda check: (ranks.get(check.level, 2), -check.failed))


def _short_place(place: str, result: Result) -> str:
    file, _, line = place.rpartition(":")
    if not line.isdigit():
        return PurePath(place).name
    return f"line {line}" if len(result.inputs) == 1 else f"{PurePath(file).name}, line {line}"


def _visible(value: object) -> object:
    """A control character in a value is often what is wrong with it, so it is spelt out."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return printable(value, spared="\n\u200c\u200d")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rowgate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, place=_short_place)
    environment.tests.update(troubled=_is_troubled)
    environment.globals.update(words=wording, figures=figures, percent=percent, troubled=_troubled, version=__version__)
    return environment.get_template("report.html")
