"""`diff` where a side is a fingerprint report."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file


def fingerprinted(gpudiff, name, state):
    save_file(state, f"{name}.safetensors")
    gpudiff("fingerprint", f"{name}.safetensors", "-o", f"{name}.json")


def every_way(a, b):
    kinds = ((".json", ".json"), (".json", ".safetensors"), (".safetensors", ".json"))
    return [pair for x, y in kinds for pair in ((a + x, b + y), (b + y, a + x))]


@pytest.mark.parametrize("width", [24, 512])  # At 512 each part is whole tiles, and shares their hashes.
def test_fused_weights_are_compared_by_their_parts(gpudiff, width):
    rows = {"self_attn.q_proj": width, "self_attn.k_proj": width // 4, "self_attn.v_proj": width // 4}
    rows |= {"mlp.gate_proj": 2 * width, "mlp.up_proj": 2 * width}
    parts = {f"model.layers.0.{name}.weight": torch.randn(count, width) for name, count in rows.items()}
    q, k, v, gate, up = parts.values()
    fused = {"self_attn.qkv_proj": torch.cat([q, k, v]), "mlp.gate_up_proj": torch.cat([gate, up])}
    fingerprinted(gpudiff, "server", {f"model.layers.0.{name}.weight": x for name, x in fused.items()})
    fingerprinted(gpudiff, "trainer", parts)
    k[1, 1] += 1
    fingerprinted(gpudiff, "later", parts)
    for a, b in every_way("trainer", "server"):
        assert gpudiff("diff", a, b, "--check")["same_weights"]
    for a, b in every_way("later", "server"):
        report = gpudiff("diff", a, b, "--check", status=1)
        assert report["failures"] == [{"name": "model.layers.0.self_attn.k_proj.weight", "reason": "another digest"}]
        assert sum(one["changed"] for one in report["tensors"]) == 1


def test_what_digests_cannot_tell_is_not_compared(gpudiff):
    x = torch.randn(4, 4).bfloat16()
    fingerprinted(gpudiff, "a", {"w": x})
    fingerprinted(gpudiff, "b", {"w": x.float()})
    for a, b in every_way("a", "b"):
        assert gpudiff("diff", a, b, "--check", status=1)["not_compared"] == ["w"]
    assert "needs values" in gpudiff("diff", "a.json", "b.json", "--allow-rounding", status=2)
    assert "has no values" in gpudiff("stats", "a.json", status=2)


def test_a_report_without_shapes_is_compared_by_whole_tensors(gpudiff):
    state = {"v": torch.randn(3), "w": torch.randn(4, 4)}
    fingerprinted(gpudiff, "a", state)
    report = json.loads(Path("a.json").read_text())
    tensors = [{key: one[key] for key in ("name", "sigmoid_sum", "digest")} for one in report["models"][0]["tensors"]]
    Path("a.json").write_text(json.dumps(report | {"models": [{"tensors": tensors}]}))
    fingerprinted(gpudiff, "b", state | {"w": state["w"].view(2, 8)})
    assert gpudiff("diff", "a.json", "a.safetensors", "--check")["identical"]
    for a, b in every_way("a", "b"):
        assert [one["name"] for one in gpudiff("diff", a, b, "--check", status=1)["failures"]] == ["w"]
