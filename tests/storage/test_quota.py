import os

import pytest

from headrace._core import settings
from headrace._core.settings import cpu_quota

V2 = "cgroup2 cgroup2 rw"
V1 = "cgroup cgroup rw,cpu,cpuacct"
PERIOD = {"cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("group", "root", "system", "files", "cores"),
    [
        ("0::/", "/", V2, {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", "/", V2, {"cpu.max": "5000 100000\n"}, 1),
        ("0::/", "/", V2, {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", "/", V2, {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("0::/a", "/", V2, {}, None),
        ("4:cpu,cpuacct:/pod/1", "/pod/1", V1, {"cpu.cfs_quota_us": "400000\n", **PERIOD}, 4),
        ("4:cpu,cpuacct:/", "/", V1, {"cpu.cfs_quota_us": "-1\n", **PERIOD}, None),
        ("4:cpuset:/", "/", V1, {"cpu.cfs_quota_us": "400000\n", **PERIOD}, None),
        ("nonsense", "/", V2, {}, None),
    ],
)
def test_the_quota_of_a_container(tmp_path, group, root, system, files, cores):
    (tmp_path / "cgroup").write_text(f"{group}\n")
    (tmp_path / "mountinfo").write_text(f"37 36 0:33 {root} {tmp_path}/fs rw shared:1 - {system}\n")
    for name, text in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == cores


def test_threads_are_the_least_of_cores_and_quota_unless_asked_for(monkeypatch, tmp_path):
    assert cpu_quota(str(tmp_path)) is None
    monkeypatch.delenv("HEADRACE_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for quota, threads in [(None, 64), (4, 4), (100, 64)]:
        monkeypatch.setattr(settings, "cpu_quota", lambda quota=quota: quota)
        assert settings.Settings().threads == threads
    monkeypatch.setenv("HEADRACE_THREADS", "200")
    assert settings.Settings().threads == 200
