REPLACE INTO t OVERWRITE ALL
SELECT TIME_PARSE(s) AS __time, CAST(s AS DATE) AS d, n, zone, per FROM (VALUES
  ('1969-12-31T23:59:59.999999Z', -1, 'UTC', 'PT1H'),
  ('2024-01-31T10:00:00Z', 1, 'Asia/Kolkata', 'P1D'),
  ('2024-03-30T12:00:00Z', 1, 'Europe/Berlin', 'P1M'),
  ('2024-10-27T01:30:00Z', NULL, 'Europe/Berlin', NULL)) AS v(s, n, zone, per)
PARTITIONED BY DAY;

-- Rounding
SELECT TIME_FLOOR(__time, 'PT15M'), TIME_CEIL(__time, 'PT15M'), FLOOR(__time TO WEEK), CEIL(__time TO QUARTER) FROM t ORDER BY __time;
--> ["1969-12-31T23:45:00Z", "1970-01-01T00:00:00Z", "1969-12-29T00:00:00Z", "1970-01-01T00:00:00Z"]
--> ["2024-01-31T10:00:00Z", "2024-01-31T10:00:00Z", "2024-01-29T00:00:00Z", "2024-04-01T00:00:00Z"]
--> ["2024-03-30T12:00:00Z", "2024-03-30T12:00:00Z", "2024-03-25T00:00:00Z", "2024-04-01T00:00:00Z"]
--> ["2024-10-27T01:30:00Z", "2024-10-27T01:30:00Z", "2024-10-21T00:00:00Z", "2025-01-01T00:00:00Z"]

SELECT TIME_FLOOR(__time, 'P1D', NULL, zone), TIME_FLOOR(__time, per), TIME_FLOOR(__time, 'P1M', TIMESTAMP '2000-01-31 06:00:00') FROM t ORDER BY __time;
--> ["1969-12-31T00:00:00Z", "1969-12-31T23:00:00Z", "1969-12-31T06:00:00Z"]
--> ["2024-01-30T18:30:00Z", "2024-01-31T00:00:00Z", "2024-01-31T06:00:00Z"]
--> ["2024-03-29T23:00:00Z", "2024-03-01T00:00:00Z", "2024-02-29T06:00:00Z"]
--> ["2024-10-26T22:00:00Z", null, "2024-09-30T06:00:00Z"]

SELECT TIME_FLOOR(TIMESTAMP '2024-12-15 00:00:00', 'P1M', __time), TIME_CEIL(TIMESTAMP '2024-12-15 00:00:00', 'P1D', __time) FROM t ORDER BY __time;
--> ["2024-11-30T23:59:59.999999Z", "2024-12-15T23:59:59.999999Z"]
--> ["2024-11-30T10:00:00Z", "2024-12-15T10:00:00Z"]
--> ["2024-11-30T12:00:00Z", "2024-12-15T12:00:00Z"]
--> ["2024-11-27T01:30:00Z", "2024-12-15T01:30:00Z"]

SELECT DATE_TRUNC('milliseconds', __time), DATE_TRUNC('decade', __time), DATE_TRUNC('month', d) FROM t WHERE n = -1;
--> ["1969-12-31T23:59:59.999000Z", "1960-01-01T00:00:00Z", "1969-12-01T00:00:00Z"]

SELECT TIME_FLOOR(__time, 'PT0S') FROM t;
--> error InvalidInput: A period to round time to must be longer than zero.

SELECT TIME_FLOOR(__time, '1 day') FROM t WHERE FALSE;
--> error InvalidInput: '1 day' is not an ISO 8601 period such as PT15M, P1D or P3M.

SELECT TIME_FLOOR(__time, 'P1D', NULL, 'Europe/Berlim') FROM t;
--> error InvalidInput: There is no time zone 'Europe/Berlim'. Did you mean "Europe/Berlin"?

SELECT TIME_FLOOR(__time, 'P1D', NULL, '../../x') FROM t;
--> error InvalidInput: There is no time zone '../../x'. Give a name such as Europe/Berlin or an offset such as +05:30.

