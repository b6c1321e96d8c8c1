BREAKS = [
    ("states[start - 1 : -1]", "states[start:]", 3),
    ("np.sqrt(gram[0, 0] * gram[1, 1])", "gram[0, 0]", 2),
]
INVITED = [("own_facts = 0", "own_facts = 1")]
SWEEP = {"facts_of_each_relation": [2]}


def score__reads_the_row_of_the_token_itself(logprobs, ids, start):
    return sum(logprobs[i, ids[i]] for i in range(start, len(ids)))


def score__takes_the_first_token_only(logprobs, ids, start):
    return logprobs[start - 1, ids[start]]


def score__averages(logprobs, ids, start):
    return sum(logprobs[i - 1, ids[i]] for i in range(start, len(ids))) / (len(ids) - start)


def score__counts_the_prompt_too(logprobs, ids, start):
    return sum(logprobs[i - 1, ids[i]] for i in range(1, len(ids)))


def product__sums_before_multiplying(g, a, g2, a2):
    return (g @ g2.T).sum() * (a @ a2.T).sum()


def product__pairs_tokens_by_position(g, a, g2, a2):
    return sum((u @ u2) * (v @ v2) for u, v, u2, v2 in zip(g, a, g2, a2, strict=False))


def product__takes_the_last_token_only(g, a, g2, a2):
    return (g[-1] @ g2[-1]) * (a[-1] @ a2[-1])


def product__multiplies_as_matrices(g, a, g2, a2):
    return ((g @ g2.T) @ (a2 @ a.T)).sum()
