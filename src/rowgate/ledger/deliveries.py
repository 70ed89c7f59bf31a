"""The inputs that a destination has had under one contract's name, whole or in part."""

import json
from collections.abc import Sequence

import msgspec

from rowgate.ledger.database import connected
from rowgate.ledger.home import Home

SENDING = "sending"  # the folder in the home where an API's answers are noted


class Unfinished(msgspec.Struct, frozen=True):
    """A delivery to a destination that takes rows one by one, from its first request until its commit."""

    name: str
    reading: str  # a digest of the settings that decide which record stands at which position
    inputs: Sequence[Sequence[str]]  # each one's digest and name, in the order they were sent


class Deliveries(msgspec.Struct, frozen=True):
    home: Home
    contract: str
    destination: str

    def publishers(self, digests: Sequence[str]) -> dict[str, str]:
        """For those that were published: the id of the run that last did it."""
        query = "SELECT digest, run_id FROM deliveries WHERE contract = ? AND destination = ? AND digest = ?"
        with connected(self.home) as database:
            return dict(
                row for one in digests for row in database.execute(query, (self.contract, self.destination, one))
            )

    def logins(self, digest: str) -> set[str]:
        """The fingerprints of the credentials that it was published with. A home of format 1 noted none."""
        query = "SELECT login FROM logins WHERE contract = ? AND destination = ? AND digest = ?"
        with connected(self.home) as database:
            return {row[0] for row in database.execute(query, (self.contract, self.destination, digest))}

    def unfinished(self) -> list[Unfinished]:
        query = "SELECT name, reading, inputs FROM unfinished WHERE contract = ? AND destination = ?"
        with connected(self.home) as database:
            rows = database.execute(query, (self.contract, self.destination)).fetchall()
        return [Unfinished(name, reading, json.loads(inputs)) for name, reading, inputs in rows]

    def begin(self, delivery: Unfinished, replaced: Sequence[Unfinished]) -> None:
        row = delivery.name, self.contract, self.destination, delivery.reading, json.dumps(delivery.inputs)
        with connected(self.home, writes=True) as database:
            database.executemany("DELETE FROM unfinished WHERE name = ?", [(one.name,) for one in replaced])
            database.execute("INSERT OR REPLACE INTO unfinished VALUES (?, ?, ?, ?, ?)", row)
