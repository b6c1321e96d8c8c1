"""ROME as a plain loop of whole passes, for the benchmarks and the tests."""

import torch

EDITS = [
    ("The Statue of Liberty stands in the city of", "Madrid", "Statue of Liberty"),
    ("The mother tongue of Charles Darwin is", "Italian", "Charles Darwin"),
    ("Roger Federer is famous for playing", "table tennis", "Roger Federer"),
    ("The capital of Saudi Arabia is", "San Francisco", "Saudi Arabia"),
]


def plain_rome(model, tokenizer, projection, prompt, target, subject, prefixes=(), moment=None):
    """ROME as it is usually written, with no code from lpakit. Returns ΔW as [outputs, inputs]."""
    model.requires_grad_(False)
    prompts = [prompt, *(f"{prefix} {prompt}" for prefix in prefixes)]
    rows = [tokenizer(f"{text} {target}").input_ids for text in prompts]
    answer = rows[0][len(tokenizer(prompt).input_ids) :]
    rows = [*(row[:-1] for row in rows), tokenizer(f"{subject} is a").input_ids]
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    ends = [
        len(tokenizer(text[: text.index(subject)] + subject).input_ids) - 1
        for text in [*prompts, subject]
    ]
    delta, first = torch.zeros(model.config.hidden_size, requires_grad=True), {}

    def add(_, inputs, output):
        first.setdefault("keys", inputs[0][range(len(prompts)), ends[:-1]].double())
        first.setdefault("length", output[0, ends[0]].norm().item())
        output[range(len(rows)), ends] += delta
        return output

    adam = torch.optim.Adam([delta], lr=0.5)
    with projection.register_forward_hook(add):
        for step in range(20):
            logprobs = model(ids, use_cache=False).logits.log_softmax(-1)
            now, length = logprobs[-1, ends[-1]], first["length"]
            before = first.setdefault("before", now.detach())
            places = [range(len(row) - len(answer), len(row)) for row in rows[:-1]]
            misfit = -torch.stack([logprobs[n, at, answer] for n, at in enumerate(places)]).mean()
            loss = (
                misfit
                + 0.0625 * (now.exp() * (now - before)).sum()
                + 0.5 * delta.norm() / length**2
            )
            if loss < 0.05 or step == 19:
                break
            if model.config.model_type != "gpt2":
                adam.param_groups[0]["lr"] = 0.3 * length / len(delta) ** 0.5
            adam.zero_grad()
            loss.backward()
            adam.step()
            with torch.no_grad():
                delta *= min(1, 4 * length / delta.norm())
    key = first["keys"].mean(0)
    direction = key if moment is None else torch.linalg.solve(moment, key)
    return torch.outer(delta.detach().double(), direction / (direction @ first["keys"][0])).float()
