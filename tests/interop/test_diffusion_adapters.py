"""LoRAs of diffusion models, against diffusers and its converters."""

import copy

import pytest
import torch
from diffusers.loaders import single_file_utils
from safetensors.torch import load_file, save_file
from test_adapters import applied, assert_near
from test_folders import small_pipeline


def kohya_factors(name, weight, rank=3):
    return {
        f"{name}.lora_down.weight": 0.1 * torch.randn(rank, *weight.shape[1:]),
        f"{name}.lora_up.weight": 0.1 * torch.randn(weight.shape[0], rank, *[1] * (weight.ndim - 2)),
        f"{name}.alpha": torch.tensor(2.0),
    }


def fused(pipeline, path, strength=1):
    pipeline = copy.deepcopy(pipeline)
    pipeline.load_lora_weights(path)
    pipeline.fuse_lora(lora_scale=strength)
    pipeline.unload_lora_weights()
    return {
        f"{part}.{k}": x for part in ("unet", "text_encoder") for k, x in getattr(pipeline, part).state_dict().items()
    }


@pytest.fixture
def pipeline(gpudiff):
    """Saved as `base`, beside kohya.safetensors."""
    made = small_pipeline()
    made.save_pretrained("base")
    factors = {}
    for prefix, model in (("lora_unet_", made.unet), ("lora_te_text_model_", made.text_encoder)):
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Linear | torch.nn.Conv2d) and ("block" in name or "layers" in name):
                factors |= kohya_factors(prefix + name.removeprefix("text_model.").replace(".", "_"), module.weight)
    save_file(factors, "kohya.safetensors")
    return made


def test_apply_gives_what_fuse_lora_gives(gpudiff, pipeline):
    expected = fused(pipeline, "kohya.safetensors", 0.7)
    gpudiff("apply", "base", "kohya.safetensors", "--scale", 0.7, "--exclude", "vae.*", "-o", "out.safetensors")
    assert_near(load_file("out.safetensors"), expected)
    adapter = gpudiff("inspect", "kohya.safetensors")["models"][0]["adapter"]
    assert [adapter[key] for key in ("dialect", "kind", "ranks", "alphas", "family")] == [
        "kohya",
        "lora",
        [3],
        [2],
        "sd",
    ]


@pytest.mark.parametrize("dialect", ["kohya", "diffusers"])
def test_diffusers_loads_what_is_converted_and_extracted(gpudiff, pipeline, dialect):
    expected = fused(pipeline, "kohya.safetensors")
    gpudiff("cast", "kohya.safetensors", "--dialect", dialect, "--base", "base", "-o", "converted.safetensors")
    assert_near(fused(pipeline, "converted.safetensors"), expected)
    gpudiff("apply", "base", "kohya.safetensors", "-o", "tuned/")
    gpudiff("delta", "base", "tuned", "--rank", 3, "--dialect", dialect, "-o", "extracted/")
    assert_near(fused(pipeline, "extracted"), expected)


def test_a_lora_fits_the_ldm_layout_of_its_base(gpudiff):
    """diffusers' converter of checkpoints says which LDM tensor is which of its own."""
    blocks = {"input_blocks": range(1, 12), "output_blocks": range(12)}
    names = ["time_embed.0", "time_embed.2", "input_blocks.0.0", "out.2", "middle_block.1.proj_in"]
    resnets = [f"{side}.{i}.0" for side, numbers in blocks.items() for i in numbers if side[0] == "o" or i % 3]
    parts = ("in_layers.2", "out_layers.3", "emb_layers.1", "skip_connection")
    names += [f"{resnet}.{part}" for resnet in [*resnets, "middle_block.0", "middle_block.2"] for part in parts]
    names += [f"input_blocks.{i}.0.op" for i in (3, 6, 9)] + [
        f"output_blocks.{at}.conv" for at in ("2.1", "5.2", "8.2")
    ]
    names += [f"input_blocks.{i}.1.proj_in" for i in (1, 2, 4, 5, 7, 8)]
    names += [f"output_blocks.{i}.1.proj_in" for i in range(3, 12)]
    base = {f"model.diffusion_model.{name}.{leaf}": torch.randn(4, 4) for name in names for leaf in ("weight", "bias")}
    save_file(base, "base.safetensors")

    def converted(weights):
        config = {"layers_per_block": 2, "addition_embed_type": None}
        return single_file_utils.convert_ldm_unet_checkpoint(dict(weights), config)

    expected, factors = converted(base), {}
    for name in [name for name in expected if name.endswith(".weight")]:
        own = kohya_factors("lora_unet_" + name.removesuffix(".weight").replace(".", "_"), expected[name])
        down, up, _ = own.values()
        expected[name] = expected[name] + 2 / 3 * up @ down
        factors |= own
    assert len(factors) == 3 * len(names)
    save_file(factors, "lora.safetensors")
    assert_near(converted(applied(gpudiff, "lora.safetensors")), expected)


def test_a_flux_lora_fits_both_layouts(gpudiff):
    """The converter splits a single block at 3,072 rows, so the model has Flux's width, and few columns."""
    width = 3072
    rows = {f"double_blocks.0.{side}_{part}": size for side in ("img", "txt") for part, size in
            {"attn.qkv": 3 * width, "attn.proj": 4, "mlp.0": 4, "mlp.2": 4, "mod.lin": 4}.items()}  # fmt: skip
    rows |= {"single_blocks.0.linear1": 7 * width, "single_blocks.0.linear2": 4, "single_blocks.0.modulation.lin": 4}
    rows |= {f"{start}_in.{layer}_layer": 4 for start in ("time", "vector", "guidance") for layer in ("in", "out")}
    rows |= {"img_in": 4, "txt_in": 4, "final_layer.linear": 4, "final_layer.adaLN_modulation.1": 6}
    base = {f"{name}.{leaf}": torch.randn(size, 2) for name, size in rows.items() for leaf in ("weight", "bias")}
    norms = ["double_blocks.0.img_attn.norm", "double_blocks.0.txt_attn.norm", "single_blocks.0.norm"]
    base |= {f"{norm}.{kind}_norm.scale": torch.ones(2) for norm in norms for kind in ("query", "key")}
    expected, factors = dict(base), {}
    for name in rows:
        own = kohya_factors("lora_unet_" + name.replace(".", "_"), base[name + ".weight"])
        down, up, _ = own.values()
        expected[name + ".weight"] = base[name + ".weight"] + 2 / 3 * up @ down
        factors |= own
    save_file(factors, "kohya.safetensors")
    gpudiff("cast", "kohya.safetensors", "--dialect", "diffusers", "-o", "diffusers.safetensors")
    assert gpudiff("diff", "kohya.safetensors", "diffusers.safetensors")["same_weights"]
    to_diffusers = single_file_utils.convert_flux_transformer_checkpoint_to_diffusers
    named = {key.removeprefix("transformer.").split(".lora_")[0] for key in load_file("diffusers.safetensors")}
    assert named <= {key.rpartition(".")[0] for key in to_diffusers(dict(base))}
    for layout in (dict, lambda weights: {k: x.clone() for k, x in to_diffusers(dict(weights)).items()}):
        save_file(layout(base), "base.safetensors")
        for adapter in ("kohya.safetensors", "diffusers.safetensors"):
            assert_near(applied(gpudiff, adapter), layout(expected))
