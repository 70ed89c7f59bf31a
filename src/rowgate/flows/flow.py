"""Loading a flow, with all of its contracts and all of their mistakes."""

import os
from collections.abc import Callable, Iterator, Mapping
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowgate.api import Contract, from_document
from rowgate.contract.document import Origin, read_document
from rowgate.contract.languages import as_rowgate
from rowgate.errors import ContractError, Mistake, suggest
from rowgate.flows import activity
from rowgate.flows.model import FlowTerms
from rowgate.flows.result import FlowResult
from rowgate.flows.running import FlowRun
from rowgate.flows.tables import tables_named
from rowgate.running.request import Progress
from rowgate.settings import Decoder, Scalar, is_null


@dataclass(frozen=True, repr=False)
class Flow:
    """A flow whose every key and contract has been checked. `load_flow` makes one."""

    name: str
    terms: FlowTerms
    contracts: Mapping[str, Contract]  # by input
    origin: Origin
    only_counts: bool = False  # errors do not fail it

    def run(
        self,
        *,
        variables: Mapping[str, str] | None = None,
        fail_above: Scalar | None = None,
        run_id: str | None = None,
        force: bool = False,
        progress: Callable[[Progress], None] | None = None,
    ) -> FlowResult:
        """Judge every input, publish all or none, then take the actions.

        Bad data gives a failed result; a wrong call or a failure of the surroundings raises a `RowgateError`.
        """
        return FlowRun(self, variables or {}, run_id, fail_above, force, progress).run()


def load_flow(source: str | os.PathLike[str] | Mapping[str, Any]) -> Flow:
    """A flow from a YAML or JSON file, or from a dict of the same keys. Raises `ContractError` with all mistakes."""
    return flow_from(source, Origin()) if isinstance(source, Mapping) else flow_from(*read_document(Path(source)))


def flow_from(document: Any, origin: Origin) -> Flow:
    if not isinstance(document, Mapping):
        raise origin.error([Mistake((), "a flow is keys with values, such as inputs:")])
    if is_activity := activity.is_activity(document):
        document, origin = activity.as_flow(document, origin)
    decoder = Decoder()
    terms = decoder.part(FlowTerms, document)
    own = [*origin.mistakes, *decoder.mistakes]
    if not terms.inputs and not any(mistake.path[:1] == ("inputs",) for mistake in own):
        example = "bills: {contract: bills.yaml, from: bills.csv}"
        own.append(Mistake(("inputs",), f"a flow needs at least one, such as {example}"))
    own += _action_mistakes(terms, own)
    mistakes, contracts = origin.error(own).mistakes, {}
    for name, item in terms.inputs.items():
        try:
            if item.contract is not None:
                contracts[name] = _contract(name, terms, origin)
        except ContractError as error:
            mistakes += error.mistakes
    if mistakes:
        refusal = ContractError(mistakes)
        refusal.mistakes = list(dict.fromkeys(mistakes))  # file by file, not by line alone
        raise refusal
    return Flow(terms.name or Path(origin.file or "flow").stem, terms, contracts, origin, is_activity)


def _action_mistakes(terms: FlowTerms, known: list[Mistake]) -> list[Mistake]:
    found = []
    values = FlowResult("", "", terms.context).context
    for index, action in enumerate(terms.then):
        found += [Mistake(("then", index, key), message) for key, message in action.mistakes_with(values)]
        if len(action.kinds_given) > 1:
            message = f"{' and '.join(action.kinds_given)} are actions of their own; start each with a dash"
            found.append(Mistake(("then", index), message))
        elif not action.kinds_given and not any(mistake.path[:2] == ("then", index) for mistake in known):
            found.append(Mistake(("then", index), "needs one of log, email, webhook and stop, with its text"))
    return found


def _contract(name: str, terms: FlowTerms, flow: Origin) -> Contract:
    given, place = terms.inputs[name].contract, ("inputs", name, "contract")
    earlier = list(terms.inputs)[: list(terms.inputs).index(name)]
    document: Any
    if isinstance(given, Contract):
        document, origin = given.terms.given(), given.origin
    elif isinstance(given, Mapping):
        lines = {path[len(place) :]: line for path, line in flow.lines.items() if path[: len(place)] == place}
        document, origin = dict(given), Origin(flow.file, flow.folder, lines)
    elif not isinstance(given, str | os.PathLike):
        raise flow.error([Mistake(place, "is a contract's file, or its keys")])
    elif not (path := flow.folder / given).is_file():
        raise flow.error([Mistake(place, f"there is no file {path}")])
    else:
        document, origin = read_document(path)
    if isinstance(document, Mapping):
        document, origin = as_rowgate(document, origin)
        tables = {} if is_null(document.get("tables")) else document["tables"]
        if earlier and isinstance(tables, Mapping):
            # Each stands in for rows that only a run can give.
            document = {**document, "tables": {**{other: f"the input {other}" for other in earlier}, **tables}}
    try:
        contract = from_document(document, origin)
    except ContractError as error:
        raise ContractError(_explained(error.mistakes, list(terms.inputs))) from None
    if unknown := [(index, table) for index, table in tables_named(contract) if table not in contract.tables]:
        cure = "; declare it under tables"
        found = [
            Mistake(("steps", n), f"there is no table {table}{suggest(table, earlier) or cure}") for n, table in unknown
        ]
        raise ContractError(_explained(origin.error(found).mistakes, list(terms.inputs)))
    is_nameless = contract.name is None and (isinstance(given, Mapping) or origin.file is None)
    return replace(contract, name=name) if is_nameless else contract


def _explained(mistakes: list[Mistake], inputs: list[str]) -> Iterator[Mistake]:
    for mistake in mistakes:
        later = next((name for name in inputs if mistake.message.startswith(f"there is no table {name};")), None)
        message = f"the input {later} is not judged before this one, so it is no table yet; move it up in the flow"
        yield replace(mistake, message=message) if later else mistake
