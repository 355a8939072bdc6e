"""Settings that keep the test processes, and the processes that tests start, cheap."""

import gc
import multiprocessing.util
import os
import sys
import tempfile

import pytest

# The suite runs a process on each core, where the libraries' idle threads would spin against it.
os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")})


def pytest_collection_finish():
    # A worker restores the attributes of each package that it imports. With every test module
    # among them, each worker would import the whole suite, and torch.
    for name in [name for name in sys.modules if name.startswith("tests.")]:
        package, _, module = name.rpartition(".")
        vars(sys.modules[package]).pop(module, None)
    # The garbage collector need not walk all that has been imported again and again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_temporary_folder(tmp_path_factory):
    """Remove what killed processes, Dask and stock SB3 leave in the temporary folder."""
    # pytest and multiprocessing remove their own folders later, so those stay outside.
    tmp_path_factory.getbasetemp()
    multiprocessing.util.get_temp_dir()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("TMPDIR", folder)
        patch.setattr(tempfile, "tempdir", folder)
        yield
