import struct

import numpy as np
import pytest
import soundfile

import typedtensor as tt


def tone(rate, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)


def assert_is_the_tone(path, tolerance=1e-3):
    samples = tt.data.read_audio(path, 16000)
    assert (samples.shape, samples.dtype) == ((8000,), tt.float32)
    np.testing.assert_allclose(samples.numpy()[200:-200], tone(16000)[200:-200], atol=tolerance)


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "tone.wav", tone(16000), 16000)
    return tmp_path / "tone.wav"


@pytest.mark.parametrize(
    ("container", "encoding", "rate", "tolerance"),
    [
        ("WAV", "PCM_16", 44100, 1e-3),
        ("WAV", "PCM_U8", 22050, 2e-2),
        ("WAV", "PCM_32", 16000, 1e-6),
        ("WAV", "FLOAT", 96000, 1e-3),
        ("WAV", "ULAW", 8000, 3e-2),
        ("WAVEX", "PCM_24", 48000, 1e-3),
        ("RF64", "DOUBLE", 48000, 1e-3),
        ("FLAC", "PCM_16", 44100, 1e-3),
        ("AIFF", "PCM_16", 44100, 1e-3),
        ("OGG", "VORBIS", 44100, 5e-2),
        ("MP3", "MPEG_LAYER_III", 44100, 5e-2),
    ],
)
def test_any_encoding_and_rate_reads_alike_whatever_the_name(tmp_path, container, encoding, rate, tolerance):
    path = tmp_path / "enregistré 1.WAV"
    soundfile.write(path, tone(rate)[:, None] * [1.5, 0.5], rate, encoding, format=container)
    assert_is_the_tone(path, tolerance)


def test_what_the_new_rate_cannot_hold_is_filtered_out(tmp_path):
    soundfile.write(tmp_path / "high.wav", tone(48000) + tone(48000, 12000) / 2, 48000)
    assert_is_the_tone(tmp_path / "high.wav")


def test_blocks_join_without_a_seam(tmp_path, monkeypatch):
    monkeypatch.setattr("typedtensor.data._audio._BLOCK", 1000)
    soundfile.write(tmp_path / "long.wav", tone(44100), 44100)
    assert_is_the_tone(tmp_path / "long.wav")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("whole", "sound"), [(0xFFFFFFFF, 0xFFFFFFFF), (0x7FFFF024, 0x7FFFF000), (0, 0), (36, 0)])
def test_a_header_that_was_written_before_the_length_was_known(wav, whole, sound):
    content = wav.read_bytes()
    wav.write_bytes(content[:4] + struct.pack("<I", whole) + content[8:40] + struct.pack("<I", sound) + content[44:])
    assert_is_the_tone(wav)


def test_tags_around_the_sound_are_passed_over(wav):
    content, tag = wav.read_bytes()[8:], b"LIST" + struct.pack("<I", 16) + b"INFOISFT\x03\0\0\0ab\0\0"
    content = content[:28] + b"JUNK\x03\0\0\0abc\0" + tag + content[28:] + tag
    wav.write_bytes(b"RIFF" + struct.pack("<I", len(content)) + content)
    assert_is_the_tone(wav)


def test_a_file_that_is_cut_short_says_so(wav):
    wav.write_bytes(wav.read_bytes()[:4044])
    with pytest.warns(UserWarning, match="4000 of its 16000 bytes"):
        assert tt.data.read_audio(wav, 16000).shape == (2000,)


def test_what_is_not_sound_is_refused_by_name(wav):
    for content in (b"", b"<html></html>" * 9, wav.read_bytes()[:30]):
        wav.write_bytes(content)
        with pytest.raises(tt.FormatError, match=r"tone\.wav: it is not WAV"):
            tt.data.read_audio(wav, 16000)
    for samples, message in [([], "holds no sound"), ([0, np.nan], "NaN or infinite")]:
        soundfile.write(wav, np.array(samples), 16000, "FLOAT")
        with pytest.raises(tt.FormatError, match=message):
            tt.data.read_audio(wav, 16000)
    with pytest.raises(FileNotFoundError):
        tt.data.read_audio(wav.with_name("absent.wav"), 16000)
