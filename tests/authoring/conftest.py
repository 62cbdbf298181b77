import pytest

from canarchy_skills import Library


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def library(home, warnings):
    return Library(warn=warnings.append)
