"""The course as files: a learner's copy, a handout for students, and their marks."""
