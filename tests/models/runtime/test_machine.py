import os

import psutil
import pytest

from reelmill.models.runtime import machine

MIB = 1024**2
VERSION_2 = {
    "job/cpu.max": "250000 100000\n",
    "job/step/cpu.max": "max 100000\n",
    "job/memory.max": f"{100 * MIB}\n",
    "job/memory.current": f"{90 * MIB}\n",
    "job/memory.stat": f"anon {60 * MIB}\nactive_file {10 * MIB}\ninactive_file {20 * MIB}\n",
    "job/step/memory.max": "max\n",
}
VERSION_1 = {
    "cpu/job/cpu.cfs_quota_us": "250000\n",
    "cpu/job/cpu.cfs_period_us": "100000\n",
    "cpu/job/step/cpu.cfs_quota_us": "-1\n",
    "cpu/job/step/cpu.cfs_period_us": "100000\n",
    "memory/job/memory.limit_in_bytes": f"{100 * MIB}\n",
    "memory/job/memory.usage_in_bytes": f"{90 * MIB}\n",
    "memory/job/memory.stat": f"inactive_file 0\ntotal_active_file {10 * MIB}\ntotal_inactive_file {20 * MIB}\n",
}


def at_the_top(files):
    return {name.replace("job/", ""): text for name, text in files.items() if "step" not in name}


@pytest.fixture
def big_host(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 64 if logical else 32)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda self: list(range(64)), raising=False)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    machine._cpu_quotas.cache_clear()
    yield
    machine._cpu_quotas.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/job/step\n", VERSION_2),
        ("0::/\n", at_the_top(VERSION_2)),
        ("4:memory:/job/step\n3:cpuset:/\n2:cpu,cpuacct:/job/step\n0::/\n", VERSION_1),
        ("4:memory:/docker/0a1b\n2:cpuacct,cpu:/docker/0a1b\n", at_the_top(VERSION_1)),
    ],
    ids=["v2 nested", "v2 container", "v1 nested", "v1 container"],
)
def test_a_cgroups_limits_bound_cores_and_memory(big_host, tmp_path, memberships, files):
    for name, text in {"cgroup": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.usable_cores(), machine.usable_cores(physical=True)) == (3, 3)
    assert machine.available_memory_bytes() == 40 * MIB


def test_with_no_cgroup_the_host_decides(big_host):
    assert (machine.usable_cores(), machine.usable_cores(physical=True)) == (64, 32)
    assert machine.available_memory_bytes() == pytest.approx(psutil.virtual_memory().available, rel=0.2)


@pytest.mark.skipif(not psutil.LINUX, reason="sets the affinity as Linux does")
def test_a_process_that_is_pinned_to_a_core_uses_one():
    allowed = os.sched_getaffinity(os.getpid())
    os.sched_setaffinity(os.getpid(), [min(allowed)])
    try:
        assert machine.usable_cores() == 1
    finally:
        os.sched_setaffinity(os.getpid(), allowed)
