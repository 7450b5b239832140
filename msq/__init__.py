"""Apache Druid's SQL ingestion and queries on Ray."""

from segments.errors import Error

__all__ = ["Error"]
