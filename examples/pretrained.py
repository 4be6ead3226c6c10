"""Finds a published model's files, for gpt2.py and resnet.py."""

from pathlib import Path


def model_file(source: str, name: str) -> Path:
    """`source` is a folder, or a model's name on the Hugging Face hub, whose files are fetched once and cached."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} has no {name}")
        return folder / name

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, name))
    except (OSError, ValueError) as error:
        raise FileNotFoundError(f"{source} is no folder, and the hub did not give its {name}: {error}") from error
