"""A BiLSTM-CRF that tags words, with a dataset and a collate function."""

import random
from dataclasses import dataclass

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn, optim

PAD = 0
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


@dataclass
class TaggerConfig:
    vocab_size: int
    num_tags: int = len(TAGS)
    embed_dim: int = 12
    hidden_dim: int = 20
    dropout: float = 0.1


class CRF(nn.Module):
    def __init__(self, num_tags: int) -> None:
        super().__init__()
        self.num_tags = num_tags
        self.start = nn.parameter(tt.zeros((num_tags,)))
        self.transitions = nn.parameter(0.1 * tt.randn((num_tags, num_tags)))  # ! (num_tags, num_tags) -> (num_tags + 2, num_tags + 2)

    def partition(self, emissions: Float[Tensor, "batch time num_tags"], mask: Bool[Tensor, "batch time"]) -> Float[Tensor, "batch"]:
        alpha = self.start + emissions[:, 0]  # ! [:, 0] -> [0]
        for t in range(1, emissions.shape[1]):
            scores = alpha.unsqueeze(2) + self.transitions + emissions[:, t].unsqueeze(1)  # ! .unsqueeze(1) ->
            alpha = tt.where(mask[:, t].unsqueeze(1), scores.logsumexp(1), alpha)  # ! .unsqueeze(1) ->
        return alpha.logsumexp(1)

    def score(self, emissions: Float[Tensor, "batch time num_tags"], tags: Int[Tensor, "batch time"], mask: Bool[Tensor, "batch time"]) -> Float[Tensor, "batch"]:
        weights = mask.astype(emissions.dtype)  # ! .astype(emissions.dtype) ->
        emitted = emissions.gather(tags.unsqueeze(-1), 2).squeeze(-1)  # ! .squeeze(-1) ->
        moved = self.transitions[tags[:, :-1], tags[:, 1:]]
        return self.start[tags[:, 0]] + (emitted * weights).sum(1) + (moved * weights[:, 1:]).sum(1)  # ! weights[:, 1:] -> weights


class Tagger(nn.Module):
    def __init__(self, config: TaggerConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.embed_dim, padding_idx=PAD)
        self.lstm = nn.LSTM(config.embed_dim, config.hidden_dim, bidirectional=True)
        self.dropout = nn.Dropout(config.dropout)
        self.to_tags = nn.Linear(2 * config.hidden_dim, config.num_tags)  # ! 2 * config.hidden_dim -> config.hidden_dim
        self.crf = CRF(config.num_tags)

    def __call__(self, words: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time num_tags"]:
        states, _ = self.lstm(self.embedding(words), mask=words != PAD)  # ! words != PAD -> words
        return self.to_tags(self.dropout(states))

    def loss(self, words: Int[Tensor, "batch time"], tags: Int[Tensor, "batch time"]) -> Float[Tensor, ""]:
        emissions, mask = self(words), words != PAD
        return (self.crf.partition(emissions, mask) - self.crf.score(emissions, tags, mask)).mean()  # ! .mean() ->


class Sentences:
    def __init__(self, count: int, vocab_size: int) -> None:
        lengths = [random.randint(7, 11) for _ in range(count)]
        self.words = [[random.randrange(1, vocab_size) for _ in range(n)] for n in lengths]
        self.tags = [[word % len(TAGS) for word in words] for words in self.words]

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: int) -> tuple[list[int], list[int]]:
        return self.words[index], self.tags[index]


def collate(rows: list[tuple[list[int], list[int]]]) -> tuple[Int[Tensor, "batch time"], Int[Tensor, "batch time"]]:
    longest = max(len(words) for words, _ in rows)
    words = tt.tensor([words + [PAD] * (longest - len(words)) for words, _ in rows])
    tags = tt.tensor([tags + [0] * (longest - len(tags)) for _, tags in rows])
    return words, tags


def main() -> None:
    device = tt.cuda_if_available()
    data = Sentences(12, vocab_size=40)
    model = Tagger(TaggerConfig(vocab_size=40)).to(device)
    optimizer = optim.Adam(model.parameters(), lr=1e-2)
    for epoch in range(2):
        for start in range(0, len(data), 4):
            words, tags = collate([data[i] for i in range(start, start + 4)])
            words, tags = words.to(device), tags.to(device)  # ! tags.to(device) -> tags
            loss = model.loss(words.trace(), tags.trace())  # ! tags.trace() -> tags
            optimizer.backward_step(loss)
        print(f"epoch {epoch}: {loss.item():.3f}")


if __name__ == "__main__":
    main()
