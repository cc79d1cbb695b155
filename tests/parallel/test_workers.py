"""Workers change how long a run takes, and nothing else. All are real processes or threads."""

import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
import pytest
import slow_models
import threadpoolctl
from loky import ProcessPoolExecutor
from scipy import stats
from slow_models import calls_in, figures, line, log_evidence_of_line, output_of, start, wait_until

import integrand as ig
from integrand.run.threads import THREAD_VARIABLES, environment_for


@pytest.fixture(scope="module")
def alone():
    result = ig.fit(line(), rng=3)
    evidence = result.log_evidence
    assert abs(evidence.value - log_evidence_of_line()) < 4.5 * evidence.error
    return figures(result)


@pytest.fixture(scope="module")
def processes():
    """Two processes whose BLAS, left to itself, would take every core."""
    with pytest.MonkeyPatch.context() as patch:
        for name in THREAD_VARIABLES:
            patch.delenv(name, raising=False)
        executor = ProcessPoolExecutor(2)
        executor.submit(int).result()
    with executor:
        yield executor


def test_one_worker_is_this_process(alone):
    seen = set()
    model = line(before=lambda a, b: seen.add(os.getpid()))
    assert figures(ig.fit(model, rng=3, workers=1)) == alone
    assert seen == {os.getpid()}


def test_a_worker_that_is_killed_is_replaced_and_little_is_repeated(alone, tmp_path):
    log, mark, parent = tmp_path / "log", tmp_path / "mark", os.getpid()

    def die_once(a, b):
        if os.getpid() != parent and calls_in(log) > 1000 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    before = set(psutil.Process().children())
    assert figures(ig.fit(line(log, before=die_once, sleep=1e-3), rng=3, workers=2)) == alone
    assert mark.exists()
    # Four tasks are in flight, each of a tenth of a second at most.
    assert calls_in(log) <= alone[-1] + 1 + 4 * 100
    left = set(psutil.Process().children()) - before
    assert not [child for child in left if "popen_loky" in " ".join(child.cmdline())]


@pytest.mark.slow
def test_a_likelihood_that_always_crashes_is_blamed():
    def crash(a, b):
        if a > 6:
            os._exit(1)

    with pytest.raises(ig.ModelError, match=r"keep dying at or near a=([6-9]|1\d)\."):
        ig.fit(line(before=crash), rng=3, workers=2)


def test_a_dead_executor_of_the_user_loses_no_finished_call(alone, tmp_path):
    log, path, parent = tmp_path / "log", tmp_path / "kept", os.getpid()

    def die(a, b):
        if os.getpid() != parent and calls_in(log) > 1000:
            os._exit(1)

    model = line(log, before=die, sleep=1e-3)
    with ProcessPoolExecutor(1) as executor, pytest.raises(ig.IntegrandError, match="worker died"):
        ig.fit(model, rng=3, workers=executor, checkpoint=path)
    assert figures(ig.fit(line(log), rng=3, checkpoint=path)) == alone
    assert calls_in(log) <= alone[-1] + 9 + 100


def test_a_dask_cluster_gives_the_same_result(alone):
    script = """
import json
from distributed import Client, LocalCluster
with LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
    with Client(cluster) as client:
        print(json.dumps(figures(ig.fit(line(), rng=3, workers=client))))
"""
    assert json.loads(output_of(start(script))) == alone


def test_mpi_gives_the_same_result(alone):
    script = """
import json
from mpi4py.futures import MPICommExecutor
with MPICommExecutor() as executor:
    if executor is not None:
        assert executor.num_workers == 2
        print(json.dumps(figures(ig.fit(line(), rng=3, workers=executor))))
"""
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "3", "-hosts", "127.0.0.1"]
    assert json.loads(output_of(start(script, launcher=launcher))) == alone


def test_workers_end_with_a_parent_that_is_killed(tmp_path):
    log = tmp_path / "log"
    process = start("ig.fit(line(sys.argv[1], sleep=0.05), workers=2)", log)
    wait_until(lambda: calls_in(log) > 0)
    workers = psutil.Process(process.pid).children()
    assert len(workers) >= 2
    process.kill()
    process.communicate()  # It returns when all that share the pipe have ended.
    wait_until(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))


def test_the_model_is_unpacked_once_a_worker_and_seldom_sent(alone, processes, tmp_path):
    log, sent = tmp_path / "log", []

    def arrive():
        with open(log, "ab") as file:
            file.write(b".")
        return lambda a, b: None

    class Data:
        def __call__(self, a, b):
            pass

        def __reduce__(self):
            return arrive, ()

    def submit(function, task, submit=processes.submit):
        sent.append(task.model is not None)
        return submit(function, task)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processes, "submit", submit)
        assert figures(ig.fit(line(before=Data()), rng=3, workers=processes)) == alone
    assert 1 <= calls_in(log) <= 2
    assert sum(sent) < 0.1 * len(sent)


