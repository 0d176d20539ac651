"""The training loop: the learning rate's schedule, and checkpoints."""

import logging
import time
from pathlib import Path

import torch
from tqdm import trange

from face_svm_ros.training.distillation.faces import AlignedFaces
from face_svm_ros.training.distillation.trainer import Trainer

log = logging.getLogger(__name__)

_WARMUP_STEP_COUNT = 200
_CHECKPOINT_INTERVAL_S = 60.0


def run_schedule(
    trainer: Trainer, faces: AlignedFaces, step_count: int, checkpoint: Path, is_pretrained: bool
) -> None:
    """Train until `step_count`, from `checkpoint` if it exists.

    The optimizers' moments are not saved, so the learning rate warms up again after resuming.
    """
    first_step = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, trainer.device, weights_only=True)
        trainer.student.load_state_dict(state["student"])
        first_step = state["step"]
        log.info("network: resuming at step %d of %d", first_step, step_count)
        torch.manual_seed(torch.initial_seed() + first_step)  # Or the batches would repeat.
    trainer.set_faces(faces, is_pretrained or first_step > 0)
    last_saved = time.monotonic()
    for step in trange(first_step, step_count, desc="network", disable=None):
        warmup = (step + 1 - first_step) / _WARMUP_STEP_COUNT
        loss = trainer.run_step(min(warmup, 1 - step / step_count))
        if step + 1 == step_count or time.monotonic() - last_saved > _CHECKPOINT_INTERVAL_S:
            temporary_path = checkpoint.with_suffix(".partial")
            torch.save({"student": trainer.student.state_dict(), "step": step + 1}, temporary_path)
            temporary_path.replace(checkpoint)
            last_saved = time.monotonic()
            log.info("network: step %d of %d, loss %.4f", step + 1, step_count, loss)
