"""SAINT as the second judge of fidelity. It is joined here, as generators and expectations do not import each other."""

from functools import partial

from rowloom.errors import InputError
from rowloom.expectations.fidelity.judge import Judge
from rowloom.generators.registry import INSTALL_NEURAL, has_neural_extra
from rowloom.generators.runner import Runner


def check_installed() -> None:
    if not has_neural_extra():
        raise InputError(f"The second judge needs the `neural` extra: {INSTALL_NEURAL}.")


def saint(runner: Runner | None = None) -> Judge:
    check_installed()
    from rowloom.generators.neural.saint.estimators import SaintClassifier, SaintRegressor

    return Judge("saint", *(partial(kind().fit, runner=runner) for kind in (SaintClassifier, SaintRegressor)))
