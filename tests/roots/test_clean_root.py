"""The tool that makes the roots deletes nothing else."""

import subprocess

from .root import TOOL


def test_a_folder_that_is_not_a_root_is_left_alone(tmp_path):
    (tmp_path / "root").mkdir()
    for words in (["remove", tmp_path], ["create", tmp_path, "bookworm"]):
        assert subprocess.run([TOOL, *words]).returncode == 1
        assert list(tmp_path.iterdir()) == [tmp_path / "root"]


def test_nothing_is_deleted_through_a_mount(tmp_path):
    place, other = tmp_path / "a place", tmp_path / "other"
    for folder in (place / "root/mnt", other):
        folder.mkdir(parents=True)
    for file in (place / "clean-root.lock", other / "precious"):
        file.touch()
    script = 'mount --bind "$1" "$2/root/mnt" && "$0" remove "$2"'
    removal = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, TOOL, other, place], capture_output=True, text=True
    )
    assert removal.returncode == 1 and "unmount that first" in removal.stderr
    subprocess.run([TOOL, "remove", place], check=True)
    assert not place.exists() and (other / "precious").exists()
