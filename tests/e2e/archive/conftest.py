import pytest
from e2e.archive.steps import LIGHT, succeed
from harness import Up, public_folder, remove_folder


@pytest.fixture
def folder():
    """Any user may write in it."""
    made = public_folder()
    made.chmod(0o777)
    yield made
    remove_folder(made)
    assert not made.exists()


@pytest.fixture
def restore_up():
    """Restores an archive into a new state folder, and starts `up` there with the archive's settings."""
    started = []

    def start(archive, *flags, settings=None, user=None):
        up = Up(LIGHT | (settings or {}), user=user)
        started.append(up)
        up.folder.chmod(0o777)
        with archive.open() as data:
            up.restored = succeed("restore", "--state-dir", up.state_dir, *flags, "-", stdin=data, user=user)
        up.command += ["--config", str(up.state_dir / "restored.toml")]
        return up.start()

    yield start
    for up in started:
        up.close()