-- Shifts and differences
SELECT TIME_SHIFT(__time, 'P1M', n), TIME_SHIFT(__time, 'P1D', 1, zone), TIME_SHIFT(__time, 'P1D', 0, zone) FROM t ORDER BY __time;
--> ["1969-11-30T23:59:59.999999Z", "1970-01-01T23:59:59.999999Z", "1969-12-31T23:59:59.999999Z"]
--> ["2024-02-29T10:00:00Z", "2024-02-01T10:00:00Z", "2024-01-31T10:00:00Z"]
--> ["2024-04-30T12:00:00Z", "2024-03-31T11:00:00Z", "2024-03-30T12:00:00Z"]
--> [null, "2024-10-28T01:30:00Z", "2024-10-27T01:30:00Z"]

SELECT d + INTERVAL '1' MONTH, d - INTERVAL '2' DAY, d + INTERVAL '36' HOUR, TIMESTAMPADD(WEEK, n, d) FROM t ORDER BY __time;
--> ["1970-01-31", "1969-12-29", "1970-01-01T12:00:00Z", "1969-12-24"]
--> ["2024-02-29", "2024-01-29", "2024-02-01T12:00:00Z", "2024-02-07"]
--> ["2024-04-30", "2024-03-28", "2024-03-31T12:00:00Z", "2024-04-06"]
--> ["2024-11-27", "2024-10-25", "2024-10-28T12:00:00Z", null]

SELECT TIMESTAMPDIFF(MONTH, __time, TIMESTAMP '2024-02-29 10:00:00'), TIMESTAMPDIFF(DAY, __time, DATE '2024-03-30'), TIMESTAMPDIFF(DAY, d, DATE '2024-03-30') FROM t ORDER BY __time;
--> [649, 19812, 19813]
--> [1, 58, 59]
--> [-1, 0, 0]
--> [-7, -211, -211]

SELECT TIME_SHIFT(__time, 'P1Y', 9223372036854775807) FROM t;
--> error InvalidInput: A time is outside the years -99999 to 99999. If it comes from a number, check that number's unit.

SELECT d + INTERVAL '99999' YEAR FROM t;
--> error InvalidInput: A time is outside the years

SELECT MILLIS_TO_TIMESTAMP(1700000000000000000);
--> error InvalidInput: A time is outside the years -99999 to 99999. If it comes from a number, check that number's unit.

-- Parts
SELECT EXTRACT(EPOCH FROM __time), EXTRACT(MILLISECOND FROM __time), TIME_EXTRACT(__time, 'hour', zone), EXTRACT(DOW FROM __time), EXTRACT(DOY FROM d), EXTRACT(WEEK FROM d), EXTRACT(ISOYEAR FROM d), EXTRACT(QUARTER FROM d), EXTRACT(HOUR FROM d), TIMESTAMP_TO_MILLIS(__time) FROM t ORDER BY __time;
--> [-1, 999, 23, 3, 365, 1, 1970, 4, 0, -1]
--> [1706695200, 0, 15, 3, 31, 5, 2024, 1, 0, 1706695200000]
--> [1711800000, 0, 13, 6, 90, 13, 2024, 1, 0, 1711800000000]
--> [1729992600, 0, 2, 7, 301, 43, 2024, 4, 0, 1729992600000]

SELECT EXTRACT(DECADE FROM DATE '2000-12-31'), EXTRACT(CENTURY FROM DATE '2000-12-31'), EXTRACT(MILLENNIUM FROM DATE '2001-01-01');
--> [200, 20, 3]

SELECT TIME_EXTRACT(__time, 'FORTNIGHT') FROM t;
--> error InvalidInput: 'FORTNIGHT' is not a unit that can be used here. Use EPOCH, MICROSECOND, MILLISECOND, SECOND, MINUTE, HOUR, DAY, DOW, ISODOW, DOY, WEEK, MONTH, QUARTER, YEAR, ISOYEAR, DECADE, CENTURY, MILLENNIUM.

