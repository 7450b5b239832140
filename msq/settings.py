"""The query context: what `SET` and `context=` can change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, get_args, get_origin

import msgspec
import numpy as np
from msgspec import Meta

from segments.calendar import zone_named
from segments.errors import Error, suggestion

_Count = Annotated[int, Meta(ge=1, le=2**63 - 1)]


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    """docs/running.md describes each one."""

    sql_time_zone: str = "UTC"
    sql_current_timestamp: str | None = None
    rows_per_segment: _Count = 5_000_000
    segment_sort_order: str | tuple[str, ...] = ()
    force_segment_sort_by_time: bool = False
    max_num_segments: _Count | None = None
    fail_on_empty_insert: bool | None = None
    max_parse_exceptions: Annotated[int, Meta(ge=-1)] = 0
    remove_null_bytes: bool = False
    finalize_aggregations: bool = True
    array_ingest_mode: Literal["array", "mvd"] = "array"
    skip_type_verification: str | tuple[str, ...] = ()
    group_by_enable_multi_value_unnesting: bool = True
    sql_finalize_outer_sketches: bool = False
    sql_join_algorithm: Literal["auto", "broadcast", "sortMerge"] = "auto"
    sql_outer_limit: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    rows_per_page: _Count | None = None
    idempotency_key: str | None = None
    dry_run: bool = False
    memory_limit: _Count | None = None
    max_num_tasks: Annotated[int, Meta(ge=2)] | None = None
    rows_per_task: _Count | None = None
    use_pruning: bool = True
    use_indexes: bool = True
    timeout: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    def updated(self, context: Mapping[str, object]) -> Settings:
        changes = {}
        for key, value in context.items():
            if key in _DRUID_INTERNALS:
                continue
            field = _FIELDS.get(_ALIASES.get(key, key))
            if field is None:
                hint = suggestion(str(key), [*_FIELDS, *_DRUID_INTERNALS])
                raise Error("InvalidInput", f'There is no setting "{key}".{hint}')
            if isinstance(value, np.generic):
                value = value.item()
            if field.name == "array_ingest_mode" and isinstance(value, str):
                value = value.lower()  # Druid reads it in any case.
            try:
                changes[field.name] = msgspec.convert(value, field.type, strict=False)
            except msgspec.ValidationError as error:
                is_choice = get_origin(field.type) is Literal
                why = f"Choose from {', '.join(get_args(field.type))}" if is_choice else error
                raise Error("InvalidInput", f'"{key}" cannot be {value!r}. {why}.') from None
        if "sql_time_zone" in changes:
            # Arrow knows only the plain spelling of an offset: +02:00, and not GMT+2.
            changes["sql_time_zone"] = zone_named(changes["sql_time_zone"]).name
        return msgspec.structs.replace(self, **changes)


_FIELDS = {field.encode_name: field for field in msgspec.structs.fields(Settings)}
_ALIASES = {"numTasks": "maxNumTasks"}

# These tune machinery that msq does not have, or trade exactness for speed; none changes an answer.
_DRUID_INTERNALS = frozenset(
    """
    bySegment clusterStatisticsMergeMode composedIntermediateSuperSorterStorageEnabled debug
    durableShuffleStorage enableJoinFilterPushDown enableJoinFilterRewrite
    enableJoinFilterRewriteValueColumnFilters enableJoinLeftTableScanDirect enableParallelMerge
    enableRewriteJoinToFilter enableTimeBoundaryPlanning enableWindowing engine executionMode
    faultTolerance forceLimitPushDown forceProjections groupByStrategy inFunctionExprThreshold
    inFunctionThreshold inSubQueryThreshold includeAllCounters includeSegmentSource indexSpec
    intermediateSuperSorterStorageMaxLocalBytes joinFilterRewriteMaxSize lane maxConcurrentStages
    maxFrameSize maxInputBytesPerWorker maxInputFilesPerWorker maxNumericInFilters
    maxOnDiskStorage maxPartitions maxQueuedBytes maxRowsInMemory maxRowsMaterializedInWindow
    maxScatterGatherBytes maxSubqueryBytes maxSubqueryRows maxThreads minTopNThreshold
    noProjections plannerStrategy populateCache populateResultLevelCache priority queryId
    rowsInMemory secondaryPartitionPruning selectDestination sqlQueryId sqlReverseLookup
    sqlStringifyArrays sqlUseBoundAndSelectors storeCompactionState targetPartitionsPerWorker
    taskAssignment taskLockType useApproximateCountDistinct useApproximateTopN useCache
    useConcurrentLocks useGroupingSetForExactDistinct useLexicographicTopN useNativeQueryExplain
    useProjection useResultLevelCache vectorSize vectorize vectorizeVirtualColumns
    waitUntilSegmentsLoad
    """.split()  # noqa: SIM905
)
