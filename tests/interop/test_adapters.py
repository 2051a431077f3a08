"""Adapters of language models and convolutional nets, against PEFT and LyCORIS."""

import copy
import json
import resource
import subprocess
from pathlib import Path

import lycoris
import peft
import pytest
import torch
import transformers
from conftest import BINARY
from safetensors.torch import load_file, save_file
from test_folders import small_llama

ATTENTION = ["q_proj", "v_proj"]


def small_gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, vocab_size=50))


def small_conv():
    layers = {"stem": torch.nn.Conv2d(12, 16, 3), "mix": torch.nn.Conv2d(16, 24, 1), "head": torch.nn.Linear(24, 36)}
    return torch.nn.ModuleDict(layers)


def small_classifier():
    return transformers.AutoModelForSequenceClassification.from_config(small_llama().config)


def lora(targets=ATTENTION, **settings):
    return peft.LoraConfig(target_modules=targets, **{"r": 4, "lora_alpha": 12} | settings)


CONV = ["stem", "mix", "head"]
VARIANTS = {
    "plain": (small_llama, lora()),
    "rank_8": (small_llama, lora(r=8)),
    "rslora": (small_llama, lora(use_rslora=True)),
    "patterns": (small_llama, lora(rank_pattern={"v_proj": 7}, alpha_pattern={r"1\..*q_proj": 3, "q_proj": 5})),
    "fan_in_fan_out": (small_gpt2, lora(["c_attn", "c_fc"], fan_in_fan_out=True)),
    "embedding": (small_llama, lora(["embed_tokens", "lm_head"])),
    "modules_to_save": (small_classifier, lora(task_type="SEQ_CLS", modules_to_save=["norm"])),
    "conv": (small_conv, lora(CONV)),
    "dora": (small_llama, lora(["embed_tokens", *ATTENTION], use_dora=True)),
    "dora_conv": (small_conv, lora(CONV, use_dora=True)),
    "dora_fan_in_fan_out": (small_gpt2, lora(["c_attn"], fan_in_fan_out=True, use_dora=True)),
    "bias": (small_conv, lora(["head"], lora_bias=True)),
    "loha": (small_conv, peft.LoHaConfig(r=3, alpha=5, target_modules=CONV)),
    "loha_core": (small_conv, peft.LoHaConfig(r=3, alpha=5, target_modules=CONV, use_effective_conv2d=True)),
    "lokr": (small_conv, peft.LoKrConfig(r=1, alpha=5, target_modules=CONV, decompose_both=True)),
    "lokr_core": (small_conv, peft.LoKrConfig(r=1, alpha=5, target_modules=CONV, use_effective_conv2d=True)),
    "lokr_whole": (small_conv, peft.LoKrConfig(r=16, alpha=5, target_modules=CONV)),
}


def save_weights(model, path):
    save_file({name: x.clone().contiguous() for name, x in model.state_dict().items()}, path)


def randomise(parameters):
    with torch.no_grad():
        for parameter in parameters:
            parameter += 0.1 * torch.randn(parameter.shape)


def train(variant, dtype=torch.float32, **saving):
    """Save base.safetensors and the folder `adapter`. Return the base, and PEFT's merge."""
    make, config = VARIANTS[variant]
    base = make().to(dtype)
    save_weights(base, "base.safetensors")
    model = peft.get_peft_model(copy.deepcopy(base), copy.deepcopy(config))
    randomise(parameter for parameter in model.parameters() if parameter.requires_grad)
    model.save_pretrained("adapter", **saving)
    return base, model.merge_and_unload().state_dict()


def merged_by_peft(base, folder):
    return peft.PeftModel.from_pretrained(copy.deepcopy(base), folder).merge_and_unload().state_dict()


def assert_near(found, expected, tolerance=1e-5):
    torch.testing.assert_close(dict(found), dict(expected), rtol=0, atol=tolerance)


def applied(gpudiff, adapter, *options):
    gpudiff("apply", "base.safetensors", adapter, *options, "-o", "out.safetensors")
    return load_file("out.safetensors")


