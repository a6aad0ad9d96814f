"""The bundled stability network. Its attribute names are tensor keys in weights files."""

from torch import Tensor, nn

from ..layers import Transformer, make_downsampling_stage

INPUT_SIZE = 160  # pixels
WIDTH = 160
MAX_JOINT_COUNT = 5  # For a tower of six blocks.
JOINT_FEATURE_COUNT = 7  # The margin; the upper block's shift in x and z; the cosine and sine of both blocks' yaws.


class StabilityNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            make_downsampling_stage(3, 32),
            make_downsampling_stage(32, 48, block_count=1),
            make_downsampling_stage(48, 96, block_count=1),
            make_downsampling_stage(96, WIDTH, block_count=1),
        )
        self.context = Transformer((INPUT_SIZE // 16) ** 2, WIDTH, depth=3)
        self.head = nn.Linear(WIDTH, 1 + MAX_JOINT_COUNT * JOINT_FEATURE_COUNT)

    def extract_features(self, images: Tensor) -> Tensor:
        """Map RGB `images`, (batch, 3, INPUT_SIZE, INPUT_SIZE), from 0 to 1, to features, (batch, WIDTH)."""
        tokens: Tensor = self.context(self.maps(2 * images - 1).flatten(2).transpose(1, 2))
        return tokens.mean(dim=1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logit of a fall, and the joints' features, (batch, MAX_JOINT_COUNT, JOINT_FEATURE_COUNT)."""
        outputs = self.head(self.extract_features(images)).float()
        return outputs[:, 0], outputs[:, 1:].view(-1, MAX_JOINT_COUNT, JOINT_FEATURE_COUNT)
