-- Loads one day's file in place of that day's rows, so running it twice does no harm.
REPLACE INTO rides
OVERWRITE WHERE __time >= TIMESTAMP '${day}' AND __time < TIMESTAMP '${next_day}'
SELECT started AS __time, rider, station, minutes
FROM '${data}/rides-${day}.csv'
PARTITIONED BY DAY
CLUSTERED BY station;
