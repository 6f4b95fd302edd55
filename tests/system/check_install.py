"""`make test-install`: the package works when installed with only what it declares."""

import shutil
import sys

from tests.helpers import ROOT, run


def test_a_wheel_and_a_git_url_both_train(tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    pip = [python, "-m", "pip", "--quiet"]
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    for source in (next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        run(*pip, "install", "--no-compile", source)
        done = run(
            python.with_name("softtree"), "train", "--out", "run", "--epochs", 1, cwd=tmp_path
        )
        assert "Test error" in done.stdout
        shutil.rmtree(tmp_path / "run")
        run(*pip, "uninstall", "--yes", "keras-softtree")
    shutil.rmtree(tmp_path / "venv")
