"""A function for each op. scripts/make_python_ops.py writes this file from the ops' declarations."""

from __future__ import annotations

from collections.abc import Iterable

from gpudiff._dispatch import Input, run_op
from gpudiff._process import Manifest, StrPath, comma_separated, expanded, output_name, run_jobs
from gpudiff._report import Report

__all__ = [
    "apply",
    "audit",
    "cast",
    "delta",
    "diff",
    "extract",
    "fingerprint",
    "inspect",
    "lineage",
    "merge",
    "prune",
    "remove",
    "replace",
    "run_manifest",
    "stats",
    "transplant",
]


def inspect(
    file: Input,
    *more: Input,
    keys: bool = False,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    threads: int | None = None,
) -> Report:
    """What a checkpoint is and holds, from its headers.

    Args:
        keys: print only sorted lines of name,[d0, d1]
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        threads: threads to use (default: the CPUs that this process may use)
    """
    options = {
        "keys": keys,
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "threads": threads,
    }
    return run_op("inspect", [file, *more], options)


def stats(
    file: Input,
    *more: Input,
    decode: bool = False,
    inside: bool = False,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Report:
    """Exact moments, quartiles and NaN counts of every tensor.

    Args:
        decode: measure packed weights, not their stored codes and scales
        inside: also measure each token, head, expert or row
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
    """
    options = {
        "decode": decode,
        "inside": inside,
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
    }
    return run_op("stats", [file, *more], options)


def diff(
    a: Input,
    b: Input,
    *,
    check: bool = False,
    weights_only: bool = False,
    allow_rounding: bool = False,
    max_rel_l2: float | None = None,
    same_dtypes: bool = False,
    same_config: bool = False,
    atol: float | None = None,
    rtol: float | None = None,
    inside: bool = False,
    structure_only: bool = False,
    align: str | None = None,
    rename: str | Iterable[str] | None = None,
    adapter: StrPath | None = None,
    scale: float | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    override: str | Iterable[str] | None = None,
) -> Report:
    """What changed between two checkpoints, and by how much.

    Args:
        check: exit 1 if a tensor, a setting or the tokenizer differs
        weights_only: let no setting or tokenizer count as a difference
        allow_rounding: check, and pass pairs whose error is what their types explain
        max_rel_l2: check, and pass pairs whose rel_l2 is at most X
        same_dtypes: check, and also fail if a dtype differs
        same_config: check, and also fail if a harmless setting differs, or one side has none
        atol: a value has changed if |b - a| > atol + rtol * |a| (default: 0)
        rtol: see --atol (default: 0)
        inside: say which tokens, heads, experts or rows changed
        structure_only: compare names, shapes and dtypes, from the headers alone
        align: pair across wrappers and by content, and undo conversions (default: auto)
        rename: rename whole dot-separated parts of B's names
        adapter: compare B with A plus this LoRA
        scale: with --adapter: the scale of the merge (default: 1)
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        override: go on past this guard; a refusal names it
    """
    options = {
        "check": check,
        "weights_only": weights_only,
        "allow_rounding": allow_rounding,
        "max_rel_l2": max_rel_l2,
        "same_dtypes": same_dtypes,
        "same_config": same_config,
        "atol": atol,
        "rtol": rtol,
        "inside": inside,
        "structure_only": structure_only,
        "align": align,
        "rename": rename,
        "adapter": expanded(adapter),
        "scale": scale,
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
        "override": override,
    }
    return run_op("diff", [a, b], options)


def fingerprint(
    file: Input,
    *more: Input,
    hashes: bool = False,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Report:
    """Digests that ignore the container, and Stable Diffusion codes.

    Args:
        hashes: also the file's SHA-256, AutoV1, AutoV2 and AutoV3
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
    """
    options = {
        "hashes": hashes,
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "device": device,
        "threads": threads,
    }
    return run_op("fingerprint", [file, *more], options)


def audit(
    path: Input,
    *more: Input,
    resume: bool = False,
    out: StrPath | None = None,
    align: str | None = None,
    ignore: str | Iterable[str] | None = None,
    accept: str | Iterable[str] | None = None,
    max_age: str | None = None,
    settle: float | None = None,
    spike_factor: float | None = None,
    magnitude_factor: float | None = None,
    zero_stretch: int | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Report:
    """Check a training run, and name its last good checkpoint.

    Args:
        resume: keep history in --out, and read only what is new
        out: the folder for that history (default: gpudiff-out)
        align: follow names into and out of wrappers (default: auto)
        ignore: silence a rule, for all tensors or some
        accept: take these checkpoints as intended, and as the new baseline
        max_age: the newest checkpoint may be this old, such as 12h
        settle: an incomplete newest checkpoint is pending for this long (default: 600)
        spike_factor: a step this many times the expected one is a spike (default: 10)
        magnitude_factor: a value this many times the largest so far is an error (default: 10)
        zero_stretch: this many new zero bytes in a row are an error (default: 16384)
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
    """
    options = {
        "resume": resume,
        "out": expanded(out),
        "align": align,
        "ignore": ignore,
        "accept": accept,
        "max_age": max_age,
        "settle": settle,
        "spike_factor": spike_factor,
        "magnitude_factor": magnitude_factor,
        "zero_stretch": zero_stretch,
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "device": device,
        "threads": threads,
    }
    return run_op("audit", [path, *more], options)


def lineage(
    path: Input,
    *more: Input,
    resume: bool = False,
    out: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Report:
    """Which models are copies, and what came from what.

    Args:
        resume: keep sketches in --out, and read only what is new
        out: the folder for those sketches (default: gpudiff-out)
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
    """
    options = {
        "resume": resume,
        "out": expanded(out),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "device": device,
        "threads": threads,
    }
    return run_op("lineage", [path, *more], options)


def delta(
    base: Input,
    tuned: Input,
    *,
    dtype: str | None = None,
    exact: bool = False,
    align: str | None = None,
    rank: int | None = None,
    energy: float | None = None,
    dialect: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Write TUNED minus BASE, whole or as a LoRA.

    Args:
        dtype: the dtype of the differences (default: f32)
        exact: a compressed delta from which apply restores TUNED bit for bit
        align: pair names across wrappers (default: none)
        rank: write a LoRA of at most this rank
        energy: give each module the lowest rank that keeps this share of its squared norm
        dialect: of that LoRA: peft, kohya or diffusers
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "dtype": dtype,
        "exact": exact,
        "align": align,
        "rank": rank,
        "energy": energy,
        "dialect": dialect,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("delta", [base, tuned], options)


def apply(
    base: Input,
    delta: Input,
    *,
    scale: float | None = None,
    dtype: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Write BASE plus DELTA, which may be a LoRA.

    Args:
        scale: multiply a plain delta or an adapter by this (default: 1)
        dtype: with an adapter: for float tensors (default: the base's)
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "scale": scale,
        "dtype": dtype,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("apply", [base, delta], options)


def cast(
    file: Input,
    *,
    dtype: str | None = None,
    keep_dtype: str | Iterable[str] | None = None,
    base: StrPath | None = None,
    rank: int | None = None,
    energy: float | None = None,
    dialect: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Change the dtype of the weights, the container, or a LoRA's dialect and rank.

    Args:
        dtype: for float tensors, and quantized ones, which are decoded: f32, f16, bf16, f64, f8_e4m3 or f8_e5m2
        keep_dtype: leave tensors with such names as they are
        base: with --dialect: the model whose names to use
        rank: write a LoRA of at most this rank
        energy: give each module the lowest rank that keeps this share of its squared norm
        dialect: of that LoRA: peft, kohya or diffusers
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "dtype": dtype,
        "keep_dtype": keep_dtype,
        "base": expanded(base),
        "rank": rank,
        "energy": energy,
        "dialect": dialect,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("cast", [file], options)


def prune(
    file: Input,
    *,
    keep_ema: bool = False,
    dtype: str | None = None,
    fix_clip: bool = False,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Keep only what a Stable Diffusion model needs.

    Args:
        keep_ema: keep the moving average of the UNet
        dtype: f16 narrows F32 and F64; keep leaves them (default: f16)
        fix_clip: reset CLIP's position ids to 0, 1, 2 and so on
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "keep_ema": keep_ema,
        "dtype": dtype,
        "fix_clip": fix_clip,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("prune", [file], options)


def extract(
    file: Input,
    *,
    component: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Write one component, without its prefix.

    Args:
        component: unet, vae, clip, ema, or a class such as VAE-v1
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "component": component,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("extract", [file], options)


def replace(
    target: Input,
    source: Input,
    *,
    component: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Write TARGET with a component of SOURCE.

    Args:
        component: unet, vae, clip, ema, or a class such as VAE-v1
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "component": component,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("replace", [target, source], options)


def remove(
    file: Input,
    *,
    component: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Write a model without one component.

    Args:
        component: unet, vae, clip, ema, or a class such as VAE-v1
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "component": component,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("remove", [file], options)


def transplant(
    target: Input,
    source: Input,
    *,
    adapt_keyname: bool = False,
    rename: str | Iterable[str] | None = None,
    no_inflate: bool = False,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Write TARGET with SOURCE's values wherever they fit.

    Args:
        adapt_keyname: shift the UNet blocks that follow a video model's temporal attention
        rename: rename whole dot-separated parts of SOURCE's names
        no_inflate: do not turn 4-D kernels into 5-D ones of depth 1
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "adapt_keyname": adapt_keyname,
        "rename": rename,
        "no_inflate": no_inflate,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("transplant", [target, source], options)


def merge(
    model: Input,
    *more: Input,
    method: str | None = None,
    weights: Iterable[float] | str | None = None,
    t: float | None = None,
    base: StrPath | None = None,
    scale: float | None = None,
    density: float | None = None,
    seed: int | None = None,
    last: int | None = None,
    dtype: str | None = None,
    shard_size: int | str | None = None,
    output: StrPath | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """Combine models, or average a run's checkpoints.

    Args:
        method: linear, slerp, or with --base: task_arithmetic, ties, dare_linear, dare_ties (default: linear)
        weights: one for each model, not for slerp (default: 1 each)
        t: for slerp: 0 gives the first model, and 1 the second (default: 0.5)
        base: the model that the others were tuned from
        scale: with --base: multiply what is added to it by this (default: 1)
        density: for ties and dare: the share of each model's differences to keep (default: 1)
        seed: for dare: chooses which are kept (default: 0)
        last: of a run folder, take only the newest checkpoints
        dtype: for float tensors (default: the first input's, or the base's)
        shard_size: the largest file of weights in an output folder (default: 5GB)
        output: the checkpoint to write, or DIR/ for a folder
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
        dry_run: give the report and the size, but write no checkpoint
    """
    options = {
        "method": method,
        "weights": comma_separated(weights),
        "t": t,
        "base": expanded(base),
        "scale": scale,
        "density": density,
        "seed": seed,
        "last": last,
        "dtype": dtype,
        "shard_size": shard_size,
        "output": output_name(output),
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
        "dry_run": dry_run,
    }
    return run_op("merge", [model, *more], options)


def run_manifest(
    manifest: Manifest,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    dry_run: bool = False,
    shard: str | None = None,
    run_id: str | None = None,
    report: StrPath | Iterable[StrPath] | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    root: str | None = None,
    parts: str | None = None,
    tables: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    force: bool = False,
    override: str | Iterable[str] | None = None,
) -> Report:
    """Run the jobs of a manifest, given as a file or as its content, and return the summary.

    Args:
        out: the folder for reports, in place of the manifest's
        resume: reuse finished results whose inputs, options and outputs are unchanged
        dry_run: check the manifest and list its jobs
        shard: I/N runs only shard I, from 0, of N
        run_id: names one sharded run
        report: also write the report: .json, .csv, .xlsx, .html, .txt, .md, .prom or, for a check, .xml
        include: only tensors with such names
        exclude: leave out tensors with such names
        root: the part of a torch file to read, such as ema; . is all of it
        parts: of a folder: those that its index has loaded, or as stored, whatever the index says (default: loaded)
        tables: more component tables: NAME.txt with lines of `key [d0,d1]`
        device: auto, cpu, cuda or cuda:N (default: auto)
        threads: threads to use (default: the CPUs that this process may use)
        force: go on past the first guard that would refuse, and no other
        override: go on past this guard; a refusal names it
    """
    options = {
        "out": expanded(out),
        "resume": resume,
        "dry_run": dry_run,
        "shard": shard,
        "run_id": run_id,
        "report": expanded(report),
        "include": include,
        "exclude": exclude,
        "root": root,
        "parts": parts,
        "tables": expanded(tables),
        "device": device,
        "threads": threads,
        "force": force,
        "override": override,
    }
    return run_jobs(manifest, options)
