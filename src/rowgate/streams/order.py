"""What a stream is asked to do. A worker in another process gets a copy."""

from collections.abc import Mapping
from typing import Any

import msgspec

from rowgate.api import Contract
from rowgate.io.places.location import Location
from rowgate.running.preparing import name_of

KAFKA, REDIS = ("kafka",), ("redis", "rediss")


class Order(msgspec.Struct, frozen=True, kw_only=True):
    contract: Contract
    source: Location
    places: Mapping[str, Location]  # by role: valid, rejected, failover and perhaps dropped
    drains: bool  # batch mode
    batch_size: int
    max_wait: float
    retries: int
    variables: Mapping[str, str]
    tables: Mapping[str, Any]

    @property
    def name(self) -> str:
        return name_of(self.contract.terms, self.contract.origin)
