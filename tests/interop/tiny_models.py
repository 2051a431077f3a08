"""Tiny models of the real libraries, and ways to spoil their folders."""

import json
import shutil
from pathlib import Path

import transformers
from loaders import tiny
from safetensors.torch import load_file, save_file


def build(class_name, **settings):
    kind = getattr(transformers, class_name)
    return tiny.random_model(kind, tiny.settings_for(kind) | settings)


def saved(class_name, folder, **settings):
    model = build(class_name, **settings)
    model.save_pretrained(folder)
    return model


def made_up_by_loader(class_name, folder):
    return set(getattr(transformers, class_name).from_pretrained(folder, output_loading_info=True)[1]["missing_keys"])


def with_weights(source, target, change):
    shutil.copytree(source, target)
    save_file(change(load_file(f"{source}/model.safetensors")), f"{target}/model.safetensors", {"format": "pt"})
    return target


def with_json(source, target, name="config.json", without=(), **changes):
    shutil.copytree(source, target)
    content = json.loads(Path(source, name).read_text()) | changes
    Path(target, name).write_text(json.dumps({key: item for key, item in content.items() if key not in without}))
    return target


def failures(gpudiff, a, b, *options):
    """The names that fail a check, which must fail in both orders."""
    gpudiff("diff", b, a, "--max-rel-l2=0", *options, status=1)
    return [failure["name"] for failure in gpudiff("diff", a, b, "--max-rel-l2=0", *options, status=1)["failures"]]


def passes(gpudiff, a, b, *options):
    gpudiff("diff", b, a, "--check", *options)
    return gpudiff("diff", a, b, "--check", *options)
