"""The simulation behind the figures for many cores, on cases that can be worked out on paper."""

import pytest

from devkit.simulation import SMALLEST_SPLIT, Profile, wall_time

LARGE = Profile(SMALLEST_SPLIT, serial=4, kernels=[1] * 16)
SMALL = Profile(SMALLEST_SPLIT - 1, serial=1, kernels=[1, 1])


@pytest.mark.parametrize(
    ("profiles", "cores", "splits", "seconds"),
    [
        ([LARGE], 64, False, 20),
        ([LARGE], 1, True, 20),
        ([LARGE], 2, True, 4 + 16 / 2),
        ([LARGE], 64, True, 4 + 16 / 8),
        ([LARGE] * 2, 2, True, 20),
        ([SMALL], 64, True, 3),
        ([SMALL] * 5, 2, True, 9),
    ],
)
def test_wall_time(profiles, cores, splits, seconds):
    assert wall_time(profiles, cores, splits) == pytest.approx(seconds)
