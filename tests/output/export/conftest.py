from functools import partial

import pytest

from tests.output.export import engines
from tests.output.export.postgres import in_postgres, running_server


@pytest.fixture(scope="session")
def postgres():
    with running_server() as connection:
        yield connection


def find_database(request):
    return request.getfixturevalue("on_postgres") if request.param == "postgres" else engines.EMBEDDED[request.param]


@pytest.fixture(params=engines.DATABASES)
def database(request):
    return find_database(request)


@pytest.fixture(params=engines.ENGINES)
def engine(request):
    """A function that exports a model and scores a frame with the export."""
    if request.param in engines.OTHER_ENGINES:
        return engines.OTHER_ENGINES[request.param]
    return find_database(request).score


@pytest.fixture
def on_postgres(postgres):
    return engines.Database("postgres", partial(in_postgres, postgres))