def test_a_worker_keeps_data_of_400_megabytes(tmp_path):
    log = tmp_path / "log"

    def arrive():
        with open(log, "ab") as file:
            file.write(b".")
        return np.ones(50_000_000)

    class Data:
        def __reduce__(self):
            return arrive, ()

    # loky looks at a worker's memory once a second.
    model = ig.Model(lambda a, data=Data(): time.sleep(0.01) or -(a**2), {"a": stats.norm()})  # noqa: B008
    ig.importance(model, "prior", n_draws=600, check=False, rng=0, workers=2)
    assert calls_in(log) <= 2


def test_a_worker_needs_no_scipy():
    parent = os.getpid()

    def log_likelihood(a):
        assert os.getpid() == parent or "scipy" not in sys.modules
        return -(a**2)

    evidence = ig.fit(ig.Model(log_likelihood, {"a": stats.norm()}), rng=0, workers=2).log_evidence
    assert abs(evidence.value + np.log(3) / 2) < 4.5 * evidence.error


def test_more_workers_than_cores_all_come_to_work(tmp_path, monkeypatch):
    """No call returns until three are under way at once."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    parent = os.getpid()

    def log_likelihood(a):
        (tmp_path / str(os.getpid())).touch()
        end = time.monotonic() + 60
        while len(os.listdir(tmp_path)) < 3:
            assert os.getpid() != parent and time.monotonic() < end
            time.sleep(0.01)
        return -(a**2)

    model = ig.Model(log_likelihood, {"a": stats.norm()})
    ig.importance(model, "prior", n_draws=200, check=False, rng=0, workers=3)
    assert len(set(os.listdir(tmp_path)) - {str(parent)}) == 3


def test_threads_of_one_dask_worker_do_not_share_a_workspace(alone):
    script = """
import json
from distributed import Client
x, workspace = np.arange(6) / 6, np.empty(6)
def log_likelihood(a, b):
    workspace[:] = DATA - a - b * x
    time.sleep(1e-4)
    return -0.5 * np.sum(workspace**2 + np.log(2 * np.pi))
with Client(processes=False, n_workers=1, threads_per_worker=4, dashboard_address=None,
            host="127.0.0.1", protocol="tcp") as client:
    result = ig.fit(ig.Model(log_likelihood, line().parameters), rng=3, workers=client)
