"""The model folders, adapters and Trainer run that record.py gives to a release."""

import json
import math
import shutil
from pathlib import Path

from record_inputs import Model, moved, noise, save, vector

UP = "model.layers.0.mlp.up_proj"


def write_json(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content) + "\n")


def write_folder(folder: Path, model: Model, theta: float = 1e4) -> None:
    write_json(folder / "config.json", {"model_type": "llama", "torch_dtype": "float32", "rope_theta": theta})
    write_json(folder / "tokenizer.json", {"model": {"type": "BPE", "vocab": {f"t{i}": i for i in range(6)}}})
    save(folder / "model.safetensors", model)


def write_family(root: Path) -> None:
    base = {
        "model.embed_tokens.weight": noise("F32", 6, 8),
        f"{UP}.weight": noise("F32", 12, 8),
        "model.norm.weight": noise("F32", 8),
    }
    write_folder(root / "llama", base)
    write_folder(root / "chat", {name: moved(tensor) for name, tensor in base.items()}, theta=1e6)
    write_folder(root / "code", {name: moved(tensor) for name, tensor in base.items()})
    factors = {"lora_A": noise("F32", 2, 8), "lora_B": noise("F32", 12, 2)}
    for folder, alpha in (("lora", 4), ("weak-lora", 1)):
        config = {"peft_type": "LORA", "r": 2, "lora_alpha": alpha, "target_modules": ["up_proj"]}
        write_json(root / folder / "adapter_config.json", config)
        named = {f"base_model.model.{UP}.{side}.weight": factor for side, factor in factors.items()}
        save(root / folder / "adapter_model.safetensors", named)


def write_trainer_run(root: Path) -> None:
    """A layer is reset at step 40, and the last save holds a NaN."""
    model = {f"layers.{i}.weight": noise("F32", 8, 16) for i in range(3)}
    for step in range(10, 80, 10):
        model = {name: moved(tensor) for name, tensor in model.items()}
        if step == 40:
            model["layers.1.weight"] = noise("F32", 8, 16)
        if step == 70:
            model["layers.0.weight"] = vector([math.nan, *model["layers.0.weight"].values[1:]])._replace(shape=[8, 16])
        log = [{"step": logged, "loss": 40 / (10 + logged)} for logged in range(5, step + 1, 5)]
        write_json(root / f"trainer/checkpoint-{step}/trainer_state.json", {"global_step": step, "log_history": log})
        save(root / f"trainer/checkpoint-{step}/model.safetensors", model)


def write_all(root: Path, checkout: Path) -> None:
    write_family(root)
    write_trainer_run(root)
    fixtures = checkout / "tests/fixtures"
    shutil.copytree(fixtures / "packed/gptq_v2/model", root / "gptq")
    shutil.copytree(fixtures / "zero/stage2", root / "zero")
    # Each output is a match of its own job's glob, so only the state tells that it may be replaced.
    for name in ("a", "b"):
        save(root / f"halves/{name}.safetensors", {"w": noise("F32", 4)})
    halve = {"op": "cast", "inputs": ["halves/*"], "dtype": "f16", "output": "halves/{name}-f16.safetensors"}
    write_json(root / "halve.json", {"out": "state/halved", "jobs": [halve]})
