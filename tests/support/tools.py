"""Running the tools that we did not write."""

import contextlib
import hashlib
import os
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


def powershell(script, variables, home):
    more = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "HOME": str(home)}
    more["DOTNET_ROOT"] = str(corpus.powershell().parents[1] / "lib/dotnet")
    command = (corpus.powershell(), "-NoProfile", "-Command", script)
    return run(*command, env=variables | more, cwd=home)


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


TOOLKITS = {"11.8": corpus.cuda11, "12.9": corpus.cuda12, "13.0": corpus.cuda13}


def assert_same_entry(ours, theirs):
    """Builds of LZ4 differ in their output, so the two compressed sizes are left out."""
    assert ours.payload == theirs.payload
    assert (ours.header[:8], ours.header[0x14:]) == (theirs.header[:8], theirs.header[0x14:])
    assert len(ours.stored) == (ours.field(0x10, 4) + 7) // 8 * 8


def read_until_closed(terminal):
    """The kernel hands the text over in pieces, and ends it with EIO."""
    shown = b""
    with contextlib.suppress(OSError):
        while piece := os.read(terminal, 4096):
            shown += piece
    os.close(terminal)
    return shown.decode()
