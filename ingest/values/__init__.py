"""How the raw values of any format become columns of SQL types."""
