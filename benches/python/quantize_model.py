"""Quantises a language model to each format with the command, and scores it in `transformers`.

It takes a model's name on the Hugging Face hub, or its folder. It needs GNU time.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
from huggingface_hub import snapshot_download

FORMATS = ["fp8", "fp8-block", "int8", "int4", "nvfp4", "mxfp4"]
WINDOWS, TOKENS = 4, 512


def perplexity(folder: Path) -> float:
    """On Python's reference manual. A masked model is asked for every seventh token."""
    text = "\n".join(topics[key] for key in ("execmodel", "objects", "import", "types"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(text, return_tensors="pt").input_ids
    windows = labels = tokens[0, : WINDOWS * TOKENS].view(WINDOWS, 1, TOKENS)
    kind = transformers.AutoModelForCausalLM
    if tokenizer.mask_token_id is not None:
        kind = transformers.AutoModelForMaskedLM
        is_asked = torch.arange(TOKENS) % 7 == 3
        labels = windows.where(is_asked, -100)
        windows = windows.where(~is_asked, tokenizer.mask_token_id)
    model, notes = kind.from_pretrained(folder, output_loading_info=True)
    if any(notes.values()):
        raise SystemExit(f"{folder} did not load whole: {notes}")
    with torch.no_grad():
        losses = [model(ids, labels=own).loss for ids, own in zip(windows, labels, strict=True)]
    return torch.stack(losses).mean().exp().item()


def main(name: str) -> None:
    wanted = ["*.json", "*.safetensors", "*.txt", "*.model"]
    source = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=wanted))
    print("| format | MiB | s | peak MiB | perplexity |\n|---|--:|--:|--:|--:|")

    def row(label: str, folder: Path, costs: str) -> None:
        size = sum(path.stat().st_size for path in folder.glob("*.safetensors")) / 2**20
        print(f"| {label} | {size:.0f} | {costs} | {perplexity(folder):.2f} |", flush=True)

    row("as it was", source, "– | –")
    for each in FORMATS:
        with tempfile.TemporaryDirectory() as output:
            line = [sys.executable, "-m", "restride", "convert", source, output, "--quantize", each]
            timed = subprocess.run(
                ["time", "--format=%e %M", *line], check=True, capture_output=True
            )
            seconds, kibibytes = map(float, timed.stderr.split()[-2:])
            row(each, Path(output), f"{seconds:.2f} | {kibibytes / 1024:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
