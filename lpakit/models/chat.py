"""A prompt through a chat template, up to where the template writes the text of a reply."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from lpakit.errors import InputError

DATE = datetime(2024, 7, 26)  # the day that Llama 3's templates print when they are given none
# Templates ask strftime_now for the date. No function can be passed in, so a macro hides it.
_CODES = "".join(
    f"|replace('%{code}', '{DATE.strftime('%' + code)}')" for code in "aAbBdeFHIjmMpSTyY"
)
_FIXED_CLOCK = (
    "{%- macro strftime_now(form) -%}{{ form|replace('%-', '%')" + _CODES + " }}{%- endmacro -%}"
)
_QUESTION, _REPLY = "LpakitQuestion", "LpakitReply"
_OPEN_THOUGHT = re.compile(r"([<\[])([\w:]*(?:think|thought|reason)\w*[>\]])(\s*)\Z", re.IGNORECASE)


@dataclass
class Chat:
    """One tokenizer's template. What a user should know about its output is added to `doubts`."""

    tokenizer: Any
    system_prompt: str | None
    doubts: list[str]

    def wrap(self, message: str) -> str:
        """The conversation up to the first character of the answer, with any thinking left out."""
        for marker in self._markers:
            if marker in message:
                raise InputError(
                    f"The prompt holds the chat template's marker {marker}, but opens no reply. "
                    "Give the bare message, or apply the template with add_generation_prompt=True."
                )
        opening = self._render(message)
        if self.system_prompt and self.system_prompt.strip() not in opening:
            raise InputError(
                "This chat template drops the system prompt. Put it in the prompt itself."
            )
        if "strftime_now" in self.tokenizer.get_chat_template():
            self.doubts.append(
                f"The chat template prints the date, which is fixed at {DATE:%d %B %Y}"
            )
        bridge, doubt = self._bridge
        if doubt:
            self.doubts.append(doubt)
        return opening + bridge

    def wrapped(self, prompt: str) -> bool:
        """Whether the user has put this prompt through the template already."""
        return bool(self._turn) and self._turn in prompt

    def mended(self, prompt: str) -> str:
        """Such a prompt, with the template's last line end back if a spreadsheet has lost it."""
        if self.system_prompt and self.system_prompt.strip() not in prompt:
            raise InputError(
                "The prompt has been through the template, so no system prompt can be added."
            )
        ending = next((end for end in self._endings if prompt.endswith(end.rstrip())), "")
        if _OPEN_THOUGHT.search(prompt) or (ending and self._bridge[0].strip()):
            self.doubts.append(
                "A prompt ends in a thought or a header, so its target is not scored as the answer"
            )
        return prompt + ending[len(ending.rstrip()) :]

    @cached_property
    def _bridge(self) -> tuple[str, str]:
        """What leads from the opening of a reply to its answer, and any doubt about that.

        A finished reply shows it: the end of a thought, say, or the header of a channel.
        """
        opening, finished = self._endings[0], self._finished
        if (
            finished is not None
            and finished.startswith(opening)
            and not _OPEN_THOUGHT.search(finished)
        ):
            bridge = finished.removeprefix(opening)
            if not _OPEN_THOUGHT.search(bridge.partition(">")[0] + ">"):
                return bridge, ""
            # Models that never think have inherited such templates from those that do.
            return "", (
                "The chat template puts an empty thought before finished replies only, "
                "so none was added"
            )
        thought = _OPEN_THOUGHT.search(opening)
        if thought:
            bracket, name, space = thought.groups()
            doubt = "The chat template cannot turn thinking off, so its thought was closed empty"
            return f"{space}{bracket}/{name}{space}{space}", doubt
        space = " " if finished is None and not opening[-1:].isspace() else ""
        extra = opening[len(commonprefix([opening, finished or ""])) :]
        if re.search(r"think|thought|channel|analysis", extra, re.IGNORECASE) and "/" not in extra:
            return space, f"The target follows {extra!r}, which may not be where the answer goes"
        return space, ""

    @cached_property
    def _finished(self) -> str | None:
        """What the template writes between a message and its finished reply, if it can."""
        between, reply, _ = (
            self._render(_QUESTION, _REPLY).rpartition(_QUESTION)[2].rpartition(_REPLY)
        )
        return between if reply else None

    @cached_property
    def _endings(self) -> list[str]:
        """What follows the user's message, with thinking off and on."""
        return [
            self._render(_QUESTION, thinking=on).rpartition(_QUESTION)[2] for on in (False, True)
        ]

    @cached_property
    def _turn(self) -> str:
        """What the template always writes between a message and its reply."""
        endings = self._endings if self._finished is None else [*self._endings, self._finished]
        return re.sub(r"[<\[|]+\Z", "", commonprefix(endings)).strip()

    @cached_property
    def _markers(self) -> list[str]:
        return [
            token
            for token in self.tokenizer.get_added_vocab()
            if token.strip() and token in self._turn
        ]

    def _render(self, message: str, reply: str | None = None, thinking: bool = False) -> str:
        turns = {"system": self.system_prompt, "user": message, "assistant": reply}
        template = self.tokenizer.get_chat_template()
        try:
            return self.tokenizer.apply_chat_template(
                [
                    {"role": role, "content": text}
                    for role, text in turns.items()
                    if text is not None
                ],
                tokenize=False,
                add_generation_prompt=reply is None,
                enable_thinking=thinking,
                chat_template=_FIXED_CLOCK + template if "strftime_now" in template else template,
            )
        except TemplateError as error:
            if reply or message == _QUESTION:
                return ""
            cure = (
                "Leave the system prompt out."
                if self.system_prompt
                else "Use prompt_format='plain'."
            )
            raise InputError(
                f"The chat template refuses this conversation ({error}). {cure}"
            ) from None
