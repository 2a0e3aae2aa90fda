"""The 99 TPC-DS answers, from attached Parquet files, equal DuckDB's."""

from contextlib import closing

import pytest

from differential.session import Answer, Session
from peers import tpcds
from peers.answers import difference


@pytest.fixture(scope="module")
def dataset():
    return tpcds.dataset(0.1)


@pytest.fixture(scope="module")
def session(skep, create_database, dataset):
    with closing(Session(skep.port)) as session:
        session.column(f"USE {create_database(*dataset.attach_statements())}")
        yield session


@pytest.mark.parametrize("number", tpcds.QUERY_NUMBERS)
def test_the_answer_is_duckdbs(session, dataset, number):
    answer = session.ask(dataset.query(number))
    assert isinstance(answer, Answer), answer
    assert difference(answer.rows, dataset.answer(number)) is None
