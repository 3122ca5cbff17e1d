"""The real server as its model changes, and as it stops."""

import asyncio
import http.client
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import psutil
import pytest

from clickodds.registry import Registry, publish
from clickodds.serving.stage import Stager
from clickodds.store import checksum_of
from tests.serving_fixture import start_server, wait_for  # noqa: F401
from tests.shop import shop, trained

ROWS = shop(20, 9).drop_columns("click").to_pylist()


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two models and an export, by the version that each is served as: its file and its scores."""
    folder, found = tmp_path_factory.mktemp("versions"), {}
    for number in range(3):
        model, path = trained(shop(2000, number, shift=number)), folder / f"{number}.odds"
        model.save(path) if number else model.export(path)
        found[checksum_of(path)] = path, model.predict(ROWS).tolist()
    return found


def put(source, target):
    shutil.copyfile(source, target.with_name("draft")).replace(target)


def test_swaps_under_load_fail_no_request_and_mix_no_reply(start_server, versions, tmp_path):  # noqa: F811
    names, served, done, seen = list(versions), tmp_path / "model.odds", threading.Event(), set()
    put(versions[names[0]][0], served)
    server = start_server(tmp_path, "--workers", 2, "--poll", 0.01)

    def ask(number):
        path, body = (
            ("predict", {"rows": ROWS}) if number % 2 else ("rank", {"context": {}, "candidates": ROWS})
        )
        with closing(server.connect()) as connection:
            while not done.wait(0.002):
                reply = server.post(f"/v1/{path}", body, connection=connection)
                assert reply["p_click"] == pytest.approx(versions[reply["model"]][1], abs=1e-6)
                seen.add(reply["model"])

    def swap_to(name, write=put):
        seen.clear()
        write(versions[name][0], served)
        wait_for(lambda: name in seen)

    def refused(count):
        return f"clickodds_models_refused_total {count}.0" in server.get("/metrics")

    with ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(ask, number) for number in range(4)]
        try:
            for name in (names[1:] + names[:1]) * 4:
                swap_to(name)
            whole = versions[names[1]][0].read_bytes()
            for count, damaged in enumerate([whole[:999] + b"?" + whole[1000:], whole[:-200]], 1):
                (tmp_path / "damaged").write_bytes(damaged)
                put(tmp_path / "damaged", served)
                wait_for(lambda: refused(count))  # noqa: B023
            wait_for(lambda: server.get("/healthz") == {"model": names[0], "stale": True})
            assert f"{served} is damaged" in server.log()
            swap_to(names[2], shutil.copyfile)  # in place, as a careless deployment would
            wait_for(lambda: not server.get("/healthz")["stale"])
        finally:
            done.set()
        for client in clients:
            client.result()


def test_memory_is_flat_over_a_thousand_reloads(start_server, tmp_path):  # noqa: F811
    files, served = [tmp_path / "0.odds", tmp_path / "1.odds"], tmp_path / "model.odds"
    for number, file in enumerate(files):
        trained(shop(500, number)).export(file)
    put(files[1], served)
    server = start_server(served, "--poll", 0.001)
    parent = psutil.Process(server.process.pid)

    def reload(times):
        with closing(server.connect()) as connection:
            for number in range(times):
                put(file := files[number % 2], served)
                wait_for(
                    lambda: (
                        server.post("/v1/predict", {"rows": ROWS[:1]}, connection=connection)["model"]
                        == checksum_of(file)
                    )
                )
        processes = [parent, *parent.children()]
        return [
            sum(map(measure, processes))
            for measure in (
                lambda p: p.memory_info().rss,
                psutil.Process.num_fds,
                lambda p: len(p.memory_maps()),
            )
        ]

    before, after = reload(50), reload(1000)
    assert after[0] - before[0] < 5e6 and after[1] - before[1] < 10 and after[2] - before[2] < 10


def test_a_guarded_registry_is_followed_and_a_stop_drains(start_server, tmp_path):  # noqa: F811
    first, second = (trained(shop(3000, seed)) for seed in (1, 2))
    publish(first, tmp_path, name="ctr", force=True)
    server, token = (
        start_server(tmp_path, env={"CLICKODDS_TOKEN": "dummy"}),
        {"Authorization": "Bearer dummy"},
    )
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}):
        assert server.request("POST", "/v1/predict", {"rows": ROWS}, headers)[0] == 401
        assert server.request("GET", "/metrics", None, headers)[0] == 401
    assert server.post("/v1/predict", {"rows": ROWS}, headers=token)["model"] == "ctr@1"
    publish(second, tmp_path, name="ctr", force=True)
    wait_for(lambda: server.version() == "ctr@2")
    Registry(tmp_path).rollback()
    wait_for(lambda: server.version() == "ctr@1")

    head = b"Authorization: Bearer dummy\r\nContent-Length: 12\r\nExpect: 100-continue"
    with closing(server.begin(head, b"")) as unfinished:
        assert unfinished.recv(100).startswith(b"HTTP/1.1 100")  # so the worker is reading it
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: not listens(server))
        unfinished.sendall(b'{"rows": []}')
        assert unfinished.recv(12) == b"HTTP/1.1 200"
    assert server.process.wait(60) == 0 and "Traceback" not in server.log()


def listens(server):
    try:
        return server.version()
    except ConnectionError, http.client.HTTPException:
        return None


def test_a_worker_that_fails_to_take_up_a_model_tries_again(versions, tmp_path, monkeypatch):
    app = pytest.importorskip("clickodds.serving.app")
    monkeypatch.setattr(app, "TIMEOUT", 0)
    monkeypatch.setattr(app.gc, "freeze", Mock())
    (old, new, _), served = versions, tmp_path / "model.odds"
    put(versions[old][0], served)
    stager, worker = Stager(served, None, tmp_path), app.App(tmp_path, None, 0.001)
    monkeypatch.setattr(app, "Served", Mock(side_effect=[MemoryError, app.Served(new, versions[new][0])]))

    async def follow():
        worker.__rsgi_init__()
        await asyncio.sleep(0)
        put(versions[new][0], served)
        stager.poll()
        while new.encode() not in worker._get("/healthz")[1]:
            await asyncio.sleep(0.001)

    asyncio.run(asyncio.wait_for(follow(), 60))
    assert app.Served.call_count == 2
