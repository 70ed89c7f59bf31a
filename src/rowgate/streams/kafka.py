"""Kafka, through librdkafka. An offset is stored only once its record's outcome is durable."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from rowgate.errors import SurroundingsError, UsageError
from rowgate.io.places.location import Location
from rowgate.streams.order import Order
from rowgate.streams.records import ID_HEADER, Broken, Broker, Feed, Records, Refusal

log = logging.getLogger("rowgate")
_PATIENCE = 10.0
_LOOK_AT_GROUP = 1.0
_READING = {
    "auto.offset.reset": "earliest",
    "auto.commit.interval.ms": 500,
    "fetch.wait.max.ms": 50,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16384,
    "max.poll.interval.ms": 86_400_000,  # a batch may take long, and a dead worker is found out by its heartbeat
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,  # it tells the offset past a transaction's markers, which are never delivered
}
_WRITING = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # a key goes where Java's clients would put it
    "message.timeout.ms": 30_000,
    "message.max.bytes": 64 << 20,  # the broker's own limit decides
    "queue.buffering.max.messages": 0,
    "delivery.report.only.error": True,
}
_OURS = (
    *("enable.auto.commit", "enable.auto.offset.store", "enable.partition.eof"),
    *("acks", "request.required.acks", "delivery.report.only.error", "transactional.id", "default.topic.config"),
)
_FORBIDDEN = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
# After these, librdkafka either gives nothing more, or goes on past the messages that it could not read.
_BREAKING = (
    *(KafkaError._FATAL, KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION),
    *(KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED),
)
_REFUSED = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD)


class _Topic:
    def __init__(self, location: Location) -> None:
        url, options = location.url, dict(location.with_query().options)
        self.topic, self.name = unquote(url.path[1:]), location.shown
        self.identity = f"kafka://{url.host}/{self.topic}"
        if not (url.host and self.topic) or self.topic.startswith("^"):
            raise UsageError(f"{self.name}: name the brokers and one topic, as in kafka://localhost:9092/orders")
        if fixed := [key for key in options if key in _OURS]:
            raise UsageError(f"{self.name}: rowgate sets {fixed[0]} itself, so that no record is lost; leave it out")
        self.group = options.pop("group", None) or options.pop("group.id", None)
        self.settings = {"bootstrap.servers": url.host, "log_level": 0, "error_cb": self._note}
        if url.user:
            login = {"sasl.username": unquote(url.user), "sasl.password": unquote(url.password or "")}
            self.settings |= {"security.protocol": "sasl_ssl", "sasl.mechanism": "PLAIN", **login}
        self.settings |= options
        self.trouble = ""

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.trouble = error.str()

    def client(self, kind: Callable[[dict[str, Any]], Any], settings: dict[str, Any]) -> Any:
        try:
            return kind(settings | self.settings)
        except KafkaException as error:
            raise UsageError(f"{self.name}: {error.args[0].str()}") from None
        except (TypeError, ValueError) as error:  # a setting that takes a function
            raise UsageError(f"{self.name}: {error}; leave that setting out") from None

    def failure(self, error: KafkaError) -> SurroundingsError:
        trouble, self.trouble = self.trouble, ""
        return SurroundingsError(f"{self.name}: {error.str()}" + (f" ({trouble})" if trouble else ""))

    @contextmanager
    def asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.failure(error.args[0]) from error


class _Standing(NamedTuple):
    """A group's offset in a partition, which is negative while it has none, and the partition's own."""

    committed: int
    first: int
    end: int

    @property
    def next(self) -> int:
        return self.committed if self.first <= self.committed <= self.end else self.first


class KafkaFeed(Feed):
    most_at_once = 6250  # messages that stay in the processor's cache while each is asked for its parts

    def __init__(self, order: Order) -> None:
        self._topic = topic = _Topic(order.source)
        self.name, self.identity, self._drains = topic.name, topic.identity, order.drains
        self._settings = _READING | {"group.id": topic.group or f"rowgate-{order.name}"}
        self._consumer: Any = None
        self._line, self._partitions, self._is_closing = 1, 1, False
        self._ends: dict[int, int] = {}  # as they were at the start, of the partitions that are not read so far yet
        self._idle_since = math.inf  # when it first got nothing of those

    def _standings(self) -> dict[int, _Standing]:
        topic = self._topic
        if self._consumer is None:
            self._consumer = topic.client(Consumer, self._settings)
        with topic.asking():
            found = self._consumer.list_topics(topic.topic, _PATIENCE).topics[topic.topic]
            if found.error:
                raise topic.failure(found.error)
            self._partitions, standings = len(found.partitions), {}
            for one in self._consumer.committed([TopicPartition(topic.topic, n) for n in found.partitions], _PATIENCE):
                bounds = self._consumer.get_watermark_offsets(TopicPartition(topic.topic, one.partition), _PATIENCE)
                if error := one.error or (bounds is None and KafkaError(KafkaError._TIMED_OUT)):
                    raise topic.failure(error)
                standings[one.partition] = _Standing(one.offset, *bounds)
        return standings

    def start(self, settle: Callable[[], None]) -> None:
        def revoked(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            if not self._is_closing:
                settle()

        for number, at in self._standings().items():
            if at.next < at.end:
                self._ends[number] = at.end
            if 0 <= at.committed < at.first:
                gap = f"offsets {at.committed} to {at.first - 1} of partition {number}"
                log.warning("%s: %s were deleted before this group read them", self.name, gap)
        self._consumer.subscribe([self._topic.topic], on_revoke=revoked)

    def fetch(self, most: int, seconds: float) -> Records | None:
        if self._drains and time.monotonic() - self._idle_since > _LOOK_AT_GROUP:
            # Other members may hold partitions, and may die. This also finds out that the brokers are gone.
            self._pass({number: at.next for number, at in self._standings().items()})
            self._idle_since = math.inf
        self._idle_since = min(self._idle_since, time.monotonic())
        try:
            messages = self._consumer.consume(most, seconds)
        except KafkaException as error:  # it has thrown away what it had gathered
            raise Broken(f"{self.name}: {error.args[0].str()}; start again") from error
        messages, ends = self._sifted(messages)
        if trouble := self._topic.trouble:
            self._topic.trouble = ""
            log.warning("%s: %s", self.name, trouble)
        records = self._records(messages, ends) if messages or ends else None
        self.is_drained = self._drains and not self._ends
        return records

    def _sifted(self, messages: list[Any]) -> tuple[list[Message], dict[int, int]]:
        """Those that are records, and where the partitions that ran dry after them end."""
        if not any(map(Message.error, messages)):
            return messages, {}
        records: list[Message] = []
        ends: dict[int, int] = {}
        for message in messages:
            if (error := message.error()) is None:
                records.append(message)
                ends.pop(message.partition(), None)
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[message.partition()] = message.offset()
            elif error.code() in _FORBIDDEN:
                raise UsageError(f"{self.name}: {error.str()}")
            elif error.code() in _BREAKING:
                raise Broken(f"{self.name}: {error.str()}; nothing from there on is acknowledged")
            else:
                self._topic.trouble = error.str()
        return records, ends

    def _pass(self, reached: dict[int, int]) -> None:
        self._ends = {number: end for number, end in self._ends.items() if reached.get(number, 0) < end}

    def _records(self, messages: list[Message], ends: dict[int, int]) -> Records:
        partitions: list[Any] = list(map(Message.partition, messages))
        offsets: list[Any] = list(map(Message.offset, messages))
        # The last, not the highest: offsets go back when a partition was cut short.
        reached = {number: last + 1 for number, last in dict(zip(partitions, offsets, strict=True)).items()} | ends
        if not reached.keys().isdisjoint(self._ends):
            self._idle_since = math.inf
            self._pass(reached)
        places = pl.Series(partitions, dtype=pl.Int32), pl.Series(offsets, dtype=pl.Int64)
        ids = pl.select(pl.concat_str(pl.lit(self._topic.topic), *places, separator=":")).to_series()
        first, self._line = self._line, self._line + len(messages)
        values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
        headers = self._headers(messages, ids)
        return Records.of(self.name, ids, first, values, keys=keys, headers=headers, receipts=[reached])

    def _headers(self, messages: list[Message], ids: pl.Series) -> list[Any]:
        headers: list[Any] = []
        left = map(Message.headers, messages)
        while len(headers) < len(messages):
            try:
                headers.extend(left)
            except SystemError, UnicodeDecodeError:  # asking the same message again would crash the client
                log.warning("%s goes on without its headers, as the name of one is not UTF-8", ids[len(headers)])
                headers.append(None)
        return headers

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        for partition, offset in {key: value for reached in receipts for key, value in reached.items()}.items():
            with suppress(KafkaException):  # the partition is another worker's by now, who reads these again
                self._consumer.store_offsets(offsets=[TopicPartition(self._topic.topic, partition, offset)])

    def lag(self) -> int:
        return sum(at.end - at.next for at in self._standings().values())

    def workers_for(self, lag: int, share: int) -> int:
        return min(lag // share, self._partitions)

    def close(self) -> None:
        self._is_closing = True
        if self._consumer is not None:
            with suppress(KafkaException):
                self._consumer.close()  # commits what is stored


class KafkaBroker(Broker):
    def __init__(self, location: Location) -> None:
        self._topic = _Topic(location)
        self.name, self.identity = self._topic.name, self._topic.identity
        self._failures: list[tuple[KafkaError, bytes]] = []
        self._producer: Any = None

    def _report(self, error: KafkaError, message: Any) -> None:
        self._failures.append((error, message.value()))

    def connect(self) -> None:
        # A producer that is given a message before it has its id waits half a second to ask for one again.
        if self._producer is None:
            self._producer = self._topic.client(Producer, _WRITING | {"on_delivery": self._report})

    def send(self, values: list[bytes], origins: Records) -> None:
        self.connect()
        self._failures = []
        self._queue(values, origins)
        try:
            self._producer.flush()
        except KafkaException as error:
            self._failures.append((error.args[0], b""))
        if lasting := next((error for error, _ in self._failures if error.code() not in _REFUSED), None):
            self._producer = None  # it may be past mending
            raise self._topic.failure(lasting)
        if self._failures:
            refusal = Refusal(f"{self.name}: {self._failures[0][0].str()}")
            refusal.values = {value for _, value in self._failures}
            raise refusal

    def _queue(self, values: list[bytes], origins: Records) -> None:
        produce, topic, only_id = self._producer.produce, self._topic.topic, {}
        ids, keys = origins.frame["id"].cast(pl.Binary).to_list(), origins.frame["key"]
        each_key = keys.to_list() if keys.count() else repeat(None)
        for value, name, key, own in zip(values, ids, each_key, origins.headers or repeat(None), strict=False):
            only_id[ID_HEADER] = name  # the client copies it, so one serves all
            headers = [pair for pair in own if pair[0] != ID_HEADER] + [(ID_HEADER, name)] if own else only_id
            try:
                # By position, which is faster: any partition, no callbacks, the present time.
                produce(topic, value, key, -1, None, None, 0, headers)
            except KafkaException as error:
                self._failures.append((error.args[0], value))
            except BufferError:
                self._failures.append((KafkaError(KafkaError.MSG_SIZE_TOO_LARGE), value))

    def close(self) -> None:
        self._producer = None
