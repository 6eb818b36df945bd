"""The package works when it is installed far from its checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SETUPTOOLS = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]
FOLDERS = SETUPTOOLS["package-dir"]


def shipped_files(package):
    root = CHECKOUT / FOLDERS[package]
    # A folder inside another may be installed under a name of its own.
    nested = [CHECKOUT / folder for folder in FOLDERS.values() if root in (CHECKOUT / folder).parents]
    return [
        path.relative_to(root)
        for path in root.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and set(nested).isdisjoint(path.parents)
    ]


def test_every_package_is_listed():
    found = {
        ".".join([package, *path.parent.parts])
        for package in FOLDERS
        for path in shipped_files(package)
        if path.suffix == ".py"
    }
    assert sorted(SETUPTOOLS["packages"]) == sorted(found)


@pytest.mark.parametrize("package", FOLDERS)
def test_every_data_file_is_listed(package):
    root = CHECKOUT / FOLDERS[package]
    listed = {path for pattern in SETUPTOOLS["package-data"].get(package, []) for path in root.glob(pattern)}
    assert {root / path for path in shipped_files(package) if path.suffix != ".py"} == listed


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def wheel_of(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=../wheels", ".", cwd=source)
    (wheel,) = (source.parent / "wheels").iterdir()
    shutil.rmtree(source)
    return str(wheel)


def git_url_of(source):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.system
@pytest.mark.parametrize("requirement_of", [wheel_of, git_url_of])
def test_the_main_job_runs_when_installed(requirement_of, tmp_path):
    # Building leaves build/ and *.egg-info behind, so it works on a copy.
    source = tmp_path / "source"
    for folder in FOLDERS.values():
        shutil.copytree(CHECKOUT / folder, source / folder, dirs_exist_ok=True)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)

    environment = tmp_path / "an environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    install = ["-m", "pip", "--python", python, "install", "--no-deps", requirement_of(source)]
    run(sys.executable, *install, cwd=tmp_path)
    # It borrows our dependencies. Their folder's own .pth files, which lead to the checkout, are not read.
    (site_packages,) = environment.glob("lib/python*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    work = tmp_path / "work"
    work.mkdir()
    assert "PASS" in run(python, "-m", "allo_like.designs.systolic", cwd=work)
    assert (work / "build/systolic/hls/kernel.cpp").is_file()
    assert (work / "build/systolic/verilog/manifest.json").is_file()

    (work / "script.py").write_text(
        "import allo, hls_backends\n"
        "from allo.designs import catalog\n"
        "example = catalog.load('gemm')\n"
        "example.check(example.schedule().build())\n"
        "print(allo.__file__, hls_backends.__file__, catalog.__file__, sep='\\n')\n"
    )
    origins = run(environment / "bin/allo-like", "run", "script.py", cwd=work).splitlines()
    assert [Path(origin).is_relative_to(site_packages) for origin in origins] == [True] * 3
