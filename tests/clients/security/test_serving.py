"""What `skep serve` sees to before it listens."""

import stat

import pytest


def test_listening_beyond_loopback_needs_logins_or_a_trusted_network(command, tmp_path):
    result = command("serve", "--port", "0", "--bind", "0.0.0.0")
    assert result.returncode != 0
    assert "set auth.methods, or else auth.trust_network=true" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("exists", [False, True])
def test_the_data_folder_is_private(start_skep, tmp_path, exists):
    folder = tmp_path / "data"
    if exists:
        folder.mkdir()
        folder.chmod(0o775)
    start_skep(data_dir=folder)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_folder_for_all_accounts_is_neither_taken_from_them_nor_trusted(command, tmp_path):
    folder = tmp_path / "shared"
    folder.mkdir()
    folder.chmod(0o1777)
    result = command("serve", "--port", "0", "--data-dir", folder, "--set", "auth.methods=password")
    assert result.returncode != 0
    assert "meant for all accounts" in result.stderr
    assert stat.S_IMODE(folder.stat().st_mode) == 0o1777