print(json.dumps(figures(result)))
"""
    assert json.loads(output_of(start(script))) == alone


def test_hessians_go_to_the_workers():
    threads = set()
    model = ig.Model(
        lambda a: -0.5 * (a - 1) ** 2,
        {"a": stats.norm()},
        gradient=lambda a: 1 - a,
        hessian=lambda a: threads.add(threading.get_ident()) or -1.0,
    )
    with ThreadPoolExecutor(2) as executor:
        (mode,) = ig.find_modes(model, rng=0, workers=executor)
    assert mode.covariance == pytest.approx(0.5)
    assert threads and threading.get_ident() not in threads


def test_one_librarys_thread_count_does_not_free_the_others(monkeypatch):
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "4")
    assert environment_for(2) == dict.fromkeys(THREAD_VARIABLES, "2") | {"MKL_NUM_THREADS": "4"}
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert environment_for(2)["OPENBLAS_NUM_THREADS"] == "3"


def test_workers_use_one_blas_thread(processes):
    parent = os.getpid()

    def check(a, b):
        assert (
            os.getpid() == parent
            or a < 8
            or {library["num_threads"] for library in threadpoolctl.threadpool_info()} == {1}
        )

    ig.importance(line(before=check), "prior", n_draws=2000, check=False, rng=0, workers=processes)


def test_a_long_call_holds_up_no_other():
    """The first call returns only when the other worker has done all the rest of the batch."""
    calls, rest_is_done = [], threading.Event()

    def wait_for_rest(a, b):
        calls.append(a)
        if a == calls[0]:
            assert rest_is_done.wait(60)
        elif len(calls) == 200:
            rest_is_done.set()

    with ThreadPoolExecutor(2) as threads:
        model = line(before=wait_for_rest)
        ig.importance(model, "prior", n_draws=200, check=False, rng=0, workers=threads)
    assert rest_is_done.is_set()


@pytest.mark.parametrize(
    "method",
    [ig.laplace, ig.quadrature, ig.variational, ig.smc, ig.thermodynamic, ig.maximum_likelihood],
    ids=lambda method: method.__name__,
)
def test_every_method_takes_workers(method):
    threads = set()

    def log_likelihood(a):
        threads.add(threading.get_ident())
        return -0.5 * (a - 1) ** 2

    model = ig.Model(log_likelihood, {"a": stats.norm()}, vectorized=True)
    with ThreadPoolExecutor(2) as executor:
        shared = method(model, rng=0, workers=executor, max_seconds=1e6)
    assert threads
    assert threading.get_ident() not in threads
    assert repr(shared) == repr(method(model, rng=0))


def from_jax():
    return ig.from_jax(
        lambda a: -0.5 * ((slow_models.DATA - a) ** 2).sum(), {"a": stats.norm(0, 3)}
    )


def from_prior_transform():
    return ig.from_prior_transform(lambda x: -0.5 * (x[0] - 1) ** 2, lambda u: 10 * u - 5, ["a"])


def from_numpyro():
    import numpyro

    def model(y):
        a = numpyro.sample("a", numpyro.distributions.Normal(0, 3))
        numpyro.sample("y", numpyro.distributions.Normal(a, 1), obs=y)

    return ig.from_numpyro(model, (slow_models.DATA,))


def from_pymc():
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 3), 1, observed=slow_models.DATA)
    return ig.from_pymc(model)


@pytest.mark.parametrize(
    "make",
    [
        from_prior_transform,
        from_jax,
        pytest.param(from_numpyro, marks=pytest.mark.slow),
        pytest.param(from_pymc, marks=pytest.mark.slow),
    ],
)
def test_every_adapter_takes_workers(make, processes):
    model = make()
    expected = figures(ig.fit(model, rng=0))
    assert figures(ig.fit(model, rng=0, workers=processes)) == pytest.approx(expected, rel=1e-6)


def test_a_jax_model_can_be_pickled():
    copy = cloudpickle.loads(cloudpickle.dumps(from_jax()))
    assert copy.log_likelihood(a=0) == pytest.approx(-0.5 * np.sum(slow_models.DATA**2))


def test_an_exception_on_a_worker_arrives_as_itself(processes):
    class Refusal(Exception):  # noqa: N818
        def __init__(self, first, second):  # Pickle cannot rebuild this.
            super().__init__(first + second)

    def refuse(a, b):
        if a > 5:
            raise Refusal("too ", "large")

    with pytest.raises(Refusal, match="too large") as caught:
        ig.fit(line(before=refuse), rng=0, workers=processes)
    assert "at a=" in caught.value.__notes__[0]


def test_a_failure_on_workers_alone_shows_their_traceback(processes):
    parent = os.getpid()
    model = line(before=lambda a, b: os.getpid() == parent or open("/no/such/table"))  # noqa: SIM115
    with pytest.raises(ig.ModelError, match=r"(?s)not on a worker.*no/such/table"):
        ig.fit(model, rng=0, workers=processes)


def test_data_that_workers_do_not_see_are_noticed(processes, monkeypatch):
    monkeypatch.setattr(slow_models, "DATA", slow_models.DATA + 1)
    model = ig.Model(lambda a: -0.5 * np.sum((slow_models.DATA - a) ** 2), {"a": stats.norm()})
    with pytest.raises(ig.ModelError, match="other code or data"):
        ig.fit(model, rng=0, workers=processes)


def test_a_likelihood_that_cannot_be_pickled_is_refused():
    lock = threading.Lock()
    with pytest.raises(ig.ModelError, match="cannot be sent"):
        ig.fit(line(before=lambda a, b: lock.locked()), workers=2)


@pytest.mark.parametrize("workers", [0, -2, 2.5, True, "4", map])
def test_bad_workers_are_refused(workers):
    with pytest.raises(ig.IntegrandError, match="workers must be"):
        ig.fit(line(), workers=workers)


@pytest.mark.parametrize("rng", [-1, 0.5, "seed"])
def test_a_bad_seed_is_refused(rng):
    with pytest.raises(ig.IntegrandError, match="rng must be"):
        ig.fit(line(), rng=rng)


def test_the_time_limit_holds_while_every_worker_is_busy():
    release = threading.Event()
    with ThreadPoolExecutor(2) as threads:
        started = time.monotonic()
        with pytest.raises(ig.UnreliableError, match="max_seconds"):
            ig.fit(line(before=lambda a, b: release.wait(60)), workers=threads, max_seconds=0.1)
        release.set()
    assert time.monotonic() - started < 60
