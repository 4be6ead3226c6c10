"""A convolutional LSTM that predicts a video's next frame."""

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim


class Cell(nn.Module):
    def __init__(self, inputs: int, hidden: int, kernel: int = 3):
        self.hidden = hidden
        self.gates = nn.Conv2d(inputs + hidden, 4 * hidden, kernel, padding=kernel // 2)  # ! inputs + hidden -> inputs

    def start(self, batch, height, width):
        shape = (batch, self.hidden, height, width)  # ! height, width -> width, height
        return tt.zeros(shape), tt.zeros(shape)

    def __call__(self, x: Float[Tensor, "batch inputs h w"], state):
        h, c = state
        i, f, o, g = self.gates(tt.concat([x, h], 1)).chunk(4, 1)  # ! chunk(4, 1) -> chunk(4, 0)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class Predictor(nn.Module):
    def __init__(self, channels: int, hidden: list[int]):
        self.cells = [Cell(a, b) for a, b in zip([channels, *hidden[:-1]], hidden)]  # ! hidden[:-1] -> hidden[1:]
        self.out = nn.Conv2d(hidden[-1], channels, 1)  # ! channels, 1 -> channels, 3

    def __call__(self, video: Float[Tensor, "batch time channels h w"]) -> Float[Tensor, "batch time channels h w"]:
        batch, steps, _, height, width = video.shape
        states = [cell.start(batch, height, width) for cell in self.cells]
        frames = []
        for t in range(steps):
            x = video[:, t]  # ! :, t -> t
            for layer, cell in enumerate(self.cells):
                states[layer] = cell(x, states[layer])
                x = states[layer][0]
            frames.append(self.out(x))
        return tt.stack(frames, 1)  # ! frames, 1 -> frames, 0


def main():
    model = Predictor(2, [5, 7])
    optimizer = optim.Adam(model.parameters())
    video = tt.rand((3, 5, 2, 8, 10))
    loss = nn.mse_loss(model(video[:, :-1].trace()), video[:, 1:])  # ! video[:, 1:] -> video
    optimizer.backward_step(loss)


if __name__ == "__main__":
    main()
