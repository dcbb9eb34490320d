"""Interruptions, the lock and several workers, with real processes."""

import json
import os
import signal
import sys
from contextlib import suppress
from ipaddress import ip_address
from subprocess import PIPE, Popen

import psutil
import pytest
import torch
from grids import ROOT, family, manifests, start_run, wait_until, write_experiment
from safetensors.torch import load_file

ALWAYS_SAVING = {"E2H_SAVE_SECONDS": "0"}


def weights_by_key(out):
    return {key: manifest["weights_sha256"] for key, manifest in manifests(out).items()}


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def unbroken(command, tiny_t5, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    settings = {"limit": 40, "epochs": {"easy": 1, "hard": 1, "main": 40}}
    file = write_experiment(folder, tiny_t5, strategies=["easy>main"], settings=settings)
    assert command("run", file, "--out", folder / "out").returncode == 0
    return file, weights_by_key(folder / "out")


def start_until_saved(file, out):
    process = start_run(file, "--out", out, "--json", env=ALWAYS_SAVING)
    wait_until(lambda: list(out.glob("store/stages/*/checkpoint.safetensors")), process)
    return process


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_continues_after_a_signal(command, unbroken, tmp_path, sent, status):
    file, expected = unbroken
    process = start_until_saved(file, tmp_path)
    processes = family(process)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    result = command("run", file, "--out", tmp_path, "--json")
    assert json.loads(result.stdout)["stages"] == {
        "total": 2,
        "cached": 1,
        "trained": 1,
        "failed": 0,
    }
    assert weights_by_key(tmp_path) == expected
    assert not list(tmp_path.rglob("checkpoint*"))
    wait_until(lambda: not any(map(is_running, processes)))


def test_a_second_driver_is_turned_away_and_a_dead_worker_is_replaced(command, unbroken, tmp_path):
    file, expected = unbroken
    process = start_until_saved(file, tmp_path)
    (worker,) = (each for each in family(process) if "ray::Worker" in " ".join(each.cmdline()))
    worker.kill()
    second = command("run", file, "--out", tmp_path, "--json")
    assert (second.returncode, json.loads(second.stdout)["stages"]["trained"]) == (1, 0)
    assert f"in use by experiment 'small' (process {process.pid}" in second.stderr
    assert json.loads(process.communicate()[0])["stages"]["trained"] == 2
    assert weights_by_key(tmp_path) == expected


def addresses_in_use(process):
    addresses = set()
    for member in family(process):
        with suppress(psutil.Error):
            for each in member.net_connections():
                addresses.update(end.ip for end in (each.laddr, each.raddr) if end)
    return addresses


def test_two_workers_train_the_same_weights_on_loopback_alone(command, tiny_t5, tmp_path):
    # 17 sentences leave a last batch of one, so one worker has nothing to do in it.
    settings = {"limit": 17, "dropout": 0, "lr": 1e-3, "epochs": 2}
    file = write_experiment(tmp_path, tiny_t5, strategies=["main>hard"], settings=settings)
    assert command("run", file, "--out", tmp_path / "one").returncode == 0
    process, addresses = start_run(file, "--out", tmp_path / "two", "--workers", 2), set()

    def watch():
        with suppress(psutil.NoSuchProcess):
            addresses.update(addresses_in_use(process))
        return process.poll() is not None

    wait_until(watch)
    assert process.returncode == 0, process.communicate()
    parsed = [ip_address(address) for address in addresses]
    assert parsed and all((getattr(ip, "ipv4_mapped", None) or ip).is_loopback for ip in parsed), (
        addresses
    )

    one, two = manifests(tmp_path / "one"), manifests(tmp_path / "two")
    assert one.keys() == two.keys()
    for key in one:
        assert (one[key]["workers"], two[key]["workers"]) == (1, 2)
        for alone, shared in zip(one[key]["epochs"], two[key]["epochs"], strict=True):
            assert shared["loss"] == pytest.approx(alone["loss"], 1e-4)
        files = (
            tmp_path / out / "store" / "stages" / key / "model.safetensors"
            for out in ("one", "two")
        )
        torch.testing.assert_close(*map(load_file, files), atol=1e-4, rtol=0)


def test_a_diverging_stage_on_two_workers_says_why(command, tiny_t5, tmp_path):
    file = write_experiment(tmp_path, tiny_t5, strategies=["main"], settings={"lr": 1e38})
    result = command("run", file, "--out", tmp_path / "out", "--workers", 2)
    assert result.returncode == 1
    assert "not finite" in result.stderr


def test_an_existing_cluster_is_joined_and_left_running(command, tiny_t5, tmp_path):
    program = (
        "import pathlib, sys; from grid.cluster import connected\n"
        "with connected(None, pathlib.Path(sys.argv[1], 'ray.log')):\n"
        "    import ray; from e2h_core.files import write_text\n"
        "    address = ray.get_runtime_context().gcs_address\n"
        "    write_text(pathlib.Path(sys.argv[1], 'address'), address)\n"
        "    sys.stdin.read(); assert ray.nodes()"
    )
    file = write_experiment(tmp_path, tiny_t5, strategies=["main"], settings={"precision": "auto"})
    with Popen([sys.executable, "-c", program, tmp_path], cwd=ROOT, stdin=PIPE) as cluster:
        wait_until((tmp_path / "address").exists, cluster)
        joining = "--out", tmp_path / "out", "--address", (tmp_path / "address").read_text()
        on_loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        too_wide = command("run", file, *joining, "--workers", 9999, env=on_loopback)
        result = command("run", file, *joining, "--json", env=on_loopback)
    assert (too_wide.returncode, result.returncode, cluster.returncode) == (2, 0, 0), result.stderr
    assert json.loads(result.stdout)["stages"]["trained"] == 1
