"""The largest difference from transformers on published weights: python -m tests.parity.published NAME_OR_FOLDER..."""

import subprocess
import sys
import tempfile

import numpy as np

import typedtensor as tt
from typedtensor import models

TEXTS = ["A tensor's shape is part of its type, so the checker rejects a wrong model before it runs.", "It is a joy."]


def photograph(config, size=(224, 224)):
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        pixels = (np.asarray(image.resize(size)) / 255 - config.image_mean) / config.image_std
    return pixels.transpose(2, 0, 1)[None].astype(np.float32)


def texts(source):
    tokenizer = models.load_tokenizer(source)
    tokenizer.enable_padding()
    batch = tokenizer.encode_batch(TEXTS)
    return np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch]) == 1


def speak(text, path, voice="en-us"):
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, text], check=True)
    return path


def heard(ours, source):
    """Each library makes its own spectrogram."""
    import torch
    import transformers

    with tempfile.TemporaryDirectory() as folder:
        sound = tt.data.read_audio(speak(TEXTS[0], f"{folder}/speech.wav"), 16000)
    tokens = [models.load_tokenizer(source).encode(TEXTS[0]).ids]
    mel = transformers.WhisperFeatureExtractor.from_pretrained(source)(sound.numpy(), sampling_rate=16000)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(source).requires_grad_(False)
    expected = theirs(torch.tensor(np.array(mel.input_features)), decoder_input_ids=torch.tensor(tokens)).logits
    return ours(ours.log_mel(sound.unsqueeze(0)), tt.tensor(tokens)).numpy(), expected.numpy()


def outputs(source):
    """Ours and theirs, in float32."""
    import torch
    import transformers

    ours = models.from_pretrained(source, dtype=tt.float32)
    if isinstance(ours, models.Whisper):
        return heard(ours, source)
    inputs = [photograph(ours.config)] if hasattr(ours.config, "image_mean") else texts(source)
    found = ours(*map(tt.tensor, inputs)).numpy()
    name = transformers.AutoConfig.from_pretrained(source).architectures[0].replace("ForMaskedLM", "Model")
    del ours
    theirs = getattr(transformers, name).from_pretrained(source, dtype=torch.float32).requires_grad_(False)
    first, *mask = map(torch.tensor, inputs)
    expected = theirs(first, **({"attention_mask": mask[0]} if mask else {}))[0].numpy()
    if mask and expected.ndim == 3:  # what a model gives at padding is of no use
        return found[inputs[1]], expected[inputs[1]]
    return found, expected


if __name__ == "__main__":
    print("| Model | Largest output | Largest difference |\n| --- | --- | --- |")
    for source in sys.argv[1:]:
        found, expected = outputs(source)
        print(f"| {source} | {np.abs(expected).max():.0f} | {np.abs(found - expected).max():.1e} |", flush=True)
