import json
import re
from itertools import islice

import numpy as np
import pytest

import typedtensor as tt
from tests.models import tiny

VERSE = "Sphinx of black quartz, judge my vow.\n"


@pytest.fixture
def model(examples):
    from gpt import Gpt

    model = Gpt(11, width=8, heads=2, layers=2, context=6)
    for parameter in model.parameters():
        tt.nn.init.normal_(parameter)
    return model


def test_reading_through_the_cache_is_reading_at_once(model):
    tokens = tt.randint(0, 11, (3, 6))
    whole, _ = model.read(tokens, model.empty_cache(3))
    cache, parts = model.empty_cache(3), []
    for piece in tokens.split((3, 1, 2), 1):
        features, cache = model.read(piece, cache)
        parts.append(features)
    np.testing.assert_allclose(tt.concat(parts, 1).numpy(), whole.numpy(), atol=1e-4)


def test_generation_follows_the_logits_and_outlives_the_context(model):
    text = [1, 2, *islice(model.generate([1, 2], temperature=0, top_k=1), 20)]
    assert model(tt.tensor([text[:6]])).argmax(2).tolist()[0][1:] == text[2:7]
    assert model(tt.tensor([text[4:10]])).argmax(2).tolist()[0][2:] == text[7:11]
    assert list(islice(model.generate([1, 2], temperature=5, top_k=1), 20)) == text[2:]
    assert len(set(islice(model.generate(text, temperature=50, top_k=99), 100))) > 8


def test_the_character_model_learns_a_text_and_recites_it(run, tmp_path):
    (tmp_path / "verse.txt").write_text(VERSE * 30)
    output = run("char_gpt.py", tmp_path / "verse.txt", "--steps", 50, "--length", 40)
    losses = [float(loss) for loss in re.findall(r"held-out loss (\S+)", output)]
    assert losses[0] > 3
    assert losses[-1] < 0.2
    assert output.endswith((VERSE * 2)[:60] + "\n")


@pytest.mark.parametrize(
    ("options", "message"), [(["nowhere.txt"], "cannot read"), (["--prompt", "\N{SNAIL}"], "the text lacks")]
)
def test_the_character_model_refuses_bad_input(run, capsys, options, message):
    with pytest.raises(SystemExit):
        run("char_gpt.py", *options)
    assert message in capsys.readouterr().err


def test_gpt2_refuses_a_folder_that_it_would_get_wrong(run, tmp_path):
    with pytest.raises(SystemExit, match=r"has no config\.json"):
        run("gpt2.py", "--model", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"scale_attn_weights": False}))
    with pytest.raises(SystemExit, match="scale_attn_weights is False"):
        run("gpt2.py", "--model", tmp_path)


def test_gpt2_writes_on_past_the_context(examples):
    from gpt2 import write

    model = tiny.gpt2(n_positions=6)
    text = [1, 2, *write(model, [1, 2], 12, temperature=0, top_k=1)]
    assert len(text) == 14
    assert model(tt.tensor([text[:6]])).argmax(2).tolist()[0][1:] == text[2:7]
    assert model(tt.tensor([text[4:10]])).argmax(2).tolist()[0][2:] == text[7:11]
    model.stop_tokens = text[2]
    assert list(write(model, [1, 2], 12, temperature=0, top_k=1)) == []
