import pytest

import msq


@pytest.fixture
def db(tmp_path):
    with msq.connect(tmp_path / "warehouse", ray="off") as connection:
        yield connection
