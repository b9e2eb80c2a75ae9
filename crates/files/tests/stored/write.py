"""Pickles a tensor of each type that this build has, and quantises. See the README."""

import json
import pickle
from pathlib import Path

import numpy as np
import restride

stored = json.loads(Path("serde.json").read_text())
elements = json.loads(Path("../elements.json").read_text())

tensors = {"scalar": restride.asarray(-7, "int16"), "empty": restride.zeros((0, 3), "float32")}
for dtype in sorted(stored.keys() - tensors.keys()):
    flat = restride.asarray(bytearray.fromhex(elements[dtype]["hex"])).view(dtype)
    tensors[dtype] = flat.reshape(2, 3).T.copy().T
for protocol in range(2, 6):
    Path(f"protocol{protocol}.pickle").write_bytes(pickle.dumps(tensors, protocol))

if hasattr(restride, "quantize"):
    # Each value differs, and the rows differ in size. The last blocks of 2x4 are partial.
    weights = (np.sin(np.arange(1, 19)).reshape(3, 6) * [[1], [30], [0.01]]).astype("f4")
    float8 = [name for name in elements if name.startswith("float8") and "e8m0" not in name]
    cases = [(dtype, (2, 4)) for dtype in [*float8, "int8", "float4_e2m1fn_x2"]]
    cases += [("float8_e4m3fn", None), ("int8", (6,)), ("float4_e2m1fn_x2", (32,))]
    quantized = {}
    lines = []
    for dtype, block in cases:
        for scale_dtype in "float32", "float8_e8m0fnu":
            name = f"{dtype} {scale_dtype} {block}"
            values, scales = restride.quantize(weights, dtype, block=block, scale_dtype=scale_dtype)
            # As bytes, since safetensors has no name for three of the float8 types.
            quantized[name] = values.view("uint8")
            quantized[f"{name} scales"] = scales
            back = restride.dequantize(values, scales, block=block).ravel().tolist()
            case = {"dtype": dtype, "block": block, "values": back}
            lines.append(f'  "{name}": {json.dumps(case)}')
    restride.safetensors.save_file(quantized, "quantized.safetensors")
    Path("dequantized.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    restride.safetensors.save_file({"w.weight": weights}, "weights.safetensors")
