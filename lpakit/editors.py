"""ROME, fine-tuning and LoRA. Each takes a probe and a fact, and returns an update. See docs/edits.md."""

from lpakit.editing.editors import finetune, lora, rome

__all__ = ["finetune", "lora", "rome"]
