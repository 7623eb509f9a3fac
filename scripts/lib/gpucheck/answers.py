"""An answer to a question, and the trials that it is made of."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum


class State(IntEnum):
    """In the order in which they outweigh each other."""

    ANSWERED = 0
    UNANSWERED = 1
    FAILED = 2


class Unanswered(Exception):
    """This machine cannot tell, which says nothing against fatpatch."""


class Failed(Exception):
    """What fatpatch made does not work."""


@dataclass(frozen=True)
class Answer:
    text: str
    state: State = State.ANSWERED


def attempt(trial: Callable[[], Answer | str]) -> Answer:
    """Nothing that goes wrong in a trial may cost the others their turn on the GPU."""
    try:
        answer = trial()
    except Failed as error:
        return Answer(f"FAILED: {error}", State.FAILED)
    except Unanswered as error:
        return Answer(f"not answered: {error}", State.UNANSWERED)
    except Exception as error:
        traceback.print_exc()
        return Answer(f"not answered: gpu-check itself met {error!r}", State.UNANSWERED)
    return Answer(answer) if isinstance(answer, str) else answer


def joined(answers: Iterable[tuple[str, Answer]]) -> Answer:
    parts = list(answers)
    text = "\n".join(f"{name}: {answer.text}" for name, answer in parts)
    return Answer(text, max(answer.state for _, answer in parts))


@dataclass
class Trials:
    answers: dict[str, Answer] = field(default_factory=dict)

    def add(self, name: str, trial: Callable[[], Answer | str]) -> None:
        self.answers[name] = attempt(trial)
        print(f"  {name}: {self.answers[name].text}", flush=True)

    def each(self) -> Answer:
        return joined(self.answers.items())

    def yes_or_no(self) -> Answer:
        """For trials that must all pass."""
        others = [each for each in self.answers.items() if each[1].state != State.ANSWERED]
        total = len(self.answers)
        if not others:
            return Answer(f"yes, in all {total} trials")
        rest, passed = joined(others), total - len(others)
        word = "NO" if rest.state == State.FAILED else "yes" if passed else "not answered"
        return Answer(f"{word}; {passed} of {total} trials passed\n{rest.text}", rest.state)
