"""`restride convert` and `restride info`, against the libraries that load and write models."""

import json
import re
import subprocess
import sys

import pytest
import restride
import torch
import transformers
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

TOKENS = torch.arange(3, 19).view(1, -1)
# The most that the logits may move, as a share of their size.
FORMATS = {"fp8": 0.08, "fp8-block": 0.08, "int8": 0.03, "int4": 0.3, "nvfp4": 0.3, "mxfp4": 0.4}
SIZES = {"vocab_size": 50, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
FLOAT4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def command(*words, status=0):
    line = [sys.executable, "-m", "restride", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def tiny(family="llama", **more):
    torch.manual_seed(0)
    sizes = SIZES | {"intermediate_size": 160, "num_key_value_heads": 2, "ffn_dim": 160} | more
    config = transformers.AutoConfig.for_model(family, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).bfloat16().eval()


def load(folder):
    model, notes = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(notes.values()), notes
    return model


def logits(model):
    with torch.no_grad():
        return model(TOKENS).logits.float()


def distance(model, original):
    return float((logits(model) - logits(original)).norm() / logits(original).norm())


def decompressed(folder):
    """The weights of the linear layers, as compressed-tensors gives them to a model that runs."""
    model = load(folder)
    logits(model)
    layers = (each for each in model.named_modules() if isinstance(each[1], torch.nn.Linear))
    return {f"{name}.weight": layer.weight for name, layer in layers}


def assert_reads_back(folder, back):
    command("convert", folder, back, "--dtype", "bfloat16")
    ours = load(back).state_dict()
    assert "quantization_config" not in json.loads((back / "config.json").read_text())
    theirs = decompressed(folder)
    assert len(theirs) > 4
    for name, weight in theirs.items():
        assert torch.equal(ours[name], weight), name


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_loads_as_it_is(tmp_path, name):
    original = tiny(tie_word_embeddings=name.startswith("int"))
    original.save_pretrained(tmp_path / "in", max_shard_size="30KB")
    (tmp_path / "in/tokenizer.json").write_text("{}")
    summary = command("convert", tmp_path / "in", tmp_path / "out", "--quantize", name)
    assert "7 quantised" in summary and "largest error: " in summary
    assert (tmp_path / "out/tokenizer.json").read_text() == "{}"
    assert 0 < distance(load(tmp_path / "out"), original) < FORMATS[name]
    assert_reads_back(tmp_path / "out", tmp_path / "back")
    counts = re.findall(r"(\d+) of the weights", command("info", tmp_path / "out"))
    assert sum(map(int, counts)) == 7


@pytest.mark.parametrize(
    ("family", "more", "options"),
    [
        ("opt", {"word_embed_proj_dim": 32}, []),
        ("gpt_neox", {}, []),
        ("llama", {"num_hidden_layers": 2}, ["--keep", "*.0.*"]),
        ("llama", {}, ["--only", "*.mlp.*", "--only", "lm_head", "--dtype", "float32"]),
    ],
)
def test_other_families_and_choices_load(tmp_path, family, more, options):
    original = tiny(family, **more)
    original.save_pretrained(tmp_path / "in")
    command("convert", tmp_path / "in", tmp_path / "out", "--quantize", "int4", *options)
    assert 0 < distance(load(tmp_path / "out"), original) < 0.3


@pytest.mark.parametrize("name", ["int4", "nvfp4", "mxfp4"])
def test_a_float32_model_runs_and_keeps_its_other_tensors(tmp_path, name):
    original = tiny().float()
    original.save_pretrained(tmp_path / "in")
    command("convert", tmp_path / "in", tmp_path / "out", "--quantize", name)
    assert load_file(tmp_path / "out/model.safetensors")["model.norm.weight"].dtype == torch.float32
    assert 0 < distance(load(tmp_path / "out"), original) < FORMATS[name]


def test_a_tied_head_of_any_name_stays_a_float(tmp_path):
    sizes = SIZES | {"intermediate_size": 64, "pad_token_id": 0}
    original = transformers.ModernBertForMaskedLM(transformers.ModernBertConfig(**sizes)).eval()
    original.save_pretrained(tmp_path / "in")
    command("convert", tmp_path / "in", tmp_path / "out", "--quantize", "int8")
    loaded = transformers.ModernBertForMaskedLM.from_pretrained(tmp_path / "out")
    assert 0 < distance(loaded, original) < 0.03


@pytest.mark.parametrize("name", ["fp8", "int8", "int4", "nvfp4", "mxfp4"])
def test_experts_load_or_are_refused(tmp_path, name):
    original = tiny("mixtral", num_local_experts=2)
    original.save_pretrained(tmp_path / "in")
    line = "convert", tmp_path / "in", tmp_path / "out", "--quantize", name
    if name in ("int8", "nvfp4"):
        assert "experts.0.w1.weight is of an expert" in command(*line, status=1)
    else:
        command(*line)
        new, old = (
            each.model.layers[0].mlp.experts.down_proj
            for each in (load(tmp_path / "out"), original)
        )
        assert 0 < (new - old).norm() / old.norm() < 0.15


def test_weights_that_are_fused_on_loading_share_their_global_scale(tmp_path):
    tiny().save_pretrained(tmp_path / "in")
    command("convert", tmp_path / "in", tmp_path / "out", "--quantize", "nvfp4")
    stored = load_file(tmp_path / "out/model.safetensors")
    scales = {name.split(".")[-2]: float(stored[name]) for name in stored if "global" in name}
    assert scales["q_proj"] == scales["k_proj"] == scales["v_proj"] != scales["o_proj"]
    assert scales["gate_proj"] == scales["up_proj"] != scales["down_proj"]


@pytest.mark.parametrize(
    ("layout", "weights"),
    [
        ("float-quantized", {"type": "float", "num_bits": 8, "strategy": "tensor"}),
        ("int-quantized", {"num_bits": 8, "strategy": "channel", "symmetric": False}),
        ("pack-quantized", {"num_bits": 4, "group_size": 32}),
        ("pack-quantized", {"num_bits": 4, "group_size": 32, "symmetric": False}),
        ("pack-quantized", {"num_bits": 8, "strategy": "channel", "symmetric": False}),
        (
            "nvfp4-pack-quantized",
            {
                "type": "float",
                "num_bits": 4,
                "strategy": "tensor_group",
                "group_size": 16,
                "scale_dtype": torch.float8_e4m3fn,
            },
        ),
        (
            "mxfp4-pack-quantized",
            {"type": "float", "num_bits": 4, "group_size": 32, "scale_dtype": torch.uint8},
        ),
    ],
)
def test_what_compressed_tensors_wrote_is_read(tmp_path, layout, weights):
    model = tiny()
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for layer in (each for each in model.modules() if hasattr(each, "weight_scale")):
        blocks = layer.weight.data.view(*layer.weight_scale.shape, -1)
        shared = getattr(layer, "weight_global_scale", None)
        if shared is not None:
            shared.data = generate_gparam(blocks.min(), blocks.max())
        made = calculate_qparams(
            blocks.amin(-1), blocks.amax(-1), layer.quantization_scheme.weights, shared
        )
        layer.weight_scale.data.copy_(made[0])
        if not weights.get("symmetric", True):
            layer.weight_zero_point.data.copy_(made[1])
    compressor = ModelCompressor.from_pretrained_model(model, quantization_format=layout)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "theirs")
    compressor.update_config(tmp_path / "theirs")
    assert_reads_back(tmp_path / "theirs", tmp_path / "back")
    assert 0 < distance(load(tmp_path / "back"), tiny()) < 0.4


def as_floats(tmp_path, tensors, quantization):
    (tmp_path / "in").mkdir()
    save_file(tensors, tmp_path / "in/model.safetensors")
    (tmp_path / "in/config.json").write_text(json.dumps({"quantization_config": quantization}))
    command("convert", tmp_path / "in", tmp_path / "out", "--dtype", "float32")
    return load_file(tmp_path / "out/model.safetensors")


def random_bytes(*shape, low=0, high=256):
    return torch.randint(low, high, shape, generator=torch.manual_seed(0), dtype=torch.uint8)


def test_deepseek_blocks_are_read(tmp_path):
    values = random_bytes(192, 300, high=120).view(torch.float8_e4m3fn)
    scales = torch.rand(2, 3)
    stored = {"a.weight": values, "a.weight_scale_inv": scales}
    back = as_floats(tmp_path, stored, {"quant_method": "fp8", "weight_block_size": [128, 128]})
    spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[:192, :300]
    assert list(back) == ["a.weight"] and torch.equal(back["a.weight"], values.float() * spread)


def test_gpt_oss_experts_are_read_as_transformers_reads_them(tmp_path):
    blocks, scales = random_bytes(3, 10, 4, 16), random_bytes(3, 10, 4, low=120, high=130)
    stored = {"experts.down_proj_blocks": blocks, "experts.down_proj_scales": scales}
    back = as_floats(tmp_path, stored, {"quant_method": "mxfp4"})
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    assert list(back) == ["experts.down_proj"] and torch.equal(back["experts.down_proj"], expected)


def test_modelopt_nvfp4_keeps_its_global_scale_in_float32(tmp_path):
    pairs, scales = random_bytes(6, 32), random_bytes(6, 4, high=120).view(torch.float8_e4m3fn)
    shared = torch.tensor(1.234567e-4)
    stored = {
        "weight": pairs,
        "weight_scale": scales,
        "weight_scale_2": shared,
        "input_scale": 2 * shared,
    }
    back = as_floats(
        tmp_path, {f"a.{name}": each for name, each in stored.items()}, {"quant_method": "modelopt"}
    )
    values = FLOAT4[torch.stack([pairs & 15, pairs >> 4], -1).long()].view(6, 4, 16)
    expected = (values * (scales.float() * shared)[..., None]).view(6, 64)
    assert list(back) == ["a.weight"] and torch.equal(back["a.weight"], expected)


def test_a_failure_is_one_line_and_a_status(tmp_path):
    path = tmp_path / "gptq.safetensors"
    save_file({"a.qweight": torch.zeros(4, 4, dtype=torch.int32)}, path, {"note": "mine"})
    error = command("convert", path, tmp_path / "out", "--dtype", "float16", status=1)
    assert error.startswith("error: ") and error.count("\n") == 1 and "a.qweight" in error
    assert "unexpected argument" in command(
        "convert", path, "out", "--quantize", "fp8", "*", status=2
    )
    assert [each.name for each in tmp_path.iterdir()] == [path.name]
    listing = command("info", path)
    assert "int32" in listing and "note = mine" in listing and "not recognised" in listing


@pytest.mark.parametrize("stored", ["int4", "int8"])
def test_the_library_has_zero_points_and_a_global_scale(stored):
    x = torch.rand(8, 64, generator=torch.manual_seed(0)) - 0.2
    options = {"block": 32, "scale_dtype": torch.float8_e4m3fn, "zero_points": True}
    values, scales, points, shared = restride.quantize(x, stored, global_scale=True, **options)
    assert (scales.float().max(), points.dtype, points.shape) == (448, torch.int8, (8, 2))
    back = restride.dequantize(
        values, scales, block=32, stored=stored, zero_points=points, global_scale=shared
    )

    least, most = (-8, 7) if stored == "int4" else (-128, 127)
    steps, zeros = (each.repeat_interleave(32, 1) for each in (scales.float() * shared, points))
    assert torch.equal(back, (((x / steps).round() + zeros).clamp(least, most) - zeros) * steps)
