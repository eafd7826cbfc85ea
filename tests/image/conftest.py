import shutil

import pytest
from builder import Builder


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    work = tmp_path_factory.mktemp("roots")
    try:
        yield Builder(work)
    finally:
        shutil.rmtree(work)
