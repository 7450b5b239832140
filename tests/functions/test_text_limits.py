from support import fails


def test_a_long_constant_joined_to_every_row_is_refused(db):
    error = fails(db, "SELECT REPEAT('x', 1000000) || n FROM range(3000) AS n")
    assert error.code == "ResourceLimitExceeded"
