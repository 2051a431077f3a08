"""Settings and tokenizers on a server, which may serve them, lack them, or refuse to say."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file, save_file
from servers import Reply, ranged


@pytest.fixture(params=["web", "s3"])
def site(request, gpudiff, serve, monkeypatch):
    """Serves the test's folder at `root`, but for listings and the paths that end as one in `refused`."""

    def answer(asked):
        path = Path(asked.path.removeprefix("/files/"))
        if "?" in asked.path or asked.path.endswith(server.refused):
            return Reply(403)
        return ranged(asked, path.read_bytes(), etag='"1"') if path.is_file() else Reply(404)

    server = serve(answer)
    server.refused, server.root = (), f"{server.url}/files" if request.param == "web" else "s3://files"
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    for folder in ("plain", "lora"):
        Path(folder).mkdir()
    save_file({"m.weight": torch.ones(1, 1)}, "plain/model.safetensors")
    Path("plain/config.json").write_text('{"torch_dtype": "float32"}')
    factors = {f"base_model.model.m.lora_{side}.weight": torch.ones(1, 1) for side in "AB"}
    save_file(factors, "lora/adapter_model.safetensors")
    Path("lora/adapter_config.json").write_text('{"peft_type": "LORA", "r": 1, "lora_alpha": 8}')
    shutil.copytree(ROOT / "tests/fixtures/packed/gptq_v2/model", "gptq")
    return server


def test_a_refused_config_is_an_error_where_values_or_a_verdict_depend_on_it(gpudiff, site):
    plain, lora = f"{site.root}/plain/model.safetensors", f"{site.root}/lora/adapter_model.safetensors"
    commands = [
        ("apply", "plain", lora, "-o", "out.safetensors"),
        ("stats", f"{site.root}/gptq/model.safetensors", "--decode"),
        ("diff", plain, plain, "--check", "--same-config"),
        ("audit", plain),
    ]
    for command in commands:
        assert not gpudiff(*command)["warnings"]
    assert load_file("out.safetensors")["m.weight"].item() == 9
    site.refused = (".json",)
    for command in commands:
        assert "config.json: access is denied" in gpudiff(*command, status=2)
    gpudiff("diff", plain, "plain", "--check", status=1)
    report = gpudiff("diff", plain, "plain", "--check", "--weights-only")
    assert (report["unread"], len(report["warnings"])) == (["config.json"], 1)


def test_refusals_of_files_that_a_model_need_not_have_change_nothing(gpudiff, site):
    site.refused = ("quant_config.json", "quantize_config.json", "adapter_config.json")
    for model in ("plain", "gptq"):
        report = gpudiff("diff", f"{site.root}/{model}/model.safetensors", model, "--check", "--same-config")
        assert not report["warnings"]


def test_a_remote_file_is_cast_to_a_folder_with_what_lies_beside_it(gpudiff, site):
    Path("plain/merges.txt").write_text("a b\n")
    gpudiff("cast", f"{site.root}/plain/model.safetensors", "--dtype", "bf16", "-o", "out/")
    assert json.loads(Path("out/config.json").read_text()) == {"torch_dtype": "bfloat16"}
    assert Path("out/merges.txt").read_text() == "a b\n"


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy"])
def test_the_proxy_is_that_of_pythons_clients(gpudiff, site, serve, monkeypatch, variable):
    proxy = serve(lambda request: Reply(403))
    monkeypatch.setenv(variable, proxy.url)
    gpudiff("inspect", f"{site.root}/plain/model.safetensors", status=2)
    assert not site.requests
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    gpudiff("inspect", f"{site.root}/plain/model.safetensors")
