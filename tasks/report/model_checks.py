"""Trying this machine's devices, its decoder and a recipe's models, as a run would use them."""

import functools
import platform
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import av

from reelmill.data_catalog.recipe import Recipe
from reelmill.data_catalog.store import Store
from reelmill.data_catalog.wording import counted
from reelmill.models import extras
from reelmill.models.encoders.contract import EncoderId, View
from reelmill.models.runtime.devices import CPU
from reelmill.models.runtime.gpus import gpus_to_try, idle_gpu_note
from reelmill.models.runtime.machine import available_memory_bytes, usable_cores
from reelmill.tasks.decode.contract import Clip, Request
from reelmill.tasks.decode.process import decode
from reelmill.tasks.ingest.extract import ExtractConfig, WorkerContext, load_model
from reelmill.tasks.lifecycle.devices import try_devices
from reelmill.tasks.lifecycle.requirements import requirements_of
from reelmill.tasks.report.findings import Finding, Findings
from reelmill.tasks.search.recipe_features import search_space, to_extract
from reelmill.tasks.search.spaces import encode_texts, identity_of
from reelmill.tasks.steps.contract import Step
from reelmill.tasks.steps.registry import steps_of
from reelmill.tasks.steps.work import loaded_on
from reelmill.tasks.thumbnails.choosing import chooser_of
from reelmill.tasks.thumbnails.picks import has_chooser

MODEL_REMEDY = "check the model's files, and the room in REELMILL_CACHE"
# Two frames, a second apart. So plain a format needs no encoder.
MADE_VIDEO = b"YUV4MPEG2 W64 H64 F1:1 Ip C420jpeg\n" + 2 * (b"FRAME\n" + 24 * bytes(range(256)))


def check_machine(findings: Findings) -> None:
    def facts() -> str:
        temporary = tempfile.gettempdir()
        return (
            f"{counted(usable_cores(), 'core')}, {available_memory_bytes() / 2**30:,.1f} GiB of free memory, "
            f"{shutil.disk_usage(temporary).free / 2**30:,.0f} GiB free in {temporary}"
        )

    software = f"reelmill {version('reelmill')} on Python {platform.python_version()}"
    findings.attempt("machine", software, "set TMPDIR to a folder that can be written", facts)


def check_models(findings: Findings, store: Store, recipe: Recipe, *, threads: int, offers_gpu: bool | None) -> None:
    """`offers_gpu` is what a Dask worker declares. None stands for a run on this machine alone."""
    remedy = "install reelmill again"
    findings.attempt("decoder", f"PyAV {av.__version__}", remedy, lambda: _decoded(recipe), lambda _: "it read a clip")
    if problem := extras.unmet(*requirements_of(store, recipe)):
        findings.append(Finding("model", "fault", problem))
        return
    on_gpu = _check_devices(findings, store, recipe, offers_gpu)
    config = ExtractConfig(store.url, recipe, to_extract(store, recipe), scratch="", gpu=bool(on_gpu))
    for name, settings in config.encoders.items():
        findings.attempt("model", settings.model, MODEL_REMEDY, functools.partial(_encoded, config, name, threads))
    space = identity_of(searched) if (searched := search_space(recipe)) else None
    for_thumbnails = chooser_of(store, recipe).text if has_chooser(recipe) else None
    for reader in filter(None, dict.fromkeys([space, for_thumbnails])):
        findings.attempt("model", reader.model, MODEL_REMEDY, functools.partial(_read_sentence, store, reader))
    for step in steps_of(store, recipe):
        if (subject := f"the step {step.name}") not in on_gpu:
            findings.attempt("model", subject, MODEL_REMEDY, functools.partial(_loaded, step, store, space))


def _check_devices(findings: Findings, store: Store, recipe: Recipe, offers_gpu: bool | None) -> set[str]:
    """The models that would run on a GPU."""
    if recipe.device == CPU:
        findings.append(Finding("device", "ok", "the CPU, as the recipe asks"))
        return set()
    if not gpus_to_try():
        findings.append(_without_gpu(is_needed=recipe.device == "gpu" if offers_gpu is None else offers_gpu))
        return set()
    if offers_gpu is False:
        detail = 'its GPU is not used; start the worker with --resources "GPU=1"'
        findings.append(Finding("device", "warning", detail))
        return set()
    trials = try_devices(store, recipe)
    for trial in trials:
        if trial.problem:
            findings.append(Finding("device", "fault", f"{trial.device} cannot run {trial.model}: {trial.problem}"))
        else:
            findings.append(Finding("device", "ok", f"{trial.device} ran {trial.model}, and agreed with the CPU"))
    return {trial.model for trial in trials if not trial.problem}


def _without_gpu(*, is_needed: bool) -> Finding:
    if note := idle_gpu_note():
        return Finding("device", "fault" if is_needed else "warning", note)
    if is_needed:
        remedy = "check `nvidia-smi`, CUDA_VISIBLE_DEVICES and that a container is given the GPU"
        return Finding("device", "fault", f"a GPU is asked for, and none is found; {remedy}")
    return Finding("device", "ok", "the CPU, as no NVIDIA GPU is found")


def _decoded(recipe: Recipe, *views: View) -> Clip:
    limits = recipe.limits
    with tempfile.TemporaryDirectory(prefix="reelmill-") as folder:
        (video := Path(folder, "made.y4m")).write_bytes(MADE_VIDEO)
        request = Request(str(video), views, recipe.decoder)
        replies = list(decode(request, timeout_s=limits.decoder_timeout_s, memory_gib=limits.decoder_memory_gib))
    return next(reply for reply in replies if isinstance(reply, Clip))


def _encoded(config: ExtractConfig, name: str, threads: int) -> str:
    model = load_model(config, name, WorkerContext(threads))
    model.submit(_decoded(config.recipe, model.view).inputs[model.view]).result()
    device, precision = model.made_with
    return f"it encoded a clip on {device} in {precision}"


def _read_sentence(store: Store, reader: EncoderId) -> str:
    encode_texts(store, reader, ["a man and a dog"])
    return "it encoded a sentence"


def _loaded(step: Step, store: Store, space: EncoderId | None) -> str:
    loaded_on(step, store.url, space if "vectors" in step.needs else None, CPU, is_trial=True)
    return "it loaded on the CPU"
