"""The published weights, from the hub, beside PyTorch."""

import re
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import typedtensor as tt
from tests.parity.published import speak
from typedtensor import models, nn

pytestmark = pytest.mark.slow

GPT2, RESNET = "distilbert/distilgpt2", "timm/resnet18.a1_in1k"


def test_gpt2_writes_the_text_of_transformers(run):
    import torch
    from transformers import GPT2LMHeadModel

    prompt, tokenizer = "A tensor's shape is part of its type, so the checker", models.load_tokenizer(GPT2)
    reference, tokens = GPT2LMHeadModel.from_pretrained(GPT2), torch.tensor([tokenizer.encode(prompt).ids])
    text = tokenizer.decode(reference.generate(tokens, max_new_tokens=12, do_sample=False)[0].tolist())
    folder = Path(hf_hub_download(GPT2, "config.json")).parent
    assert run("gpt2.py", prompt, "--model", folder, "--tokens", 12, "--temperature", 0) == text + "\n"


def test_lora_teaches_gpt2_a_text_and_its_adapters_alone_recall_it(run, tmp_path):
    verse, adapters = "Sphinx of black quartz, judge my vow.\n", tmp_path / "adapters.safetensors"
    (tmp_path / "verse.txt").write_text(verse * 40)
    options = ["--steps", 20, "--length", 12, "--lr", 0.003, "--prompt", "Sphinx of", "--temperature", 0]
    output = run("gpt2_lora.py", tmp_path / "verse.txt", *options, "--save", adapters)
    first, last = map(float, re.findall(r"held-out loss (\S+)", output))
    assert first > 5 > 2 > last
    assert verse + "Sphinx of black" in output

    model, tokenizer = models.GPT2.from_pretrained(GPT2), models.load_tokenizer(GPT2)
    nn.add_lora(model, ["qkv", "mix"])
    tt.load(adapters, nn.lora_state(model))
    assert "black quartz" in tokenizer.decode(models.generate(model, [tokenizer.encode("Sphinx of").ids], 3)[0])
    assert adapters.stat().st_size < 1e6


def test_whisper_transcribes_a_recording_of_over_half_a_minute(run, tmp_path):
    import soundfile

    first, rate = soundfile.read(speak("Good morning, how are you today?", tmp_path / "first.wav"))
    second, _ = soundfile.read(speak("This is the end of the story.", tmp_path / "second.wav"))
    sound = np.concatenate([first, np.zeros(29 * rate - len(first)), second])  # 30 seconds fall within a word
    soundfile.write(tmp_path / "both.wav", np.stack([sound, sound / 2], 1), rate, "PCM_24")
    words = re.findall(r"\w+", run("transcribe.py", tmp_path / "both.wav").lower())
    assert " ".join(words) == "good morning how are you today this is the end of the story"
    with pytest.raises(SystemExit, match="it is not WAV"):
        run("transcribe.py", __file__)


def resnet_in_torch(weights, x):
    from torch.nn import functional

    def conv_norm(x, conv, norm, stride=1):
        weight = weights[f"{conv}.weight"]
        y = functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(y, *(weights[f"{norm}.{part}"] for part in parts))

    x = functional.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in [f"layer{layer}.{place}" for layer in (1, 2, 3, 4) for place in (0, 1)]:
        halves = f"{block}.downsample.0.weight" in weights
        y = conv_norm(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu()
        shortcut = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        x = (shortcut + conv_norm(y, f"{block}.conv2", f"{block}.bn2")).relu()
    return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def test_resnet_gives_the_logits_of_pytorch_and_knows_a_photograph(run, tmp_path):
    import torch
    from matplotlib.cbook import get_sample_data
    from resnet import read_image
    from safetensors.torch import load_file

    photograph = get_sample_data("grace_hopper.jpg", asfileobj=False)
    model, file = models.from_pretrained(RESNET), Path(hf_hub_download(RESNET, "model.safetensors"))
    for images in (read_image(photograph, model.config).unsqueeze(0), tt.randn((2, 3, 75, 97))):
        expected = resnet_in_torch(load_file(file), torch.tensor(images.numpy()))
        np.testing.assert_allclose(model(images).numpy(), expected.numpy(), rtol=0, atol=1e-3)

    assert "class 652  military uniform" in run("resnet.py", photograph)
    assert "class 652" in run("resnet.py", photograph, "--model", file.parent)
    (tmp_path / file.name).symlink_to(file)
    assert "class 652" in run("resnet.py", photograph, "--model", tmp_path)
