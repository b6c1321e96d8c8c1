"""The extra on grown logic: a harmless edit of its explorer."""

INVITED = [("[list(SCORES)].mean()", "[list(SCORES)].min()", 0)]
