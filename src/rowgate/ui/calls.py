"""All that the page can ask for. Each public method of `Editor` is a POST with its arguments as a JSON object."""

import inspect
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import replace
from importlib.resources import as_file, files
from pathlib import Path, PurePath
from typing import Any, Literal, get_type_hints

import msgspec
import polars as pl

from rowgate.api import Contract
from rowgate.contract.column import Column
from rowgate.contract.languages import language_of
from rowgate.contract.languages.printing import as_json_text, as_yaml_text
from rowgate.converting import convert
from rowgate.errors import ContractError, DataError, UsageError
from rowgate.inference.template import read_template
from rowgate.inferring import infer
from rowgate.io.names import fold
from rowgate.io.places.location import Location
from rowgate.io.places.place import Input
from rowgate.io.reading import Read
from rowgate.running.opening import find_inputs
from rowgate.settings import as_json
from rowgate.ui.drafts import Draft, for_forms
from rowgate.ui.editing import Edit, edited
from rowgate.ui.folder import MOST_FILES, Folder
from rowgate.ui.forms import form_schemas
from rowgate.ui.grid import View
from rowgate.ui.preview import Preview, Previews
from rowgate.ui.reach import Reach, unset_variables
from rowgate.ui.rejects import Queue
from rowgate.ui.runs import Runs

Answer = dict[str, Any]
Example = Literal["orders", "employees", "nightly"]


