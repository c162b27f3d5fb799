from types import SimpleNamespace

import pytest

from harness.kernels import allocator


def settings_made(monkeypatch, environment):
    made = {}
    monkeypatch.setattr(allocator, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(allocator.ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=made.__setitem__))
    allocator.keep_freed_memory.__wrapped__()
    return made


def test_what_dasks_nanny_sets_is_not_taken_for_the_users_wish(monkeypatch):
    pytest.importorskip("distributed", reason="needs the extra cluster")
    import dask

    nannys = {
        key: str(value) for key, value in dask.config.get("distributed.nanny.pre-spawn-environ").items()
    }
    assert settings_made(monkeypatch, nannys) == settings_made(monkeypatch, {}) != {}


@pytest.mark.parametrize(
    ("environment", "is_left_alone"),
    [
        ({"MALLOC_TRIM_THRESHOLD_": "0"}, True),
        ({"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=4096"}, True),
        ({"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=2048"}, False),
    ],
)
def test_only_a_users_own_threshold_is_left_alone(monkeypatch, environment, is_left_alone):
    assert (not settings_made(monkeypatch, environment)) is is_left_alone
