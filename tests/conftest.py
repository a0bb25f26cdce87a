from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Cases with known answers, which are kept outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def zigzag_inputs():
    """The example files of the installed zigzag-dse, found without its slow import."""
    spec = find_spec("zigzag")
    if spec is None or not spec.submodule_search_locations:
        pytest.skip("zigzag-dse is not installed")
    return Path(spec.submodule_search_locations[0]) / "inputs"
