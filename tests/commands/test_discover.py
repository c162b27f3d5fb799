"""These tests run `discover`, with a stand-in for a language model's server on the loopback interface."""

import http.server
import json
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from blank_figures import save_blank_figures

import harness
from harness.commands.discover import endpoint
from harness.commands.discover.fitting import ScoredFormula
from harness.commands.discover.plugin import plugin_source
from harness.rankers.expressions import Expression

KEY = "sk-secret-123"
SPACE = """
import harness
from torch import nn

@harness.space(image_size=4)
def mlp(arch, classes):
    width = int(arch.removeprefix("w"))
    return nn.Sequential(nn.Conv2d(3, width, 1), nn.ReLU(), nn.Flatten(), nn.Linear(16 * width, classes))
"""
PLUGIN_OF_RELEASE_0_2 = '''\
"""Found by `nas-harness discover`. Its Kendall is 0.500 on the architectures that it was fitted to,
which flatters it. A variable has a value for each convolution and linear layer.
"""

import numpy as np
from numpy import sum

import harness


@harness.proxy
def discovered(model, inputs, targets, seed=0):
    scores = harness.score_model(model, inputs, targets, ["l2_norm"], seed=seed)
    if any(score.status.passing for score in scores.values()):
        raise OSError("a statistic broke down")  # It is tried again, and not stored.
    if any(score.nodes is None for score in scores.values()):
        return np.nan
    l2_norm = scores["l2_norm"].nodes
    return sum(l2_norm)
'''


@pytest.fixture
def server(monkeypatch):
    """Start a server that gives its `replies`, each (status, body), in turn, and then repeats the last.

    It records each request in `requests`, and each of the client's sleeps in `waits`.
    """
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv(endpoint.KEY_VARIABLE, KEY)
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers, body))
            status, text = server.replies[min(len(server.requests), len(server.replies)) - 1]
            self.send_response(status)
            self.send_header("Retry-After", "7")
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.waits = waits
        server.address = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def discover(command, monkeypatch):
    """Return a function that runs `discover` on 24 tiny networks of a plug-in's search space."""
    save_blank_figures(monkeypatch)
    Path("own.py").write_text(SPACE)
    accuracies = 60 + np.arange(24) + np.random.default_rng(0).normal(0, 4, 24)
    pd.DataFrame({"arch": [f"w{n + 2}" for n in range(24)], "accuracy": accuracies}).to_csv(
        "own.csv", index=False
    )
    return lambda *options: command(
        "discover", "own.csv", "--plugin", "own.py", "--space", "mlp", "--out", "out", *options
    )


def completion(content, finish_reason="stop"):
    """Return the status and body of a chat completion with this content."""
    return 200, json.dumps({"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]})


def test_it_waits_out_a_rate_limit_and_sends_the_examples(server):
    server.replies = [(429, "slow down"), (503, ""), (429, ""), completion("score = sum(snip)")]
    assert (
        endpoint.Endpoint("big", server.address)([ScoredFormula("sum(flops)", 0.5)], 2, 0)
        == ["sum(snip)"] * 2
    )
    path, headers, body = server.requests[-1]
    assert len(server.requests) == 5
    assert path == "/v1/chat/completions"
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert body["model"] == "big"
    assert "temperature" not in body
    assert set(server.waits) == {7}
    assert "sum(flops)  # Kendall 0.500" in body["messages"][0]["content"]


def test_an_answer_in_parts_is_read_and_one_that_was_cut_short_is_no_proposal(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "score = sum(flops)"}]}
    parts = [thinking, {"type": "text", "text": "score = sum("}, {"type": "text", "text": "snip)"}]
    server.replies = [
        completion(parts),
        completion("score = sum(snip)", "length"),
        completion(None, "content_filter"),
    ]
    complete_answer, *cut_answers = endpoint.Endpoint("big", server.address)([], 3, 0)
    assert complete_answer == "sum(snip)"
    assert ["cut short" in answer for answer in cut_answers] == [True, True]


