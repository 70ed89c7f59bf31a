"""An API notes which positions it has taken under the delivery's name, so every retry must arrive at that name."""

from collections.abc import Sequence
from pathlib import Path

from rowgate.errors import UsageError
from rowgate.io.places.place import Destination, Input
from rowgate.io.reading import Read
from rowgate.ledger.deliveries import SENDING, Deliveries, Unfinished
from rowgate.ledger.home import short_digest

# The rules may change between tries, and so may how cells are read, but not where a record starts.
_CELL_SETTINGS = ("encoding", "decimal", "thousands", "null_values", "trim")


def reading_of(read: Read) -> str:
    return short_digest(*(repr(getattr(read, key)) for key in vars(read) if key not in _CELL_SETTINGS))


def resume(
    valid: Destination, inputs: Sequence[Input], read: Read, known: Deliveries, *, force: bool, remembers: bool
) -> tuple[str, list[Input]]:
    """The delivery's name, and its inputs in the order to send: those of an earlier try first, as it had them."""
    digests, reading = [item.digest().hex() for item in inputs], reading_of(read)
    # The keys of a delivery are remembered once it is finished, so until then any other could repeat them.
    begun = [one for one in known.unfinished() if remembers or any(digest in digests for digest, _ in one.inputs)]
    order = _continuing(begun[0], digests) if len(begun) == 1 and begun[0].reading == reading else None
    if order:
        name = begun[0].name
    elif begun and not force:
        raise UsageError(
            f"{valid.name} may have a part of {', '.join(name for _, name in begun[0].inputs)} from a run that did not"
            " finish. Finish that first, with just that input and the read settings it had; or give --force to send"
            " every row, also those that it has"
        )
    else:  # what is forced a second time needs new keys, or the API would take it for a repeat
        order = list(range(len(inputs)))
        name = short_digest(known.contract, valid.identity, reading, *digests, *known.publishers(digests).values())

    def begin() -> Path:
        known.begin(Unfinished(name, reading, [(digests[at], inputs[at].name) for at in order]), begun)
        return known.home.private(SENDING)

    valid.resume_in(begin, name, may_repeat=force)
    return name, [inputs[at] for at in order]


def _continuing(earlier: Unfinished, digests: Sequence[str]) -> list[int] | None:
    """None if one of its inputs is missing."""
    first, rest = [], dict(enumerate(digests))
    for digest, _ in earlier.inputs:
        at = next((at for at in rest if rest[at] == digest), None)
        if at is None:
            return None
        first.append(at)
        del rest[at]
    return [*first, *rest]
