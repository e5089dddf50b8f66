import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "benchmarks" / "gpu.py"
ABSENT = ["prefect", "prefect_dask", "dask", "distributed", "open_clip", "ctranslate2", "fastapi", "s3fs"]


def test_the_gpu_benchmark_runs_in_miniature_with_no_prefect_dask_or_network(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n")
    bare = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, SCRIPT, tmp_path / "work", "--cpu"], env=bare, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert [done.stdout.count(words) for words in ("lowest cosine", "losses", "fp16 loop", "alone")] == [6, 2, 2, 4]
