"""Inputs on the Hugging Face hub: the real one, and for its refusals and redirects, a scripted one."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import huggingface_hub
import pytest
import torch
from conftest import BINARY
from safetensors.torch import load_file, save
from servers import Reply, ranged

BASE, TUNED = "distilbert/distilbert-base-uncased", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
OLD, NEW = "a" * 40, "b" * 40
TOKEN = "hf_hush"


def test_real_models_give_their_local_figures_and_share_the_librarys_cache(gpudiff, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", "empty")
    remote = gpudiff("diff", f"hf://{BASE}", f"hf://{TUNED}")
    log = subprocess.run([BINARY, "inspect", f"hf://{BASE}", "-v"], capture_output=True, text=True, check=True).stderr
    assert 10_000 < int(re.search(r"([\d,]+) bytes fetched", log)[1].replace(",", "")) < 2_000_000
    assert not Path("empty").exists()

    wanted = {"cache_dir": "cache", "allow_patterns": ["model.safetensors", "config.json"]}
    folders = [huggingface_hub.snapshot_download(name, **wanted) for name in (BASE, TUNED)]
    monkeypatch.setenv("HF_HUB_CACHE", "cache")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for report in (gpudiff("diff", *folders), gpudiff("diff", f"hf://{BASE}", f"hf://{TUNED}")):
        assert all(report[key] == remote[key] for key in ("tensors", "total", "config", "only_in_a", "only_in_b"))
    first = remote["tensors"][0]
    a, b = (load_file(f"{folder}/model.safetensors")[first["name"]].double() for folder in folders)
    assert first["l2"] == pytest.approx((b - a).norm().item(), rel=1e-9)
    assert "not in the cache" in gpudiff("inspect", "hf://openai-community/gpt2", status=2)


def test_lineage_finds_the_known_descents_of_real_models(gpudiff):
    pairs = {(BASE, TUNED): "fine_tune", ("openai-community/gpt2", "distilbert/distilgpt2"): "subset"}
    report = gpudiff("lineage", *(f"hf://{name}" for pair in pairs for name in pair), "hf://timm/resnet18.a1_in1k")
    assert {(edge["a"][5:], edge["b"][5:]): edge["kind"] for edge in report["edges"]} == pairs
    assert [model["family"] for model in report["models"]] == [1, 1, 2, 2, 3]


class Hub:
    """One repository, org/name. It lists a file to a page, and sends files on to another host."""

    def __init__(self, serve):
        weights = [save({"w": torch.full([100_000], value)}) for value in (1.0, 2.0, 3.0)]
        self.commits = {OLD: {"model.safetensors": weights[0]}}
        self.commits[NEW] = {"README.md": b"hi", "model.safetensors": weights[1], "a b/model.safetensors": weights[2]}
        self.refs = {"main": NEW, "v1/rc": OLD, "refs/pr/1": OLD, OLD: OLD, NEW: NEW}
        self.front, self.storage, self.signature = serve(self.answer), serve(self.download), 0

    def answer(self, request):
        if found := re.fullmatch(r"/api/models/org/name/revision/([^/]+)", request.path):
            commit = self.refs.get(unquote(found[1]))
            unknown = Reply(404, headers={"x-error-code": "RevisionNotFound"})
            return Reply(body=json.dumps({"sha": commit}).encode()) if commit else unknown
        if found := re.fullmatch(r"(/api/models/org/name/tree/(\w+)\?recursive=true)(?:&cursor=(\d))?", request.path):
            (path, content), *rest = list(self.commits[found[2]].items())[(page := int(found[3] or 0)) :]
            item = {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            link = {"link": f'<{self.front.url}{found[1]}&cursor={page + 1}>; rel="next"'} if rest else {}
            return Reply(body=json.dumps([item]).encode(), headers=link)
        if found := re.fullmatch(r"/org/name/resolve(/.+)", request.path):
            return Reply(302, headers={"location": f"{self.storage.url}{found[1]}?Signature=hush{self.signature}"})
        return Reply(401, headers={"x-error-code": "RepoNotFound"})

    def download(self, request):
        commit, path, signature = re.fullmatch(r"/(\w+)/(.+)\?Signature=hush(\d+)", request.path).groups()
        return ranged(request, self.commits[commit][unquote(path)]) if int(signature) == self.signature else Reply(403)


@pytest.fixture
def hub(serve, monkeypatch):
    made = Hub(serve)
    monkeypatch.setenv("HF_ENDPOINT", made.front.url)
    return made


def value_at(gpudiff, address):
    return gpudiff("stats", address)["models"][0]["tensors"][0]["mean"]


def test_an_address_names_a_revision_and_a_path(gpudiff, hub):
    expected = {"": 2, "/": 2, f"@{OLD}": 1, "@v1%2Frc/model.safetensors": 1, "@refs/pr/1": 1, "@main/a b": 3}
    assert {rest: value_at(gpudiff, "hf://org/name" + rest) for rest in expected} == expected
    assert "no such branch" in gpudiff("stats", "hf://org/name@typo", status=2)
    assert "no such repository" in gpudiff("stats", "hf://org/typo", status=2)
    assert "no such file" in gpudiff("stats", "hf://org/name/typo.pt", status=2)
    assert "hf://ORG/NAME" in gpudiff("stats", "hf://gpt2", status=2)


def test_a_revision_is_pinned_for_a_run_and_resumed_by_its_content(gpudiff, hub):
    jobs = [{"id": op, "op": op, "inputs": ["hf://org/name"]} for op in ("inspect", "stats")]
    Path("jobs.json").write_text(json.dumps(jobs))

    def move_main_once_asked(request):
        reply = hub.answer(request)
        hub.refs["main"] = OLD
        return reply

    hub.front.answer = move_main_once_asked
    for mean, reused in ((2, False), (1, False), (1, True)):
        assert gpudiff("--manifest=jobs.json", "--resume")["jobs"][1]["reused"] == reused
        assert json.loads(Path("gpudiff-out/stats.json").read_text())["models"][0]["tensors"][0]["mean"] == mean


def test_a_downloaded_file_is_read_from_the_cache_unless_it_is_partial(gpudiff, hub):
    copy = Path(f"home/.cache/huggingface/hub/models--org--name/snapshots/{NEW}/model.safetensors")
    copy.parent.mkdir(parents=True)
    copy.write_bytes(hub.commits[NEW]["model.safetensors"])
    assert (value_at(gpudiff, "hf://org/name"), hub.storage.requests) == (2, [])
    copy.write_bytes(copy.read_bytes()[:1000])
    assert value_at(gpudiff, "hf://org/name") == 2


@pytest.mark.parametrize("is_in_file", [False, True])
def test_the_token_goes_to_the_hub_alone_and_is_kept_nowhere(gpudiff, hub, serve, monkeypatch, is_in_file):
    Path("hf").mkdir()
    Path("hf/token").write_text(TOKEN + "\n")
    monkeypatch.setenv(*(("HF_HOME", "hf") if is_in_file else ("HF_TOKEN", TOKEN)))
    other = serve(lambda request: ranged(request, save({"w": torch.ones(1)})) if request.path == "/m" else Reply(404))
    Path("jobs.json").write_text(json.dumps([{"op": "diff", "inputs": ["hf://org/name", f"{other.url}/m"]}]))
    done = subprocess.run([BINARY, "--manifest=jobs.json", "-v"], capture_output=True, check=True)
    assert {request.headers.get("authorization") for request in hub.front.requests} == {f"Bearer {TOKEN}"}
    assert {request.headers.get("authorization") for request in hub.storage.requests + other.requests} == {None}
    kept = [done.stdout, done.stderr, *(path.read_bytes() for path in Path("gpudiff-out").rglob("*") if path.is_file())]
    assert not any(b"hush" in content for content in kept)


def test_a_download_address_that_expires_is_renewed(gpudiff, hub):
    def expire_after_the_header(request):
        reply = hub.download(request)
        hub.signature = 1
        return reply

    hub.storage.answer = expire_after_the_header
    assert value_at(gpudiff, "hf://org/name") == 2
    assert {request.path[-1] for request in hub.storage.requests} == {"0", "1"}


def test_a_gated_model_and_a_wrong_token_have_their_own_messages(gpudiff, hub, monkeypatch):
    gated = Reply(401, headers={"x-error-code": "GatedRepo"})
    hub.front.answer = lambda request: gated if "/resolve/" in request.path else hub.answer(request)
    for op in ("inspect", "audit"):
        assert "the model is gated" in gpudiff(op, "hf://org/name", status=2)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.front.answer = lambda request: Reply(401, f"Invalid token {TOKEN}".encode())
    message = gpudiff("inspect", "hf://org/name", status=2)
    assert ("does not accept the token" in message, TOKEN in message) == (True, False)


@pytest.mark.parametrize(
    "variables",
    [
        {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"},
        {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"},
        {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "Yes", "HF_TOKEN": "hf_variable"},
        {"HF_TOKEN": " "},
        {"HF_HOME": ""},
        {"HF_HOME": "$HOME/other"},
        {"HF_TOKEN_PATH": "${HOME}/other/token"},
    ],
    ids=str,
)
def test_the_token_is_the_one_that_the_library_sends(gpudiff, hub, monkeypatch, variables):
    for folder, token in ((".cache/huggingface", TOKEN), ("other", "hf_other")):
        Path("home", folder).mkdir(parents=True)
        Path("home", folder, "token").write_text(token)
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    program = "from huggingface_hub.utils import build_hf_headers; print(build_hf_headers().get('authorization'))"
    expected = subprocess.check_output([sys.executable, "-c", program], text=True).strip()
    hub.front.requests.clear()  # The library may ask things of its own.
    gpudiff("stats", "hf://org/name")
    assert {str(request.headers.get("authorization")) for request in hub.front.requests} == {expected}


@pytest.mark.parametrize("name", ["HF_OIDC_RESOURCE", "HUGGINGFACE_CO_STAGING"])
def test_a_variable_that_chooses_another_token_is_refused_by_name(gpudiff, hub, monkeypatch, name):
    monkeypatch.setenv(name, "1")
    assert name in gpudiff("stats", "hf://org/name", status=2)
    assert not hub.front.requests


def test_all_shards_of_a_run_read_the_commit_that_its_plan_names(gpudiff, hub):
    Path("jobs.json").write_text(
        json.dumps([{"id": name, "op": "stats", "inputs": ["hf://org/name"]} for name in "ab"])
    )
    run = ("--manifest=jobs.json", "--run-id=night")
    assert len(gpudiff(*run, "--shard=0/2")["jobs"]) == 1
    hub.refs["main"] = OLD
    gpudiff(*run, "--shard=1/2")
    assert [job["status"] for job in gpudiff("collect", *run)["jobs"]] == ["ok", "ok"]
    for name in "ab":
        assert json.loads(Path(f"gpudiff-out/{name}.json").read_text())["models"][0]["tensors"][0]["mean"] == 2
