"""Whole training steps, and the state that must go on changing."""

import copy
import pickle

import pytest

import typedtensor as tt
from tests.compile.compare import Counted, assert_same, both_ways, labels, normal
from typedtensor import nn, optim


class Trainer:
    def __init__(self, compile, device, *middle, optimizer=optim.Adam, dtype=tt.float32, **options):
        self.model = nn.Sequential(nn.Linear(6, 8), *middle, nn.ReLU(), nn.Linear(8, 3)).astype(dtype).to(device)
        self.optimizer = optimizer(self.model.parameters(), lr=0.05, **options)
        self.device, self.dtype = device, dtype
        self.step = compile(self.update)
        self.losses = []

    def update(self, x, y):
        loss = nn.cross_entropy(self.model(x.trace()), y)
        self.optimizer.backward_step(loss)
        return loss

    def batch(self, size=5):
        return normal(size, 6, device=self.device, dtype=self.dtype), labels(size, 3, self.device)

    def train(self, steps=2, size=5):
        self.losses += [self.step(*self.batch(size)) for _ in range(steps)]
        return self

    def state(self):
        return self.losses, self.model.state_dict(), self.optimizer.state_dict(), tt.rand((2,))


def test_dropout_draws_the_masks_of_eager_mode(device):
    def scenario(compile):
        drop = compile(lambda x: (x.dropout(0.5), x.dropout(0.5), tt.rand_like(x)))
        return [drop(tt.ones((64,), device=device)) for _ in range(3)]

    draws = [tuple(x.tolist()) for call in both_ways(scenario) for x in call]
    assert len(set(draws)) == 9


def test_a_seed_that_is_set_inside_is_set_on_every_call():
    def draw():
        tt.manual_seed(5)
        return tt.rand((4,))

    both_ways(lambda compile: [(f(), tt.rand((2,))) for f in [compile(draw)] * 3])


@pytest.mark.parametrize("steps", [1, 3])
def test_steps_have_the_effects_of_eager_ones(device, steps):
    both_ways(lambda compile: Trainer(compile, device, nn.Dropout(0.3)).train(steps).state())


def test_running_statistics_go_on_changing(device):
    def scenario(compile):
        return Trainer(compile, device, nn.BatchNorm1d(8), optimizer=optim.SGD).train(3).state()

    both_ways(scenario)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": optim.SGD, "momentum": 0.9, "weight_decay": 0.1},
        {"optimizer": optim.AdamW, "weight_limit": 0.2},
        {"optimizer": optim.RMSprop, "repair_gradients": True, "repair_weights": True},
        {"dtype": tt.bfloat16},
        {"dtype": tt.float64},
    ],
    ids=str,
)
def test_each_optimizer(options):
    both_ways(lambda compile: Trainer(compile, tt.Cpu(), **options).train(3).state())


def test_the_schedule_and_the_learning_rate_go_on_changing(device):
    def scenario(compile):
        trainer = Trainer(compile, device, schedule=lambda step: 1 / (1 + step)).train()
        trainer.optimizer.lr = 0.5
        return trainer.train().state()

    both_ways(scenario)


def test_a_learning_rate_that_is_set_inside_is_set_on_every_call():
    def scenario(compile):
        trainer = Trainer(lambda f: f, tt.Cpu())

        @compile
        def step(lr, x, y):
            trainer.optimizer.lr = lr
            trainer.update(x, y)
            trainer.optimizer.lr = 0.75

        for lr in (0.1, 0.2, 0.1, 0.2):
            step(lr, *trainer.batch())
        return trainer.state()

    both_ways(scenario, captures=2)


def test_what_a_replay_would_freeze_of_an_optimizer_is_refused():
    parameters = nn.Linear(2, 2).parameters()
    optimizer = optim.Adam(parameters)
    for name in ("lr", "scheduled_lr", "steps", "loss_scale"):
        with pytest.raises(tt.CompileError, match="cannot be read"):
            tt.compile(getattr)(optim.Adam(parameters, loss_scale=2) if name == "loss_scale" else optimizer, name)
    with pytest.raises(tt.CompileError, match="optimizer cannot be made"):
        tt.compile(lambda: optim.Adam(parameters))()


class Tempered(nn.Module):
    temperature = 1.0

    def __init__(self):
        self.head, self.drop, self.calls = nn.Linear(4, 4), nn.Dropout(0.5), 0

    def __call__(self, x):
        self.calls += 1
        return self.drop(nn.Sequential(nn.Linear(4, 4), self.head)(x)) / self.temperature


