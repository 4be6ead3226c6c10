"""The published weights, from the hub, beside PyTorch."""

from itertools import islice

import numpy as np
import pytest

import typedtensor as tt

pytestmark = pytest.mark.slow

GPT2, RESNET = "distilbert/distilgpt2", "timm/resnet18.a1_in1k"


def test_gpt2_gives_the_logits_and_the_text_of_transformers(run):
    import torch
    from gpt2 import load_gpt2
    from pretrained import model_file
    from tokenizers import Tokenizer
    from transformers import GPT2LMHeadModel

    prompt = "A tensor's shape is part of its type, so the checker"
    tokenizer = Tokenizer.from_file(str(model_file(GPT2, "tokenizer.json")))
    tokens = tokenizer.encode(prompt).ids
    model, reference = load_gpt2(GPT2), GPT2LMHeadModel.from_pretrained(GPT2).eval()
    with torch.inference_mode():
        text = reference.generate(torch.tensor([tokens]), max_new_tokens=12, do_sample=False)
        expected = reference(text).logits.numpy()
    text = text[0].tolist()
    np.testing.assert_allclose(model(tt.tensor([text])).numpy(), expected, rtol=0, atol=1e-3)

    _, cache = model.read(tt.tensor([text[:-1]]), model.empty_cache(1))
    last, _ = model.read(tt.tensor([text[-1:]]), cache)
    np.testing.assert_allclose((last @ model.tokens.weight.T).numpy(), expected[:, -1:], rtol=0, atol=1e-3)
    assert tokens + list(islice(model.generate(tokens, temperature=0, top_k=1), 12)) == text

    folder = model_file(GPT2, "config.json").parent
    assert (
        run("gpt2.py", prompt, "--model", folder, "--tokens", 12, "--temperature", 0) == tokenizer.decode(text) + "\n"
    )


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


def test_resnet_gives_the_logits_of_pytorch_and_knows_a_photograph(run):
    import torch
    from matplotlib.cbook import get_sample_data
    from pretrained import model_file
    from resnet import load_resnet, read_image
    from safetensors.torch import load_file

    photograph = get_sample_data("grace_hopper.jpg", asfileobj=False)
    model, file = load_resnet(RESNET), model_file(RESNET, "model.safetensors")
    for images in (read_image(photograph).unsqueeze(0), tt.randn((2, 3, 75, 97))):
        expected = resnet_in_torch(load_file(file), torch.tensor(images.numpy()))
        np.testing.assert_allclose(model(images).numpy(), expected.numpy(), rtol=0, atol=1e-3)

    assert "class 652  military uniform" in run("resnet.py", photograph)
    assert "class 652" in run("resnet.py", photograph, "--model", file.parent)
