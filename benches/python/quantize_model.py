"""Quantises a language model with the convert_weights example and with PyTorch, and scores it.

Takes the example's executable and a model's name or folder. It needs `transformers` and GNU time.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors.torch import load_file, save_file

INDEX, SUFFIX, BLOCK = "model.safetensors.index.json", "_proj.weight", 128
WINDOWS, TOKENS = 8, 512


def shards(folder: Path) -> list[str]:
    return sorted(set(json.loads((folder / INDEX).read_text())["weight_map"].values()))


def with_torch(source: Path, output: Path) -> None:
    """The usual recipe, a shard at a time."""
    output.mkdir(exist_ok=True)
    for shard in shards(source):
        tensors = load_file(source / shard)
        for name in [name for name in tensors if name.endswith(SUFFIX)]:
            rows, columns = tensors[name].shape
            wide = torch.nn.functional.pad(tensors[name], (0, -columns % BLOCK, 0, -rows % BLOCK))
            tiles = wide.float().view(wide.shape[0] // BLOCK, BLOCK, -1, BLOCK)
            scales = tiles.abs().amax((1, 3), keepdim=True) / 448
            values = (tiles / scales).to(torch.float8_e4m3fn).view(wide.shape)
            tensors[name] = values[:rows, :columns].contiguous()
            tensors[f"{name}_scale_inv"] = scales[:, 0, :, 0].contiguous()
        save_file(tensors, output / shard)


def measured(*command: object) -> str:
    """The median time and peak memory of a whole process."""
    timed = ["time", "--format=%e %M", *map(str, command)]
    runs = [subprocess.run(timed, check=True, capture_output=True) for _ in range(5)]
    figures = zip(*(map(float, run.stderr.split()[-2:]) for run in runs), strict=True)
    seconds, kibibytes = map(statistics.median, figures)
    return f"{seconds:.2f} s, {kibibytes / 1024:.0f} MiB"


def main(example: str, name: str) -> None:
    # Not at the top, where the PyTorch script would be charged for it.
    from transformers import AutoModelForCausalLM, AutoTokenizer

    text = "\n".join(topics[key] for key in ("execmodel", "objects", "import", "types"))
    tokens = AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    windows = tokens[0, : WINDOWS * TOKENS].view(WINDOWS, 1, TOKENS)

    @torch.no_grad()
    def perplexity(folder: Path) -> float:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        return torch.stack([model(ids, labels=ids).loss for ids in windows]).mean().exp().item()

    with tempfile.TemporaryDirectory() as scratch:
        source, ours, theirs, back = (Path(scratch, each) for each in ("a", "b", "c", "d"))
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
        model.save_pretrained(source, max_shard_size="100MB")
        quantize = ["bfloat16", "--quantize", f"*{SUFFIX}"]
        print("restride:", measured(example, source / INDEX, ours, *quantize))
        print("PyTorch:", measured(sys.executable, __file__, "--with-torch", source, theirs))
        print("of which starting PyTorch:", measured(sys.executable, "-c", "import torch"))
        for shard in shards(source):
            a, b = load_file(ours / shard), load_file(theirs / shard)
            for key in a.keys() | b.keys():
                if not a[key].view(torch.uint8).equal(b[key].view(torch.uint8)):
                    raise SystemExit(f"{key} differs")
        print("restride, back:", measured(example, ours / INDEX, back, "bfloat16"))
        shutil.copy(source / "config.json", back)
        print(f"perplexity: {perplexity(source):.3f}, and then {perplexity(back):.3f}")


if __name__ == "__main__":
    if sys.argv[1] == "--with-torch":
        with_torch(*map(Path, sys.argv[2:]))
    else:
        main(*sys.argv[1:])
