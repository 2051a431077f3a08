"""TIES at density 0.5 in mergekit, as a --rival: in_mergekit.py BASE MODEL..., each a file of the `llm` shapes."""

import json
import sys
import tempfile
from pathlib import Path

from mergekit.config import MergeConfiguration
from mergekit.merge import run_merge
from mergekit.options import MergeOptions

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 1280,
    "intermediate_size": 3840,
    "num_attention_heads": 20,
    "num_hidden_layers": 20,
    "tie_word_embeddings": True,
}


def main() -> None:
    files = [Path(name).resolve() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory(dir=files[0].parent) as scratch:
        folders = [Path(scratch, str(i)) for i in range(len(files))]
        for folder, file in zip(folders, files, strict=True):
            folder.mkdir()
            (folder / "model.safetensors").symlink_to(file)
            (folder / "config.json").write_text(json.dumps(CONFIG))
        recipe = MergeConfiguration(
            merge_method="ties",
            base_model=str(folders[0]),
            models=[{"model": str(folder), "parameters": {"weight": 1, "density": 0.5}} for folder in folders[1:]],
            dtype="bfloat16",
        )
        run_merge(recipe, f"{scratch}/out", MergeOptions(copy_tokenizer=False, write_model_card=False, quiet=True))


if __name__ == "__main__":
    main()
