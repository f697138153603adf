"""Databases and roles for the tests of PostgreSQL."""

from uuid import uuid4

import pytest

from tests.support.postgres_server import PASSWORD, sql


@pytest.fixture
def database(postgres):
    """An empty database without pgvector, as its superuser."""
    sql(postgres.url, f"CREATE DATABASE {(name := f'db_{uuid4().hex}')}")
    return postgres.url.removesuffix("postgres") + name


@pytest.fixture
def as_new_role(postgres):
    sql(postgres.url, f"CREATE ROLE {(name := f'role_{uuid4().hex}')} LOGIN PASSWORD '{PASSWORD}'")
    return lambda url: url.replace("//postgres:", f"//{name}:")
