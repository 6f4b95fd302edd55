"""`make test-install`: the package works outside the checkout, on each stack that it claims."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, run

GIT_URL = f"git+{ROOT.as_uri()}"
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]

# In one process, since each would take seconds to import TensorFlow.
COMMANDS = """
import sys
import keras
from softtree_cli.app import app

for command in sys.argv[2:]:
    assert not app(command.split(), standalone_mode=False), command
keras.saving.load_model(sys.argv[1])
"""
PLAIN = [
    "train --out run --epochs 1",
    "explain run digits --out report.html",
    "export run --format savedmodel --out served",
    "export run --format tflite --out model.tflite",
    "predict model.tflite digits",
]
WITH_EXTRAS = [
    "tune --out search --backbone none --epochs 1 --max-trials 1",
    "train --out boosted --head xgboost --num-trees 2",
    "export run --format onnx --out model.onnx",
    "train --out logged --backbone none --epochs 1 --tensorboard",
]
EXTRAS = ("tune", "xgboost", "onnx")
# The tests of what differs most between versions.
TESTS = [
    *(f"tables/test_{name}.py" for name in ("conversion", "deciding", "reading", "spellings")),
    "export/test_decoding.py",
    "test_stored.py",
]


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Makes a new environment of a Python version, and returns its interpreter."""
    monkeypatch.chdir(tmp_path)

    def create(version):
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        run(
            "micromamba",
            "create",
            *options,
            "--prefix",
            tmp_path / "env",
            f"python={version}",
            "pip",
        )
        return tmp_path / "env" / "bin" / "python"

    yield create
    shutil.rmtree(tmp_path / "env")


def use(python, commands):
    shipped = ROOT / "saved_models/fashion_mnist/run/model.keras"
    return run(python, "-c", COMMANDS, shipped, *commands).stdout


def run_tests(python):
    for name in ("tests", "saved_models"):
        shutil.copytree(ROOT / name, name)
    run(*UV, "pip", "install", "--python", python, "pytest", "hypothesis")
    run(python, "-m", "pytest", "--quiet", *(f"tests/{name}" for name in TESTS))


def test_the_oldest_stack_from_a_wheel(environment, tmp_path):
    python = environment("3.11")
    run(*UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    # To uv, the package's own requirements are direct only if it reads them from this file.
    requirements = ["-r", ROOT / "pyproject.toml", *(f"--extra={name}" for name in EXTRAS)]
    run(*UV, "pip", "install", "--python", python, "--resolution", "lowest-direct", *requirements)
    run(python, "-m", "pip", "install", "--no-index", *tmp_path.glob("*.whl"))
    assert "Test error" in use(python, PLAIN + WITH_EXTRAS)
    run_tests(python)


def test_the_newest_stack_from_a_git_url_and_then_its_extras(environment):
    python = environment("3.14")
    run(python, "-m", "pip", "install", "--no-compile", GIT_URL)
    assert "Test error" in use(python, PLAIN)
    for command in WITH_EXTRAS[:3]:
        words = [python.with_name("softtree"), *command.split()]
        (line,) = subprocess.run(words, capture_output=True, text=True).stderr.splitlines()
        run(python, "-m", *shlex.split(line[line.index("pip install") :]))
    use(python, WITH_EXTRAS)
    run_tests(python)


def test_beside_the_versions_of_colab(environment):
    python, pins = environment("3.13"), ROOT / "tests/system/colab.txt"
    run(*UV, "pip", "install", "--python", python, "-r", pins)
    before = set(run(python, "-m", "pip", "freeze").stdout.splitlines())
    run(python, "-m", "pip", "install", "--no-compile", GIT_URL)
    assert before <= set(run(python, "-m", "pip", "freeze").stdout.splitlines())
    assert "Test error" in use(python, PLAIN)
