import pytest

from zigzag_plus.cost import jit


@pytest.fixture
def locked_package(tmp_path, monkeypatch):
    """An installation whose `__pycache__` cannot be made, not even by root."""
    (tmp_path / "package" / "cost" / "kernels").mkdir(parents=True)
    (tmp_path / "package" / "__pycache__").touch()
    monkeypatch.setattr(jit, "_PACKAGE", tmp_path / "package")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(jit, "cache_folder", jit.cache_folder.__wrapped__)
    return tmp_path


def twice(number):
    return 2 * number


def test_a_read_only_installation_compiles_once_into_the_users_cache(locked_package):
    announcements = []
    for _ in range(2):
        with jit.announcing_compilation(lambda: announcements.append("compiling")):
            assert jit.kernel(twice)(21) == 42
    assert announcements == ["compiling"]
    assert list((locked_package / "cache" / "zigzag-plus").rglob("*.nbc"))


def test_kernels_run_where_nothing_can_be_written(locked_package):
    (locked_package / "cache").touch()
    assert jit.cache_folder() is None
    assert jit.kernel(twice)(4) == 8


def test_a_change_to_any_kernel_source_changes_the_folder(locked_package):
    before = jit.cache_folder()
    (locked_package / "package" / "cost" / "kernels" / "callee.py").write_text("changed = True")
    assert jit.cache_folder() != before
