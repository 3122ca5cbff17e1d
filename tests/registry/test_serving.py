import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from clickodds.registry import Registry, publish
from tests.serving_fixture import start_server, wait_for  # noqa: F401
from tests.shop import shop, trained

ROW = {"country": "fr", "device": 1, "ad": 3}


def test_a_rollback_reaches_a_running_server_with_no_failed_request(tmp_path, start_server):  # noqa: F811
    models = {"ctr@1": trained(shop(3000, 1)), "ctr@2": trained(shop(3000, 2, shift=1))}
    publish(models["ctr@1"], tmp_path, "ctr")
    server, stop = start_server(tmp_path, "--poll", 0.1), threading.Event()
    seen = [[], []]

    def ask(replies):
        with closing(server.connect()) as connection:
            while not stop.wait(0.002):  # `post` fails on any status but 200
                replies.append(server.post("/v1/predict", {"rows": [ROW]}, connection=connection))

    def served(version):
        return lambda: all(replies and replies[-1]["model"] == version for replies in seen)

    with ThreadPoolExecutor(len(seen)) as pool:
        clients = [pool.submit(ask, replies) for replies in seen]
        try:
            wait_for(served("ctr@1"), 60)
            publish(models["ctr@2"], tmp_path, "ctr", force=True)
            wait_for(served("ctr@2"), 60)
            Registry(tmp_path).rollback()
            wait_for(served("ctr@1"), 60)
        finally:
            stop.set()
    for client in clients:
        client.result()
    expected = {version: model.predict_one(ROW) for version, model in models.items()}
    assert expected["ctr@2"] - expected["ctr@1"] > 0.01
    for reply in (*seen[0], *seen[1]):
        assert reply["p_click"] == pytest.approx([expected[reply["model"]]], abs=1e-6)
