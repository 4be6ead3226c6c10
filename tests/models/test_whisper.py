import pytest

import typedtensor as tt
from tests.models import tiny
from typedtensor import nn


def by_hand(model, sound, prompt, banned=(), banned_at_first=()):
    text, mel = [], model.log_mel(sound.unsqueeze(0))
    while len(prompt + text) < 12:
        logits = model(mel, tt.tensor([prompt + text]))[0, -1].tolist()
        allowed = set(range(30)) - {*banned, *(() if text else banned_at_first)}
        if (token := max(allowed, key=logits.__getitem__)) == 0:
            break
        text.append(token)
    return text


def test_a_transcript_follows_the_logits_of_its_prompt(device):
    model, sound = tiny.whisper(), tt.randn((7000,))
    expected = by_hand(model, sound, [20, 22, 24, 25])
    assert expected
    assert model.to(device).transcribe(sound, "fr", "translate") == expected


def test_suppressed_tokens_are_never_written():
    model, sound = tiny.whisper(lang_to_id={}, task_to_id={}), tt.randn((7000,))
    banned = by_hand(model, sound, [20, 25])[:1]
    at_first = by_hand(model, sound, [20, 25], banned)[:1]
    strict = tiny.whisper(lang_to_id={}, task_to_id={}, suppress_tokens=banned, begin_suppress_tokens=at_first)
    strict.load_state_dict(model.state_dict())
    assert strict.transcribe(sound) == by_hand(model, sound, [20, 25], banned, at_first)


def test_a_long_sound_is_cut_at_its_pauses_and_none_is_lost():
    model = tiny.whisper()
    sound = tt.randn((20_000,)).at[8500:8600].set(0).at[17_000:17_100].set(0)
    pieces = model.split(sound)
    assert tt.concat(pieces).tolist() == sound.tolist()
    assert [piece[-1].item() for piece in pieces[:-1]] == [0, 0]
    language = model.detect_language(sound)
    assert model.transcribe(sound) == [token for piece in pieces for token in model.transcribe(piece, language)]
    assert model.transcribe(tt.zeros((20_000,))) == model.transcribe(tt.zeros((0,))) == []


def test_tracing_one_input_trains_both_halves():
    model, tokens = tiny.whisper(), tt.tensor([[20, 4, 5]])
    grads = nn.cross_entropy(model(model.log_mel(tt.randn((1, 900))), tokens.trace()), tokens).backward()
    assert [name for name, parameter in model.named_parameters() if parameter not in grads] == []


def test_bad_sound_and_options_are_refused():
    model, sound = tiny.whisper(), tt.randn((900,))
    with pytest.raises(ValueError, match="'french' is not one of this model's en, fr"):
        model.transcribe(sound, "french")
    with pytest.raises(ValueError, match="'translate' is not one of"):
        tiny.whisper(lang_to_id={}, task_to_id={}).transcribe(sound, task="translate")
    with pytest.raises(tt.ShapeError, match="one channel"):
        model.transcribe(tt.randn((900, 2)))
    with pytest.raises(tt.DTypeError, match="floats from -1 to 1"):
        model.transcribe(tt.randint(-999, 999, (900,)))
    with pytest.raises(tt.ShapeError, match="at most 9600 samples"):
        model.log_mel(tt.randn((1, 9601)))
    with pytest.raises(tt.ShapeError, match="reads 60 frames"):
        model(tt.randn((1, 10, 2)), tt.tensor([[20]]))
