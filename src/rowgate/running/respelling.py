"""Saving a sheet turns 007 into 7, true into TRUE and 919876543210 into 9.19877E+11, though nobody touched them."""

import re
from collections.abc import Collection
from copy import replace
from decimal import Decimal

import polars as pl

from rowgate.engine.route import ASIDE_COLUMNS
from rowgate.errors import UsageError
from rowgate.io.header import tidy
from rowgate.result import Result
from rowgate.running.corrected import Corrected

_NUMBER = re.compile(r"[+-]?[0-9]{1,99}(?:\.[0-9]{1,99})?(?:[eE][+-]?[0-9]{1,3})?")
_ISO_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})")
_LOCAL_DATE = re.compile(r"([0-9]{1,2})[./-]([0-9]{1,2})[./-]([0-9]{4})")
_ROUNDED = r"^-?[0-9](?:[.,][0-9]{1,5})?E\+[1-9][0-9]$"
_DIGITS_KEPT = 15


def is_respelt(old: str | None, new: str | None) -> bool:
    if not (old and new):
        return False
    if _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        before, after = Decimal(old), Decimal(new)
        if "E" in new:
            return abs(before - after) * 2 <= Decimal(1).scaleb(int(after.as_tuple().exponent))
        is_cut = len(old) > _DIGITS_KEPT and new == old[:_DIGITS_KEPT].ljust(len(old), "0")
        return is_cut or (before == after and len(new) < len(old))
    if (iso := _ISO_DATE.fullmatch(old)) and (local := _LOCAL_DATE.fullmatch(new)):
        return sorted(map(int, iso.groups())) == sorted(map(int, local.groups()))
    return (old.upper() == new and new in ("TRUE", "FALSE")) or tidy(old, trim=False) == new


def as_written(corrected: Corrected, written: Corrected) -> tuple[Corrected, int]:
    """Put back the respelt cells that no reason names, and count them. `written` is the file as its run wrote it."""
    rows = written.cells["_id"].to_frame("_id").with_row_index("row")
    at = corrected.cells["_id"].to_frame("_id").join(rows, on="_id", how="left", maintain_order="left")["row"]
    reasons = (written.column("_rules") + " " + written.column("_reasons")).gather(at)
    cells, count = dict(corrected.cells), 0
    for name in (cells.keys() & written.cells.keys()) - set(ASIDE_COLUMNS):
        old, new = written.cells[name].gather(at), cells[name]
        is_named = reasons.str.contains(rf"(?:^|\W){pl.escape_regex(name)}(?:\W|$)")
        respelt = [row for row in ((old != new) & ~is_named).arg_true() if is_respelt(old[row], new[row])]
        cells[name] = new.clone().scatter(respelt, old.gather(respelt)) if respelt else new
        count += len(respelt)
    return replace(corrected, cells=cells), count


def as_sampled(corrected: Corrected, first: Result, numbers: Collection[str]) -> tuple[Corrected, int]:
    """Where the run's file is saved over, its example rejects stand in. Refuses harm that they show but cannot mend.

    `numbers`: the columns that the contract reads as numbers, for which 007 and 7 are the same.
    """
    samples = {sample.place: sample for sample in first.samples}
    is_own = corrected.run_ids == first.run_id
    places = corrected.column("_file") + ":" + corrected.column("_line")
    is_sampled = is_own & places.is_in(list(samples)).fill_null(False)
    by_id = {corrected.cells["_id"][row]: samples[places[row]] for row in is_sampled.arg_true()}
    rows = [
        sample.values | {"_id": name, "_rules": " ".join(sample.failing), "_reasons": sample.reasons}
        for name, sample in by_id.items()
    ]
    cells = pl.DataFrame(rows, dict.fromkeys([*corrected.cells, "_rules", "_reasons"], pl.String)).to_dict()
    restored, count = as_written(corrected, replace(corrected, cells=cells))
    for name in (name for name in corrected.cells if name not in ASIDE_COLUMNS):
        given, mended = corrected.cells[name], restored.cells[name]
        is_harmed = mended.str.contains(_ROUNDED) & ~mended.is_in(cells[name].implode())
        if name not in numbers and any(_loses_text(mended[row], given[row]) for row in (mended != given).arg_true()):
            is_harmed |= ~is_sampled & given.is_not_null()
        if len(lines := corrected.lines.filter(is_own & is_harmed)):
            raise UsageError(
                f"{corrected.name}, line {lines[0]}: a spreadsheet has respelt the column {name}, as 007 to 7 or a long"
                " number to 9.2E+11, and the run's own reject file is not there to mend it. Copy that column from the"
                " input again, as text; next time save under a new name, or write the rejects to a workbook"
            )
    return restored, count


def _loses_text(old: str, new: str) -> bool:
    """Unlike 1.50 to 1.5 or true to TRUE, which every reader takes for the same."""
    return not old.casefold().startswith(new.casefold())
