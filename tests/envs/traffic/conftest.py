from pathlib import Path

import pytest


@pytest.fixture
def tntp():
    """The paths of a network of the public TNTP collection, which is not ours to ship."""
    folder = Path(__file__).parents[4] / "shared" / "data" / "tntp"
    if not folder.is_dir():
        pytest.skip("the TNTP samples are absent")
    return lambda name, kinds=("net", "trips"): [folder / f"{name}_{kind}.tntp" for kind in kinds]
