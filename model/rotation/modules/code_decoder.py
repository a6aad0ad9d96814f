"""Module II: a transformer that decodes a volume to its symbolic code, one token at a time."""

import torch
from torch import Tensor, nn

from ....stimuli.cubes.shapes import STEPS
from ...layers import Attention, Transformer, make_feed_forward
from .volume import CHANNEL_COUNT, TOKEN_COUNT, WIDTH

LETTERS = "".join(STEPS)
END_TOKEN = len(LETTERS)  # Also the start token and the padding.
VOCABULARY_SIZE = len(LETTERS) + 1
CODE_LENGTH = 11  # Ten steps between eleven cubes, and the end token.
MAX_LAG = 2


def decode_strings(descriptions: Tensor) -> list[str]:
    """Return the most probable code of each of `descriptions`, (batch, CODE_LENGTH, VOCABULARY_SIZE)."""
    symbols = LETTERS + " "
    padded_codes = ("".join(symbols[token] for token in tokens) for tokens in descriptions.argmax(dim=2).tolist())
    return [code.partition(" ")[0] for code in padded_codes]


class PatchEncoder(nn.Module):
    """The encoder of Module II. It maps 64 patches of a volume, or of an image if Module I is ablated, to tokens."""

    def __init__(self, takes_volumes: bool = True) -> None:
        super().__init__()
        self.patch = nn.Linear(CHANNEL_COUNT * 4**3 if takes_volumes else 8**2, WIDTH)
        self.context = Transformer(TOKEN_COUNT, WIDTH, depth=3)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == 5:
            patches = inputs.view(-1, CHANNEL_COUNT, 4, 4, 4, 4, 4, 4).permute(0, 2, 4, 6, 1, 3, 5, 7)
        else:
            patches = inputs.view(-1, 8, 8, 8, 8).transpose(2, 3)
        tokens: Tensor = self.context(self.patch(patches.reshape(len(inputs), TOKEN_COUNT, -1)))
        return tokens


class DecoderLayer(nn.Module):
    """Self-attention (`recall`), cross-attention (`look`) and a feed-forward block (`mixer`)."""

    def __init__(self) -> None:
        super().__init__()
        self.recall_norm = nn.LayerNorm(WIDTH)
        self.recall = Attention(WIDTH)
        self.look_norm = nn.LayerNorm(WIDTH)
        self.look = Attention(WIDTH)
        self.mixer = make_feed_forward(WIDTH, 2 * WIDTH)

    def forward(self, tokens: Tensor, encoder_keys_values: Tensor, cache: list[Tensor]) -> Tensor:
        """Process a complete code, or the one token that follows `cache`. Appends its keys and values to `cache`."""
        normalised = self.recall_norm(tokens)
        cache.append(self.recall.compute_keys_values(normalised))
        tokens = tokens + self.recall(normalised, torch.cat(cache, dim=1), is_causal=tokens.shape[1] > 1)
        tokens = tokens + self.look(self.look_norm(tokens), encoder_keys_values)
        output: Tensor = tokens + self.mixer(tokens)
        return output


# For each layer: the layer, its keys and values of the encoder's output, and its self-attention cache.
type DecoderState = list[tuple[DecoderLayer, Tensor, list[Tensor]]]


class CodeDecoder(nn.Module):
    """Outputs descriptions: token probabilities, (batch, CODE_LENGTH, VOCABULARY_SIZE), zero after the end token."""

    COMPARISON_SIZE = 2 * CODE_LENGTH * VOCABULARY_SIZE + 2 * (2 * MAX_LAG + 1) * 9
    directions: Tensor

    def __init__(self, takes_volumes: bool = True) -> None:
        super().__init__()
        self.survey = PatchEncoder(takes_volumes)
        self.letters = nn.Embedding(VOCABULARY_SIZE, WIDTH)
        self.positions = nn.Parameter(torch.randn(1, CODE_LENGTH, WIDTH))
        self.first = DecoderLayer()
        self.second = DecoderLayer()
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY_SIZE))
        self.register_buffer("directions", torch.tensor([*STEPS.values(), (0, 0, 0)]).float(), persistent=False)

    def _create_state(self, encoded: Tensor) -> DecoderState:
        return [(layer, layer.look.compute_keys_values(encoded), []) for layer in (self.first, self.second)]

    def _predict_next(self, token_ids: Tensor, start: int, state: DecoderState) -> Tensor:
        """Return the logits of the successor of each of `token_ids`, the first of which is at position `start`."""
        tokens = self.letters(token_ids) + self.positions[:, start : start + token_ids.shape[1]]
        for layer, encoder_keys_values, cache in state:
            tokens = layer(tokens, encoder_keys_values, cache)
        logits: Tensor = self.head(tokens).float()
        return logits

    def forward(self, inputs: Tensor, pooled_features: list[Tensor] | None = None) -> Tensor:
        """Decode `inputs` greedily, and append the mean encoder token to `pooled_features`."""
        encoded = self.survey(inputs)
        if pooled_features is not None:
            pooled_features.append(encoded.mean(dim=1))
        state = self._create_state(encoded)
        token_ids = torch.full((len(inputs), 1), END_TOKEN, device=inputs.device)
        logits = []
        for position in range(CODE_LENGTH):
            logits.append(self._predict_next(token_ids, position, state))
            token_ids = logits[-1].argmax(dim=2)
        probabilities = torch.cat(logits, dim=1).softmax(dim=2)
        return probabilities * _mask_padding(probabilities.argmax(dim=2))[..., None]

    def decode_with_loss(self, inputs: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the descriptions of `inputs` and the cross-entropy loss, with teacher forcing by the true `codes`."""
        shifted_codes = codes.roll(1, dims=1)  # Every code ends in END_TOKEN, which becomes the start token.
        logits = self._predict_next(shifted_codes, 0, self._create_state(self.survey(inputs)))
        mask = _mask_padding(codes)
        losses = nn.functional.cross_entropy(logits.transpose(1, 2), codes, reduction="none")
        return logits.detach().softmax(dim=2) * mask[..., None], (losses * mask).mean()

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the agent's input: both descriptions, and their directions' cross-correlation in both orders."""
        left_directions = left @ self.directions
        right_directions = right @ self.directions
        last_index = right.sum(dim=(1, 2)).round().long() - 2
        reverse_order = (last_index[:, None] - torch.arange(CODE_LENGTH, device=right.device)) % CODE_LENGTH
        reversed_directions = -right_directions.take_along_dim(reverse_order[..., None], dim=1)
        both_orders = torch.cat((right_directions, reversed_directions), dim=2)
        lagged = nn.functional.pad(both_orders, (0, 0, MAX_LAG, MAX_LAG)).unfold(1, CODE_LENGTH, 1)
        products = torch.einsum("bti,bljt->blij", left_directions, lagged)
        return torch.cat((left.flatten(1), right.flatten(1), products.flatten(1)), dim=1)


def _mask_padding(codes: Tensor) -> Tensor:
    """Return a mask of `codes` that is True up to and including the first end token."""
    is_end = (codes == END_TOKEN).long()
    return is_end.cumsum(dim=1) - is_end == 0
