"""Time: the calendar, zones, periods, and times as text. An instant is microseconds since 1970."""

from segments.calendar.buckets import Buckets
from segments.calendar.iso import parse_iso
from segments.calendar.periods import Period
from segments.calendar.zones import Zone, zone_named

__all__ = ["Buckets", "Period", "Zone", "parse_iso", "zone_named"]
