"""Holds `apply` and `delta --rank` to PEFT, on one saved model."""

import contextlib
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch

MATCHES, REFUSED, WRONG = "matches", "refused", "wrong"
# Of the adapter's own effect.
TOLERANCE = 0.01


@dataclass
class Behaviour:
    """All of a model's weights once any adapter is merged, and before that its output, if it takes a simple input."""

    weights: dict[str, Any]
    output: Any

    def error_against(self, wanted: "Behaviour", before: "Behaviour") -> float:
        if self.weights.keys() != wanted.weights.keys():
            return float("inf")
        pairs = [[(one.weights[name], wanted.weights[name]) for name in wanted.weights] for one in (self, before)]
        error, effect = (sum(float((a.double() - b).square().sum()) for a, b in side) ** 0.5 for side in pairs)
        if wanted.output is None or before.output is None:
            return float(error / effect)
        # An adapter may hardly reach the output, and then rounding is all that shows.
        noise = 0.01 * wanted.output.norm()
        missed = (self.output - wanted.output).norm() / ((before.output - wanted.output).norm() + noise + 1e-30)
        return float(max(error / effect, missed))


def output_of(model: Any) -> Any:
    """None unless a few tokens or a picture give the same finite output twice."""
    ids = torch.arange(3, 11)[None]
    side = getattr(model.config, "image_size", None)
    inputs: list[dict[str, Any]] = [{"input_ids": ids}, {"input_ids": ids, "decoder_input_ids": ids}]
    if isinstance(side, int) and side <= 256:
        inputs.append({"pixel_values": torch.linspace(-1, 1, 3 * side * side).view(1, 3, side, side)})
    for given in inputs:
        with contextlib.suppress(Exception), torch.no_grad():
            first, second = (model.eval()(**given)[0].double() for _ in range(2))
            return first if torch.equal(first, second) and first.isfinite().all() else None
    return None


def behaviour_of(model: Any) -> Behaviour:
    output = output_of(model)
    whole = model.merge_and_unload() if isinstance(model, peft.PeftModel) else model
    return Behaviour(
        {name: tensor.detach().clone() for name, tensor in whole.named_parameters(remove_duplicate=False)}, output
    )


def with_trained_lora(model: Any) -> Any:
    """On every linear layer that is not tied, and on every stack of experts."""
    stacks = {
        ".".join(name.split(".")[-2:])
        for name, tensor in model.named_parameters()
        if tensor.dim() == 3 and "experts." in name
    }
    # PEFT's merge of a LoRA on a tied layer is not the model that it computed before.
    uses = Counter(id(tensor) for _, tensor in model.named_parameters(remove_duplicate=False))
    tied = [name for name, layer in model.named_modules() if uses[id(getattr(layer, "weight", None))] > 1]
    config = peft.LoraConfig(
        r=2,
        lora_alpha=4,
        target_modules="all-linear",
        target_parameters=sorted(stacks) or None,
        exclude_modules=tied or None,
    )
    adapted = peft.get_peft_model(model, config)
    for name, tensor in adapted.named_parameters():
        if "lora_" in name:
            tensor.data.normal_(std=0.05)
    return adapted


def trials(binary: str, kind: Any, saved: Path, folder: Path) -> dict[str, str] | None:
    """For each op: MATCHES, REFUSED or WRONG, and perhaps why. None if PEFT itself cannot adapt the model."""
    try:
        torch.manual_seed(0)
        base, found = kind.from_pretrained(saved, dtype=torch.float32, output_loading_info=True)
        if found["missing_keys"]:
            return None
        before = behaviour_of(base)
        adapted = with_trained_lora(base)
        adapted.save_pretrained(folder / "adapter")
        wanted = behaviour_of(adapted)
        base.save_pretrained(folder / "tuned")
        wanted.error_against(wanted, before)
    except Exception:
        return None

    def trial(load: Callable[[Path], Any], *arguments: str | Path) -> str:
        output = folder / f"of-{arguments[0]}"
        command = [binary, *arguments, "-o", f"{output}/", "--device=cpu", "--threads=1", "--quiet"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return f"{REFUSED if done.returncode == 2 and not output.exists() else WRONG}: {done.stderr.strip()[-200:]}"
        try:
            error = behaviour_of(load(output)).error_against(wanted, before)
        except Exception as cause:
            return f"{WRONG}: it does not load: {str(cause)[:200]!r}"
        return MATCHES if error < TOLERANCE else f"{WRONG}: off by {error:.3g} of the adapter's effect"

    def load_whole(path: Path) -> Any:
        return kind.from_pretrained(path, dtype=torch.float32)

    def load_adapter(path: Path) -> Any:
        return peft.PeftModel.from_pretrained(load_whole(saved), path)

    return {
        "apply": trial(load_whole, "apply", saved, folder / "adapter"),
        "extract": trial(load_adapter, "delta", saved, folder / "tuned", "--rank=8"),
        "output compared": "yes" if wanted.output is not None else "no",
    }
