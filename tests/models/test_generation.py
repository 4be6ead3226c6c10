import gc
import weakref
from collections import Counter

import numpy as np
import pytest

import typedtensor as tt
from tests.models import tiny
from typedtensor import models, nn

PROMPTS = [[3, 9, 4, 7, 1], [8], [2, 5, 6]]


@pytest.fixture(params=[tiny.gpt2, tiny.llama])
def model(request):
    return request.param()


def without_a_cache(model, prompt, count):
    text = list(prompt)
    for _ in range(count):
        text.append(int(model(tt.tensor([text]))[0, -1].argmax()))
    return text[len(prompt) :]


class Loaded(nn.Module):
    """A die: the same logits after any text."""

    context, stop_tokens = 100, None

    def __init__(self, probabilities):
        self.logits = nn.parameter(tt.tensor(probabilities).log())

    def next_logits(self, tokens, mask, cache):
        return self.logits.broadcast_to((len(tokens), len(self.logits)))


def test_each_row_of_a_batch_gets_the_text_that_it_would_alone(model, device):
    expected = [without_a_cache(model, prompt, 6) for prompt in PROMPTS]
    assert len({token for row in expected for token in row}) > 2
    assert models.generate(model.to(device), PROMPTS, 6) == expected


def test_reading_through_the_cache_is_reading_at_once_with_padding_anywhere(model):
    tokens, cache = tt.randint(0, 30, (2, 7)), models.Cache(9)
    mask = tt.tensor([[0, 0, 1, 1, 1, 1, 1], [1, 1, 0, 1, 1, 0, 1]]) == 1
    parts = [
        model(x, real, cache) for x, real in zip(tokens.split((3, 1, 3), 1), mask.split((3, 1, 3), 1), strict=True)
    ]
    for logits in (tt.concat(parts, 1), model(tokens, mask)):
        np.testing.assert_allclose(logits[mask].numpy(), model(tokens[mask].reshape(2, 5)).flatten(0, 1), atol=1e-4)
    with pytest.raises(IndexError):
        model(tokens[:, :3], cache=cache)
    with pytest.raises(tt.ShapeError, match="the cache has 2 rows"):
        model(tokens[:1, :1], cache=cache)
    with pytest.raises(tt.TapeError, match="no gradient passes through a cache"):
        model(tokens[:, :1].trace(), cache=cache)


def test_every_parameter_gets_a_gradient(model):
    tokens = tt.randint(0, 30, (2, 7))
    grads = nn.cross_entropy(model(tokens.trace()), tokens).backward()
    assert [name for name, parameter in model.named_parameters() if parameter not in grads] == []


def test_one_capture_serves_every_token_prompt_and_temperature(model):
    lengths, next_logits = [], model.next_logits
    model.next_logits = lambda tokens, *rest: lengths.append(tokens.shape[1]) or next_logits(tokens, *rest)
    first = models.generate(model, [[1, 2]], 20)
    models.generate(model, [[4, 5, 6]], 9, temperature=0.7, top_k=5)
    assert models.generate(model, [[1, 2]], 20) == first
    assert lengths == [2, 1, 3, 2]  # Python ran for each prompt, and for one token


def test_a_change_to_the_model_takes_effect():
    model = tiny.gpt2()
    before = models.generate(model, [[1, 2]], 8)
    model.layers[0].mix = tiny.scrambled(nn.Linear(16, 16))
    nn.init.normal_(model.positions.weight)
    assert before != models.generate(model, [[1, 2]], 8) == [without_a_cache(model, [1, 2], 8)]


def test_the_cache_goes_with_its_model():
    model = tiny.gpt2()
    models.generate(model, [[1]], 3)
    gone = weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


def test_two_streams_at_once_do_not_share_a_cache():
    model = tiny.gpt2()
    expected = models.generate(model, PROMPTS[:2], 6)
    models.generate(model, PROMPTS[:1], 6)
    steps = zip(*(models.stream(model, [prompt], 6) for prompt in PROMPTS[:2]), strict=True)
    assert np.array(list(steps))[..., 0].T.tolist() == expected