@pytest.mark.parametrize("variant", VARIANTS)
def test_apply_gives_pefts_merge_and_diff_accepts_it(gpudiff, variant):
    _, merged = train(variant)
    assert_near(applied(gpudiff, "adapter"), merged)
    save_file({name: x.clone().contiguous() for name, x in merged.items()}, "merged.safetensors")
    check = ["--adapter", "adapter", "--check", "--allow-rounding"]
    gpudiff("diff", "base.safetensors", "merged.safetensors", *check)
    gpudiff("diff", "base.safetensors", "base.safetensors", *check, status=1)
    assert gpudiff("diff", "base.safetensors", "out.safetensors", *check)["identical"]


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "lora", "use_tucker": True},
        {"algo": "lora", "weight_decompose": True},
        {"algo": "lora", "weight_decompose": True, "wd_on_out": False},
        {"algo": "loha", "use_tucker": True},
        {"algo": "lokr", "linear_dim": 1, "conv_dim": 1, "use_tucker": True},
        {"algo": "lokr", "full_matrix": True},
    ],
    ids=str,
)
def test_apply_gives_the_forward_pass_of_lycoris(gpudiff, settings):
    model = torch.nn.Sequential(*list(small_conv().values())[:2], torch.nn.Linear(6, 36))
    plain, example = copy.deepcopy(model), torch.randn(2, 12, 8, 8)
    save_weights(model, "base.safetensors")
    sizes = {"linear_dim": 3, "linear_alpha": 2, "conv_dim": 3, "conv_alpha": 5}
    network = lycoris.create_lycoris(model, 1.0, **sizes | settings)
    network.apply_to()
    randomise(network.parameters())
    network.save_weights("adapter.safetensors", torch.float32, {})
    plain.load_state_dict(applied(gpudiff, "adapter.safetensors"))
    torch.testing.assert_close(plain(example), model(example), rtol=0, atol=5e-5)


@pytest.mark.parametrize("strength", [1, 0.002])
def test_diff_tells_a_right_merge_in_bf16_from_a_wrong_one(gpudiff, strength):
    """At the lower strength most of the update is smaller than BF16's steps."""
    base, _ = train("plain", torch.bfloat16)
    config = json.loads(Path("adapter/adapter_config.json").read_text())
    for factor, status in ((0, 1), (0.5, 1), (1.25, 1), (1, 0)):
        Path("adapter/adapter_config.json").write_text(json.dumps(config | {"lora_alpha": 12 * strength * factor}))
        save_file(merged_by_peft(base, "adapter"), f"{status}-{factor}.safetensors")
    for path in Path().glob("?-*.safetensors"):
        check = ["--adapter", "adapter", "--check", "--allow-rounding"]
        gpudiff("diff", "base.safetensors", path, *check, status=int(path.name[0]))
    if strength == 1:
        gpudiff("cast", "0-1.safetensors", "--dtype", "f32", "-o", "wide.safetensors")
        gpudiff("diff", "base.safetensors", "wide.safetensors", *check)
    warnings = gpudiff("apply", "base.safetensors", "adapter", "-o", "out.safetensors")["warnings"]
    assert any("rounding to BF16" in warning for warning in warnings) == (strength < 1)


@pytest.mark.parametrize("variant", ["rank_8", "patterns", "rslora", "fan_in_fan_out", "embedding", "conv"])
def test_extraction_finds_a_merged_lora_again_and_peft_loads_it(gpudiff, variant):
    base, merged = train(variant)
    save_file({name: x.clone().contiguous() for name, x in merged.items()}, "tuned.safetensors")
    report = gpudiff("delta", "base.safetensors", "tuned.safetensors", "--rank", 12, "--energy", 0.9999, "-o", "out/")
    rank = VARIANTS[variant][1].r
    ranks = {module["name"]: module["rank"] for module in report["modules"]}
    assert ranks == {name: 7 if variant == "patterns" and "v_proj" in name else rank for name in ranks}
    assert_near(merged_by_peft(base, "out"), merged)
    assert gpudiff("diff", "adapter", "out")["modules_total"]["rel_l2"] < 1e-4


