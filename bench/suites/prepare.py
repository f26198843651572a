"""The slow work that is not timed, done ahead while the machine need not be quiet."""

from bench.suites.insert import new_rows
from bench.trial import Trial
from bench.truth import Truth


def run(trial: Trial) -> None:
    trial.loaded()
    Truth(trial.dataset)
    new_rows(trial.dataset)
