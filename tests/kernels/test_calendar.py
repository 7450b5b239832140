"""The calendar against Python's datetime and zoneinfo."""

import calendar
import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from ingest.chunks import ALL_TIME, Grain, format_instant
from segments import columns
from segments.calendar import Buckets, Period, civil, fields, parse_iso, periods, zone_named
from segments.calendar.civil import DAY, HOUR, MINUTE
from segments.calendar.formatting import format_times
from segments.calendar.parsing import parse_pattern
from segments.errors import Error

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# Changes at midnight, by half an hour, by a whole day, back past midnight, and negative savings.
ZONES = [
    *("UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"),
    *("America/St_Johns", "Asia/Kathmandu", "Europe/Dublin", "Africa/Casablanca", "Etc/GMT+5"),
]


def micros(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return (moment - EPOCH) // MICROSECOND


def local(time, zone):
    return (EPOCH + int(time) * MICROSECOND).astimezone(ZoneInfo(zone))


def awkward_times(zone, count=600):
    """Times around the zone's changes, and anywhere in the years 1800 to 9000."""
    rng = np.random.default_rng(7)
    anywhere = rng.integers(micros("1800-01-01T00Z"), micros("9000-01-01T00Z"), count // 3)
    changes = np.append(zone_named(zone).changes[:300], 0)
    near = rng.choice(changes, count) + rng.integers(-200, 200, count) * 15 * MINUTE
    return np.concatenate([anywhere, near, near[:50] - 1, changes, changes - 1])


def texts(values):
    return pa.array(values, pa.large_string())


@pytest.mark.parametrize("name", ZONES)
def test_a_zone_converts_as_zoneinfo_does(name):
    zone, times = zone_named(name), awkward_times(name)
    readings = [micros(local(time, name).replace(tzinfo=UTC)) for time in times]
    assert zone.to_local(times).tolist() == readings
    instants = [micros(local(time, "UTC").replace(tzinfo=ZoneInfo(name))) for time in times]
    assert zone.to_instants(times).tolist() == instants


@pytest.mark.parametrize("name", ZONES)
@pytest.mark.parametrize("period", ["PT15M", "PT1H", "PT7H", "P1D", "P2W", "P3M", "P1M1DT1H"])
def test_buckets_tile_time(name, period):
    buckets, times = Buckets(Period.parse(period), zone_named(name)), awkward_times(name)
    starts, ends = buckets.floor(times), buckets.next(times)
    assert ((starts <= times) & (times < ends)).all()
    assert (buckets.floor(ends - 1) == starts).all()
    assert (buckets.floor(ends) == ends).all()
    assert (buckets.ceil(starts) == starts).all()


@pytest.mark.parametrize("name", ZONES)
@pytest.mark.parametrize("period", ["PT1H", "P1D", "P1W", "P1M", "P1Y"])
def test_a_dense_batch_gets_the_same_buckets_as_a_sparse_one(name, period):
    buckets = Buckets(Period.parse(period), zone_named(name))
    dense = (
        micros("2009-01-01T00Z") + np.random.default_rng(1).integers(0, 10**5, 20_000) * HOUR // 2
    )
    sparse = np.append(dense[:300], micros("9000-01-01T00Z"))
    assert (buckets.floor(dense)[:300] == buckets.floor(sparse)[:300]).all()
    assert (buckets.next(dense)[:300] == buckets.next(sparse)[:300]).all()


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"])
def test_days_and_months_start_at_local_midnight(name):
    times = awkward_times(name)
    days = [
        local(time, name).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        for time in times
    ]
    assert Grain("P1D", name).starts(times).tolist() == [micros(day) for day in days]
    assert Grain("P1M", name).starts(times).tolist() == [micros(d.replace(day=1)) for d in days]


def test_local_days_have_23_and_25_hours():
    grain = Grain.parse("day", "Europe/Berlin")
    for noon, hours in [("2024-03-31T12Z", 23), ("2024-10-27T12Z", 25), ("2024-06-01T12Z", 24)]:
        start = grain.start_of(micros(noon))
        assert grain.end_of(start) - start == hours * HOUR
        assert grain.is_boundary(start) and not grain.is_boundary(start + HOUR)


def test_grain_spellings():
    assert Grain.parse("all  time") == Grain.parse("ALL") == Grain(None)
    assert Grain.parse("quarter") == Grain.parse("P3M") == Grain("P3M")
    assert Grain(None).starts(np.array([5])).tolist() == [ALL_TIME[0]]
    assert format_instant(ALL_TIME[1]) == "146140482-04-24T15:36:27.903Z"
    assert format_instant(Grain("P1W").start_of(-1)) == "1969-12-29T00:00:00.000Z"
    with pytest.raises(Error, match="P2D"):
        Grain.parse("P2D")


@pytest.mark.parametrize("period", [None, "P1D", "P1Y"])
@pytest.mark.parametrize("time", [-(2**63), civil.EARLIEST - 1, civil.LATEST + 1, 2**63 - 1])
def test_a_time_outside_the_calendar_has_no_chunk(period, time):
    with pytest.raises(Error, match="outside the years"):
        Grain(period).starts(np.array([0, time]))


@pytest.mark.parametrize("name", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize("period", ["PT1H", "P1D", "P1M", "P1Y"])
def test_times_near_the_ends_of_the_calendar_have_chunks(name, period):
    times = np.array([civil.EARLIEST + 400 * DAY, civil.LATEST - 400 * DAY])
    behind = times - Grain(period, name).starts(times)
    assert ((behind >= 0) & (behind < 367 * DAY)).all()


@pytest.mark.parametrize("name", ZONES[:5])
def test_shifting_keeps_the_time_of_day(name):
    times = awkward_times(name)
    counts = np.random.default_rng(2).integers(1, 40, len(times)) * np.resize([1, -1], len(times))

    def shifted(time, count):
        start = local(time, name)
        year, month = divmod(start.year * 12 + start.month - 1 + count, 12)
        day = min(start.day, calendar.monthrange(year, month + 1)[1])
        return micros(start.replace(year, month + 1, day, fold=0) + timedelta(days=2 * count))

    moved = periods.shift(times, Period.parse("P1M2D"), counts, zone_named(name))
    assert moved.tolist() == list(map(shifted, times, counts.tolist()))


def test_fields_of_dates():
    days = np.append(
        np.random.default_rng(3).integers(-719_000, 2_932_000, 3000), np.arange(-400, 2200)
    )
    dates = [date(1970, 1, 1) + timedelta(days=day) for day in days.tolist()]
    parts = [fields.year, fields.month, fields.day_of_month, fields.day_of_year]
    parts += [fields.week_year, fields.week, fields.day_of_week]
    expected = [(d.year, d.month, d.day, d.timetuple().tm_yday, *d.isocalendar()) for d in dates]
    assert list(zip(*(part(days).tolist() for part in parts), strict=True)) == expected


def test_damaged_iso_text_is_read_as_python_reads_it():
    rng = random.Random(4)
    spelled = []
    for time in awkward_times("Europe/Berlin").tolist() * 4:
        text = list(
            local(time - time % 1000, "Etc/GMT+5").isoformat(rng.choice("T "), "milliseconds")
        )
        text[rng.randrange(23)] = rng.choice("0123456789" * 3 + "/;é\0")
        spelled.append("".join(text))

    def read(text):
        try:
            return micros(text)
        except ValueError:
            return None

    # Python takes any character before the time, and has no year 0.
    spelled = [t for t in spelled if t[4:20:3] in ("--T::.", "-- ::.") and t[:4] != "0000"]
    spelled = [text for text in spelled if "\0" not in text[19:]]
    assert columns.to_values(parse_iso(texts(spelled))) == list(map(read, spelled))


@pytest.mark.parametrize("name", ["UTC", "Europe/Berlin", "America/St_Johns"])
@pytest.mark.parametrize(
    ("pattern", "strftime"),
    [
        ("yyyy-MM-dd'T'HH:mm:ss.SSSSSSZ", "%Y-%m-%dT%H:%M:%S.%f%z"),
        ("EEEE, dd MMMM yyyy hh.mm.ss a SSSSSS Z", "%A, %d %B %Y %I.%M.%S %p %f %z"),
        ("xxxx'W'wwe HHmmssSSSSSSZ", "%GW%V%u %H%M%S%f%z"),
        ("yyyyDDD EEE MMM 'o''clock' HHmmssSSSSSSZ", "%Y%j %a %b o'clock %H%M%S%f%z"),
    ],
)
def test_patterns_write_as_strftime_does_and_read_back(name, pattern, strftime):
    times = awkward_times(name)
    written = format_times(times, pattern, zone_named(name))
    assert written.to_pylist() == [local(time, name).strftime(strftime) for time in times]
    assert columns.to_values(parse_pattern(written, pattern, "Asia/Tokyo", 2030)) == times.tolist()


def test_times_far_from_1970_read_back():
    times = np.random.default_rng(5).integers(civil.EARLIEST, civil.LATEST, 2000)
    written = format_times(times, "yyyy-MM-dd HH:mm:ss.SSSSSS", zone_named("UTC"))
    assert columns.to_values(parse_iso(written)) == times.tolist()


def test_two_digit_years_lie_in_a_window_around_this_year():
    parsed = parse_pattern(texts(["49", "50", "2050"]), "yy", "UTC", 2030)
    assert [time.year for time in parsed.to_pylist()] == [2049, 1950, 2050]
