"""A contract with mistakes is never run, but a header that is at hand shows which of its names are wrong too."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from copy import replace

from rowgate.contract.compile import first_plan
from rowgate.contract.languages import read_contract
from rowgate.contract.model import Terms
from rowgate.engine.arrival import arrive
from rowgate.engine.plan import Surroundings
from rowgate.errors import ContractError, Invalid, RowgateError
from rowgate.running.opening import find_inputs, wanted_by
from rowgate.settings import Decoder


def with_unknown_columns(error: ContractError, contract: str, inputs: Sequence[str]) -> ContractError:
    """Only plain local files are looked at: nothing is fetched or used up for a run that will not happen."""
    if not all(map(os.path.isfile, inputs)) or any(m.path[:1] in ((), ("read",)) for m in error.mistakes):
        return error
    try:
        document, origin = read_contract(contract)
        terms = Decoder().part(Terms, document)
        terms = replace(terms, like=None, json_schema=None, extra="keep")
        wanted = replace(wanted_by(terms, origin.folder), optional=frozenset(terms.columns))
        with ExitStack() as stack:
            sources = [item.open(wanted) for item in find_inputs(inputs, {}, stack)]
            for source in sources:
                source.find_more_columns()
        plan = first_plan(terms, arrive(sources, wanted), Surroundings(origin.folder, list(terms.tables)))
    except RowgateError, Invalid, OSError:
        return error
    found = [origin.place(mistake) for mistake in plan.mistakes if mistake.message.startswith("there is no column")]
    settled = {mistake.path for mistake in found}
    others = [m for m in error.mistakes if m.path not in settled or not m.message.startswith("there is no column")]
    return ContractError([*others, *found])