def test_a_row_ends_before_its_stop_token_and_the_others_go_on():
    model = tiny.gpt2()
    whole = models.generate(model, PROMPTS, 10)
    stop = next(token for token in whole[0][1:] if any(token not in row for row in whole))
    expected = [row[: row.index(stop)] if stop in row else row for row in whole]
    assert models.generate(model, PROMPTS, 10, stop=[stop]) == expected != whole
    model.stop_tokens = stop
    assert (models.generate(model, PROMPTS, 10), models.generate(model, PROMPTS, 10, stop=())) == (expected, whole)
    assert list(models.stream(model, PROMPTS, 10, stop=range(30))) == []


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1, 0, 0]),
        ({"temperature": 1}, [0.15, 0.5, 0.05, 0.3]),
        ({"temperature": 0.5}, [0.15**2, 0.5**2, 0.05**2, 0.3**2]),
        ({"temperature": 1e-60}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 0.5, 0, 0.3]),
        ({"top_k": 99}, [0.15, 0.5, 0.05, 0.3]),
        ({"top_p": 0.85}, [0.15, 0.5, 0, 0.3]),
        ({"top_p": 0}, [0, 1, 0, 0]),
        ({"top_p": 0.6, "top_k": 2}, [0, 1, 0, 0]),
        ({"top_p": 0.85, "temperature": 0.5}, [0, 0.5**2, 0, 0.3**2]),
    ],
)
def test_draws_have_the_stated_distribution(options, weights):
    rows = models.generate(Loaded([0.15, 0.5, 0.05, 0.3]), [[0]] * 500, 8, **options)
    counts = Counter(token for row in rows for token in row)
    assert [counts[token] > 0 for token in range(4)] == [weight > 0 for weight in weights]
    np.testing.assert_allclose(
        [counts[token] / 4000 for token in range(4)], np.divide(weights, sum(weights)), atol=0.03
    )


def test_the_seed_decides_the_draws():
    model, texts = tiny.gpt2(), []
    for seed in (1, 2, 1):
        tt.manual_seed(seed)
        texts.append(models.generate(model, tt.tensor([[1, 2]]), 10, temperature=3))
    assert texts[0] == texts[2] != texts[1]


def test_the_whole_context_can_be_used():
    assert len(models.generate(tiny.gpt2(), [[1] * 38], 3)[0]) == 3
    assert (models.generate(tiny.gpt2(), [[1]], 0), models.generate(tiny.gpt2(), [], 3)) == ([[]], [])


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"prompts": [1, 2]}, TypeError, "each of the prompts must be a list of token ids"),
        ({"prompts": ["text"]}, TypeError, r"tokenizer\.encode"),
        ({"prompts": "text"}, TypeError, "a list of lists"),
        ({"prompts": [[1], []]}, ValueError, "a prompt is empty"),
        ({"prompts": [[1] * 39]}, tt.ShapeError, "39 tokens and 3 new ones do not fit the model's 40"),
        ({"temperature": -1}, ValueError, "temperature"),
        ({"top_k": 0}, ValueError, "top_k"),
        ({"top_p": 90}, ValueError, "top_p"),
        ({"stop": "\n"}, TypeError, "stop must be a list of token ids"),
        ({"model": nn.ReLU()}, TypeError, "no language model"),
    ],
)
def test_bad_arguments_are_refused_before_the_first_step(changes, error, message):
    with pytest.raises(error, match=message):
        models.stream(**{"model": tiny.gpt2(), "prompts": [[1]], "max_new_tokens": 3} | changes)


def test_logits_that_overflowed_give_no_text():
    with pytest.raises(FloatingPointError, match="NaN or infinite"):
        models.generate(Loaded([0.5, -1.0, 0.5]), [[0]], 2)