SELECT TIME_EXTRACT(CURRENT_TIMESTAMP, NULL), DATE_TRUNC(NULL, __time), TIME_IN_INTERVAL(__time, NULL), TIME_FLOOR(__time, NULL) FROM t WHERE n = -1;
--> [null, null, null, null]

-- Text
SELECT s, TIME_PARSE(s) FROM (VALUES ('2031'), ('2031-5'), ('2031-126'), ('2031-W19-2'), ('2031-05-06 7:8'), ('2031-05-06T07:08:09.1234567-0530'), ('2031-05-06T07:30.5Z'), ('2031-02-29'), ('2031-05-06T24:00'), ('2031-W53'), ('20310506'), ('2031-05-06x'), ('')) AS v(s) ORDER BY s;
--> ["", null]
--> ["2031", "2031-01-01T00:00:00Z"]
--> ["2031-02-29", null]
--> ["2031-05-06 7:8", "2031-05-06T07:08:00Z"]
--> ["2031-05-06T07:08:09.1234567-0530", "2031-05-06T12:38:09.123456Z"]
--> ["2031-05-06T07:30.5Z", "2031-05-06T07:30:30Z"]
--> ["2031-05-06T24:00", null]
--> ["2031-05-06x", null]
--> ["2031-126", "2031-05-06T00:00:00Z"]
--> ["2031-5", "2031-05-01T00:00:00Z"]
--> ["2031-W19-2", "2031-05-06T00:00:00Z"]
--> ["2031-W53", null]
--> ["20310506", null]

SELECT TIME_PARSE('06/may/2031:7:08 pm PDT', 'dd/MMM/yyyy:hh:mm a z'), TIME_PARSE('20310506', 'yyyyMMdd', '+02:00'), TIME_PARSE('12:30 AM', 'hh:mm a'), TIME_PARSE('31 04', 'dd MM'), TIME_PARSE('2031 ', 'yyyy');
--> ["2031-05-07T02:08:00Z", "2031-05-05T22:00:00Z", "1970-01-01T00:30:00Z", null, null]

SELECT TIME_PARSE('2024-07-01 ' || zone, 'yyyy-MM-dd ZZZ'), TIME_PARSE('2024-07-01 x' || zone, 'yyyy-MM-dd ZZZ') FROM t ORDER BY __time;
--> ["2024-07-01T00:00:00Z", null]
--> ["2024-06-30T18:30:00Z", null]
--> ["2024-06-30T22:00:00Z", null]
--> ["2024-06-30T22:00:00Z", null]

SELECT TIME_PARSE('2024-03-31 02:30', NULL, 'Europe/Berlin'), TIME_PARSE('2024-10-27 02:30', NULL, 'Europe/Berlin');
--> ["2024-03-31T01:30:00Z", "2024-10-27T00:30:00Z"]

SELECT TIME_FORMAT(__time, NULL, zone), TIME_FORMAT(__time, 'EEE d MMM yy, h:mm a z ZZZ', zone), CAST(__time AS VARCHAR), CAST(d AS VARCHAR) FROM t ORDER BY __time;
--> ["1969-12-31T23:59:59.999Z", "Wed 31 Dec 69, 11:59 PM UTC UTC", "1969-12-31 23:59:59", "1969-12-31"]
--> ["2024-01-31T15:30:00.000+05:30", "Wed 31 Jan 24, 3:30 PM IST Asia/Kolkata", "2024-01-31 10:00:00", "2024-01-31"]
--> ["2024-03-30T13:00:00.000+01:00", "Sat 30 Mar 24, 1:00 PM CET Europe/Berlin", "2024-03-30 12:00:00", "2024-03-30"]
--> ["2024-10-27T02:30:00.000+01:00", "Sun 27 Oct 24, 2:30 AM CET Europe/Berlin", "2024-10-27 01:30:00", "2024-10-27"]

SELECT TIME_FORMAT(TIME_PARSE('-43-03-15'), 'Y G, yyyy, k K C');
--> ["44 BC, -0043, 24 0 0"]

