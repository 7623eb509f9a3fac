"""Choosing which cases of a test run every time."""

import pytest


def quick_only(cases, *quick):
    """The cases as parameters; all but those named run only with --full."""
    assert set(quick) <= set(cases)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.full) for case in cases]
