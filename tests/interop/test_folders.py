"""Folders that gpudiff writes, in the loaders that they are for."""

import json
import random
import signal
import subprocess
import time
from pathlib import Path

import diffusers
import pytest
import torch
import transformers
from conftest import BINARY
from safetensors.torch import load_file, save_file


def small_llama(**settings):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | {"vocab_size": 99} | settings))


def loaded(folder):
    model, found = transformers.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, dtype="auto")
    assert not any(found.values()), found
    return model


def assert_same_weights(model, expected, dtype):
    assert model.dtype == dtype
    torch.testing.assert_close(model.state_dict(), {k: x.to(dtype) for k, x in expected.items()}, rtol=0, atol=0)


@pytest.mark.parametrize("is_tied", [False, True])
def test_transformers_loads_a_sharded_cast(gpudiff, is_tied):
    model = small_llama(tie_word_embeddings=is_tied)
    model.save_pretrained("model", max_shard_size="500kB")
    gpudiff("cast", "model", "--dtype", "bf16", "--shard-size", "200kB", "-o", "out/")
    sizes = [path.stat().st_size for path in Path("out").glob("*.safetensors")]
    assert len(sizes) == 4
    assert max(sizes) <= 200_000
    assert_same_weights(loaded("out"), model.state_dict(), torch.bfloat16)


def test_transformers_loads_a_dequantized_fp8_model_as_it_decodes_the_original(gpudiff):
    small_llama().bfloat16().save_pretrained("fp8")
    stored = load_file("fp8/model.safetensors")
    for name in [name for name in stored if name.endswith("_proj.weight")]:
        rows, columns = stored[name].shape
        stored[name] = (100 * torch.randn(rows, columns)).clamp(-448, 448).to(torch.float8_e4m3fn)
        stored[name + "_scale_inv"] = 2.0 ** torch.randint(-14, -10, (rows // 128, columns // 128))
    save_file(stored, "fp8/model.safetensors", {"format": "pt"})
    config = json.loads(Path("fp8/config.json").read_text())
    config["quantization_config"] = transformers.FineGrainedFP8Config(dequantize=True).to_dict()
    Path("fp8/config.json").write_text(json.dumps(config))
    expected = transformers.AutoModelForCausalLM.from_pretrained("fp8", dtype=torch.bfloat16).state_dict()
    save_file(stored | {"model.layers.0.mlp.up_proj.input_scale": torch.ones(())}, "fp8/model.safetensors")
    gpudiff("cast", "fp8", "--dtype", "bf16", "-o", "out/")
    assert "quantization_config" not in json.loads(Path("out/config.json").read_text())
    assert_same_weights(loaded("out"), expected, torch.bfloat16)


def test_an_exact_delta_restores_a_model_with_more_tokens_than_its_base(gpudiff):
    model = small_llama()
    model.save_pretrained("base")
    model.resize_token_embeddings(104)
    model.save_pretrained("tuned")
    gpudiff("delta", "base", "tuned", "--exact", "-o", "delta.safetensors")
    assert gpudiff("apply", "base", "delta.safetensors", "-o", "out/")["warnings"] == []
    assert_same_weights(loaded("out"), model.state_dict(), torch.float32)


def small_pipeline():
    sizes = {"block_out_channels": (32,), "layers_per_block": 1, "cross_attention_dim": 32}
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    text = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    parts = {
        "unet": diffusers.UNet2DConditionModel(**sizes, **blocks),
        "vae": diffusers.AutoencoderKL(block_out_channels=(32,)),
        "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(**text, vocab_size=3)),
    }
    words = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}
    return diffusers.StableDiffusionPipeline(
        **parts,
        tokenizer=transformers.CLIPTokenizer(vocab=words, merges=[]),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def test_diffusers_loads_a_cast_pipeline(gpudiff):
    pipeline = small_pipeline()
    pipeline.save_pretrained("pipeline", safe_serialization=False)
    report = gpudiff("cast", "pipeline", "--dtype", "f16", "--shard-size", "300kB", "-o", "out/")
    assert (report["warnings"], report["not_copied"]) == ([], [])
    assert Path("out/unet/diffusion_pytorch_model.safetensors.index.json").exists()
    found = diffusers.DiffusionPipeline.from_pretrained("out", dtype=torch.float16, use_safetensors=True)
    assert found.tokenizer("a").input_ids == [0, 2, 1]
    for name in ("unet", "vae", "text_encoder"):
        assert_same_weights(getattr(found, name), getattr(pipeline, name).state_dict(), torch.float16)


def test_a_kill_at_any_moment_leaves_the_old_folder_or_the_new(gpudiff):
    small_llama(vocab_size=20000).save_pretrained("model")
    contents = []
    for dtype in ("f16", "bf16"):
        command = [BINARY, "cast", "model", "--dtype", dtype, "--shard-size", "100kB", "-o", "out/", "--quiet"]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        contents.append({path.name: path.read_bytes() for path in Path("out").iterdir()})
    rng = random.Random(0)
    for attempt in range(40):
        command[4] = ("f16", "bf16")[attempt % 2]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(0, 1.2 * seconds))
            process.send_signal(signal.SIGKILL)
        assert {path.name: path.read_bytes() for path in Path("out").iterdir()} in contents
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    assert sorted(path.name for path in Path().iterdir()) == ["model", "out"]