def test_setting_an_attribute_of_a_module_takes_effect():
    def scenario(compile):
        model, x = Tempered(), normal(4).trace()
        f = compile(lambda x: model(x))
        results = [f(x), f(x)]
        changes = [(model, "head", nn.Linear(4, 4)), (model.drop, "p", 0.25), (model, "temperature", 2.0)]
        for owner, name, value in [*changes, (model.drop, "p", float("0.25")), (model, "unread", 1)]:
            setattr(owner, name, value)
            results += [f(x), f(x)]
        return results

    both_ways(scenario, captures=4)


def test_the_loss_scale_adapts_and_skips(device):
    def scenario(compile):
        trainer = Trainer(compile, device, dtype=tt.float16, loss_scale=optim.DynamicScale(2.0**10, 2))
        scales = []
        for size in (1, 1, 1, 5000, 1, 1, 5000, 1):
            x, y = trainer.batch()
            trainer.step(x * size, y)
            scales.append(trainer.optimizer.loss_scale)
        return scales, trainer.optimizer.skipped_steps, trainer.state()

    scales, skipped, _ = both_ways(scenario)
    assert 0 < skipped < 8
    assert len(set(scales)) > 1


def test_a_short_last_batch_captures_once_more(device):
    both_ways(lambda compile: Trainer(compile, device).train().train(1, size=3).train().train(1, size=3).state(), 2)


def test_loading_and_assigning_take_effect(device, tmp_path):
    def scenario(compile):
        trainer = Trainer(compile, device).train()
        tt.save(tmp_path / "saved.safetensors", trainer.model, trainer.optimizer)
        trainer.train()
        tt.load(tmp_path / "saved.safetensors", trainer.model, trainer.optimizer)
        trainer.train()
        trainer.model.parameters()[0].assign(normal(8, 6, device=device))
        return trainer.train().state()

    both_ways(scenario)


def test_pinning_the_mode_takes_effect_and_each_mode_is_captured_once(device):
    def scenario(compile):
        trainer = Trainer(compile, device, nn.Dropout(0.3))
        for _ in range(2):
            with trainer.train().model.eval():
                trainer.train()
        nn.Dropout().eval()  # no part of the step
        return trainer.train().state()

    both_ways(scenario, captures=2)


def test_freezing_takes_effect(device):
    def scenario(compile):
        trainer = Trainer(compile, device).train()
        trainer.model[0].freeze()
        frozen = trainer.train().model.state_dict()
        trainer.model[0].unfreeze()
        return frozen, trainer.train().state()

    both_ways(scenario, captures=2)


def test_modes_that_are_set_inside_are_set_on_every_call():
    def scenario(compile):
        layer, x = nn.Dropout(0.5), tt.ones((32,))
        train = compile(lambda x: (layer.train(), layer(x))[1])
        evaluate = compile(lambda x: (layer.eval(), layer(x))[1])
        return [(train(x), layer(x), evaluate(x), layer(x)) for _ in range(4)]

    both_ways(scenario, captures=3)  # `train` starts from two modes


def test_two_optimizers_and_freezing_within_one_step():
    def scenario(compile):
        maker, critic = nn.Linear(3, 4), nn.Linear(4, 1)
        makers, critics = optim.Adam(maker.parameters(), lr=0.1), optim.SGD(critic.parameters(), lr=0.1)

        @compile
        def step(real):
            fake = maker(tt.randn((5, 3)).trace())
            critics.backward_step(critic(fake.detach().trace()).mean() - critic(real.trace()).mean())
            critic.freeze()
            makers.backward_step(-critic(fake).mean())
            critic.unfreeze()
            return fake

        return [step(normal(5, 4)) for _ in range(3)], maker.state_dict(), critic.state_dict()

    both_ways(scenario)


def test_gradients_can_be_returned_added_up_clipped_and_passed_back():
    def scenario(compile):
        trainer = Trainer(lambda f: f, tt.Cpu())
        model, optimizer = trainer.model, trainer.optimizer
        gradients = compile(lambda x, y: nn.cross_entropy(model(x.trace()), y).backward())
        apply = compile(lambda grads: optimizer.step(grads.clip_norm(0.1, model.parameters())))
        for _ in range(3):
            apply(gradients(*trainer.batch()) + gradients(*trainer.batch()))
        return trainer.state()

    both_ways(scenario, captures=2)


def test_views_and_snapshots_of_a_parameter_keep_their_values(device):
    def scenario(compile):
        w = nn.parameter(normal(3, 3, device=device))

        @compile
        def step():
            before = w.T
            w.assign(w @ before)
            w.assign(w.T * 0.5)
            return before.detach(), w.detach(), w[0], w.T + before

        return [(w.T, step()) for _ in range(3)]

    both_ways(scenario)


def test_a_step_makes_an_earlier_tape_stale():
    trainer = Trainer(tt.compile, tt.Cpu()).train()
    loss = trainer.model(normal(2, 6).trace()).sum()
    trainer.train(1)
    with pytest.raises(tt.TapeError, match="changed"):
        loss.backward()


