import pytest

from canarchy_skills import Context, Library, Options, Project
from tests.support import write_files


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def project(home, warnings):
    return Project(home.cwd, library=Library(warn=warnings.append))


@pytest.fixture
def install(home, project, warnings):
    """Adds items, each a folder of files, in order, and gives the project's `Context`."""

    def add(**items):
        for name, files in items.items():
            write_files(home.cwd / "vendor" / name, files)
        project.add([f"./vendor#{name}" for name in items], options=Options(yes=True))
        warnings.clear()
        return Context(project)

    return add
