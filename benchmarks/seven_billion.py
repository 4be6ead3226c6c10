"""Trains a model of Llama 2 7B's size. It is for a dry run: typedtensor check --run benchmarks/seven_billion.py"""

import typedtensor as tt
from typedtensor import nn, optim

WORDS, WIDTH, HIDDEN, HEADS, LAYERS, CONTEXT, BATCH = 32_000, 4096, 11_008, 32, 32, 4096, 4


class Block(nn.Module):
    def __init__(self):
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.q, self.k, self.v, self.mix = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def __call__(self, x):
        batch, time, _ = x.shape
        h = self.attention_norm(x)
        q, k, v = (each(h).reshape(batch, time, HEADS, -1).transpose(1, 2) for each in (self.q, self.k, self.v))
        x = x + self.mix(nn.scaled_dot_product_attention(q, k, v, causal=True).transpose(1, 2).reshape(x.shape))
        h = self.mlp_norm(x)
        return x + self.down(self.gate(h).silu() * self.up(h))


if __name__ == "__main__":
    device = tt.cuda_if_available()
    blocks = [Block() for _ in range(LAYERS)]
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.RMSNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False))
    model = model.astype(tt.bfloat16).to(device)
    optimizer = optim.AdamW(model.parameters(), lr=3e-4)
    print(f"{sum(x.size for x in model.parameters()):,} parameters")
    for step in range(100_000):
        tokens = tt.randint(0, WORDS, (BATCH, CONTEXT + 1), device=device)
        loss = nn.cross_entropy(model(tokens[:, :-1].trace()), tokens[:, 1:])
        optimizer.step(optimizer.backward(loss).clip_norm(1.0, model.parameters()))
        if step % 1000 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    tt.save("model.safetensors", model, optimizer)