class Editor:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.runs, self._previews = folder, Runs(folder), Previews()

    def forms(self) -> Answer:
        return form_schemas()

    def listing(self) -> Answer:
        found = self.folder.files()
        return {"folder": str(self.folder.root), "files": found, "is_cut_short": len(found) == MOST_FILES}

    def example(self, name: Example) -> Answer:
        """Copies it into a new folder."""
        target = self.folder.free_name(f"{name}-example")
        with as_file(files("rowgate.ui") / "examples" / name) as source:
            shutil.copytree(source, target, copy_function=shutil.copyfile)
        return self.open(f"{target}/{name}.yaml")

    def open(self, file: str) -> Answer:
        text, version = self.folder.read(file)
        return (
            self._opened(file, text) | {"version": version} if self._is_own(file, text) else self.imported(file, text)
        )

    def imported(self, file: str, text: str) -> Answer:
        """A contract in any language, as a new draft in rowgate's."""
        draft = Draft(self.folder, file, text)
        if not self._is_own(file, text):
            own = draft.parsed[0] if draft.is_flow else draft.in_rowgate()
            text = as_yaml_text(own, flows_from=2)
        return self._opened(self._new_name(file), text)

    def started(self, sample: str | None = None, infers: bool = False, is_flow: bool = False) -> Answer:
        """A new draft."""
        file = self._new_name(sample or ("flow" if is_flow else "contract"))
        text = "inputs: {}\n" if is_flow else ""
        if sample and infers:
            # Of a file that cannot be read as it is, the preview says why, and the settings can cure it.
            with ExitStack() as stack, suppress(DataError):
                text = infer(self._input(sample, stack))
        return {"file": file, "text": text, "sample": sample}

    def edit(self, file: str, text: str, edits: list[Edit]) -> Answer:
        """With no edits, it only reads the text."""
        draft = Draft(self.folder, file, edited(text, edits) if edits else text)
        answer: Answer = {"text": draft.text, "mistakes": draft.mistakes(), "document": None}
        try:
            document, origin = draft.parsed
        except ContractError:
            return answer
        lines, variables = list(origin.lines.items()), unset_variables(document, {})
        return answer | {"document": for_forms(document), "lines": lines, "variables": variables}

    def save(self, file: str, text: str, version: str | None) -> Answer:
        if mistakes := Draft(self.folder, file, text).mistakes():
            raise ContractError(mistakes)
        return {"version": self.folder.save(file, text, version)}

    def exported(self, file: str, text: str, language: Literal["odcs", "jsonschema"]) -> Answer:
        converted = convert(Draft(self.folder, file, text).contract()[0], language)
        return {"text": converted.text, "left_out": list(map(str, converted.left_out))}

    def preview(
        self, file: str, text: str, sample: str, table: str | None = None, reaches_out: bool = False
    ) -> Preview:
        with ExitStack() as stack:
            draft, item = Draft(self.folder, file, text), self._input(sample, stack)
            return self._previews.preview(draft, table, item, reaches_out=reaches_out)

    def rows(self, key: int, view: View, rule: str | None = None, offset: int = 0) -> Answer:
        return self._previews.grid(key).page(view, rule, offset)

    def pattern(self, pattern: str, value: str) -> Answer:
        """By the engine's own reading of the pattern, which the browser's would differ from."""
        result = Contract(columns={"value": Column(pattern=pattern)}).check(pl.DataFrame({"value": [value]}))
        return {"matches": not result.rows.rejected}

    def template(self, template: str, columns: list[str]) -> Answer:
        """Its columns, and which of them are among the sample's."""
        with ExitStack() as stack:
            expected = read_template([self._input(template, stack)], Read(), {}).values()
        own = set(map(fold, columns))
        return {
            "columns": [{"name": one.name, "type": one.type, "is_shared": fold(one.name) in own} for one in expected]
        }

    def schema(self, file: str, text: str, path: list[str]) -> Answer:
        """The JSON Schema that stands at this path of keys, or in the file named there."""
        value, origin = Draft(self.folder, file, text).parsed
        for key in path:
            value = value.get(key, value) if isinstance(value, dict) else value
        is_file = isinstance(value, str)
        return {
            "text": self.folder.read(str(origin.folder / str(value)))[0] if is_file else as_json_text(as_json(value))
        }

    def run(self, file: str, places: dict[str, str], variables: dict[str, str]) -> Answer:
        """Runs the saved file. `places` are a contract's input and outputs; with no valid one it is only checked."""
        draft = Draft(self.folder, file, self.folder.read(file)[0], variables)
        if draft.is_flow:
            flow = draft.flow()
            return {"key": self.runs.start(lambda tell: flow.run(variables=variables, progress=tell))}
        contract = draft.contract()[0]
        source, valid, rejected, dropped = (
            places.get(role) or None for role in ("input", "valid", "rejected", "dropped")
        )
        for place in filter(None, (source, valid, rejected, dropped)):
            Reach(self.folder, Path(), variables).is_local(place)
        if source is None:
            raise UsageError("choose the input to run on")
        if valid is None:
            return {"key": self.runs.start(lambda tell: contract.check(source, variables=variables, progress=tell))}
        options: Answer = {"valid": valid, "rejected": rejected, "dropped": dropped, "variables": variables}
        return {"key": self.runs.start(lambda tell: contract.run(source, progress=tell, **options))}

    def progress(self, key: str) -> Answer:
        return self.runs.state(key)

    def past(self) -> Answer:
        return {"runs": self.runs.past()}

    def rejects(self, key: str, offset: int = 0) -> Answer:
        return Queue(self.folder, *self.runs.find(key)).page(offset)

    def replay(self, key: str, corrections: dict[str, dict[str, str]], valid: str) -> Answer:
        queue = Queue(self.folder, *self.runs.find(key))
        Reach(self.folder, Path()).is_local(valid)
        file, name = os.path.relpath(queue.run.contract_file or ""), queue.run.result.contract
        draft = Draft(self.folder, file, self.folder.read(file)[0])
        if draft.is_flow:
            own = {one.name or table: table for table, one in draft.flow().contracts.items()}
            contract = replace(draft.contract(own.get(name, name))[0], name=name)
        else:
            contract = draft.contract()[0]
        return queue.replay(contract, corrections, valid)

    def _input(self, name: str, stack: ExitStack) -> Input:
        path = self.folder.inside(name)
        if not path.is_file():
            raise UsageError(f"there is no file {name} in the folder; choose another")
        # Spelt so that a name is never taken for a variable, a URL or a home folder.
        return find_inputs([Location(f"./{os.path.relpath(path)}")], {}, stack)[0]

    def _is_own(self, file: str, text: str) -> bool:
        """It is rowgate's YAML, or too broken to tell."""
        try:
            draft = Draft(self.folder, file, text)
            return not file.lower().endswith(".json") and (draft.is_flow or language_of(draft.parsed[0]) == "rowgate")
        except ContractError:
            return not file.lower().endswith(".json")

    def _new_name(self, like: str) -> str:
        path = PurePath(self.folder.inside(like))
        return self.folder.free_name(str(path.with_name(f"{path.name.partition('.')[0]}.yaml")))

    def _opened(self, file: str, text: str) -> Answer:
        """With the data file of the same name, if there is one."""
        alike = (one.name for one in self.folder.files() if one.kind == "data" and _stem(one.name) == _stem(file))
        return {"file": file, "text": text, "sample": min(alike, key=len, default=None)}


def _stem(name: str) -> PurePath:
    return PurePath(name).with_name(PurePath(name).name.partition(".")[0])


def calls_of(editor: Editor) -> dict[str, tuple[Callable[..., Any], type]]:
    """Each call with the type that its arguments are checked against."""
    calls: dict[str, tuple[Callable[..., Any], type]] = {}
    for name, method in inspect.getmembers(editor, inspect.ismethod):
        if not name.startswith("_"):
            hints, parameters = get_type_hints(method), inspect.signature(method).parameters
            fields: list[Any] = [
                (key, hints[key]) if one.default is one.empty else (key, hints[key], one.default)
                for key, one in parameters.items()
            ]
            calls[name] = method, msgspec.defstruct(name, fields, forbid_unknown_fields=True)
    return calls
