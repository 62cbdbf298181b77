"""What is done only on Windows or macOS, as far as it can be seen from here."""

import os
from types import SimpleNamespace

import pytest

from canarchy_skills import Code
from canarchy_skills.disk import files
from canarchy_skills.gitconfig import reader, work_tree
from canarchy_skills.net import programs
from tests.support import Executable, Repository, refused, write_files

WINDOWS = SimpleNamespace(platform="win32")
GH_HELPER = r"'C:\Program Files\GitHub CLI\gh.exe' auth git-credential"


def test_windows_is_told_to_run_no_program_from_the_working_folder(home, monkeypatch):
    monkeypatch.setattr(programs, "sys", WINDOWS)
    monkeypatch.setenv("NODEFAULTCURRENTDIRECTORYINEXEPATH", "")
    monkeypatch.setenv("PATH", ".")
    write_files(home.cwd, {"gh.exe": Executable("")})
    programs.environment()
    assert os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] == "1"
    assert programs.find_program("gh") is None


@pytest.mark.parametrize("folder", ["cmd", "mingw64/bin"])
def test_windows_runs_a_command_with_gits_own_shell(home, monkeypatch, folder):
    monkeypatch.setattr(programs, "sys", WINDOWS)
    write_files(home.path, {f"Git/{folder}/git.exe": Executable(""), "Git/bin/sh.exe": Executable("")})
    monkeypatch.setenv("PATH", f"{home.path}/Git/{folder}")
    assert programs.shell_command(GH_HELPER)[:3] == [f"{home.path}/Git/bin/sh.exe", "-c", f'{GH_HELPER} "$@"']


def test_windows_without_git_splits_a_command_as_the_shell_would(home, monkeypatch):
    monkeypatch.setattr(programs, "sys", WINDOWS)
    monkeypatch.setenv("PATH", str(home.path))
    assert programs.shell_command(GH_HELPER) == [r"C:\Program Files\GitHub CLI\gh.exe", "auth", "git-credential"]


@pytest.mark.parametrize("share", ["//server/share/x", r"\\server\share\x", r"\\?\UNC\server\x", r"\??\UNC\server\x"])
@pytest.mark.parametrize("place", ["include.path", "core.excludesFile", ".git/commondir", "inner/.git"])
def test_a_repository_cannot_lead_windows_to_a_share(home, monkeypatch, share, place):
    repository = Repository.create(home.cwd)
    if "/" in place:
        (home.cwd / "inner").mkdir()
        (home.cwd / place).write_text(f"gitdir: {share}" if place == "inner/.git" else share)
    else:
        repository.git("config", place, share)
    monkeypatch.setattr(work_tree, "sys", WINDOWS)
    refused(Code.UNSAFE, lambda: reader.read_config(work_tree.find_work_tree(home.cwd / "inner")))


def test_the_system_configs_of_macos_are_read_unless_git_is_told_not_to(home, monkeypatch):
    (config := home.path / "apple").write_text("[credential]\n\thelper = osxkeychain\n")
    monkeypatch.setattr(reader, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(reader, "_MACOS_CONFIGS", (home.path / "absent", config))
    assert reader.read_config(None).values("credential.helper") == []
    monkeypatch.delenv("GIT_CONFIG_NOSYSTEM")
    assert "osxkeychain" in reader.read_config(None).values("credential.helper")


def test_a_junction_is_listed_as_a_link_and_not_entered(home, monkeypatch):
    """To Python a junction is a folder and no link. Only its reparse tag tells it apart."""
    mount_point = 0xA0000003
    real_lstat = os.lstat

    def lstat(path):
        real_lstat(path)
        return SimpleNamespace(st_reparse_tag=mount_point if os.path.basename(path) == "junction" else 0)

    write_files(home.cwd, {"folder/inside": "", "folder/junction/elsewhere": ""})
    with monkeypatch.context() as windows:
        windows.setattr(files, "sys", WINDOWS)
        windows.setattr(
            files, "stat", SimpleNamespace(IO_REPARSE_TAG_SYMLINK=1, IO_REPARSE_TAG_MOUNT_POINT=mount_point)
        )
        windows.setattr(os, "lstat", lstat)
        paths = {path for path, _ in files.walk(home.cwd)}
    assert paths == {"folder/inside", "folder/junction"}
