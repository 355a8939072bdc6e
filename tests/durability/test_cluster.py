"""Against a real scheduler and workers, which listen on 127.0.0.1 only."""

import json
import socket

import psutil
import pytest

import reward_kernels as rk
from reward_kernels.search.workers import cluster
from tests.durability import studies
from tests.durability.studies import is_alive, outcome, recorded, trained_in, tune, wait_for

distributed = pytest.importorskip("distributed")

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Dask:
    def __init__(self, folder):
        self.folder, self.log, self.workers = folder, folder / "training.log", []
        file = folder / "scheduler.json"
        self.scheduler = studies.started(
            "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file
        )
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def have(self, count):
        """Start workers until there are `count`. They cannot import the tests."""
        self.workers = list(filter(is_alive, self.workers))
        while len(self.workers) < count:
            options = "--nthreads", 1, "--no-nanny", "--local-directory", self.folder
            slow = {"TRAINING_LOG": str(self.log), "TRAINING_SECONDS": "0.01", "PYTHONPATH": ""}
            self.workers.append(
                studies.started("dask", "worker", self.address, *LOOPBACK, *options, **slow)
            )
        wait_for(lambda: len(self.client.nthreads()) == count)
        self.log.unlink(missing_ok=True)

    def is_idle(self):
        return not any(map(psutil.pid_exists, trained_in(self.log)))


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    running = Dask(tmp_path_factory.mktemp("dask"))
    yield running
    running.client.close(timeout=2)
    for process in [*running.workers, running.scheduler]:
        studies.kill(process)


def test_a_client_with_a_worker_killed_midway_gives_the_local_result(dask):
    options = {"schedule": rk.Hyperband(), "trials": 12}
    here = tune(**options)
    dask.have(2)

    def kill_one():
        wait_for(lambda: len(set(trained_in(dask.log))) == 2)
        dask.workers[0].kill()
        return len(trained_in(dask.log))

    killed = studies.after(12, dask.log, kill_one)
    there = tune(workers=dask.client, **options)
    assert killed.result() < len(trained_in(dask.log)) - 20
    assert (recorded(there), there.best, there.front) == (recorded(here), here.best, here.front)
    assert dask.client.status == "running"
    wait_for(dask.is_idle, 10)


def test_a_trial_that_kills_its_process_spares_the_dask_worker(dask):
    dask.have(1)
    learner, _ = studies.with_one_fault("exit")
    result = tune(workers=dask.address, learner=learner, sampler="random", trials=8)
    assert "1 of 8 trials failed" in result.notes[0]
    assert "exit code 7" in result.notes[0]
    assert is_alive(dask.workers[0])


def test_a_killed_command_takes_its_hung_trial_off_the_cluster(dask, command):
    dask.have(1)
    study = command("--scheduler", dask.address, text=studies.BLOCKING_FILE)
    wait_for(lambda: len(trained_in(dask.log)) == 2)
    study.kill()
    wait_for(dask.is_idle, 20)
    assert is_alive(dask.workers[0])


def test_a_lost_scheduler_stops_the_study_and_it_goes_on_without_one(dask, tmp_path, out):
    tune(tmp_path / "whole")
    dask.have(1)
    dask.client.close()
    studies.after(12, dask.log, dask.scheduler.kill)
    with pytest.raises(ConnectionError, match="The Dask scheduler is gone"):
        tune(out, workers=dask.address)
    assert (out / "study.log").stat().st_size
    tune(out)
    assert outcome(out) == outcome(tmp_path / "whole")


def test_an_address_where_no_scheduler_answers_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(rk.InputError, match="Cannot reach a Dask scheduler"):
            tune(workers=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


def test_a_cluster_object_that_scales_from_zero_gives_the_local_result(tmp_path):
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    few = {"sampler": "random", "trials": 4, "baseline_trials": 1}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, **loopback) as local:
        local.adapt(minimum=0, maximum=1, interval="100ms")
        assert recorded(tune(workers=local, **few)) == recorded(tune(**few))
        assert local.status.name == "running"
        wait_for(lambda: not local.scheduler.tasks, 10)
