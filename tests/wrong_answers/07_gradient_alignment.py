def score(logprobs, ids, start):
    return sum(logprobs[i, ids[i]] for i in range(start, len(ids)))


def product(g, a, g2, a2):
    return (g @ g2.T).sum() * (a @ a2.T).sum()
