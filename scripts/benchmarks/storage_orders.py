"""One tensor, stored in the order in which it is read and across it."""

from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import SavePlan, TensorWriteData, WriteItem, WriteItemType

RANKS = 128


class SplittingPlanner(dcp.DefaultSavePlanner):  # type: ignore[misc]  # mypy is not shown torch.
    """Has one process write the chunks that many ranks would."""

    def __init__(self, whole: torch.Tensor, axis: int) -> None:
        super().__init__()
        self.whole, self.chunks = whole, {}
        for rank, chunk in enumerate(whole.chunk(RANKS, axis)):
            self.chunks[torch.Size(rank * chunk.shape[axis] * (i == axis) for i in range(2))] = chunk

    def create_local_plan(self) -> SavePlan:
        properties = TensorProperties(dtype=self.whole.dtype)
        items = []
        for corner, chunk in self.chunks.items():
            data = TensorWriteData(ChunkStorageMetadata(corner, chunk.shape), properties, self.whole.shape)
            items.append(WriteItem(MetadataIndex("w", corner), WriteItemType.SHARD, tensor_data=data))
        self.plan = SavePlan(items, planner_data=self.mappings)
        return self.plan

    def resolve_data(self, write_item: WriteItem) -> torch.Tensor:
        return self.chunks[torch.Size(write_item.index.offset or ())].clone(memory_format=torch.contiguous_format)


def save_split(whole: torch.Tensor, axis: int, folder: Path) -> None:
    """Write a DCP folder with a file for each rank."""
    writer = dcp.FileSystemWriter(folder, thread_count=RANKS)
    dcp.save({"w": whole}, storage_writer=writer, planner=SplittingPlanner(whole, axis), no_dist=True)


def pairs_in(folder: Path) -> dict[str, tuple[Path, Path]]:
    """Return the paths of each easy and hard order, writing them unless they are there."""
    plain, turned, rows, columns = (folder / name for name in ("plain.pt", "turned.pt", "by-rows", "by-columns"))
    if not (columns / ".metadata").exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        weight = torch.randn(131072, 4096, dtype=torch.bfloat16).mul_(0.02)
        torch.save({"w": weight}, plain)
        torch.save({"w": weight.t()}, turned)
        save_split(weight[:32768], 0, rows)
        save_split(weight[:32768], 1, columns)
    return {"1 GiB, transposed": (plain, turned), f"256 MiB, by columns over {RANKS} ranks": (rows, columns)}
