"""What the last release wrote is recognised, and nothing of it is compiled again."""

import copy

import pytest

from support import old_stores
from support.formats import FORMATS
from support.tools import snapshot

pytestmark = pytest.mark.full


@pytest.mark.parametrize("kind", ["file", "environment", "wheel", "conda", "tar.gz"])
def test_outputs_stay_and_the_cache_serves(fatpatch, build, kind):
    runs = fatpatch.use_counting_ptxas()
    release = copy.copy(fatpatch)
    release.path = old_stores.released_program(build)
    old, fresh = (fatpatch.directory / name / FORMATS[kind].name for name in ("old", "fresh"))
    for path in (old, fresh):
        path.parent.mkdir()
        FORMATS[kind].pack(build.library(), path)
    output = fatpatch.directory / release.json("sm_120", old).input["output"]
    compiled, written = runs.read_text(), snapshot(old.parent)
    assert compiled

    fatpatch["check"].run("sm_120", output)
    fatpatch["verify"].run(output)
    assert fatpatch.json("sm_120", output).input["action"] == "unchanged"
    assert snapshot(old.parent).items() >= written.items()
    for path in (old, fresh):
        assert fatpatch.json("sm_120", path).totals["served"] == 4
    assert runs.read_text() == compiled
