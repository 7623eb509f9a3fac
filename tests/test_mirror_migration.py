"""A mirror that the first release made carries on, and no name changes."""

import hashlib
import json

import pytest

from devkit import channels, corpus
from support import mirrors, old_stores
from support.mirrors import FIRST, KERNELS, SECOND, WHEEL, client_for

LONG = "long-1-" + "a" * 60 + "_0.conda"


def fill(mirror):
    mirrors.wheel_source(mirror.source)
    mirrors.conda_source(mirror.source).add(LONG, {KERNELS: channels.kernels()})


def write_version_1(root):
    """Without the fields that version 2 added at the ends of its lines."""
    path = root / ".fatpatch/state"
    counts = {"folder": 2, "package": 9, "file": 7}
    rows = [line.split("\t") for line in path.read_text().splitlines()[1:-1]]
    text = "fatpatch-mirror\t1\n" + "".join("\t".join(r[: counts[r[0]]]) + "\n" for r in rows)
    path.write_text(f"{text}sha256\t{hashlib.sha256(text.encode()).hexdigest()}\n")


def assert_carries_on(mirror):
    before = mirror.packages()
    mirror.program["check"].run("sm_90", "public", "--ignore=faulty-ptxas")
    mirror.update("sm_90")
    assert mirror.packages() == before and mirror.listed() == [WHEEL, FIRST, SECOND]
    assert all(file["upload-time"] > "2020" for file in mirror.files().values())
    records = mirrors.records(mirror.root / "linux-64")
    assert {name for name in before if name.startswith("linux")} == {
        f"linux-64/{name}" for name in records
    }
    needs = [record.get("constrains") for name, record in records.items() if "demo" in name]
    assert needs == [None, ["__cuda >=12"], ["__cuda >=13"]]
    assert mirror.update("sm_90").input["action"] == "skipped"

    mirror.update("sm_120")
    added = [name.partition("/")[2] for name in mirror.packages().keys() - before.keys()]
    assert len(added) == 4 and all("fatpatch003" in name for name in added)
    assert before.items() < mirror.packages().items()
    records = mirrors.records(mirror.root / "linux-64")
    assert max(len(records[name]["build"]) for name in added if name in records) == 64


def test_a_state_of_version_1(mirror):
    fill(mirror)
    mirror.update("sm_80", ptxas=corpus.cuda12())
    mirror.update("sm_90")
    write_version_1(mirror.root)
    assert_carries_on(mirror)


@pytest.mark.full
@pytest.mark.parametrize("name", ["uv", "pip", "micromamba", "conda"])
def test_a_mirror_of_the_released_program(mirror, build, name):
    fill(mirror)
    today, mirror.program.path = mirror.program.path, old_stores.released_program(build)
    mirror.update("sm_80", ptxas=corpus.cuda12())
    mirror.update("sm_90")
    assert "upload-time" not in json.dumps(mirror.files())
    mirror.program.path = today
    with mirrors.serve(mirror.root) as server:
        client = client_for(name, mirror, server)
        assert client.install() == [80, 90]
        locks = client.lock()
        assert_carries_on(mirror)
        assert client.install() == [80, 90, 120]
        client.forget_packages()
        assert [client.install(lock) for lock in locks] == [[80, 90]] * len(locks)
        if name in ("micromamba", "conda"):
            client.use_driver("12.4")
            assert client.install() == [80]
