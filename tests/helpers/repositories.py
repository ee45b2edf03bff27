"""Model repositories for tests."""

from tests.helpers.processes import ROOT

# Tiny untrained networks, exported by release 0.3.0.
RELEASED_REPOSITORY = ROOT / "tests/released/0.3.0/model_repository"
RELEASED_CHECKPOINTS = ROOT / "tests/released/0.3.0/checkpoints"
