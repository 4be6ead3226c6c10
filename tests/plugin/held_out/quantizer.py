"""A VQ-VAE."""

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim


class Quantizer(nn.Module):
    def __init__(self, codes, width):
        self.width = width
        self.codebook = nn.Embedding(codes, width)  # ! codes, width -> width, codes

    def __call__(self, z: Float[Tensor, "batch width h w"]):
        z = z.permute(0, 2, 3, 1)
        flat = z.reshape(-1, self.width)
        table = self.codebook.weight.detach()
        distances = (flat**2).sum(1, keepdims=True) + (table**2).sum(1) - 2 * flat @ table.T  # ! , keepdims=True ->
        chosen = distances.argmin(1)  # ! argmin(1) -> min(1)
        quantized = self.codebook(chosen).reshape(*z.shape)
        loss = nn.mse_loss(quantized, z.detach()) + 0.25 * nn.mse_loss(z, quantized.detach())
        quantized = z + (quantized - z).detach()
        return quantized.permute(0, 3, 1, 2), loss  # ! 0, 3, 1, 2 -> 0, 2, 3, 1


class Autoencoder(nn.Module):
    def __init__(self, widths=(6, 12), codes=17):
        down, up, previous = [], [], 1
        for width in widths:
            down += [nn.Conv2d(previous, width, 4, 2, 1), nn.ReLU()]  # ! 4, 2, 1 -> 4, 2
            up = [nn.ReLU(), nn.ConvTranspose2d(width, previous, 4, 2, 1), *up]  # ! width, previous -> previous, width
            previous = width
        self.encoder, self.decoder = nn.Sequential(*down), nn.Sequential(*up)
        self.quantizer = Quantizer(codes, widths[-1])  # ! widths[-1] -> widths[0]

    def __call__(self, x: Float[Tensor, "batch 1 height width"]):
        z, loss = self.quantizer(self.encoder(x))
        return self.decoder(z), loss


def main():
    model = Autoencoder()
    optimizer = optim.Adam(model.parameters())
    digits = tt.rand((5, 28, 28))
    for _ in range(2):
        x = digits.unsqueeze(1)  # ! unsqueeze(1) -> unsqueeze(0)
        rebuilt, commitment = model(x.trace())
        optimizer.backward_step(nn.mse_loss(rebuilt, x) + commitment)


if __name__ == "__main__":
    main()