def test_extraction_keeps_nearly_what_a_full_svd_keeps_and_says_what_it_left(gpudiff):
    spectrum = torch.arange(1, 201.0) ** -0.3
    change = torch.linalg.qr(torch.randn(700, 200))[0] * spectrum @ torch.linalg.qr(torch.randn(200, 200))[0]
    base = {"up.weight": torch.randn(700, 200), "up.bias": torch.zeros(700), "still.weight": torch.randn(9, 9)}
    save_file(base, "base.safetensors")
    save_file(base | {"up.weight": base["up.weight"] + change, "up.bias": torch.ones(700)}, "tuned.safetensors")
    report = gpudiff("delta", "base.safetensors", "tuned.safetensors", "--rank", 16, "-o", "lora.safetensors")
    assert (report["left_out"], report["dialect"], len(report["modules"])) == (["up.bias"], "kohya", 1)
    error = applied(gpudiff, "lora.safetensors")["up.weight"] - base["up.weight"] - change
    kept = float(1 - error.square().sum() / change.square().sum())
    assert report["modules"][0]["energy"] == pytest.approx(kept, abs=1e-5)
    assert kept > 0.99 * spectrum[:16].square().sum() / spectrum.square().sum()


@pytest.mark.parametrize("variant", ["patterns", "rslora", "conv", "dora_conv", "embedding", "fan_in_fan_out", "dora"])
@pytest.mark.parametrize("dialect", ["kohya", "diffusers"])
def test_a_round_trip_through_another_dialect_changes_nothing(gpudiff, variant, dialect):
    base, merged = train(variant, save_embedding_layers=False)
    gpudiff("cast", "adapter", "--dialect", dialect, "-o", "other.safetensors")
    assert_near(applied(gpudiff, "other.safetensors"), merged)
    report = gpudiff("diff", "adapter", "other.safetensors", "--check", "--allow-rounding")
    assert (report["identical"], report["modules_total"]["rel_l2"]) == (False, pytest.approx(0, abs=1e-6))
    gpudiff("cast", "other.safetensors", "--dialect", "peft", "--base", "base.safetensors", "-o", "back/")
    assert_near(merged_by_peft(base, "back"), merged)


def test_resizing_gives_the_best_lower_rank_and_diff_measures_it(gpudiff):
    base, merged = train("plain")
    gpudiff("cast", "adapter", "--rank", 2, "-o", "small/")
    found = merged_by_peft(base, "small")
    modules = gpudiff("diff", "adapter", "small")["modules"]
    assert len(modules) == 4
    for module in modules:
        name = module["name"] + ".weight"
        whole, part = (weights[name] - base.state_dict()[name] for weights in (merged, found))
        u, s, v = torch.linalg.svd(whole)
        torch.testing.assert_close(part, u[:, :2] * s[:2] @ v[:2], rtol=0, atol=1e-4)
        cosine = float(torch.cosine_similarity(whole.flatten(), part.flatten(), 0))
        figures = {"rank_a": 4, "rank_b": 2, "rel_l2": float((part - whole).norm() / whole.norm()), "cosine": cosine}
        assert {key: module[key] for key in figures} == pytest.approx(figures, abs=1e-5)


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (peft.IA3Config(target_modules=["q_proj"], feedforward_modules=[]), "IA3"),
        (peft.AdaLoraConfig(target_modules=["q_proj"], total_step=9), "ADALORA"),
        (lora(init_lora_weights="pissa"), "pissa"),
    ],
)
def test_other_variants_are_refused_by_name(gpudiff, config, name):
    model = small_llama()
    save_weights(model, "base.safetensors")
    peft.get_peft_model(model, config).save_pretrained("adapter")
    assert name in gpudiff("apply", "base.safetensors", "adapter", "--force", "-o", "out.safetensors", status=2)
    assert name in gpudiff("inspect", "adapter")["models"][0]["adapter"]["problems"][0]


@pytest.mark.parametrize("options", [["peft"], ["diffusers", "--rank=1"], ["kohya", "--dtype=f16"]], ids=str)
def test_converting_thousands_of_small_modules_takes_little_memory(gpudiff, options):
    shapes = {"lora_down.weight": (2, 8), "lora_up.weight": (8, 2), "alpha": ()}
    names = (f"lora_unet_model_layers_{i}_mlp_up_proj" for i in range(3000))
    save_file({f"{name}.{part}": torch.rand(shape) for name in names for part, shape in shapes.items()}, "lora.st")
    command = [BINARY, "cast", "lora.st", "-o", "out/", "--device=cpu", "--threads=1", "--dialect", *options]
    subprocess.run(command, check=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (256 << 20,) * 2))
