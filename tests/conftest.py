import pytest

import msq

pytest_plugins = ["servers"]


@pytest.fixture
def db(tmp_path):
    with msq.connect(tmp_path / "warehouse", ray="off") as connection:
        yield connection