@pytest.mark.parametrize("key", [KEY, ""])
def test_nothing_that_is_meant_for_openai_reaches_another_endpoint(server, monkeypatch, key):
    monkeypatch.setenv(endpoint.KEY_VARIABLE, key)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.address}/private")
    server.replies = [(429, ""), (429, ""), completion("score = sum(snip)")]
    endpoint.Endpoint("big", server.address)([], 1, 0)
    for path, headers, _ in server.requests:
        assert "private" not in f"{path} {headers}"
        assert headers["Authorization"] == (f"Bearer {key}" if key else None)
    assert os.environ["OPENAI_API_KEY"] == "private"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, f"bad key {KEY}"), "401.*NAS_HARNESS_API_KEY"),
        ((429, "quota"), "429: 'quota'"),
        ((200, "<html>"), "not a chat completion"),
        ((200, '{"choices": []}'), "not a chat completion"),
    ],
)
def test_an_endpoints_faults_are_named_without_the_key(server, reply, message):
    server.replies = [reply]
    with pytest.raises(harness.HarnessError, match=message) as raised:
        endpoint.Endpoint("big", server.address)([], 1, 0)
    assert KEY not in str(raised.value)


def test_a_run_survives_nonsense_and_an_outage_and_stores_no_key(server, discover):
    nonsense = [completion(None), completion(f"__import__('os').mkdir('ran') # {KEY}"), completion("\ud800")]
    server.replies = [*nonsense, completion("score = log(params) * depth"), (500, "down")]
    options = "--model", "big", "--endpoint", server.address, "--proposals", 8
    code, _, errors = discover(*options)
    assert code == 2
    assert "answered 500" in errors
    server.requests, server.replies = [], [completion("no idea")]
    code, _, errors = discover(*options)
    assert code == 0
    assert len(server.requests) == 4
    assert "big: 1 of 8 proposals were usable" in errors
    methods = set(pd.read_csv("out/tables/ranking.csv").method)
    assert methods >= {"formula:model", "formula:mutation", "meco"}
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert KEY.encode() not in stored
    assert server.address.encode() not in stored
    assert not Path("ran").exists()

    fitted = set(pd.read_csv("own.csv").arch) - set(pd.read_csv("out/tables/scores.csv").arch)
    assert len(fitted) == 12
    Path("mine.yaml").write_text(
        "{include: out/suite.yaml, plugins: [out/discovered.py], methods: [discovered]}"
    )
    plugin_scores = harness.run("mine.yaml", out=None)["scores"].discovered
    np.testing.assert_allclose(
        plugin_scores, pd.read_csv("out/tables/scores.csv")["formula:model"], rtol=1e-5
    )


def test_a_plug_in_computes_its_formula_with_every_function(write_suite):
    text = "max(tanh(depth) * log(params)) - min(sqrt(-l2_norm)) + mean(exp(-abs(depth)) ** 2) / sum(flops)"
    Path("own.py").write_text(plugin_source(Expression.parse(text), 0))
    methods = ["discovered", f"formula:{text}"]
    suite = write_suite(architectures=3, timed_architectures=1, plugins=["own.py"], methods=methods)
    scores = harness.run(suite, out=None)["scores"]
    np.testing.assert_allclose(scores.discovered, scores[f"formula:{text}"], rtol=1e-12)


def test_a_plug_in_that_an_earlier_release_wrote_still_scores(command):
    Path("own.py").write_text(SPACE)
    Path("discovered.py").write_text(PLUGIN_OF_RELEASE_0_2)
    plugins = ["--plugin", "own.py", "--plugin", "discovered.py"]
    _, printed, _ = command(
        "score", "mlp", "w3", "--proxies", "discovered,l2_norm", *plugins, "--format", "json"
    )
    (scores,) = json.loads(printed)
    assert scores["discovered"] == pytest.approx(scores["l2_norm"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--architectures", 13), "holds out as many"),
        (("--endpoint", "http://127.0.0.1"), "needs --model"),
        (("--model", "big", "--endpoint", "localhost"), "must begin with http"),
        (("--model", "big", "--endpoint", "http://127.0.0.1"), "needs openai"),
        (("--model", "small"), "needs transformers"),
    ],
)
def test_a_mistake_exits_2_before_anything_is_written(discover, options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "openai", None)
    code, _, errors = discover(*options)
    assert code == 2
    assert message in errors
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_real_local_model(discover, monkeypatch):
    pytest.importorskip("transformers", reason="needs the extra llm")
    monkeypatch.delenv("NAS_HARNESS_OFFLINE")
    code, _, errors = discover("--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--proposals", 4)
    assert code == 0
    assert "of 4 proposals were usable" in errors
