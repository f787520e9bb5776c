import os
import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_runs_the_example_from_another_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def python(*words):
        env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *words], cwd=tmp_path, env=env, encoding="utf-8")

    assert python("-c", "from studio.util.resources import RESOURCES; print(RESOURCES)").startswith(str(tmp_path))
    python("-m", "studio", "new", "bank", "--example", "banking")
    assert "$12,430.00" in python(
        "-m", "studio", "run", "bank", "banking", "Check my loan", "--input", "customerId=1001"
    )
