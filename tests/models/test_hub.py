"""Downloads, revisions and refusals, against a small stand-in for the hub on this machine."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub as hub
import pytest
import torch

from lpakit import GradientProbe, InputError, Notice
from lpakit.models import loading
from lpakit.options import Options
from tests.tiny import saved, tiny_model

COMMITS = {"main": "a" * 40, "old": "b" * 40}


@pytest.fixture
def limit(monkeypatch):
    """The hub answers 429 while `limit.waits` is above 0. Each of the client's waits lowers it."""
    limit = SimpleNamespace(waits=0)

    def sleep(_):
        limit.waits -= 1

    monkeypatch.setattr(hub.utils._http, "time", SimpleNamespace(**vars(time) | {"sleep": sleep}))
    return limit


@pytest.fixture
def models(limit, tmp_path, monkeypatch):
    """Serves us/tiny in two revisions, and refuses us/gated. Gives each revision's model."""
    models = {"main": tiny_model(), "old": tiny_model("llama")}
    for name, model in models.items():
        saved(model, tmp_path / COMMITS[name], max_shard_size="100KB")

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = self.path.partition("?")[0].split("/")
            listing = "tree" in parts
            about = "revision" in parts
            revision, *file = parts[6:] if listing or about else parts[4:] or ["?"]
            commit = COMMITS.get(revision, revision)
            path, body = tmp_path.joinpath(commit, *file), b""
            status = 403 if "gated" in parts else 200 if "tiny" in parts and path.exists() else 404
            status = 429 if limit.waits > 0 else status
            if status == 200 and listing:
                files = [{"path": p.name, "size": p.stat().st_size} for p in path.iterdir()]
                body = json.dumps(
                    [entry | {"type": "file", "oid": "0"} for entry in files]
                ).encode()
            elif status == 200 and about:
                files = [{"rfilename": p.name} for p in path.iterdir()]
                body = json.dumps({"id": "us/tiny", "sha": commit, "siblings": files}).encode()
            elif status == 200:
                body = path.read_bytes()
            self.send_response(status)
            headers = {"Content-Length": len(body), "ETag": hashlib.sha256(body).hexdigest()}
            headers |= {"X-Repo-Commit": commit, "X-HF-Warning": "token; You are unauthenticated."}
            for name, value in (
                headers | {"X-Error-Code": "EntryNotFound" * (status == 404)}
            ).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = hub.constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(
            hub.constants.ENDPOINT, address
        )
        monkeypatch.setattr(hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(hub.constants, "ENDPOINT", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)  # made anew
        monkeypatch.setattr(hub.hf_api.api, "endpoint", address)
        monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield models
        server.shutdown()


def test_each_revision_downloads_with_a_bar_only_if_asked_and_is_then_found_offline(
    models, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("TQDM_POSITION", "-1")  # the hub's library then draws without a terminal
    for revision, progress in {"main": False, "old": True}.items():
        capsys.readouterr()
        want, files = models[revision], (tmp_path / COMMITS[revision]).glob("*.safetensors")
        plan = loading.plan("us/tiny", Options(), revision=revision)
        assert plan.download == sum(path.stat().st_size for path in files)
        assert plan.checkpoint.commit == COMMITS[revision]
        assert len(loading.load_tokenizer("us/tiny", revision)) > 500
        model = loading.load(plan, progress)
        assert type(model) is type(want) and torch.equal(model.lm_head.weight, want.lm_head.weight)
        shown = capsys.readouterr().err
        assert "100%" in shown if progress else not shown
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    plan = loading.plan("us/tiny", Options(), revision="old")
    assert not plan.download and plan.config.model_type == "llama"


def test_a_class_behind_one_address_waits_its_turn_and_is_told_why(models, limit):
    limit.waits = 1000
    with pytest.warns(Notice, match="429"), pytest.raises(InputError, match="hf auth") as caught:
        GradientProbe("us/tiny")
    assert "Check the name" not in str(caught.value)
    with pytest.warns(Notice, match="too many requests"):
        for step in (
            lambda: loading.plan("us/tiny", Options()),
            lambda: loading.load_tokenizer("us/tiny"),
            lambda: GradientProbe("us/tiny", progress=False),
        ):
            limit.waits = 2
            found = step()
            assert limit.waits == 0
        assert torch.equal(found.model.lm_head.weight, models["main"].lm_head.weight)
        limit.waits = 1000
        GradientProbe("us/tiny", progress=False)  # now that it is cached, nothing waits
    assert limit.waits == 1000


def test_a_refusal_is_told_from_a_wrong_name_and_from_lost_weights(models, tmp_path, monkeypatch):
    for name, revision, message in [
        ("us/gated", None, r"refused \(403\)"),
        ("us/absent", None, "no such model or revision"),
        ("us/tiny", "absent", "no such model or revision"),
        (str(tmp_path), "old", "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            loading.plan(name, Options(), revision=revision)
    loading.plan("us/tiny", Options())
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="Connect once"):
        loading.plan("us/tiny", Options())
