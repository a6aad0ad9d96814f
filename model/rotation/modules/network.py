"""The three modules combined, the paper's ablations, and the inference loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from .agent import ACTION_SPACES, MAX_ACTION_COUNT, RESPONSES, Agent
from .code_decoder import CodeDecoder, PatchEncoder
from .human_constraints import HumanConstraints
from .volume import CHANNEL_COUNT, TOKEN_COUNT, VOLUME_SIZE, WIDTH, ViewDecoder, VolumeEncoder


class Summary(nn.Module):
    """Replaces Module II in the ablations. Its description is a feature vector instead of a symbolic code."""

    FEATURE_COUNT = 256
    COMPARISON_SIZE = 3 * FEATURE_COUNT

    def __init__(self, has_encoder: bool) -> None:
        super().__init__()
        input_size = TOKEN_COUNT * WIDTH if has_encoder else CHANNEL_COUNT * VOLUME_SIZE**3
        self.features = nn.Sequential(
            PatchEncoder() if has_encoder else nn.Identity(),
            nn.Flatten(),
            nn.Linear(input_size, self.FEATURE_COUNT),
            nn.LayerNorm(self.FEATURE_COUNT),
        )

    def forward(self, inputs: Tensor, pooled_features: object = None) -> Tensor:
        features: Tensor = self.features(inputs).float()
        return features

    def decode_with_loss(self, inputs: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the description of `inputs`, and a loss of 0, because this module does not predict `codes`."""
        return self(inputs), inputs.new_zeros(())

    def compare(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.cat((left, right, left * right), dim=1)


@dataclass(frozen=True)
class Variant:
    """The modules that a network has. Only a volume that was trained by view synthesis can be rotated."""

    has_volume_encoder: bool = True
    has_view_decoder: bool = True
    description: Literal["code", "tokens", "voxels"] = "code"  # "tokens" uses only the encoder of Module II.
    agent_names: tuple[str, ...] = ("full",)


VARIANTS = {
    "complete": Variant(agent_names=("full", "paper", "still")),
    "siamese": Variant(has_view_decoder=False, description="voxels", agent_names=("still",)),
    "no-volume": Variant(has_volume_encoder=False, has_view_decoder=False, agent_names=("still",)),
    "no-code": Variant(description="tokens"),
    "no-reader": Variant(description="voxels"),
}


@dataclass(frozen=True)
class InferenceStep:
    """One iteration of the inference loop, for the trials that were still undecided."""

    trial_indices: Tensor  # Within the batch.
    rotations: Tensor  # The cumulative rotation of each right volume, (trials, 3, 3).
    left_descriptions: Tensor
    right_descriptions: Tensor
    history: Tensor  # The classes chosen in earlier steps, latest first.
    logits: Tensor


class RotationNetwork(nn.Module):
    """Module I is `lift`, with `imagine` for view synthesis. Module II is `reader`, and Module III is `agent`."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.lift = VolumeEncoder() if variant.has_volume_encoder else None
        self.imagine = ViewDecoder() if variant.has_view_decoder else None
        self.reader = (
            CodeDecoder(takes_volumes=variant.has_volume_encoder)
            if variant.description == "code"
            else Summary(has_encoder=variant.description == "tokens")
        )
        self.agents = {name: Agent(self.reader.COMPARISON_SIZE, ACTION_SPACES[name]) for name in variant.agent_names}
        self.agent = nn.ModuleDict(self.agents)  # Registers the parameters. `agents` keeps the element type.

    def encode(self, images: Tensor, pooled_features: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Return the left and the right volumes of preprocessed `images`, (trials, 2, 64, 64)."""
        inputs = images.transpose(0, 1).flatten(0, 1)
        volumes = inputs if self.lift is None else self.lift(inputs, pooled_features)
        left, right = volumes.chunk(2)
        return left, right

    def rotate(self, volumes: Tensor, rotations: Tensor) -> Tensor:
        """Apply `rotations` to `volumes`. A variant without view synthesis returns them unchanged."""
        return volumes if self.lift is None or self.imagine is None else self.lift.rotate(volumes, rotations)

    @torch.no_grad()
    def solve(
        self,
        images: Tensor,
        agent_names: tuple[str, ...],
        pooled_features: list[Tensor] | None = None,
        constraints: HumanConstraints | None = None,
    ) -> dict[str, list[InferenceStep]]:
        """Run each of `agent_names` on `images` until it responds or has used `MAX_ACTION_COUNT` actions.

        Modules I and II each append a tensor to `pooled_features`, with the left images' rows before the right ones'.
        """
        volumes = self.encode(images, pooled_features)
        descriptions = self.reader(torch.cat(volumes), pooled_features).chunk(2)
        return {name: self._run_agent(self.agents[name], volumes, descriptions, constraints) for name in agent_names}

    def _run_agent(
        self,
        agent: Agent,
        volumes: Sequence[Tensor],
        descriptions: Sequence[Tensor],
        constraints: HumanConstraints | None,
    ) -> list[InferenceStep]:
        left_volumes, right_volumes = volumes
        left, right = descriptions
        trial_indices = torch.arange(len(right_volumes), device=right_volumes.device)
        history = trial_indices.new_zeros(len(trial_indices), MAX_ACTION_COUNT)
        matrices = constraints.matrices if constraints else agent.matrices
        rotations = matrices[history[:, 0]]
        if constraints:
            right = self.reader(constraints.add_noise(right_volumes.float(), trial_indices, history))
        steps: list[InferenceStep] = []
        while True:
            logits = agent(self.reader.compare(left[trial_indices], right), history)
            if constraints and not steps:
                logits = constraints.replace_immediate_responses(logits, left_volumes, right_volumes, self.rotate)
            steps.append(InferenceStep(trial_indices, rotations, left[trial_indices], right, history, logits))
            choices = logits.argmax(dim=1)
            is_action = choices >= len(RESPONSES)
            if len(steps) > MAX_ACTION_COUNT or not is_action.any():
                return steps
            trial_indices = trial_indices[is_action]
            history = torch.cat((choices[:, None], history[:, :-1]), dim=1)[is_action]
            with torch.autocast(right_volumes.device.type, enabled=False):
                rotations = matrices[history[:, 0]] @ rotations[is_action]
            # Rotate the original volume, so that interpolation blur does not accumulate.
            rotated = self.rotate(right_volumes[trial_indices], rotations)
            if constraints:
                rotated = constraints.add_noise(rotated, trial_indices, history)
            right = self.reader(rotated)
