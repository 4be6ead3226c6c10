"""PPO's update, for a Gaussian policy with a value head."""

import math
from dataclasses import dataclass

import typedtensor as tt
from typedtensor import Bool, Float, Tensor, nn, optim


@dataclass(frozen=True)
class Settings:
    observations: int
    actions: int
    hidden: int = 32
    steps: int = 12
    envs: int = 5
    gamma: float = 0.99


class Agent(nn.Module):
    def __init__(self, settings: Settings) -> None:
        width = settings.hidden
        self.body = [nn.Linear(settings.observations, width), nn.Linear(width, width // 2)]  # ! Linear(width, width // 2) -> Linear(width // 2, width)
        self.mean = nn.Linear(width // 2, settings.actions)
        self.value = nn.Linear(width // 2, 1)  # ! width // 2 -> width
        self.log_std = nn.parameter(tt.zeros((settings.actions,)))  # ! settings.actions -> settings.observations

    def __call__(self, x: Float[Tensor, "*batch observations"]) -> tuple[Float[Tensor, "*batch actions"], Float[Tensor, "*batch"]]:
        for layer in self.body:
            x = layer(x)
            x = x.softplus()
        return self.mean(x), self.value(x).squeeze(-1)  # ! .squeeze(-1) ->

    def log_prob(self, mean: Float[Tensor, "*batch actions"], action: Float[Tensor, "*batch actions"]) -> Float[Tensor, "*batch"]:
        z = (action - mean) / self.log_std.exp()
        return (-0.5 * z**2 - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)  # ! .sum(-1) ->


def discounted(rewards: Float[Tensor, "steps envs"], done: Bool[Tensor, "steps envs"], gamma: float) -> Float[Tensor, "steps envs"]:
    running = tt.zeros((rewards.shape[1],))  # ! shape[1] -> shape[0]
    returns = []
    for t in reversed(range(len(rewards))):
        running = rewards[t] + gamma * running * (~done[t]).astype(tt.float32)  # ! (~done[t]).astype(tt.float32) -> (1 - done[t])
        returns.append(running)
    return tt.stack(returns[::-1])  # ! [::-1]) -> [::-1], 1)


def train(settings: Settings) -> None:
    agent = Agent(settings)
    optimizer = optim.Adam(agent.parameters(), lr=3e-4)
    states = tt.randn((settings.steps, settings.envs, settings.observations))
    mean, values = agent(states)
    actions = (mean + tt.randn_like(mean)).detach()
    old = agent.log_prob(mean, actions).detach()  # ! .detach() ->
    returns = discounted(tt.rand(old.shape), tt.rand(old.shape) < 0.1, settings.gamma)
    advantages = (returns - values).detach().flatten()  # ! .flatten() ->
    for _ in range(2):
        mean, values = agent(states.flatten(0, 1).trace())
        ratio = (agent.log_prob(mean, actions.flatten(0, 1)) - old.flatten()).exp()
        policy = -tt.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()
        critic = ((values - returns.reshape(-1)) ** 2).mean()  # ! reshape(-1) -> reshape(-1, 1)
        optimizer.backward_step(policy + 0.5 * critic)


if __name__ == "__main__":
    train(Settings(observations=7, actions=3))
