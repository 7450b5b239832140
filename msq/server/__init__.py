"""`msq serve`: Druid's HTTP API and the console."""
