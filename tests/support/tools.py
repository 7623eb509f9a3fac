"""Running the tools that we did not write."""

import hashlib
import subprocess
from pathlib import Path

from devkit import corpus

ROOT = Path(__file__).resolve().parents[2]
TESTDATA = ROOT / "testdata"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, errors="replace", check=False, **options)
    assert result.returncode == 0, f"{command}: {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout


def cuda(tool, *arguments, **options):
    return run(corpus.cuda12() / tool, *arguments, **options)


def listed_cubins(path, arch):
    return cuda("cuobjdump", "-lelf", path).count(f".{arch}.cubin")


def sha256(path):
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            digest.update(block)
    return digest.hexdigest()


def snapshot(root):
    return {str(p.relative_to(root)): sha256(p) for p in root.rglob("*") if p.is_file()}
