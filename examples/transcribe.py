"""Transcribe a recording with Whisper. Needs: pip install ".[examples]" in a clone."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

import typedtensor as tt
from typedtensor import models

RATE = 16000  # samples a second, as Whisper hears them


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="a WAV, FLAC, Ogg or MP3 file of any length")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--language", help="a code such as en or fr; by default it is detected")
    parser.add_argument(
        "--task", choices=["transcribe", "translate"], default="transcribe", help="translate gives English"
    )
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    args = parser.parse_args()

    sound = tt.data.read_audio(args.recording, RATE)
    model = models.Whisper.from_pretrained(args.model, device=tt.device(args.device))
    tokenizer = models.load_tokenizer(args.model)
    language = args.language or model.detect_language(sound)

    # `transcribe` takes any length. Here it gets one piece at a time, so that the text comes as it is ready.
    for piece in tqdm(model.split(sound), desc=language, unit="piece"):
        if text := tokenizer.decode(model.transcribe(piece, language, args.task)).strip():
            tqdm.write(text)


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, tt.DeviceError) as error:
        sys.exit(f"error: {error}")
