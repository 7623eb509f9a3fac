"""Has Hypothesis take sequences of steps."""

from hypothesis import HealthCheck, Phase, configuration, seed, settings
from hypothesis.stateful import run_state_machine_as_test


def run_sequences(directory, make_machine, number, sequences, steps, shrink=False):
    """`number` is the seed."""
    configuration.set_hypothesis_home_dir(directory / "hypothesis")
    chosen = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(make_machine), settings=chosen)
