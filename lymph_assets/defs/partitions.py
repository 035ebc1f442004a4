"""The two dynamic partition sets."""

import dagster as dg

from lymph_assets.partition import Partition, PartitionKind

COHORTS = dg.DynamicPartitionsDefinition(name="cohorts")
STUDIES = dg.DynamicPartitionsDefinition(name="studies")
PARTITION_SETS = {PartitionKind.COHORT: COHORTS, PartitionKind.STUDY: STUDIES}
PARTITION_KIND_TAG = "lymph/partition_kind"  # Set on every `table_asset`; the jobs select assets by it.


def add_partition(instance: dg.DagsterInstance, partition: Partition) -> None:
    set_name = str(PARTITION_SETS[partition.kind].name)
    try:
        instance.add_dynamic_partitions(set_name, [partition.name])
    except Exception:  # The storage's uniqueness error, if another process added it at the same time.
        if not instance.has_dynamic_partition(set_name, partition.name):
            raise


def list_registered_partitions(instance: dg.DagsterInstance) -> set[Partition]:
    return {
        Partition(kind, name)
        for kind, partition_set in PARTITION_SETS.items()
        for name in instance.get_dynamic_partitions(str(partition_set.name))
    }
