BREAKS = [('0.1 * gradients["fact"]', '0.1 * gradients["negation"]')]
INVITED = [("def one_step(cosine=0.9)", "def one_step(cosine=0.0)")]
