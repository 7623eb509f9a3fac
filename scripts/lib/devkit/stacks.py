"""Environments of real packages, made by uv. They share their files through its cache."""

import hashlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from devkit.downloads import ROOT, once, wheel

PYTHON = "3.11"
SITE = f"lib/python{PYTHON}/site-packages"
LINUX_PLATFORMS = "manylinux2014_x86_64+manylinux_2_28_x86_64+manylinux_2_34_x86_64"
UV = Path(sys.executable).with_name("uv")

TORCH = ("torch==2.8.0", "torchvision==0.23.0")
OLD_TORCH = ("torch==2.5.1",)
# What that PyTorch pins. Other stacks take the same, so that they are downloaded once.
CUDA_12_8 = (
    "nvidia-cublas-cu12==12.8.4.1",
    "nvidia-cuda-cupti-cu12==12.8.90",
    "nvidia-cuda-nvrtc-cu12==12.8.93",
    "nvidia-cuda-runtime-cu12==12.8.90",
    "nvidia-cudnn-cu12==9.10.2.21",
    "nvidia-cufft-cu12==11.3.3.83",
    "nvidia-curand-cu12==10.3.9.90",
    "nvidia-cusolver-cu12==11.7.3.90",
    "nvidia-cusparse-cu12==12.5.8.93",
    "nvidia-nccl-cu12==2.27.3",
    "nvidia-nvjitlink-cu12==12.8.93",
)


def uv_variables() -> dict[str, str]:
    return {"UV_CACHE_DIR": str(ROOT / "uv")} | os.environ


def uv(*arguments: str | Path) -> None:
    subprocess.run([UV, "--quiet", *arguments], check=True, env=uv_variables())


def stack(*requirements: str, alone: tuple[str, ...] = (), for_windows: bool = False) -> Path:
    """With these and all that they require, and then with those of `alone` by themselves."""

    def install(directory: Path) -> None:
        command: list[str | Path] = ["pip", "install", "--only-binary", ":all:"]
        if for_windows:
            command += ["--python-platform", "windows", "--python-version", PYTHON]
            command += ["--python", sys.executable, "--target", directory / "Lib/site-packages"]
            (directory / "Scripts").mkdir(parents=True)
            (directory / "Scripts/python.exe").touch()
            (directory / "pyvenv.cfg").touch()
        else:
            uv("venv", "--python", PYTHON, directory)
            command += ["--python", directory]
        if requirements:
            uv(*command, *requirements)
        if alone:
            uv(*command, "--no-deps", *alone)

    what = " ".join((*requirements, "and only", *alone)) + " for Windows" * for_windows
    return once(f"stacks/{hashlib.sha256(what.encode()).hexdigest()[:12]}", what, install)


def bare(requirements: str, python: str = PYTHON, for_windows: bool = False) -> Path:
    """Only these wheels, for any version of Python. It holds no Python that could run."""

    def install(directory: Path) -> None:
        site = "Lib/site-packages" if for_windows else f"lib/python{python}/site-packages"
        for requirement in requirements.split():
            platform = "win_amd64" if for_windows else LINUX_PLATFORMS
            with zipfile.ZipFile(wheel(requirement, platform, python)) as archive:
                archive.extractall(directory / site)
        program = directory / ("Scripts/python.exe" if for_windows else "bin/python")
        program.parent.mkdir()
        program.touch()
        (directory / "pyvenv.cfg").touch()

    what = f"only {requirements} for Python {python}" + " on Windows" * for_windows
    return once(f"stacks/{hashlib.sha256(what.encode()).hexdigest()[:12]}", what, install)
