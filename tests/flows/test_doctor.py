"""`reelmill doctor`, with each fault injected."""

import importlib.metadata
import shutil
import uuid

import distributed
import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.settings import temporary_settings
from support.processes import cli, cli_json, free_port

import reelmill
from reelmill.flows.runtime import doctor
from reelmill.models.runtime.devices import DeviceTrial
from reelmill.tasks.report import model_checks


def found(result, verdict, machine=None):
    """Each check's details."""
    details = {}
    for finding in result["findings"]:
        if finding["verdict"] == verdict and machine in (None, finding["machine"]):
            details[finding["check"]] = details.get(finding["check"], "") + finding["detail"]
    return details


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


@pytest.fixture
def cluster():
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with distributed.LocalCluster(
        processes=False, protocol="tcp://", host="127.0.0.1", n_workers=1, threads_per_worker=1, **loopback
    ) as cluster:
        yield cluster


def test_the_version_is_the_packages():
    assert cli("--version").stdout == f"reelmill {importlib.metadata.version('reelmill')}\n"


def test_a_sound_machine_passes_before_its_first_run_and_gets_no_catalog(prefect_server, folder, archive, tiny):
    result = cli_json("doctor", archive, "--catalog", folder, "--recipe", tiny)
    passed = found(result, "ok")
    assert set(passed) == {"machine", "catalog", "source", "recipe", "decoder", "device", "model", "prefect"}
    assert "3 files" in passed["source"]
    assert "a clip on cpu in fp32" in passed["model"]
    assert "a sentence" in passed["model"]
    assert not folder.exists()


def test_one_call_gives_every_fault_with_its_remedy(tmp_path, tiny):
    (tmp_path / "notes.txt").touch()
    with temporary_settings({"api.url": f"http://user:secret@127.0.0.1:{free_port()}/api"}):
        result = reelmill.Catalog(tmp_path).doctor(tmp_path / "unmounted", recipe=tmp_path / "absent.yaml")
    faults = found(result, "fault")
    assert (result["ok"], set(faults)) == (False, {"catalog", "source", "recipe", "prefect"})
    assert all("; " in detail for detail in faults.values())
    assert "secret" not in repr(result)


def test_the_sources_are_by_default_the_catalogs(filled, folder, archive):
    shutil.rmtree(archive)
    shown = cli("doctor", "--catalog", folder, status=1).stdout
    assert f"fault   source   {archive}" in shown
    assert shown.endswith("1 fault, 0 warnings.\n")


def test_a_bucket_is_tried_and_left_as_it_was(prefect_server, bucket, archive, tiny):
    assert reelmill.Catalog(f"{bucket}/catalog").doctor(archive, recipe=tiny)["ok"]
    assert not reelmill.Catalog(f"{bucket}/catalog")._store.names_in()
    faults = found(reelmill.Catalog(f"{bucket}-x/catalog").doctor(f"{bucket}/videos", recipe=tiny), "fault")
    assert set(faults) == {"catalog", "source"}


def test_damaged_weights_are_a_fault(catalog, archive, tmp_path):
    from support.tiny_model import write_tiny_model

    recipe = write_tiny_model(tmp_path / "model", seed=7)
    (weights,) = (tmp_path / "model").glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1000])
    assert str(tmp_path / "model") in "".join(found(catalog.doctor(archive, recipe=recipe), "fault").values())


def test_a_gpu_that_is_absent_or_fails_its_trial_is_a_fault(catalog, archive, tiny, tmp_path, monkeypatch):
    (recipe := tmp_path / "gpu.yaml").write_text(tiny.read_text().replace("device: cpu\n", "") + "device: gpu\n")
    assert "nvidia-smi" in found(catalog.doctor(archive, recipe=recipe), "fault")["device"]
    monkeypatch.setattr(model_checks, "gpus_to_try", lambda: 1)
    monkeypatch.setattr(model_checks, "try_devices", lambda *_: [DeviceTrial("m", "cuda:0", "too old; update")])
    assert found(catalog.doctor(archive, recipe=recipe), "fault") == {"device": "cuda:0 cannot run m: too old; update"}


def test_a_nightly_job_with_no_worker_schedule_or_alerts_says_so(catalog, folder, archive, tiny, monkeypatch):
    name = uuid.uuid4().hex
    monkeypatch.setattr(doctor, "NIGHTLY", f"doctored/{name}")
    with get_client(sync_client=True) as client:
        client.create_work_pool(WorkPoolCreate(name=name, type="process"))
        flow = client.create_flow_from_name("doctored")
        deployment = client.create_deployment(flow, name, work_pool_name=name, parameters={"catalog": str(folder)})
        result = catalog.doctor(archive, recipe=tiny)
        client.delete_deployment(deployment)
    assert f"prefect worker start --pool {name}" in found(result, "fault")["prefect"]
    assert "not scheduled" in found(result, "warning")["prefect"]
    assert "reelmill alert" in found(result, "warning")["prefect"]


def test_each_worker_is_tried_and_has_its_own_faults(filled, cluster, tiny, tmp_path):
    (recipe := tmp_path / "auto.yaml").write_text(tiny.read_text().replace("device: cpu\n", ""))
    cluster.new_spec["options"] = cluster.new_spec["options"] | {"resources": {"GPU": 1}}
    cluster.scale(2)
    cluster.wait_for_workers(2)
    sound, boastful = (worker.address for worker in cluster.workers.values())
    result = filled.doctor(recipe=recipe, scheduler=cluster.scheduler_address)
    assert {"catalog", "source", "decoder", "device", "model", "prefect"} < set(found(result, "ok", sound))
    assert set(found(result, "fault")) == set(found(result, "fault", boastful)) == {"device"}
    assert not found(result, "fault", sound)


def test_a_worker_without_the_mounts_says_so(filled, folder, archive, cluster, monkeypatch):
    def unmount(*_):
        shutil.rmtree(archive), shutil.rmtree(folder)

    monkeypatch.setattr(doctor, "wait_for_a_worker", unmount)
    result = filled.doctor(scheduler=cluster.scheduler_address)
    faults = found(result, "fault", cluster.workers[0].address)
    assert {check for check, detail in faults.items() if "same mounts" in detail} == {"catalog", "source"}
