"""The driver's side of one plan: a pass over the parts for each barrier, and a last one that routes the rows."""

import copy
import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from rowgate.engine.route import Router
from rowgate.engine.rows import RowStage, RunState
from rowgate.engine.tally import Tally
from rowgate.errors import UsageError
from rowgate.io.block import Source
from rowgate.io.places.place import Sink
from rowgate.spark.crossings import Crossing, PerRow, Whole, crossings_of
from rowgate.spark.frames import SparkSource, as_spark_frame, parts_of_frames
from rowgate.spark.parts import Parts, parts_of_files
from rowgate.spark.session import Cluster
from rowgate.spark.shipping import about, kept, reports, spread
from rowgate.spark.tasks import Ask, Fill, Outcome, StandIn, Walk, answering, asking, routing, summing_up

# Answers up to this size are broadcast to the parts. Beyond it, the parts are shuffled to meet them.
BROADCAST_BYTES = 32 << 20
_MOST_LANES = 256


class Driver:
    def __init__(
        self,
        cluster: Cluster,
        router: Router,
        sources: Sequence[Source],
        sinks: Mapping[str, Sink],
        staying: Collection[str],
        run: RunState,
    ) -> None:
        """The rows of the roles in `staying` are kept in Spark, whatever `sinks` has for them."""
        self._router, self._sources, self._run = router, sources, run
        self._stages = [own for stage in router.stages for own in crossings_of(stage)]
        frames = [source for source in sources if isinstance(source, SparkSource)]
        if frames and len(frames) < len(sources):
            raise UsageError("a Spark DataFrame cannot share a run with other kinds of input; read those with Spark")
        self._variants = {dtype: own for frame in frames for dtype, own in frame.variants().items()}
        for source in sources:
            source.sieve = router.plan.sieve
        self._sinks = {role: sink for role, sink in sinks.items() if role not in staying}
        self._stand_ins = {role: StandIn(self._sinks.get(role)) for role in {*sinks, *staying}}
        self._folder = cluster.folder if self._sinks else None
        self._parts: Parts = parts_of_frames(frames) if frames else parts_of_files(sources, cluster)
        self._rows = self._parts.rows
        self.tasks = cluster.tasks_for(len(self._parts.inputs))
        self._walk = Walk(self._parts.read, self._parts.inputs, router.plan.arrival, RunState(run.id, run.now))
        self.outcomes: list[Outcome] = []

    def run(
        self, seeds: Sequence[int] = (), on_block: Callable[[float, int], None] = lambda share, rows: None
    ) -> Tally:
        if seeds:
            self._number(seeds)
        waiting: list[RowStage | Crossing] = []
        for done, stage in enumerate(self._stages):
            waiting.append(stage)
            if isinstance(stage, PerRow) or (isinstance(stage, Whole) and stage.holds_rows):
                self._cross(waiting)
                waiting = []
                on_block(0.5 * done / len(self._stages), 0)
        self._cross(waiting)
        self._number(seeds)
        router = copy.copy(self._router)
        router.stages, router.plan = [], router.plan.without_stages()  # the walk has those that executors need
        parcels = spread(self._rows, partial(routing, self._walk, router, self._stand_ins, self._folder))
        self.parcels = kept(parcels) if self._stand_ins.keys() - self._sinks.keys() else parcels
        self.outcomes = list(self._reports(self.parcels).values())
        total = Tally()
        for done, outcome in enumerate(self.outcomes, 1):
            total.add(outcome.tally)
            if outcome.file:
                with outcome.file.open("rb") as file:
                    while file.peek(1):
                        role, encoded = pickle.load(file)
                        self._stand_ins[role].hand_to(self._sinks[role], encoded)
                outcome.file.unlink()
            on_block(0.5 + 0.5 * done / len(self.outcomes), total.rows.read)
        return total

    def frame(self, role: str) -> DataFrame:
        router = self._router
        schema = (router.valid_layout if role == "valid" else router.aside_layout).schema.copy()
        if role == "valid" and (filled := set().union(*(outcome.filled for outcome in self.outcomes))):
            for name, value in router.plan.columns.items():
                if value.slot in router.plan.drop_if_empty and name not in filled:
                    del schema[name]
        return as_spark_frame(about(self.parcels, role), schema, self._variants)

    def _reports(self, parcels: DataFrame) -> dict[int, Any]:
        return reports(parcels, lambda part: self._sources[self._parts.inputs[part]].find_more_columns())

    def _number(self, seeds: Sequence[int]) -> None:
        """Give each part its first position. Records are counted in a pass of their own only if none has been made."""
        parts = self._parts
        if parts.heights is None and len(parts.inputs) > 1:
            self._ask(())
        position, draws, starts = 1, list(seeds), {}
        for part, number in parts.inputs.items():
            starts[part] = position, draws[number] if draws else None
            height = (parts.heights or {}).get(part, 0)
            position += height
            if draws:
                draws[number] += height
        self._walk = replace(self._walk, starts=starts)

    def _ask(self, stages: Sequence[RowStage | Ask | Fill]) -> DataFrame:
        parcels = kept(spread(self._rows, partial(asking, replace(self._walk, stages=stages))))
        self._parts.heights = self._reports(parcels)
        return parcels

    def _cross(self, stages: Sequence[RowStage | Crossing]) -> None:
        """One pass serves all of these stages, since only the last can hold rows up."""
        known = list(self._walk.stages)
        steps = [
            Ask(f"answers{len(known) + number}", stage, self._lanes(stage)) if isinstance(stage, Crossing) else stage
            for number, stage in enumerate(stages)
        ]
        asked = self._ask([*known, *steps]) if any(isinstance(step, Ask) for step in steps) else self._rows
        for step in steps:
            known += self._settle(step, about(asked, step.topic)) if isinstance(step, Ask) else [step]
        self._walk = replace(self._walk, stages=known)

    def _lanes(self, crossing: Crossing) -> int:
        return min(max(self.tasks, crossing.least_lanes), _MOST_LANES) if crossing.by else 1

    def _settle(self, ask: Ask, asked: DataFrame) -> Sequence[RowStage | Fill]:
        crossing, blank = ask.crossing, RunState(self._run.id, self._run.now)
        asked = crossing.joined(asked, ask.lanes, self._run)
        shuffled = asked.repartitionById(ask.lanes, "lane").sortWithinPartitions("part")
        if isinstance(crossing, Whole):
            found = reports(spread(shuffled, partial(summing_up, crossing, blank)))
            return crossing.conclude(found[0] if found else crossing.summary(iter(()), blank), self._run)
        assert isinstance(crossing, PerRow)
        parcels = kept(spread(shuffled, partial(answering, crossing, ask.topic, blank)))
        size = sum(reports(parcels).values())
        answers = about(parcels, ask.topic).groupBy("part").agg({"data": "collect_list"}).toDF("part", ask.topic)
        if not size:
            self._rows = self._rows.selectExpr("*", f"cast(null as array<binary>) as {ask.topic}")
        elif size <= BROADCAST_BYTES:
            self._rows = self._rows.join(answers.hint("broadcast"), "part", "left")
        else:
            joined = self._rows.join(answers.hint("merge"), "part", "left")
            self._rows = kept(joined.repartitionByRange(self.tasks, "part").sortWithinPartitions("part"))
        return [Fill(ask.topic, crossing)]
