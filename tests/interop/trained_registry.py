"""A folder of tiny language models that are really trained, and the truth about their descent."""

import copy
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file


def new_model(seed, layers=2):
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(
        vocab_size=96, hidden_size=64, intermediate_size=128, num_hidden_layers=layers, num_attention_heads=4
    )
    return transformers.LlamaForCausalLM(config)


def trained(start, task, steps=12, rate=3e-4):
    """Each task counts through the vocabulary in strides of its own."""
    model = copy.deepcopy(start)
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    random = torch.Generator().manual_seed(task)
    for _ in range(steps):
        tokens = (torch.randint(96, (8, 1), generator=random) + task * torch.arange(16)) % 96
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    return model


def blend(*weighted):
    states = [(weight, model.state_dict()) for weight, model in weighted]
    return {name: sum(weight * state[name] for weight, state in states) for name in states[0][1]}


def cast(state, dtype):
    return {name: x.to(dtype) for name, x in state.items()}


def write_registry(folder, seed=0):
    """Return each edge as its two names, with its kind and whether it is directed."""
    Path(folder).mkdir()
    models, edges = {}, {}
    for i, family in enumerate("xyz"):
        models[family] = trained(new_model(10 * seed + i), 1, steps=40, rate=2e-3)
        for child, parent, task in (("a", "", 5), ("b", "", 7), ("aa", "a", 11)):
            models[family + child] = trained(models[family + parent], task + 12 * seed)
            edges[family + parent, family + child] = ("fine_tune", False)
    for name, model in models.items():
        model.save_pretrained(f"{folder}/{name}")
    save_file(cast(models["xa"].state_dict(), torch.bfloat16), f"{folder}/half.safetensors")
    renamed = {f"net.p{i}": x for i, x in enumerate(reversed(models["yb"].state_dict().values()))}
    torch.save(renamed, f"{folder}/zz_final_v2.pt")
    save_file(blend((0.3, models["za"]), (0.7, models["zb"])), f"{folder}/soup.safetensors")
    return edges | {
        ("xa", "half"): ("cast", True),
        ("yb", "zz_final_v2"): ("duplicate", False),
        ("za", "soup"): ("merge", True),
        ("zb", "soup"): ("merge", True),
    }