def test_reading_a_value_after_the_update_leaves_everything_as_it_was(device):
    def scenario(compile):
        trainer = Trainer(compile, device, nn.Dropout(0.3)).train()
        batch, view = trainer.batch(), trainer.model.parameters()[0].T
        pending = trainer.model(batch[0].trace()).sum()

        def bad(x, y):
            loss = trainer.update(x, y)
            trainer.model.eval()
            return loss.item()

        if isinstance(compile, Counted):
            with pytest.raises(tt.CompileError, match="cannot be read"):
                tt.compile(bad)(*batch)
        return pending.backward()[trainer.model.parameters()[0]], view, trainer.train().state()

    both_ways(scenario)


@pytest.mark.parametrize("bad_call", [0, 2])
def test_a_bad_label_is_an_index_error_that_leaves_what_eager_mode_leaves(device, bad_call):
    def scenario(compile):
        trainer = Trainer(compile, device, nn.Dropout(0.3)).train(bad_call)
        x, y = trainer.batch()
        with pytest.raises(IndexError, match="out of range"):
            trainer.step(x, y + 3).item()
        return trainer.train().state()

    both_ways(scenario, captures=1 if bad_call else 2)


def test_optimizer_state_can_leave_and_come_back(device):
    def scenario(compile):
        trainer = Trainer(compile, device).train()
        trainer.optimizer.move_state(tt.Cpu())
        if device is not tt.Cpu():
            with pytest.raises(tt.DeviceError, match="move_state"):
                trainer.train()
        trainer.optimizer.move_state(device)
        return trainer.train().state()

    both_ways(scenario, captures=1 if device is tt.Cpu() else 3)


def test_one_step_may_span_two_devices(device):
    def scenario(compile):
        near, far = nn.Linear(6, 8), nn.Linear(8, 3).to(device)
        optimizer = optim.Adam(near.parameters() + far.parameters(), lr=0.05)

        @compile
        def step(x, y):
            loss = nn.cross_entropy(far(near(x.trace()).relu().to(device)), y.to(device))
            optimizer.backward_step(loss)
            return loss, loss.to(tt.Cpu())

        return [step(normal(5, 6), labels(5, 3)) for _ in range(3)], near.state_dict(), far.state_dict()

    both_ways(scenario)


def train_on(model, batches, compile):
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @compile
    def step(x, y):
        loss = nn.cross_entropy(model(x.trace()), y)
        optimizer.backward_step(loss)
        return loss

    return [step(*batch) for batch in batches], model.state_dict()


def test_a_convolutional_network(device):
    def scenario(compile):
        layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3)).to(device)
        return train_on(model, [(normal(2, 1, 8, 8, device=device), labels(2, 3, device)) for _ in range(3)], compile)

    both_ways(scenario)


class Transformer(nn.Module):
    def __init__(self):
        self.embed, self.norm = nn.Embedding(7, 8), nn.LayerNorm(8)
        self.qkv, self.up, self.down = nn.Linear(8, 24), nn.Linear(8, 16), nn.Linear(16, 8)

    def __call__(self, tokens):
        h = self.embed(tokens)
        q, k, v = self.qkv(self.norm(h)).reshape(2, 4, 3, 2, 4).permute(2, 0, 3, 1, 4)
        h = h + nn.scaled_dot_product_attention(q, k, v, causal=True).transpose(1, 2).reshape(2, 4, 8)
        h = h + self.down(self.up(h).gelu())
        return (h @ self.embed.weight.T).reshape(8, 7)


def test_a_transformer_with_tied_weights(device):
    def scenario(compile):
        batches = [(labels(8, 7, device).reshape(2, 4), labels(8, 7, device)) for _ in range(3)]
        return train_on(Transformer().to(device), batches, compile)

    both_ways(scenario)


def test_a_compiled_module_is_still_that_module():
    model = nn.Sequential(nn.Linear(6, 8), nn.Dropout(0.5), nn.Linear(8, 3))
    twin, compiled = copy.deepcopy(model), tt.compile(model)
    assert isinstance(compiled, nn.Sequential)
    assert [id(p) for p in nn.Sequential(compiled).parameters()] == [id(p) for p in model.parameters()]
    batches = [(normal(5, 6), labels(5, 3)) for _ in range(3)]
    results = []
    for each in (compiled, twin):
        tt.manual_seed(1)
        results.append(train_on(each, batches, lambda step: step))
    assert_same(*results)

    x = normal(2, 6)
    model.eval()
    assert_same(compiled(x.trace()), model(x.trace()))
    for other in (compiled.astype(tt.float64).astype(tt.float32), pickle.loads(pickle.dumps(compiled))):
        other.parameters()[-1].assign(other.parameters()[-1] + 1)
        assert_same(other(x), compiled(x) + 1)
