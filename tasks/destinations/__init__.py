"""The places that snapshots are published to."""

from rowloom.tasks.destinations.choosing import check_apart, destination_at, overlap
from rowloom.tasks.destinations.snapshot import Destination, Snapshot, TableFile

__all__ = ["Destination", "Snapshot", "TableFile", "check_apart", "destination_at", "overlap"]
