"""`--inside` against NumPy, with the heads where the real models' code has them."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from test_reports import in_browser
from tiny_models import saved, with_weights

HEADS = {"hidden_size": 48, "num_attention_heads": 6}


def pairs(report):
    return {entry["name"]: entry for entry in report["tensors"]}


@pytest.mark.parametrize("shape", [(300, 1000), (3, 70001), (9000, 7), (40, 5, 3, 3), (50,)])
def test_rows_agree_with_numpy(gpudiff, shape):
    a = torch.randn(shape)
    b = (a + 0.1 * torch.randn(shape) * (torch.arange(shape[0]) % 3 != 1).view(-1, *[1] * (len(shape) - 1))).bfloat16()
    a[1::3] = b[1::3].float()
    save_file({"w": a, "same": a.clone()}, "a")
    save_file({"w": b, "same": a.clone()}, "b")
    change = b.double().numpy() - a.double().numpy()
    l2, size = (np.linalg.norm(x.reshape(shape[0], -1), axis=1) for x in (change, a.double().numpy()))
    report = pairs(gpudiff("diff", "a", "b", "--inside", "--threads=3"))
    top = [
        {"index": i, "l2": pytest.approx(l2[i], rel=1e-12), "rel_l2": pytest.approx(l2[i] / size[i], rel=1e-12)}
        for i in np.argsort(-l2)[: min(10, np.count_nonzero(l2))]
    ]
    assert report["w"]["inside"] == {"by": "row", "parts": shape[0], "changed": np.count_nonzero(l2), "top": top}
    assert report["w"]["max_abs_at"] == list(np.unravel_index(np.abs(change).argmax(), shape))
    assert "inside" not in report["same"] and "inside" not in pairs(gpudiff("diff", "a", "b"))["w"]
    beyond = np.count_nonzero((np.abs(change) > 0.25).reshape(shape[0], -1).any(1))
    assert (
        pairs(gpudiff("diff", "a", "b", "--inside", "--atol=0.25"))["w"].get("inside", {}).get("changed", 0) == beyond
    )


@pytest.mark.parametrize(
    ("class_name", "settings", "module", "parts", "axis"),
    [
        ("LlamaForCausalLM", {"num_key_value_heads": 2, "head_dim": 16}, "q_proj", 6, 0),
        ("LlamaForCausalLM", {"num_key_value_heads": 2, "head_dim": 16}, "v_proj", 2, 0),
        ("LlamaForCausalLM", {"num_key_value_heads": 2, "head_dim": 16}, "o_proj", 6, 1),
        ("Phi3ForCausalLM", {"num_key_value_heads": 2}, "qkv_proj", 10, 0),
        ("GPT2LMHeadModel", {"n_embd": 48, "n_head": 6}, "attn.c_attn", 18, 1),
        ("GPT2LMHeadModel", {"n_embd": 48, "n_head": 6}, "attn.c_proj", 6, 0),
        ("BertModel", {}, "attention.output.dense", 6, 1),
    ],
)
def test_one_changed_head_is_found(gpudiff, class_name, settings, module, parts, axis):
    saved(class_name, "a", **HEADS | settings)
    weights = load_file("a/model.safetensors")
    name = next(name for name in weights if name.endswith(f"{module}.weight"))
    head = weights[name].chunk(parts, axis)[1]
    head += 0.5
    with_weights("a", "b", lambda _: weights)
    inside = pairs(gpudiff("diff", "a", "b", "--inside"))[name]["inside"]
    assert (inside["by"], inside["parts"], inside["changed"]) == ("head", parts, 1)
    assert (inside["top"][0]["index"], inside["top"][0]["l2"]) == (1, pytest.approx(0.5 * head.numel() ** 0.5))


def test_tokens_have_their_text_also_in_a_grown_vocabulary(gpudiff):
    model = saved("BertModel", "a", vocab_size=8, pad_token_id=0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "plain", "<b>\x1b[31m", "last"]
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained("a")
    model.get_input_embeddings().weight.data[6] += 1
    model.save_pretrained("b")
    name = "embeddings.word_embeddings.weight"
    inside = pairs(gpudiff("diff", "a", "b", "--inside"))[name]["inside"]
    assert (inside["by"], inside["changed"], inside["top"][0]["label"]) == ("token", 1, words[6])
    model.resize_token_embeddings(10, mean_resizing=False)
    model.save_pretrained("grown")
    assert gpudiff("diff", "a", "grown", "--inside")["mismatched"][0]["shared_rows"]["inside"] == inside
    sizes = pairs(gpudiff("stats", "a", "--inside")["models"][0])[name]["inside"]
    assert (sizes["by"], sizes["dead"], {part["label"] for part in sizes["top"]}) == ("token", 1, set(words[1:]))


def test_stats_count_dead_experts_and_put_a_nan_first(gpudiff):
    experts = torch.randn(12, 20, 30) * torch.arange(12).view(-1, 1, 1) * 1e-25
    experts[4, 0, 0] = torch.nan
    save_file({"mlp.experts.down_proj": experts}, "a")
    inside = gpudiff("stats", "a", "--inside")["models"][0]["tensors"][0]["inside"]
    assert (inside["by"], inside["parts"], inside["dead"]) == ("expert", 12, 1)
    assert [part["index"] for part in inside["top"]] == [4, 11, 10, 9, 8, 7, 6, 5, 3, 2]
    assert inside["top"][1]["rms"] == pytest.approx(float(experts[11].double().square().mean().sqrt()), rel=1e-12)


def test_a_page_draws_the_inside_with_a_legend_and_no_clipped_label(gpudiff):
    name = "a.very.long.name.of.a.tower.that.goes.on.and.on.WWWWWWWWWWWW.layers.0.embed_tokens_of_it.weight"
    a = torch.randn(4, 8)
    b = a.clone()
    b[1] += 1
    b[2, 0] = torch.nan
    save_file({name: a}, "a")
    save_file({name: b}, "b")
    gpudiff("diff", "a", "b", "--report=page.html")
    script = """
        const within = (x, y) => x.left >= y.left && x.right <= y.right && x.top >= y.top && x.bottom <= y.bottom;
        const box = node => node.getBoundingClientRect(), strips = [...document.querySelectorAll('.charts svg')].pop();
        return [[...document.querySelectorAll('svg text')].every(text => within(box(text), box(text.ownerSVGElement))),
                [...strips.querySelectorAll('rect')].map(cell => cell.getAttribute('fill').slice(0, 8)),
                strips.querySelector('text').textContent, document.querySelectorAll('.legend').length];"""
    fits, fills, label, legends = in_browser(Path("page.html"), script)
    assert (fits, label, legends) == (True, name, 1)
    assert fills[0] == fills[3] == "var(--li" and fills[1].startswith("hsl(") and fills[2] == "var(--na"