SELECT TIME_FORMAT(__time, 'yyyy-MM-ddTHH') FROM t;
--> error InvalidInput: The letter T means nothing in the time pattern 'yyyy-MM-ddTHH'. Patterns are Joda-Time's, such as yyyy-MM-dd HH:mm:ss; put other letters in single quotes.

SELECT TIME_PARSE(__time) = __time, TIME_PARSE(d) FROM t WHERE n = -1;
--> [true, "1969-12-31T00:00:00Z"]

SELECT TIME_PARSE(__time, NULL, 'Asia/Tokyo') FROM t;
--> error InvalidInput: TIME_PARSE cannot apply a zone to a value that is a TIMESTAMP already. Declare the input column as VARCHAR, or set sqlTimeZone.

-- Intervals
SELECT TIME_IN_INTERVAL(__time, '2024-01-31T10/2024-03-30T12'), TIME_IN_INTERVAL(__time, '2024-03/P1M'), TIME_IN_INTERVAL(d, 'P1D/1970') FROM t ORDER BY __time;
--> [false, false, true]
--> [true, false, false]
--> [false, true, false]
--> [false, false, false]

SELECT TIME_IN_INTERVAL(__time, '2024/2023') FROM t;
--> error InvalidInput: The interval '2024/2023' ends before it starts.

SELECT TIME_IN_INTERVAL(__time, 'P1D/P1D') FROM t;
--> error InvalidInput: 'P1D/P1D' is not an ISO 8601 interval such as 2031-05-06/2031-05-08, 2031-05-06/P2D or P2D/2031-05-08.

-- The session's zone
SET sqlTimeZone = 'Europe/Berlin'; SELECT TIME_FORMAT(__time + INTERVAL '1' DAY), TIME_FORMAT(TIME_SHIFT(__time, 'P1D', 1)), CAST(__time AS DATE), CAST(CAST(d AS TIMESTAMP) AS VARCHAR), TIME_FORMAT(FLOOR(__time TO DAY)) FROM t ORDER BY __time;
--> ["1970-01-02T00:59:59.999+01:00", "1970-01-02T00:59:59.999+01:00", "1970-01-01", "1969-12-31 00:00:00", "1970-01-01T00:00:00.000+01:00"]
--> ["2024-02-01T11:00:00.000+01:00", "2024-02-01T11:00:00.000+01:00", "2024-01-31", "2024-01-31 00:00:00", "2024-01-31T00:00:00.000+01:00"]
--> ["2024-03-31T14:00:00.000+02:00", "2024-03-31T13:00:00.000+02:00", "2024-03-30", "2024-03-30 00:00:00", "2024-03-30T00:00:00.000+01:00"]
--> ["2024-10-28T02:30:00.000+01:00", "2024-10-28T02:30:00.000+01:00", "2024-10-27", "2024-10-27 00:00:00", "2024-10-27T00:00:00.000+02:00"]

SET sqlTimeZone = 'America/Sao_Paulo'; SET sqlCurrentTimestamp = '2018-11-04T12:00:00Z'; SELECT CURRENT_DATE, TIME_FORMAT(CAST(CURRENT_DATE AS TIMESTAMP)), TIME_FORMAT(CURRENT_TIMESTAMP);
--> ["2018-11-04", "2018-11-04T01:00:00.000-02:00", "2018-11-04T10:00:00.000-02:00"]
SET sqlCurrentTimestamp = '2018-11-04T12:00:00.789Z'; SELECT TIME_FORMAT(CURRENT_TIMESTAMP(0)), TIME_FORMAT(LOCALTIMESTAMP(2)), TIME_FORMAT(LOCALTIMESTAMP), CURRENT_TIMESTAMP(6) = CURRENT_TIMESTAMP;
--> ["2018-11-04T12:00:00.000Z", "2018-11-04T12:00:00.780Z", "2018-11-04T12:00:00.789Z", true]
SELECT TIME_PARSE('9999999999999999999'), TIME_PARSE('2031-05-06T07:08:09.9999999999999999999'), TIME_FORMAT(TIME_PARSE('2031-05-06T07:08:09.999999999999999999'));
--> [null, null, "2031-05-06T07:08:09.999Z"]
