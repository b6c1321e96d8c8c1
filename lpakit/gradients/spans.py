"""From a prompt and a target to token ids, and the span of them that is scored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lpakit.errors import InputError
from lpakit.options import Options
from lpakit.pairs import is_empty, require_pairs

Query = tuple[str, str] | tuple[str, str, str]  # prompt, target, and perhaps a foil


@dataclass(frozen=True, order=True)
class Span:
    """A tokenized query. The tokens from `start` on are the target.

    With a `foil`, the target is one token, and the score is its logit less the foil's.
    """

    ids: tuple[int, ...]
    start: int
    foil: int = -1

    @property
    def inputs(self) -> tuple[int, ...]:
        """The last token is only predicted, so the model never needs to read it."""
        return self.ids[:-1]

    @property
    def target(self) -> tuple[int, ...]:
        return self.ids[self.start :]


class Encoder:
    """Tokenizes queries for one model, and names the first that it cannot read. It needs no weights."""

    def __init__(self, tokenizer: Any, config: Any, options: Options) -> None:
        self.tokenizer, self.config = tokenizer, config.get_text_config()
        self.chat = options.prompt_format == "chat"
        if tokenizer is None:
            raise InputError("A loaded model needs its tokenizer: GradientProbe(model, tokenizer).")
        if not getattr(tokenizer, "is_fast", False):
            raise InputError("This tokenizer gives no character offsets. Use one with a tokenizer.json.")
        if self.chat and not tokenizer.chat_template:
            raise InputError("This tokenizer has no chat template. Use prompt_format='plain'.")

    def queries(self, queries: Iterable[Query]) -> list[Span]:
        return [self._span(f"Query {number}", query) for number, query in enumerate(queries)]

    def pairs(self, pairs: pd.DataFrame) -> list[tuple[Span, ...]]:
        require_pairs(pairs)
        spans: list[tuple[Span, ...]] = []
        for label, row in zip(pairs.index, pairs.to_dict("records"), strict=True):
            given = {name: value for name, value in row.items() if not is_empty(value)}
            where = f"Row {label}"
            if "id" in given:  # from load_pairs, whose row numbers are not the file's
                where = f"Row with id {given['id']} ({str(given.get('prompt', '')).strip()[:30]!r})"
            first = row["prompt"], row["target"], given.get("foil")
            second = row["negated_prompt"], given.get("negated_target", row["target"]), given.get("foil")
            spans.append((self._span(where, first), self._span(f"{where}, negated_prompt", second)))
        return spans

    def _span(self, where: str, query: Sequence[Any]) -> Span:
        if isinstance(query, str) or len(query) not in (2, 3):
            raise InputError(f"{where}: {query!r} is not a query. Give (prompt, target).")
        try:
            span = encode(self.tokenizer, self.chat, *query)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        length, context = len(span.inputs), getattr(self.config, "max_position_embeddings", None)
        if context and 0 < context < length:
            raise InputError(
                f"{where}: It has {length} tokens, and the model's context is {context}. Shorten it."
            )
        if max(*span.ids, span.foil) >= self.config.vocab_size:
            raise InputError(f"{where}: It has a token that the model lacks. Use the model's own tokenizer.")
        return span


def encode(tokenizer: Any, chat: bool, prompt: object, target: object, foil: object = None) -> Span:
    """Tokenize prompt and target as one text, since a word's token depends on the space before it."""
    prompt, target = _text("prompt", prompt), _text("target", target)
    if chat:
        message = [{"role": "user", "content": prompt}]
        lead = tokenizer.apply_chat_template(
            message, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        text = lead + ("" if lead[-1].isspace() else " ") + target
    else:
        lead, text = prompt, f"{prompt} {target}"
    has_start = chat or bool(tokenizer.bos_token and text.startswith(tokenizer.bos_token))
    tokens = tokenizer(text, add_special_tokens=not has_start, return_offsets_mapping=True, verbose=False)
    offsets = tokens["offset_mapping"]
    scored = [index for index, (_, end) in enumerate(offsets) if end > len(lead)]
    if not scored:
        raise InputError(f"The target {target!r} gives no tokens. Reword it.")
    begin, end = offsets[scored[0]]
    if begin < len(lead):
        raise InputError(f"The token {text[begin:end]!r} straddles the prompt and the target. Reword either.")
    if scored[0] == 0:
        raise InputError(f"The prompt {prompt!r} gives no tokens. Reword it.")
    span = Span(tuple(tokens["input_ids"][: scored[-1] + 1]), scored[0])
    if foil is None:
        return span
    other = encode(tokenizer, chat, prompt, _text("foil", foil))
    if len(span.target) != 1 or other.inputs != span.inputs:
        raise InputError(f"A target and its foil must be one token each, unlike {target!r} and {foil!r}.")
    return Span(span.ids, span.start, other.ids[-1])


def _text(name: str, value: object) -> str:
    if is_empty(value):
        raise InputError(f"The {name} is empty. Fill it in, or remove the row.")
    if not isinstance(value, str):
        raise InputError(f"The {name} {value!r} is not text. Put it in quotes, or read it with load_pairs.")
    return value.strip()
