"""The rotation network as an observer: maps image pairs to responses and the actions that led to them."""

import json
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..device import select_device, use_mixed_precision
from ..ood_detection import OodDetector
from ..protocol import Images
from ..scoring.abstention import mark_declined
from ..weights_file import load_weights, read_training_config
from .modules.agent import RESPONSES, Action
from .modules.code_decoder import CodeDecoder, decode_strings
from .modules.human_constraints import HumanConstraints, clamp_action
from .modules.network import VARIANTS, InferenceStep, RotationNetwork
from .preprocessing import preprocess_image

OOD_REASON = "not a chain of cubes as the model knows them"
TEMPERATURE = 1.4  # Calibrates `confidence` on the images of another renderer. See benchmarks/calibration.py.


class Solver:
    """Runs `network` with its agent `agent_name`."""

    def __init__(self, network: RotationNetwork, agent_name: str) -> None:
        self.device = select_device()
        self.network = network.to(self.device)
        self.agent_name = agent_name
        self.has_code_decoder = isinstance(network.reader, CodeDecoder)
        self.noise_scale: float | None = None  # If set, `HumanConstraints` apply.
        self.ood_detector: OodDetector | None = None

    @classmethod
    def load(cls, weights: Path, agent_name: str | None = None, detect_ood: bool = True) -> Self:
        """Load `weights`. `agent_name` defaults to the agent with the most actions.

        OOD detection needs the features of Modules I and II, so the ablations ignore `detect_ood` and never decline.
        """
        variant = VARIANTS[read_training_config(weights)["variant"]]
        network = RotationNetwork(variant)
        load_weights(weights, network)
        solver = cls(network, agent_name or variant.agent_names[0])
        if detect_ood and variant.has_volume_encoder and solver.has_code_decoder:
            solver.ood_detector = OodDetector.load_or_fit(weights, solver._sample_features)
        return solver

    def _sample_features(self, image_count: int, rng: np.random.Generator) -> Tensor:
        from .training_data import sample_batch  # Loads the renderer.

        images = sample_batch(image_count // 2, rng)["images"].float().to(self.device)
        pooled_features: list[Tensor] = []
        self.network.solve(images, (), pooled_features)
        return torch.cat(pooled_features, dim=1)

    def preprocess_pairs(self, left: Images, right: Images) -> Tensor:
        """Return the network's input, (trials, 2, 64, 64)."""
        pairs = [[preprocess_image(image) for image in pair] for pair in zip(left, right, strict=True)]
        return torch.from_numpy(np.array(pairs)).to(self.device)

    def run_inference(self, images: Tensor, pooled_features: list[Tensor] | None = None) -> list[InferenceStep]:
        """Return the agent's steps on preprocessed `images`."""
        constraints = None
        if self.noise_scale is not None:
            constraints = HumanConstraints(self.network.agents[self.agent_name], images, self.noise_scale)
        with use_mixed_precision(self.device):
            return self.network.solve(images, (self.agent_name,), pooled_features, constraints)[self.agent_name]

    def compare(self, left: Images, right: Images) -> pd.DataFrame:
        """Return one row for each pair. A pair is declined if either image is out of distribution."""
        pooled_features: list[Tensor] = []
        steps = self.run_inference(self.preprocess_pairs(left, right), pooled_features)
        responses = self.tabulate_steps(steps)
        if not self.ood_detector:
            return responses
        image_scores = self.ood_detector.compute_ood_scores(torch.cat(pooled_features, dim=1))
        pair_scores = image_scores.view(2, -1).amax(dim=0)
        return mark_declined(responses, [OOD_REASON if score > 1 else None for score in pair_scores])

    def list_actions(self, steps: list[InferenceStep]) -> list[list[Action]]:
        """Return the actions that were executed on each trial in `steps`."""
        action_space = self.network.agents[self.agent_name].actions
        if self.noise_scale is not None:
            action_space = tuple(map(clamp_action, action_space))
        trial_actions: list[list[Action]] = [[] for _ in steps[0].trial_indices]
        for step in steps[1:]:
            for index, choice in zip(step.trial_indices.tolist(), step.history[:, 0].tolist(), strict=True):
                trial_actions[index].append(action_space[choice - len(RESPONSES)])
        return trial_actions

    def _list_codes(self, steps: list[InferenceStep]) -> list[list[tuple[str, str]]]:
        """Return the left and the right code of each trial at each step. They are empty without a code decoder."""
        trial_codes: list[list[tuple[str, str]]] = [[] for _ in steps[0].trial_indices]
        if not self.has_code_decoder:
            return trial_codes
        for step in steps:
            pairs = zip(decode_strings(step.left_descriptions), decode_strings(step.right_descriptions), strict=True)
            for index, pair in zip(step.trial_indices.tolist(), pairs, strict=True):
                trial_codes[index].append(pair)
        return trial_codes

    def tabulate_steps(self, steps: list[InferenceStep]) -> pd.DataFrame:
        """Return each trial's response, its probability against the other response, its actions and its codes."""
        final_logits = steps[0].logits.clone()
        for step in steps:
            final_logits[step.trial_indices] = step.logits
        response = pd.Series(final_logits.argmax(dim=1).tolist()).map(dict(enumerate(RESPONSES)))
        probabilities = (final_logits[:, : len(RESPONSES)] / TEMPERATURE).softmax(dim=1)
        confidence = pd.Series(probabilities.amax(dim=1).tolist())
        trial_actions = self.list_actions(steps)
        return pd.DataFrame(
            {
                "response": response,
                "confidence": confidence.where(response.notna()).round(4),
                "actions": [len(actions) for actions in trial_actions],
                "degrees_turned": [sum(abs(action.degrees) for action in actions) for actions in trial_actions],
                "action_angles": [json.dumps([action.degrees for action in actions]) for actions in trial_actions],
                "action_axes": [json.dumps([action.axis for action in actions]) for actions in trial_actions],
                "codes": [json.dumps(codes) for codes in self._list_codes(steps)],
            }
        )
