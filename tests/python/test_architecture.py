"""docs/architecture.md is true of the code: its files exist, and its folders are layers."""

import re

from support import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()


def layerings():
    """The folders of each table, from the bottom up."""
    tables = re.findall(r"^\| folder \|.*?\n\n", PAGE, re.M | re.S)
    return [re.findall(r"^\| `([\w/]+/)`", table, re.M) for table in tables]


def test_a_folder_includes_only_those_listed_before_it():
    assert len(layerings()) == 4
    for folders in layerings():
        parent = folders[0][: folders[0].rfind("/", 0, -1) + 1]
        for level, folder in enumerate(folders):
            allowed = tuple(folders[: level + 1])
            within = parent or tuple(folders)
            for file in (ROOT / folder).rglob("*"):
                if file.suffix not in (".h", ".cc", ".cu"):
                    continue
                for header in re.findall(r'^#include "(.*)"', file.read_text(), re.M):
                    assert header.startswith(allowed) or not header.startswith(within), file


def test_every_subfolder_has_its_place():
    listed = {folder for folders in layerings() for folder in folders}
    for top in ("net", "server", "client"):
        found = {f"{top}/{path.name}/" for path in (ROOT / top).iterdir() if path.is_dir()}
        assert found - listed == {f"{top}/include/"}


def test_the_files_that_the_contributors_pages_name_exist():
    for page in ("architecture", "contributing", "replication"):
        text = (ROOT / f"docs/{page}.md").read_text()
        for path in re.findall(r"`((?:\w+/)+\w+\.(?:h|cc|proto))`", text):
            assert (ROOT / path).exists() or (ROOT / "server/replication" / path).exists(), path
